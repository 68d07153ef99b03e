//! Timing work by the device's own clock.

use std::fmt::{self, Write};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use kernmill_compiler::sorting::sort_by_key;
use web_time::Instant;

use super::label::{self, Audience};
use crate::backend::waiter::Wait;
use crate::backend::{Backend, Edge, Handle};
use crate::support::lock;
use crate::{Device, Error, ErrorKind, Result};

/// A profile that is being taken.
struct Timing {
    /// `None` once it has been stopped.
    timer: Option<Handle>,
    /// The kernel between each two of the timer's laps.
    kernels: Vec<String>,
    _audience: Audience,
}

/// What every launch goes through.
#[derive(Default)]
pub struct Launches {
    pub count: u64,
    /// A profile whose closure has panicked leaves a dead one.
    timings: Vec<Weak<Mutex<Timing>>>,
}

impl Launches {
    pub fn are_timed(&self) -> bool {
        self.timings.iter().any(|timing| timing.strong_count() > 0)
    }

    pub fn run<T>(
        &mut self,
        backend: &mut dyn Backend,
        kernel: &str,
        launch: impl FnOnce(&mut dyn Backend) -> Result<T>,
    ) -> Result<T> {
        let _span = tracing::trace_span!("launch", kernel).entered();
        self.count += 1;
        if self.timings.is_empty() {
            return launch(backend);
        }
        self.timings.retain(|timing| timing.strong_count() > 0);
        let lap = |backend: &mut dyn Backend, edge| {
            self.timings.iter().filter_map(Weak::upgrade).try_for_each(|timing| {
                let Timing { timer: Some(timer), kernels, .. } = &mut *lock(&timing) else { return Ok(()) };
                kernels.extend((edge == Edge::Before).then(|| label::appended_to(kernel)));
                backend.lap(timer, edge)
            })
        };
        lap(backend, Edge::Before)?;
        let launched = launch(backend);
        lap(backend, Edge::After).and(launched)
    }
}

impl Device {
    /// How long the device takes over the work that `enqueue` gives it, by the device's own clock if
    /// it has one. Gaps while the host is busy count too, so compile kernels beforehand.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn time(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let timer = self.with_queue_now("time", |queue| queue.backend.start_timer())?;
        pollster::block_on(self.measure(Wait::Blocking, timer, enqueue))
    }

    /// As `time`.
    pub async fn time_async(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let timer = self.with_queue_now("time_async", |queue| queue.backend.start_timer())?;
        self.measure(Wait::Async, timer, enqueue).await
    }

    /// Times each kernel that is launched on this device, from any thread, while `work` runs.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// #[kernel]
    /// fn double(x: &mut [u32]) {
    ///     x[thread::index()] *= 2;
    /// }
    ///
    /// let device = Device::open("cpu")?;
    /// let mut x = device.upload(&[1u32, 2])?;
    /// let profile = device.profile(|| (0..3).try_for_each(|_| double(&mut x).launch_each()))?;
    /// let kernels = profile.kernels();
    /// assert_eq!((kernels[0].name(), kernels[0].count()), ("double", 3));
    /// println!("{profile}");
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn profile(&self, work: impl FnOnce() -> Result<()>) -> Result<Profile> {
        pollster::block_on(self.time_each(Wait::Blocking, self.start_profile("profile")?, work))
    }

    /// As `profile`.
    pub async fn profile_async(&self, work: impl FnOnce() -> Result<()>) -> Result<Profile> {
        self.time_each(Wait::Async, self.start_profile("profile_async")?, work).await
    }

    async fn measure(
        &self,
        wait: Wait,
        timer: Option<Handle>,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<Duration> {
        if timer.is_none() {
            self.stop(wait, None).await?;
        }
        let start = Instant::now();
        enqueue()?;
        Ok(self.stop(wait, timer).await?.pop().unwrap_or_else(|| start.elapsed()))
    }

    #[track_caller]
    fn start_profile(&self, operation: &str) -> Result<Arc<Mutex<Timing>>> {
        self.with_queue_now(operation, |queue| {
            let clockless =
                || Error::new(ErrorKind::Unsupported, format!("profile: {self} has no timestamp queries"));
            let timer = queue.backend.start_timer()?.ok_or_else(clockless)?;
            let timing = Arc::new(Mutex::new(Timing {
                timer: Some(timer),
                kernels: vec![],
                _audience: Audience::join(),
            }));
            queue.launches.timings.push(Arc::downgrade(&timing));
            Ok(timing)
        })
    }

    async fn time_each(
        &self,
        wait: Wait,
        timing: Arc<Mutex<Timing>>,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Profile> {
        work()?;
        // Under the queue's lock, so that no launch is between its two laps.
        let timer = self.with_queue(|_| Ok(lock(&timing).timer.take()))?;
        let laps = self.stop(wait, timer).await?;
        let launch = |(kernel, &[start, end]): (String, &[Duration; 2])| TimedLaunch {
            kernel,
            start,
            length: end.saturating_sub(start),
        };
        let kernels = std::mem::take(&mut lock(&timing).kernels);
        let launches = kernels.into_iter().zip(laps.as_chunks().0).map(launch).collect();
        Ok(Profile { device: self.name().into(), launches })
    }

    /// Waits for the work so far, and gives the time from the timer's start to each lap and to its end.
    async fn stop(&self, wait: Wait, timer: Option<Handle>) -> Result<Vec<Duration>> {
        let download = self.with_queue(|queue| {
            let download = match timer {
                Some(timer) => queue.backend.stop_timer(timer)?,
                None => queue.backend.read(None)?,
            };
            queue.backend.flush().map(|()| download)
        })?;
        let lap =
            |bytes: &[u8; 8]| Duration::try_from_secs_f64(f64::from_ne_bytes(*bytes)).unwrap_or_default();
        let mut laps = vec![];
        self.receive(wait, &download, &mut |bytes| laps.extend(bytes.as_chunks().0.iter().map(lap))).await?;
        Ok(laps)
    }
}

/// The launches that [`Device::profile`] saw. It displays as a table.
#[derive(Clone, Debug)]
pub struct Profile {
    device: String,
    launches: Vec<TimedLaunch>,
}

#[derive(Clone, Debug)]
struct TimedLaunch {
    kernel: String,
    start: Duration,
    length: Duration,
}

/// One row of a [`Profile`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelTime {
    name: String,
    count: usize,
    time: Duration,
}

