//! Fourier transforms, by the `rustfft` crate, with the lines spread over the cores.

use rustc_hash::FxHashSet;
use rustfft::num_traits::Zero;
use rustfft::{FftDirection, FftNum, FftPlanner};

use crate::Complex;
use crate::backend::{Transform, parallel};

/// A core takes at least so many points at a time.
const SHARE: usize = 1 << 13;
/// A planner never forgets, so it is replaced after so many lengths.
const MOST_LENGTHS: usize = 64;
/// Strided lines are gathered so many at a time, which reads whole cache lines.
const ABREAST: usize = 8;

pub struct Planner<T: FftNum>(Option<(FftPlanner<T>, FxHashSet<usize>)>);

impl<T: FftNum> Planner<T> {
    pub const NEW: Self = Self(None);

    pub fn transform(&mut self, threads: usize, job: &Transform, x: &[Complex<T>], out: &mut [Complex<T>]) {
        let &Transform { len, stride, inverse, .. } = job;
        self.0.take_if(|(_, lengths)| lengths.insert(len) && lengths.len() > MOST_LENGTHS);
        let (planner, _) = self.0.get_or_insert_with(|| (FftPlanner::new(), FxHashSet::from_iter([len])));
        let plan = planner.plan_fft(len, if inverse { FftDirection::Inverse } else { FftDirection::Forward });
        let scale = T::from_f64(1.0 / len as f64).filter(|_| inverse);
        let in_place = |lines: &mut [Complex<T>]| {
            plan.process(lines);
            scale.inspect(|&scale| lines.iter_mut().for_each(|point| *point = point.scale(scale)));
        };
        if stride == 1 {
            let share = SHARE.next_multiple_of(len);
            return parallel::for_each_of(x.chunks(share).zip(out.chunks_mut(share)), threads, |(x, out)| {
                out.copy_from_slice(x);
                in_place(out);
            });
        }
        let mut lines = vec![Complex::zero(); x.len()];
        transpose(threads, x, [len, stride], &mut lines, in_place);
        transpose(threads, &lines, [stride, len], out, |_| {});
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
