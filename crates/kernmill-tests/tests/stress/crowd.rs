//! Sixteen threads and a tokio service on one device.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::thread::{JoinHandle, sleep, spawn};
use std::time::{Duration, Instant};

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, runs, unchecked};

use crate::jobs::{self, Caller};

cases![
    a_crowd_gets_its_own_results_in_level_memory if unchecked,
    destroying_the_device_ends_all_work_with_an_error if unchecked,
    so_does_a_loss_that_wgpu_reports if runs("wgpu"),
    so_does_a_kernel_that_destroys_the_cuda_context if runs("cuda"),
    a_read_that_meets_destroy_is_whole_or_an_error if unchecked,
];

/// No job takes this long, even with a driver's compiler in its way.
const DEADLOCK: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Board {
    started: AtomicU64,
    cancelled: AtomicU64,
    stop: AtomicBool,
}

impl Board {
    fn next(&self) -> Option<u64> {
        (!self.stop.load(Relaxed)).then(|| self.started.fetch_add(1, Relaxed))
    }
}

/// Answers requests in tasks of their own, and drops every third at the first or second wait that it meets.
async fn serve(device: Device, board: Arc<Board>) -> Result<()> {
    while let Some(number) = board.next() {
        let (device, board) = (device.clone(), board.clone());
        let request = tokio::spawn(async move {
            let mut job = pin!(jobs::run(&device, number, Caller::Task));
            if !number.is_multiple_of(3) {
                return job.await;
            }
            for _ in 0..=number % 2 {
                if let Poll::Ready(outcome) = poll_fn(|context| Poll::Ready(job.as_mut().poll(context))).await
                {
                    return outcome;
                }
                tokio::task::yield_now().await;
            }
            board.cancelled.fetch_add(1, Relaxed);
            Ok(())
        });
        tokio::time::timeout(DEADLOCK, request).await.expect("a future was never woken").unwrap()?;
    }
    Ok(())
}

struct Crowd {
    board: Arc<Board>,
    members: Vec<JoinHandle<Result<()>>>,
}

impl Crowd {
    fn start(device: &Device) -> Self {
        let (board, mut members) = (Arc::<Board>::default(), vec![]);
        for (device, board) in std::iter::repeat_n((device.clone(), board.clone()), 16) {
            let run = move |number| pollster::block_on(jobs::run(&device, number, Caller::Thread));
            members.push(spawn(move || std::iter::from_fn(|| board.next()).try_for_each(run)));
        }
        let shared = (device.clone(), board.clone());
        members.push(spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_time().build().unwrap();
            let clients = Vec::from_iter(
                std::iter::repeat_n(shared, 16).map(|(device, board)| runtime.spawn(serve(device, board))),
            );
            let outcomes =
                Vec::from_iter(clients.into_iter().map(|client| runtime.block_on(client).unwrap()));
            outcomes.into_iter().collect()
        }));
        Self { board, members }
    }

    fn wait_until(&self, what: &str, is_done: impl Fn() -> bool) {
        let start = Instant::now();
        while !is_done() {
            assert!(start.elapsed() < DEADLOCK, "a deadlock, before {what}");
            sleep(Duration::from_millis(5));
        }
    }

    fn warm_up(self) -> Self {
        let is_warm = || self.board.started.load(Relaxed) > 30 * jobs::KINDS;
        self.wait_until("the first jobs were done", || {
            is_warm() || self.members.iter().any(JoinHandle::is_finished)
        });
        self
    }

    fn outcomes(self) -> Vec<Result<()>> {
        self.wait_until("all had ended", || self.members.iter().all(JoinHandle::is_finished));
        self.members.into_iter().map(|member| member.join().unwrap()).collect()
    }
}

/// The process's MiB, where the system tells.
fn resident() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse::<u64>().ok()? >> 10)
}

async fn a_crowd_gets_its_own_results_in_level_memory(device: Device) -> Result<()> {
    let seconds: u64 = std::env::var("STRESS_SECONDS").map_or(1, |text| text.parse().unwrap());
    let crowd = Crowd::start(&device).warm_up();
    let tenths: [_; 10] = std::array::from_fn(|_| {
        sleep(Duration::from_millis(100 * seconds));
        resident().unwrap_or(0)
    });
    let board = crowd.board.clone();
    board.stop.store(true, Relaxed);
    crowd.outcomes().into_iter().collect::<Result<()>>()?;
    while device.sync().is_err_and(|error| error.kind() == ErrorKind::Fault) {}
    let (jobs, cancelled, statistics) =
        (board.started.load(Relaxed), board.cancelled.load(Relaxed), device.statistics());
    println!("{jobs} jobs, {cancelled} cancelled; MiB at each tenth: {tenths:?}; {statistics:?}");
    assert!(statistics.bytes_in_use() == 0 && statistics.peak_bytes() < 64 << 20);
    // In a short run, kernels are still being compiled.
    assert!(seconds < 60 || tenths[9] < tenths[2] + 64, "the process grows");
    Ok(())
}

fn ends_with_an_error(device: &Device, lose: impl FnOnce() -> Result<()>) -> Result<()> {
    let (crowd, kept) = (Crowd::start(device).warm_up(), device.upload(&[1u32])?);
    lose()?;
    crowd.outcomes().into_iter().for_each(|outcome| fails(outcome, ErrorKind::DeviceLost, &[]));
    fails(kept.read(), ErrorKind::DeviceLost, &[]);
    Ok(())
}

async fn works_again(device: &Device) -> Result<()> {
    jobs::run(&Device::open(device.name())?, 0, Caller::Task).await
}

async fn destroying_the_device_ends_all_work_with_an_error(device: Device) -> Result<()> {
    ends_with_an_error(&device, || {
        device.destroy();
        Ok(())
    })?;
    works_again(&device).await
}

async fn so_does_a_loss_that_wgpu_reports(device: Device) -> Result<()> {
    let (own, _) = device.to_wgpu()?;
    ends_with_an_error(&device, || {
        // wgpu's own `destroy` panics if it meets a read that is copying.
        while catch_unwind(AssertUnwindSafe(|| own.destroy())).is_err() {}
        Ok(())
    })?;
    works_again(&device).await
}

async fn so_does_a_kernel_that_destroys_the_cuda_context(device: Device) -> Result<()> {
    if crate::ran_apart(&device, "crowd::so_does_a_kernel_that_destroys_the_cuda_context", "") {
        return Ok(());
    }
    let source =
        ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry stop(.param .u32 unused) { trap; }";
    let stop = device.ptx(source).build("stop")?;
    // SAFETY: it touches no memory.
    ends_with_an_error(&device, || unsafe { stop.call((0u32,)).launch(Grid::workgroups(1).of_size(1)) })
}

async fn a_read_that_meets_destroy_is_whole_or_an_error(device: Device) -> Result<()> {
    let values = Vec::from_iter(0..1u32 << 22);
    // Each turn destroys it a little further into the reads.
    for turn in 0..32 {
        let device = Device::open(device.name())?;
        let buffer = device.upload(&values)?;
        let start = Instant::now();
        assert!(buffer.read()? == values);
        let pause = start.elapsed() * turn / 32;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                sleep(pause);
                device.destroy();
            });
            let failure = std::iter::repeat_with(|| buffer.read())
                .find(|outcome| outcome.as_ref().ok() != Some(&values))
                .unwrap();
            fails(failure.map(drop), ErrorKind::DeviceLost, &["destroyed"]);
        });
    }
    Ok(())
}