impl KernelTime {
    /// The kernel's name. For the work of arrays, the operations, their shape and their line follow a colon.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How often it was launched.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The device's time over all of those launches.
    pub fn time(&self) -> Duration {
        self.time
    }
}

impl Profile {
    /// Each kernel that ran, the one that took longest first.
    pub fn kernels(&self) -> Vec<KernelTime> {
        let mut launches: Vec<_> = self.launches.iter().collect();
        sort_by_key(&mut launches, |&launch| &launch.kernel);
        let row = |same: &[&TimedLaunch]| KernelTime {
            name: same[0].kernel.clone(),
            count: same.len(),
            time: same.iter().map(|launch| launch.length).sum(),
        };
        let mut rows: Vec<_> = launches.chunk_by(|a, b| a.kernel == b.kernel).map(row).collect();
        sort_by_key(&mut rows, |row| std::cmp::Reverse(row.time));
        rows
    }

    /// Every launch, as JSON for Perfetto or `chrome://tracing`.
    pub fn chrome_trace(&self) -> String {
        let quoted = |text: &str| {
            let escape = |c: char| {
                if c < ' ' || c == '"' || c == '\\' { format!("\\u{:04x}", c as u32) } else { c.into() }
            };
            format!("\"{}\"", text.chars().map(escape).collect::<String>())
        };
        let mut json = format!(
            r#"{{"traceEvents":[{{"ph":"M","pid":0,"name":"process_name","args":{{"name":{}}}}}"#,
            quoted(&self.device)
        );
        for TimedLaunch { kernel, start, length } in &self.launches {
            let name = quoted(kernel);
            let [start, length] = [start, length].map(|time| time.as_secs_f64() * 1e6);
            json += ",\n";
            _ = write!(
                json,
                r#"{{"ph":"X","pid":0,"tid":0,"name":{name},"ts":{start:.3},"dur":{length:.3}}}"#
            );
        }
        json + "]}\n"
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.kernels();
        // Longer names stick out, so that the other rows still fit a line.
        let width = rows.iter().map(|row| row.name.chars().count()).fold(6, usize::max).min(120);
        let total = rows.iter().map(|row| row.time.as_secs_f64()).sum::<f64>().max(f64::MIN_POSITIVE);
        write!(f, "{:width$}{:>9}{:>12}{:>12}{:>8}", "kernel", "count", "total", "mean", "share")?;
        for KernelTime { name, count, time } in rows {
            let mean = time.div_f64(count as f64);
            let share = 100.0 * time.as_secs_f64() / total;
            write!(f, "\n{name:width$}{count:>9}{time:>12.2?}{mean:>12.2?}{share:>7.1}%")?;
        }
        Ok(())
    }
}
