//! Timing the ways to do a product.

use std::time::Duration;

use super::{Gemm, GemmPath, Matrix};
use crate::{ErrorKind, Number, Result};

/// A way whose estimate is so many times the best one is not tried.
const HOPELESS: f64 = 8.0;
/// Each way runs for about this long in each round.
const TURN: Duration = Duration::from_millis(5);
const ROUNDS: usize = 3;

impl<T: Number> Gemm<'_, T> {
    /// Times each way to do this product, and gives the fastest one's path. From then on products of this type,
    /// shape and layout go that way on this kind of device, in other processes too while the disk cache keeps it.
    ///
    /// It waits, compiles up to twenty kernels, and writes to an output of its own.
    #[track_caller]
    pub fn tune(&self) -> Result<GemmPath> {
        let (device, shape @ [batches, m, n]) = (self.a.slice.device(), self.shape());
        let mut c = device.zeros(shape.into_iter().fold(1, usize::saturating_mul))?;
        let mut time = |gemm: &Self, count: u32| {
            let mut launch = |_| gemm.clone().launch(Matrix::new_mut(&mut c, [m, n]).batch(batches, m * n));
            device.time(|| (0..count).try_for_each(&mut launch)).map(|time| time / count)
        };
        time(self, 1)?;
        let problem = self.upright().problem();
        let estimate = |gemm: &Self| gemm.plan.map_or(0.0, |plan| problem.estimate(device, &plan));
        let (mut ways, mut timed) = (self.ways(), vec![]);
        let least = ways.iter().map(estimate).fold(f64::INFINITY, f64::min);
        ways.retain(|way| estimate(way) <= HOPELESS * least);
        for way in ways {
            match time(&way, 1).and_then(|_| time(&way, 1)) {
                Ok(first) => timed.push((way, first)),
                Err(error) if matches!(error.kind(), ErrorKind::Limit | ErrorKind::OutOfMemory) => {}
                Err(error) => return Err(error),
            }
        }
        for _ in 0..ROUNDS {
            for (way, best) in &mut timed {
                *best = time(way, (TURN.div_duration_f64(*best) as u32).clamp(1, 200))?.min(*best);
            }
        }
        let fastest = timed.into_iter().min_by_key(|(_, time)| *time).and_then(|(way, _)| way.plan);
        fastest.inspect(|plan| device.keep_tuned(problem.encode(), plan.encode()));
        Ok(fastest.map_or(GemmPath::Blocked, |plan| plan.path))
    }
}
