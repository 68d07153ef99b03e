//! Factoring a length: into passes through global memory, and each of those into stages in registers.

use kernmill_compiler::sorting::sort_by;
use smallvec::SmallVec;

use super::FftAxis;
use crate::Limits;

/// The largest butterfly that a thread does in its registers.
pub const MOST_RADIX: usize = 16;
pub const MOST_STAGES: usize = 6;
/// The primes that a stage can have, greatest first.
const PRIMES: [usize; 6] = [13, 11, 7, 5, 3, 2];
/// The most bytes of a workgroup's lines. With more, too few workgroups would share a multiprocessor.
const MOST_BYTES: usize = 64 << 10;
/// Strided lines are taken side by side, in groups at least so many bytes wide, so that their loads coalesce.
const COALESCED_BYTES: usize = 64;
/// Short lines share a workgroup of about so many threads, if they are whole rows and if they are strided.
const THREADS_FOR_ROWS: usize = 64;
const THREADS_FOR_STRIDED: usize = 256;
const MOST_THREADS: usize = 512;

type Factors = SmallVec<[usize; MOST_STAGES]>;

/// A workgroup transforms `lines` of `len` points, with `line_threads` threads for each.
pub struct FftPass {
    pub len: usize,
    pub radices: Factors,
    pub lines: usize,
    pub line_threads: usize,
    /// From one line to the next in shared memory.
    pub pitch: usize,
}

/// The least even length from `len` on that is among the fastest to transform.
pub fn next_fast_len(len: usize) -> usize {
    [1, 3, 5]
        .map(|odd| odd * len.div_ceil(odd).next_power_of_two().max(2))
        .into_iter()
        .fold(usize::MAX, usize::min)
}

/// Splits `len` into factors of at most `most`, greatest first. It aims at `count` of them, of similar sizes,
/// and takes more only if it must. `None` if `len` has a large prime factor.
fn factorise(len: usize, mut count: usize, most: usize) -> Option<Factors> {
    loop {
        let mut factors = Factors::from_elem(1, count);
        let mut rest = len;
        for prime in PRIMES {
            while rest.is_multiple_of(prime) {
                rest /= prime;
                *factors.iter_mut().min()? *= prime;
            }
        }
        sort_by(&mut factors, |a, b| b.cmp(a));
        if rest > 1 || factors[0] <= most {
            factors.retain(|factor| *factor > 1);
            return (rest == 1).then_some(factors);
        }
        count += 1;
    }
}

/// For an axis of at least two points, each of `point_bytes`. `None` if its length has a large prime factor.
pub fn passes(axis: FftAxis, point_bytes: usize, limits: &Limits) -> Option<Vec<FftPass>> {
    let shared_points = limits.shared_bytes() / point_bytes;
    let coalesced_lines = COALESCED_BYTES / point_bytes;
    // A line in shared memory has a gap after every 16 points, and up to 16 more at its end.
    let longest_line =
        |lines: usize| (MOST_BYTES / point_bytes / lines).min((shared_points / lines - 16) * 16 / 17);
    let is_whole_row = axis.stride == 1 && axis.len <= longest_line(1);
    let pass = |len: usize| {
        // With one stage, a thread would have a whole row and its neighbours would read far apart.
        let radices = factorise(len, if is_whole_row && len >= 8 { 2 } else { 1 }, MOST_RADIX)?;
        let butterflies = len / radices[0];
        let threads = if is_whole_row { THREADS_FOR_ROWS } else { THREADS_FOR_STRIDED };
        let fewest_lines = if is_whole_row { 1 } else { coalesced_lines };
        let mut lines = 1 << (threads / butterflies).max(fewest_lines).ilog2();
        let pitch = |lines: usize| {
            // Neighbouring lines start in different banks.
            let skew = if is_whole_row { butterflies } else { (16 / lines).max(1) };
            (len + len / 16).next_multiple_of(16) + skew % 16
        };
        while lines > 1 && lines * pitch(lines) > shared_points {
            lines /= 2;
        }
        let line_threads = butterflies.min(limits.workgroup_threads().min(MOST_THREADS) / lines);
        Some(FftPass { len, radices, lines, line_threads, pitch: pitch(lines).min(shared_points / lines) })
    };
    let longest_pass = if is_whole_row { axis.len } else { longest_line(coalesced_lines) };
    factorise(axis.len, 1, longest_pass)?.into_iter().map(pass).collect()
}
