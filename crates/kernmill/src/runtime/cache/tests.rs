//! The cache, on a CPU whose compiler is watched.

use std::sync::{Arc, Condvar, Mutex};
use std::thread::scope;
use std::time::Duration;

use kernmill_compiler::target::Program;

use crate::backend::{self, Compiler, Handle, Opened};
use crate::prelude::*;
use crate::{ErrorKind, Result};

/// Only a test that has already failed waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

fn open_cpu() -> Opened {
    pollster::block_on(backend::open("cpu", 0)).unwrap()
}

/// Holds compilations back, and counts those that it holds.
#[derive(Default)]
struct Gate {
    state: Mutex<GateState>,
    changed: Condvar,
}

#[derive(Default)]
struct GateState {
    is_shut: bool,
    held: usize,
}

impl Gate {
    fn set_shut(&self, is_shut: bool) {
        self.state.lock().unwrap().is_shut = is_shut;
        self.changed.notify_all();
    }

    fn wait_until(&self, what: &str, holds: impl Fn(&GateState) -> bool) {
        let state = self.state.lock().unwrap();
        let (state, wait) = self.changed.wait_timeout_while(state, PATIENCE, |state| !holds(state)).unwrap();
        drop(state);
        assert!(!wait.timed_out(), "{what} never happened");
    }

    fn pass(&self) {
        let mut state = self.state.lock().unwrap();
        state.held += usize::from(state.is_shut);
        drop(state);
        self.changed.notify_all();
        self.wait_until("the gate's opening", |state| !state.is_shut);
    }
}

struct GatedCompiler {
    real: Box<dyn Compiler>,
    gate: Arc<Gate>,
}

impl Compiler for GatedCompiler {
    fn compile(&self, program: &Program) -> Result<Handle> {
        self.gate.pass();
        self.real.compile(program)
    }
}

/// It does every operation by kernels, as a GPU does.
fn gated_device() -> (Device, Arc<Gate>) {
    let gate = Arc::<Gate>::default();
    let mut opened = open_cpu();
    opened.compiler = Box::new(GatedCompiler { real: opened.compiler, gate: gate.clone() });
    opened.info.native = Default::default();
    (Device::new(opened), gate)
}

#[kernel]
fn add(x: &mut [u32], #[constant] amount: u32) {
    x[thread::index()] += amount;
}

/// What adding `amount` to 1 gives.
fn added(device: &Device, amount: u32) -> u32 {
    let mut x = device.upload(&[1]).unwrap();
    add(&mut x, amount).launch_each().unwrap();
    x.read().unwrap()[0]
}

#[test]
fn other_threads_launch_and_compile_while_one_compiles() {
    let (device, gate) = gated_device();
    added(&device, 1);
    gate.set_shut(true);
    scope(|scope| {
        let first = scope.spawn(|| added(&device, 2));
        gate.wait_until("a compilation", |state| state.held == 1);
        assert_eq!(added(&device, 1), 2);
        let second = scope.spawn(|| added(&device, 3));
        gate.wait_until("a second compilation", |state| state.held == 2);
        gate.set_shut(false);
        assert_eq!([first.join().unwrap(), second.join().unwrap()], [3, 4]);
    });
}

#[test]
fn threads_that_want_one_kernel_compile_it_once() {
    const THREADS: usize = 4;
    let (device, gate) = gated_device();
    // The cache has one handle to the kernel, and each thread that is past the cache has another.
    let waiting = || -> usize {
        let cache = &device.queue().cache;
        cache.entries.values().flatten().map(|entry| Arc::strong_count(&entry.kernel) - 1).sum()
    };
    gate.set_shut(true);
    scope(|scope| {
        let threads = [(); THREADS].map(|()| scope.spawn(|| added(&device, 5)));
        while waiting() < THREADS && !threads.iter().any(|thread| thread.is_finished()) {
            std::thread::yield_now();
        }
        gate.set_shut(false);
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [6; THREADS]);
    });
    assert_eq!(device.statistics().compilations(), 1);
}

/// Each kernel needs the result of the one before, and one is a product with an epilogue.
fn chain(device: &Device) -> Array<f32> {
    let x = device.array(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]);
    let doubled = &x + &x;
    (doubled.matmul(&x) + &x).relu().sum()
}

