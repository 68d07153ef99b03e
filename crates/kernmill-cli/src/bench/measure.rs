//! Timing, and the rows that it gives.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::BinaryBytes;
use kernmill::Device;
use serde::Serialize;

use crate::Result;

/// Contenders take turns, so that a change in the machine falls on both.
const ROUNDS: usize = 3;
/// Each turn warms up for this long, since an idle GPU slows its clock, and then measures as long.
const TURN: Duration = Duration::from_millis(150);

/// Set for the `check` device, which is there to check results, so that each turn is one sample.
pub static ONLY_CHECKS: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Serialize)]
pub struct Timing {
    pub median_seconds: f64,
    /// Half the distance between the quartiles, as a share of the median.
    spread: f64,
    samples: usize,
}

impl Timing {
    fn of(mut seconds: Vec<f64>) -> Self {
        seconds.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| seconds[seconds.len() * quarter / 4]);
        Self { median_seconds: median, spread: (high - low) / 2.0 / median, samples: seconds.len() }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2?} ±{:.1}%", Duration::from_secs_f64(self.median_seconds), 100.0 * self.spread)
    }
}

#[derive(Serialize)]
pub struct Rate {
    pub value: f64,
    pub unit: &'static str,
}

#[derive(Serialize)]
pub struct Baseline {
    pub name: &'static str,
    pub time: Timing,
}

#[derive(Serialize)]
pub struct Row {
    pub name: &'static str,
    pub size: usize,
    pub time: Timing,
    pub rate: Option<Rate>,
    pub baseline: Option<Baseline>,
    pub note: Option<String>,
    /// Its result is not its baseline's.
    #[serde(skip)]
    pub is_wrong: bool,
}

/// Does the work once, and gives its seconds.
pub type Sample<'a> = &'a mut dyn FnMut() -> Result<f64>;

impl Row {
    pub fn measure(
        name: &'static str,
        size: usize,
        ours: Sample,
        baseline: Option<(&'static str, Sample)>,
    ) -> Result<Self> {
        Self::in_turns_of(TURN, name, size, ours, baseline)
    }

    pub fn in_turns_of(
        length: Duration,
        name: &'static str,
        size: usize,
        ours: Sample,
        mut baseline: Option<(&'static str, Sample)>,
    ) -> Result<Self> {
        let mut own = vec![];
        let mut other = vec![];
        for _ in 0..ROUNDS {
            own.extend(turn(length, ours)?);
            if let Some((_, sample)) = &mut baseline {
                other.extend(turn(length, sample)?);
            }
        }
        let baseline = baseline.map(|(name, _)| Baseline { name, time: Timing::of(other) });
        Ok(Self { name, size, time: Timing::of(own), rate: None, baseline, note: None, is_wrong: false })
    }

    /// For what happens only once, in seconds.
    pub fn once(name: &'static str, seconds: f64, baseline: Option<(&'static str, f64)>) -> Self {
        let baseline = baseline.map(|(name, seconds)| Baseline { name, time: Timing::of(vec![seconds]) });
        Self {
            name,
            size: 1,
            time: Timing::of(vec![seconds]),
            rate: None,
            baseline,
            note: None,
            is_wrong: false,
        }
    }

    /// The geometric mean of the times of `rows`, and that of their baselines' if they all have one.
    pub fn geometric_mean(name: &'static str, rows: &[Self]) -> Self {
        let mean = |logarithms: f64| (logarithms / rows.len() as f64).exp();
        let own = mean(rows.iter().map(|row| row.time.median_seconds.ln()).sum());
        let baselines: Option<Vec<_>> = rows.iter().map(|row| row.baseline.as_ref()).collect();
        let baseline = baselines
            .map(|all| (all[0].name, mean(all.iter().map(|one| one.time.median_seconds.ln()).sum())));
        Self { size: rows.len(), ..Self::once(name, own, baseline) }
    }

    /// The baseline's time over its own, or NaN without one.
    pub fn speed_up(&self) -> f64 {
        self.baseline
            .as_ref()
            .map_or(f64::NAN, |baseline| baseline.time.median_seconds / self.time.median_seconds)
    }

    /// Adds a rate in billions a second.
    pub fn rate(self, work: f64, unit: &'static str) -> Self {
        Self { rate: Some(Rate { value: work / self.time.median_seconds / 1e9, unit }), ..self }
    }
}

fn turn(length: Duration, sample: Sample) -> Result<Vec<f64>> {
    if ONLY_CHECKS.load(Ordering::Relaxed) {
        return Ok(vec![sample()?]);
    }
    let mut repeat = || {
        let start = Instant::now();
        let mut seconds = vec![sample()?];
        while start.elapsed() < length {
            seconds.push(sample()?);
        }
        Ok(seconds)
    };
    // Work that outlasts the warm-up by itself, and has been run to check it, needs no more.
    repeat().and_then(
        |warm_up: Vec<f64>| if warm_up[0] > 4.0 * length.as_secs_f64() { Ok(warm_up) } else { repeat() },
    )
}

/// The wall-clock seconds of `work`.
pub fn on_host(work: impl FnOnce() -> kernmill::Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

/// The device's seconds for one launch, among several in a row so that it does not wait for the host.
pub fn on_device(device: &Device, launch: impl FnMut() -> kernmill::Result<()>) -> Result<f64> {
    in_a_row(device, 5, launch)
}

/// As [`on_device`], among `count`.
pub fn in_a_row(
    device: &Device,
    count: u32,
    mut launch: impl FnMut() -> kernmill::Result<()>,
) -> Result<f64> {
    Ok(device.time(|| (0..count).try_for_each(|_| launch()))?.as_secs_f64() / f64::from(count))
}

/// The seconds of a baseline that cannot fail.
pub fn plainly(work: impl FnOnce()) -> Result<f64> {
    let start = Instant::now();
    work();
    Ok(start.elapsed().as_secs_f64())
}

/// The process's resident bytes, where the system tells.
pub fn resident() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

pub fn growth_since(before: Option<u64>) -> String {
    let growth = before.zip(resident()).map(|(before, after)| BinaryBytes(after.saturating_sub(before)));
    growth.map_or("unknown".into(), |bytes| bytes.to_string())
}
