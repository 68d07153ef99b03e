//! Timing as `bench/models.py` does: by the host's clock, up to the end of the work.

use std::time::Instant;

use kernmill::prelude::*;
use kernmill::{Error, Result};
use kernmill_nn::{Real, Weights};

const SAMPLES: usize = 5;

#[derive(Clone)]
pub struct Bench<'a> {
    pub name: &'a str,
    pub device: Device,
    pub profiles: bool,
}

impl<'a> Bench<'a> {
    /// It opens the best device afresh, so that its peak memory is its own.
    pub fn new(name: &'a str, profiles: bool) -> Result<Self> {
        Ok(Self { name, device: Device::open(Device::best()?.name())?, profiles })
    }

    pub fn weights(&self) -> Weights {
        Weights::random(&self.device, RandomKey::new(0))
    }

    /// At most how often [`time`](Self::time) does its work.
    pub fn calls(turns: usize) -> usize {
        2 + (1 + SAMPLES) * turns
    }

    /// Prints and gives the median seconds of `work`, among samples of so many `turns`.
    pub fn time(&self, what: &str, turns: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
        let device = &self.device;
        let mut sample = |turns: usize| {
            let start = Instant::now();
            (0..turns).try_for_each(|_| work())?;
            device.sync().map(|()| start.elapsed().as_secs_f64() / turns as f64)
        };
        let first = sample(1)?;
        sample(turns)?;
        let before = device.statistics().launches();
        let mut samples = (0..SAMPLES).map(|_| sample(turns)).collect::<Result<Vec<_>>>()?;
        samples.sort_by(f64::total_cmp);
        let (median, statistics) = (samples[SAMPLES / 2], device.statistics());
        println!(
            "{:40}{:9.3} ms  first {first:5.1} s  peak {} MiB  {} launches",
            format!("{}{what}", self.name),
            median * 1e3,
            statistics.peak_bytes() >> 20,
            (statistics.launches() - before) / (SAMPLES * turns) as u64
        );
        if self.profiles {
            println!("{}", device.profile(work)?);
        }
        Ok(median)
    }
}

pub fn check(holds: bool, otherwise: String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::other(format!("the result is wrong: {otherwise}"))) }
}

/// The two may be on different devices.
pub fn check_near<T: Real>(actual: &Array<T>, expected: &Array<T>) -> Result<()> {
    let [actual, expected] = [&actual.to_device(expected.device()), expected].map(Array::cast::<f32>);
    let error = ((actual - &expected).square().sum() / expected.square().sum()).sqrt().item()?;
    check(error < 0.03, format!("it is off by {error} of its norm"))
}
