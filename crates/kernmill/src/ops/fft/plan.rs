//! How a length is divided: into passes through device memory, and each of those into stages in registers.

use kernmill_compiler::sorting::sort_by;
use smallvec::SmallVec;

use crate::Limits;

/// The longest transform that a thread does in its registers.
pub const RADIX: usize = 16;
pub const MOST_STAGES: usize = 6;
/// The primes that a stage can have, greatest first.
const PRIMES: [usize; 6] = [13, 11, 7, 5, 3, 2];
/// The most bytes of a workgroup's lines. With more, too few workgroups would share a multiprocessor.
const MOST_BYTES: usize = 64 << 10;
/// Lines that are strided are taken side by side, at least so many bytes wide.
const WIDTH: usize = 64;
/// Short lines share a workgroup of about so many threads, if they are whole rows and if not.
const THREADS: [usize; 2] = [64, 256];
const MOST_THREADS: usize = 512;

type Factors = SmallVec<[usize; MOST_STAGES]>;

/// A workgroup transforms `lines` of `len` points, with a `team` of threads for each.
pub struct Pass {
    pub len: usize,
    pub radices: Factors,
    pub lines: usize,
    pub team: usize,
    /// From one line to the next in shared memory.
    pub pitch: usize,
}

/// The least length from `len` on that is among the quickest to transform. It is even.
pub fn quick_len(len: usize) -> usize {
    [1, 3, 5]
        .map(|odd| odd * len.div_ceil(odd).next_power_of_two().max(2))
        .into_iter()
        .fold(usize::MAX, usize::min)
}

/// At least `count` factors of `len`, as few and as even as can be and none above `most`, greatest first. `None`
/// if `len` has a large prime factor.
fn divide(len: usize, mut count: usize, most: usize) -> Option<Factors> {
    loop {
        let (mut factors, mut rest) = (Factors::from_elem(1, count), len);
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

/// For an axis of at least two elements of `size` bytes. `None` if its length has a large prime factor.
pub fn passes([len, stride]: [usize; 2], size: usize, limits: &Limits) -> Option<Vec<Pass>> {
    // A line in shared memory has a gap after every 16 points, and up to 16 more at its end.
    let padded = |len: usize| len + len / 16;
    let (room, narrowest) = (limits.shared_bytes() / size, WIDTH / size);
    let longest = |lines: usize| (MOST_BYTES / size / lines).min((room / lines - 16) * 16 / 17);
    let is_whole = stride == 1 && len <= longest(1);
    let pass = |len: usize| {
        // With one stage, a thread would have a whole row and its neighbours would read far apart.
        let radices = divide(len, if is_whole && len >= 8 { 2 } else { 1 }, RADIX)?;
        let team = len / radices[0];
        let (threads, least) = if is_whole { (THREADS[0], 1) } else { (THREADS[1], narrowest) };
        let mut lines = 1 << (threads / team).max(least).ilog2();
        // Neighbouring lines start in different banks.
        let pitch = |lines: usize| {
            padded(len).next_multiple_of(16) + if is_whole { team } else { (16 / lines).max(1) } % 16
        };
        while lines > 1 && lines * pitch(lines) > room {
            lines /= 2;
        }
        let team = team.min(limits.workgroup_threads().min(MOST_THREADS) / lines);
        Some(Pass { len, radices, lines, team, pitch: pitch(lines).min(room / lines) })
    };
    divide(len, 1, if is_whole { len } else { longest(narrowest) })?.into_iter().map(pass).collect()
}
