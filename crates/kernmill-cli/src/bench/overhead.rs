//! What the host pays: for launching, waiting, compiling and copying.

use std::time::{SystemTime, UNIX_EPOCH};

use kernmill::prelude::*;

use super::measure::{Row, growth_since, on_device, on_host, plainly, resident};
use super::{Bench, check, random};
use crate::Result;

#[kernel]
fn count(x: &mut [u32]) {
    x[thread::index()] += 1;
}

/// The host cannot prove this index, so each launch may fault and must be tracked.
#[kernel]
fn count_at(at: &[u32], x: &mut [u32]) {
    x[at[thread::index()] as usize] += 1;
}

/// Runs `measure` on both kernels, and checks that each launch counted once.
fn both(
    bench: &Bench,
    names: [&'static str; 2],
    measure: impl Fn(&'static str, &mut Counter) -> Result<Row>,
) -> Result<Vec<Row>> {
    let at = bench.device.upload(&(0..256).collect::<Vec<_>>())?;
    let row = |(name, at)| {
        let mut counter = Counter { at, x: bench.device.zeros(256)?, launches: 0 };
        let row = measure(name, &mut counter)?;
        if counter.x.read()? == [counter.launches; 256] {
            Ok(row)
        } else {
            Err(format!("{name} lost some launches").into())
        }
    };
    names.into_iter().zip([None, Some(&*at)]).map(row).collect()
}

struct Counter<'a> {
    at: Option<&'a Slice<u32>>,
    x: Buffer<u32>,
    launches: u32,
}

impl Counter<'_> {
    fn launch(&mut self) -> kernmill::Result<()> {
        self.launches += 1;
        match self.at {
            Some(at) => count_at(at, &mut self.x).launch(256),
            None => count(&mut self.x).launch(256),
        }
    }
}

pub fn launch(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let n = bench.size(20_000, 2000);
    both(bench, ["launch", "launch-may-fault"], |name, counter| {
        let mut sample = || {
            Ok(on_host(|| (0..n).try_for_each(|_| counter.launch()).and_then(|()| device.sync()))? / n as f64)
        };
        sample()?;
        let before = resident();
        let start = device.statistics();
        let row = Row::measure(name, n, &mut sample, None)?;
        let launches = device.statistics().launches() - start.launches();
        let allocations = device.statistics().allocations() - start.allocations();
        let growth = growth_since(before);
        Ok(Row {
            note: Some(format!(
                "over {launches} launches: {allocations} device allocations, host growth {growth}"
            )),
            ..row
        })
    })
}

/// Each launch waits for the one before, since they all write one buffer.
pub fn recording(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let n = bench.size(100, 100);
    let repeats = 100;
    both(bench, ["recording", "recording-may-fault"], |name, counter| {
        let launch_all = |counter: &mut Counter| (0..n).try_for_each(|_| counter.launch());
        let recording = device.record(|| launch_all(counter))?;
        let mut replays = 0;
        let timed = |work: &mut dyn FnMut() -> kernmill::Result<()>| {
            Ok(on_host(|| (0..repeats).try_for_each(|_| work()).and_then(|()| device.sync()))?
                / f64::from(repeats))
        };
        let replay = &mut || timed(&mut || recording.launch().inspect(|()| replays += 1));
        let row = Row::measure(
            name,
            n,
            replay,
            Some(("launching them", &mut || timed(&mut || launch_all(counter)))),
        );
        counter.launches += (replays - 1) * n as u32;
        row
    })
}

pub fn round_trip(bench: &Bench) -> Result<Vec<Row>> {
    let n = bench.size(1000, 200);
    both(bench, ["round-trip", "round-trip-may-fault"], |name, counter| {
        let mut trip = || counter.launch().and_then(|()| counter.x.slice(..1).read_into(&mut [0]));
        Row::measure(name, n, &mut || Ok(on_host(|| (0..n).try_for_each(|_| trip()))? / n as f64), None)
    })
}

#[kernel]
fn salted(#[constant] salt: f32, x: &mut [f32]) {
    let i = thread::index();
    x[i] = x[i].tanh() * x[i].exp() + salt;
}

/// Each sample has a new constant, so that neither our cache nor the driver's has seen the kernel.
pub fn compile(bench: &Bench) -> Result<Vec<Row>> {
    let mut x = bench.device.zeros(256)?;
    let mut rng = Rng::new(SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64, 0);
    let mut sample = || {
        let salt = rng.next_f32();
        x.fill(0.5)?;
        let seconds = on_host(|| salted(salt, &mut x).compile(256))?;
        salted(salt, &mut x).launch(256)?;
        check("compile", &x.read()?, &[0.5f32.tanh() * 0.5f32.exp() + salt; 256], 1e-5).map(|()| seconds)
    };
    Ok(vec![Row::measure("compile", 1, &mut sample, None)?])
}

pub fn transfer(bench: &Bench) -> Result<Vec<Row>> {
    const COPY: &str = "a copy in host memory";
    let device = &bench.device;
    let n = bench.len(1 << 26, 1 << 24);
    let mut buffer = device.zeros(n)?;
    let host = random(1, n)?;
    let mut back = vec![1.0; n];
    let mut spare = vec![1.0; n];
    let mut copy = || plainly(|| std::hint::black_box(&mut spare).copy_from_slice(&host));
    let write = Row::measure(
        "write",
        n,
        &mut || on_host(|| buffer.write(&host).and_then(|()| device.sync())),
        Some((COPY, &mut copy)),
    )?;
    let read =
        Row::measure("read", n, &mut || on_host(|| buffer.read_into(&mut back)), Some((COPY, &mut copy)))?;
    check("transfer", &back, &host, 0.0)?;
    let mut second = device.zeros(n)?;
    let within = Row::measure("copy", n, &mut || on_device(device, || second.copy_from(&buffer)), None)?;
    check("copy", &second.read()?, &host, 0.0)?;
    let bytes = 4.0 * n as f64;
    Ok(vec![write.rate(bytes, "GB/s"), read.rate(bytes, "GB/s"), within.rate(2.0 * bytes, "GB/s")])
}