#[test]
fn the_kernels_of_one_evaluation_compile_side_by_side() {
    let (device, gate) = gated_device();
    gate.set_shut(true);
    scope(|scope| {
        let total = scope.spawn(|| chain(&device).item().unwrap());
        gate.wait_until("two compilations at once", |state| state.held >= 2);
        gate.set_shut(false);
        // Twice 7, 10, 15 and 22, and once 1, 2, 3 and 4.
        assert_eq!(total.join().unwrap(), 118.0);
    });
    let first = device.statistics();
    assert_eq!(first.compilations(), first.launches(), "something was compiled in vain");

    // With nothing to compile there is no rehearsal, so this shows that one takes no memory.
    device.release_memory();
    device.reset_statistics();
    chain(&device).item().unwrap();
    let second = device.statistics();
    assert_eq!((second.peak_bytes(), second.launches()), (first.peak_bytes(), first.launches()));
}

fn with_capacity(name: &str, capacity: usize) -> Result<Device> {
    Device::open(name).inspect(|device| device.queue().cache.capacity = capacity)
}

#[test]
fn the_least_recently_used_kernels_are_dropped() {
    const CAPACITY: usize = 8;
    const OFTEN: u32 = 1000;
    let device = with_capacity("cpu", CAPACITY).unwrap();
    let mut all_code = vec![];
    for amount in 0..40 {
        assert_eq!([added(&device, OFTEN), added(&device, amount)], [1 + OFTEN, 1 + amount]);
        let cache = &device.queue().cache;
        let newest = cache.entries.values().flatten().max_by_key(|entry| entry.last_used).unwrap();
        all_code.extend(newest.chosen.values().map(Arc::downgrade));
        assert!(cache.entries.len() <= CAPACITY);
        assert!(all_code.iter().filter(|code| code.strong_count() > 0).count() < CAPACITY);
    }
    assert_eq!(device.statistics().compilations(), 41, "the kernel in constant use was dropped");
    assert_eq!(added(&device, 0), 1);
    assert_eq!(device.statistics().compilations(), 42, "the oldest kernel was kept");
}

#[test]
fn code_in_flight_or_in_a_recording_outlives_the_cache() -> Result<()> {
    for name in ["cpu", "wgpu", "cuda"] {
        let Ok(device) = with_capacity(name, 2).inspect_err(|why| kernmill_testkit::skip(name, why)) else {
            continue;
        };
        let mut x = device.zeros(1)?;
        let recording = device.record(|| add(&mut x, 100).launch_each())?;
        recording.launch()?;
        (1..=4).try_for_each(|amount| add(&mut x, amount).launch_each())?;
        recording.launch()?;
        assert_eq!(x.read()?, [210], "{device}");
    }
    Ok(())
}

/// A device like the poorest wgpu adapter, which no machine can be counted on to have.
fn without_features() -> Device {
    let mut opened = open_cpu();
    opened.info.features.clear();
    Device::new(opened)
}

#[kernel]
fn square<T: Number>(x: &mut [T]) {
    x[0] *= x[0];
}

#[kernel]
fn draw(seed: u64, out: &mut [u32]) {
    out[0] = Rng::new(seed, thread::index() as u64).next_u32();
}

#[test]
fn a_missing_feature_names_the_type_the_line_and_the_device() {
    let device = without_features();
    let mut floats = device.upload(&[3.0f64]).unwrap();
    let error = square(&mut floats).launch(1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    let parts = ["`f64`", "tests.rs:", device.description()];
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
    assert_eq!(floats.read().unwrap(), [3.0]);
}

#[kernel]
fn first_to_last<T: Element>(x: &mut [T], value: T) {
    (x[2], x[1]) = (x[0], value);
}

/// A release build gives both one address, which a test's build does not.
#[test]
fn instances_that_the_optimiser_has_merged_keep_their_own_types() {
    let device = Device::open("cpu").unwrap();
    let mut narrow = device.upload(&[1u8, 0, 0]).unwrap();
    let mut wide = device.upload(&[-1.5, 0.0, 0.0]).unwrap();
    let first = first_to_last(&mut narrow, 2);
    let mut second = first_to_last(&mut wide, 0.1f64);
    second.arguments.identity[0] = first.arguments.identity[0];
    first.launch(1).and(second.launch(1)).unwrap();
    assert_eq!((narrow.read().unwrap(), wide.read().unwrap()), (vec![1, 2, 1], vec![-1.5, 0.1, -1.5]));
}

#[test]
fn random_numbers_need_no_wide_integers() {
    let mut out = without_features().zeros(1).unwrap();
    draw(5 << 40, &mut out).launch(1).unwrap();
    assert_eq!(out.read().unwrap(), [Rng::new(5 << 40, 0).next_u32()]);
}
