//! The differential fuzzer. The build script writes random `#[device]` functions, rustc compiles
//! them, and [`run`] compares what they give on the host with what they give on every device.
//!
//! ```text
//! KERNMILL_FUZZ_COUNT=1000 cargo test -p kernmill-fuzz --test differential
//! ```
//!
//! A function depends on its seed alone. A run of more than the usual 300 starts from a fresh seed, unless
//! `KERNMILL_FUZZ_SEED` names one, and every run prints the settings that repeat it.
//!
//! Some seeds also give a kernel with barriers, shared memory and subgroups, which [`run_workgroups`] compares.
//!
//! `tests/calls` is a second fuzzer, of which function a name means. `tests/derivatives` is a third, of kernels' [`derivatives`], and takes
//! the same settings.

mod compare;
pub mod derivatives;
mod oracle;
pub mod prelude;
mod workgroups;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::time::Instant;

use compare::{Bench, SLOTS, Tally};
use kernmill::{Device, DeviceFn};
use kernmill_testkit::{devices, say};
use oracle::Trial;
pub use workgroups::{WorkgroupCase, run_workgroups};

/// Takes the thread's index, words that differ between threads, and words that do not.
pub type Function = fn(u32, [u32; 4], [u32; 2]) -> u32;

/// One generated function.
pub struct Case {
    /// What it was generated from.
    pub seed: u64,
    /// Its text, with that of the functions that it calls.
    pub source: &'static str,
    /// The function as rustc compiled it.
    pub host: Function,
    /// The function as a kernel's argument.
    pub device: fn() -> DeviceFn<Function>,
    /// It is `None` for a function of integers.
    pub floats: Option<Floats>,
}

/// What tells whether wgpu must give a function of floats the host's bits. Other devices always must.
pub struct Floats {
    /// Whether the host meets only zeros and normal numbers on these inputs.
    pub is_tame: fn(u32, [u32; 4], [u32; 2]) -> bool,
    /// It divides, takes a root or has a `mul_add`.
    pub needs_exact_functions: bool,
}

/// Compares `cases` on every device, prints each mismatch and a summary, and says whether all agreed.
pub fn run(cases: &[&Case]) -> bool {
    let first = cases.first().expect("KERNMILL_FUZZ_COUNT is 0").seed;
    say(format_args!(
        "to repeat this run, set KERNMILL_FUZZ_SEED={first} KERNMILL_FUZZ_COUNT={}",
        cases.len()
    ));
    let devices = devices();
    oracle::silence_its_panics();
    let mut agreed = true;
    for device in devices {
        let start = Instant::now();
        let tally = run_on(&device, cases);
        say(format_args!("{device}: {tally}, in {:.0?}", start.elapsed()));
        agreed &= tally.failed == 0;
    }
    agreed
}

/// How many kernels a device compiles before it is opened afresh, to free them.
const KERNELS_EACH_OPENING: usize = 100;

fn run_on(device: &Device, cases: &[&Case]) -> Tally {
    let is_inexact =
        |case: &Case| is_wgpu(device) && case.floats.as_ref().is_some_and(|it| it.needs_exact_functions);
    let (inexact, cases): (Vec<&Case>, Vec<&Case>) = cases.iter().partition(|case| is_inexact(case));
    let groups = Mutex::new(cases.chunks(SLOTS));
    let next = || groups.lock().expect("taking a chunk cannot panic").next();
    let work = || {
        let mut tally = Tally::default();
        while let Some(first) = next() {
            let bench = Bench(Device::open(device.name()).expect("it opened before"));
            for group in std::iter::once(first).chain(std::iter::from_fn(next)).take(KERNELS_EACH_OPENING) {
                let trials: Vec<_> = group.iter().map(|case| Trial::new(case)).collect();
                tally += compare(&bench, &trials);
            }
        }
        tally
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let tally: Tally = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().expect("a worker panicked")).sum()
    });
    Tally { skipped: tally.skipped + inexact.len(), ..tally }
}

fn is_wgpu(device: &Device) -> bool {
    device.name().starts_with("wgpu")
}

/// Functions share a kernel, which saves the driver's time, until one has to be blamed.
fn compare(bench: &Bench, trials: &[Trial]) -> Tally {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| bench.compare(trials)));
    let problem = match outcome.unwrap_or_else(|_| Err("the compiler panicked".into())) {
        Ok(tally) => return tally,
        Err(problem) => problem,
    };
    let mut tally = Tally::default();
    if trials.len() > 1 {
        tally = trials.chunks(1).map(|alone| compare(bench, alone)).sum();
    }
    if tally.failed == 0 && (trials.len() == 1 || tally.skipped == 0) {
        let sources: String = trials.iter().map(|trial| trial.case.source).collect();
        let seeds: Vec<_> = trials.iter().map(|trial| trial.case.seed).collect();
        say(format_args!("MISMATCH on {}, seed {seeds:?}: {problem}\n{sources}", bench.0.name()));
        tally.failed += 1;
    }
    tally
}
