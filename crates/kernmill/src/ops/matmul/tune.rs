//! Autotuning: timing each configuration of a product, and remembering the fastest.

use std::time::Duration;

use super::{Gemm, GemmPath, Matrix};
use crate::{ErrorKind, Number, Result};

/// A configuration whose estimate is so many times the best one is not tried.
const HOPELESS: f64 = 8.0;
/// Each configuration runs for about this long in each round.
const TIME_IN_ROUND: Duration = Duration::from_millis(5);
const ROUNDS: usize = 3;

impl<T: Number, U: Number> Gemm<'_, T, U> {
    /// Times each configuration of this product, and gives the fastest one's path. From then on, products of
    /// this type, shape and layout take that configuration on this kind of device. Other processes do too,
    /// for as long as the disk cache keeps it.
    ///
    /// It waits, compiles up to twenty kernels, and writes to an output of its own.
    #[track_caller]
    pub fn tune(&self) -> Result<GemmPath> {
        let device = self.a.slice.device();
        let shape @ [batches, m, n] = self.shape();
        let mut c = device.zeros(shape.into_iter().fold(1, usize::saturating_mul))?;
        let mut time = |gemm: &Self, count: u32| {
            let mut launch = |_| gemm.clone().launch(Matrix::new_mut(&mut c, [m, n]).batch(batches, m * n));
            device.time(|| (0..count).try_for_each(&mut launch)).map(|time| time / count)
        };
        time(self, 1)?;
        let problem = self.oriented().problem();
        let estimate =
            |gemm: &Self| gemm.forced_configuration.map_or(0.0, |forced| problem.estimate(device, &forced));
        let mut candidates = self.in_each_configuration();
        let least = candidates.iter().map(estimate).fold(f64::INFINITY, f64::min);
        candidates.retain(|candidate| estimate(candidate) <= HOPELESS * least);

        let mut timed = vec![];
        for candidate in candidates {
            // The first launch compiles.
            match time(&candidate, 1).and_then(|_| time(&candidate, 1)) {
                Ok(first) => timed.push((candidate, first)),
                Err(error) if matches!(error.kind(), ErrorKind::Limit | ErrorKind::OutOfMemory) => {}
                Err(error) => return Err(error),
            }
        }
        for _ in 0..ROUNDS {
            for (candidate, best) in &mut timed {
                let count = (TIME_IN_ROUND.div_duration_f64(*best) as u32).clamp(1, 200);
                *best = time(candidate, count)?.min(*best);
            }
        }
        let fastest =
            timed.into_iter().min_by_key(|(_, time)| *time).and_then(|(gemm, _)| gemm.forced_configuration);
        let Some(fastest) = fastest else { return Ok(GemmPath::Blocked) };
        device.keep_tuned(problem.encode(), fastest.encode());
        Ok(fastest.path)
    }
}
