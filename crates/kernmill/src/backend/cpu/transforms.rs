//! Fourier transforms, by the `rustfft` crate, with the lines spread over the cores.

use rustc_hash::FxHashSet;
use rustfft::num_traits::Zero;
use rustfft::{FftDirection, FftNum, FftPlanner};

use super::heap;
use crate::backend::{Transform, parallel};
use crate::support::memory;
use crate::{Complex, Result};

/// A core takes at least so many points at a time.
const SHARE: usize = 1 << 13;
/// A planner never forgets, so it is replaced after so many plans.
const MOST_PLANS: usize = 128;
/// Strided lines are gathered so many at a time, which reads whole cache lines.
const ABREAST: usize = 8;

/// It is empty until its first transform.
pub struct Planner<T: FftNum>(Option<Plans<T>>);

struct Plans<T: FftNum> {
    planner: FftPlanner<T>,
    /// The length of each plan that has been made, and whether that is an inverse.
    made: FxHashSet<(usize, bool)>,
}

/// A bound on the points that `rustfft` allocates to make a plan. A large prime factor needs a convolution of
/// up to four times the length, with its own roots, filter and scratch.
fn points_to_plan(len: usize) -> usize {
    let mut rest = len;
    for prime in [2, 3, 5, 7, 11] {
        while rest > 1 && rest.is_multiple_of(prime) {
            rest /= prime;
        }
    }
    len.saturating_mul(2).saturating_add(rest.saturating_mul(16))
}

impl<T: FftNum> Planner<T> {
    pub const NEW: Self = Self(None);

    pub fn transform(
        &mut self,
        threads: usize,
        job: &Transform,
        x: &[Complex<T>],
        out: &mut [Complex<T>],
    ) -> Result<()> {
        let &Transform { len, stride, inverse, .. } = job;
        let ensure_room = |points: usize| heap::ensure_room(points.saturating_mul(size_of::<Complex<T>>()));
        self.0.take_if(|Plans { made, .. }| made.len() >= MOST_PLANS && !made.contains(&(len, inverse)));
        let Plans { planner, made } =
            self.0.get_or_insert_with(|| Plans { planner: FftPlanner::new(), made: FxHashSet::default() });
        if !made.contains(&(len, inverse)) {
            ensure_room(points_to_plan(len))?;
            made.insert((len, inverse));
        }
        let plan = planner.plan_fft(len, if inverse { FftDirection::Inverse } else { FftDirection::Forward });
        let scratch = plan.get_inplace_scratch_len().saturating_mul(threads.min(x.len() / len));
        ensure_room(scratch.saturating_add(if stride == 1 { 0 } else { x.len() }))?;
        let scale = T::from_f64(1.0 / len as f64).filter(|_| inverse);
        let in_place = |lines: &mut [Complex<T>]| {
            plan.process(lines);
            scale.inspect(|&scale| lines.iter_mut().for_each(|point| *point = point.scale(scale)));
        };
        if stride == 1 {
            let share = SHARE.next_multiple_of(len);
            parallel::for_each_of(x.chunks(share).zip(out.chunks_mut(share)), threads, |(x, out)| {
                out.copy_from_slice(x);
                in_place(out);
            });
            return Ok(());
        }
        let mut lines = memory::filled(Complex::zero(), x.len())?;
        transpose(threads, x, [len, stride], &mut lines, in_place);
        transpose(threads, &lines, [stride, len], out, |_| {});
        Ok(())
    }
}

/// Of each matrix of `x`. `then` gets some whole rows of `out` while they are in the cache.
fn transpose<T: Copy + Send + Sync>(
    threads: usize,
    x: &[T],
    [rows, columns]: [usize; 2],
    out: &mut [T],
    then: impl Fn(&mut [T]) + Sync,
) {
    let count = ABREAST.max(SHARE / rows);
    parallel::for_each_of(out.chunks_mut(count * rows).enumerate(), threads, |(number, lines)| {
        let start = |line: usize| line / columns * columns * rows + line % columns;
        let starts = Vec::from_iter((number * count..).take(lines.len() / rows).map(start));
        for (lines, starts) in lines.chunks_mut(ABREAST * rows).zip(starts.chunks(ABREAST)) {
            for row in 0..rows {
                starts
                    .iter()
                    .enumerate()
                    .for_each(|(k, start)| lines[k * rows + row] = x[start + row * columns]);
            }
        }
        then(lines);
    });
}
