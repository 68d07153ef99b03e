//! The CPU: an interpreter that runs each instruction over a whole batch of threads with SIMD, and
//! spreads batches over the cores. `check` is the same on one thread, with a [`Checker`] watching.
//!
//! Work is done when it is asked for, so there is never any in flight.

mod analysis;
mod arithmetic;
mod batch;
mod check;
mod fusion;
mod memory;
mod overrides;
mod plan;
mod products;
mod registers;
mod simd;
mod sorts;
mod sums;
mod transforms;
mod windows;

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use batch::Batches;
use check::Checker;
use kernmill_compiler::pipeline::{Program, Target};
use plan::Plan;
use rustc_hash::FxHashMap;
use simd::Simd;
use transforms::Planner;
use web_time::Instant;

use super::info::{Feature, Info, Limits};
use super::{
    Allocation, Backend, Download, Edge, Handle, Launch, Mapped, Opened, Span, Way, lock, no_such_device,
    own, own_mut, parallel,
};
use crate::{Error, ErrorKind, Result};

/// Each core gets about this many shares of a launch, so that an uneven one still keeps all busy.
const SHARES_PER_THREAD: u64 = 32;
const SPARE_COPIES: usize = 4;
#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;

pub fn open(name: &str, number: usize) -> Result<Opened> {
    if number > 0 {
        return Err(no_such_device(name, number, 1));
    }
    let (simd, checks) = (Simd::choose()?, name == "check");
    let threads = if checks { 1 } else { parallel::threads() };
    let info = Info {
        name: format!("{name}:0"),
        description: match checks {
            true => "the CPU on one thread, watching for races, overflow and runaway loops".into(),
            false => {
                format!("the CPU ({threads} thread{}, {})", if threads > 1 { "s" } else { "" }, simd.name())
            }
        },
        emulated: false,
        features: Feature::ALL
            .iter()
            .copied()
            .filter(|&feature| {
                feature != Feature::MatrixUnits && (feature != Feature::WideIndices || usize::BITS == 64)
            })
            .collect(),
        limits: Limits {
            buffer_bytes: physical_memory().unwrap_or(u64::MAX).min(isize::MAX as u64 / 2),
            buffers: 128,
            workgroup_threads: registers::MOST_LANES,
            shared_bytes: 64 << 10,
            local_bytes: 64 << 10,
            argument_bytes: 4000,
            multiprocessors: None,
        },
        units: Default::default(),
        ptx: None,
        target: Target::Batches,
        checks,
        copy_alignment: 1,
        grid: [u32::MAX; 3],
        dlpack: Some([1, 0]),
        overrides: !checks,
    };
    Ok((
        Box::new(Cpu {
            name: info.name.clone(),
            simd,
            threads,
            checks,
            layouts: FxHashMap::default(),
            spare: Arc::default(),
            planners: (Planner::NEW, Planner::NEW),
        }),
        info,
    ))
}

/// Linux would grant more than there is, and kill the process when it is touched.
fn physical_memory() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    Some(text.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

pub struct Cpu {
    name: String,
    simd: Simd,
    threads: usize,
    checks: bool,
    layouts: FxHashMap<Allocation, Layout>,
    spare: Arc<Mutex<Vec<Vec<u8>>>>,
    planners: (Planner<f32>, Planner<f64>),
}

impl Cpu {
    fn pointer(&self, span: Span) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address(span) as usize)
    }

    fn bytes(&self, span: Span) -> &[u8] {
        // SAFETY: the runtime has checked the span, and reads only what it has written.
        unsafe { std::slice::from_raw_parts(self.pointer(span), span.len) }
    }

    /// # Safety
    /// It has been written, holds `T`s, and is not written while the slice lives.
    unsafe fn input<'a, T>(&self, span: Span) -> &'a [T] {
        // SAFETY: by the caller.
        unsafe { std::slice::from_raw_parts(self.pointer(span).cast(), span.len / size_of::<T>()) }
    }

    /// Its elements, cleared, since they may never have been written.
    ///
    /// # Safety
    /// It is aligned for `T`, of which zeros are a value, and nothing else reaches it while the slice lives.
    unsafe fn output<'a, T>(&self, span: Span) -> &'a mut [T] {
        // SAFETY: by the caller.
        unsafe {
            self.pointer(span).write_bytes(0, span.len);
            std::slice::from_raw_parts_mut(self.pointer(span).cast(), span.len / size_of::<T>())
        }
    }

    /// # Safety
    /// `bytes` are not within `span`.
    unsafe fn put(&self, span: Span, bytes: &[u8]) {
        // SAFETY: the runtime has checked the span, and nothing else is running.
        parallel::copy(bytes, unsafe {
            std::slice::from_raw_parts_mut(self.pointer(span).cast::<MaybeUninit<u8>>(), span.len)
        });
    }
}

struct Ferried(Vec<MaybeUninit<u128>>, Way);

impl Mapped for Ferried {
    fn open(&mut self) -> Result<*mut u8> {
        Ok(self.0.as_mut_ptr().cast())
    }
}

impl Backend for Cpu {
    fn allocate(&mut self, bytes: usize) -> Result<Allocation> {
        let full = || Error::new(ErrorKind::OutOfMemory, "the allocator refused");
        let layout = Layout::from_size_align(bytes, 64).map_err(|_| full())?;
        // SAFETY: the runtime never asks for no bytes.
        let start = std::ptr::NonNull::new(unsafe { alloc::alloc(layout) }).ok_or_else(full)?;
        // Huge pages save a large buffer most of its page faults and misses.
        #[cfg(target_os = "linux")]
        if bytes >= 2 * HUGE_PAGE {
            let skipped = start.align_offset(HUGE_PAGE);
            // SAFETY: it is only advice, about memory that is ours.
            unsafe {
                libc::madvise(start.as_ptr().add(skipped).cast(), bytes - skipped, libc::MADV_HUGEPAGE)
            };
        }
        let allocation = Allocation(start.as_ptr().expose_provenance() as u64);
        self.layouts.insert(allocation, layout);
        Ok(allocation)
    }

    fn free(&mut self, allocation: Allocation) {
        if let Some(layout) = self.layouts.remove(&allocation) {
            // SAFETY: it was allocated with this layout.
            unsafe { alloc::dealloc(self.pointer(Span { allocation, start: 0, len: 0 }), layout) };
        }
    }

    fn clear(&mut self, span: Span) -> Result<()> {
        // SAFETY: the runtime has checked the span.
        unsafe { self.pointer(span).write_bytes(0, span.len) };
        Ok(())
    }

    fn write(&mut self, span: Span, bytes: &[u8]) -> Result<()> {
        // SAFETY: the user never gets a reference into a buffer.
        unsafe { self.put(span, bytes) };
        Ok(())
    }

    fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        // SAFETY: the runtime copies only between different buffers.
        unsafe { self.put(to, self.bytes(from)) };
        Ok(())
    }

    fn read(&mut self, span: Option<Span>) -> Result<Arc<dyn Download>> {
        let mut copy = lock(&self.spare).pop().unwrap_or_default();
        copy.clear();
        copy.extend_from_slice(span.map_or(&[], |span| self.bytes(span)));
        Ok(Arc::new(Copied(copy, self.spare.clone())))
    }

    fn mapped(&mut self, bytes: usize, way: Way) -> Result<Box<dyn Mapped>> {
        let (mut words, len) = (vec![], bytes.div_ceil(16));
        words
            .try_reserve_exact(len)
            .map_err(|error| Error::new(ErrorKind::OutOfMemory, error.to_string()))?;
        words.resize(len, MaybeUninit::new(0));
        Ok(Box::new(Ferried(words, way)))
    }

    fn shuttle(&mut self, mapped: &mut dyn Mapped, span: Span) -> Result<Option<Arc<dyn Download>>> {
        let (host, device) = (mapped.open()?, self.pointer(span));
        let (from, to) =
            if mapped.downcast::<Ferried>()?.1 == Way::Up { (host, device) } else { (device, host) };
        // SAFETY: the runtime has checked the span, and the mapped memory is apart from it and as long.
        unsafe { to.copy_from_nonoverlapping(from, span.len) };
        Ok(None)
    }

    fn compile(&mut self, program: &Program) -> Result<Handle> {
        // The two devices differ, so that a kernel which assumes one size fails on the other.
        Ok(Box::new(Plan::new(program, self.simd, if self.checks { 16 } else { 32 }, !self.checks)?))
    }

    fn launch(&mut self, launch: &Launch) -> Result<Option<Error>> {
        let batches = Batches::new(own(launch.code)?, launch.words);
        let count = batches.count();
        if self.checks {
            let mut checker = Checker::default();
            batches.run(0..count, Some(&mut checker));
            return Ok(checker.report(&batches, &self.name));
        }
        let share = count.div_ceil(SHARES_PER_THREAD * self.threads as u64);
        parallel::for_each(count.div_ceil(share) as usize, self.threads, &|k| {
            batches.run(k as u64 * share..count.min((k as u64 + 1) * share), None);
        });
        Ok(None)
    }

    fn start_timer(&mut self) -> Result<Option<Handle>> {
        Ok(Some(Box::new((Instant::now(), Vec::<u8>::new()))))
    }

    fn lap(&mut self, timer: &mut Handle, _: Edge) -> Result<()> {
        let (start, laps) = own_mut::<(Instant, Vec<u8>)>(timer)?;
        laps.extend(start.elapsed().as_secs_f64().to_ne_bytes());
        Ok(())
    }

    fn stop_timer(&mut self, mut timer: Handle) -> Result<Arc<dyn Download>> {
        self.lap(&mut timer, Edge::After)?;
        Ok(Arc::new(Copied(own::<(Instant, Vec<u8>)>(&timer)?.1.clone(), self.spare.clone())))
    }

    fn trim(&mut self) {
        lock(&self.spare).clear();
        self.planners = (Planner::NEW, Planner::NEW);
    }
}

/// A copy of some bytes, whose memory is used again: fresh pages cost more than the copy does.
struct Copied(Vec<u8>, Arc<Mutex<Vec<Vec<u8>>>>);

impl Drop for Copied {
    fn drop(&mut self) {
        let mut spare = lock(&self.1);
        if spare.len() < SPARE_COPIES {
            spare.push(std::mem::take(&mut self.0));
        }
    }
}

impl Download for Copied {
    fn is_ready(&self) -> bool {
        true
    }

    fn wait(&self) {}

    fn wake_when_ready(self: Arc<Self>, waker: Waker) {
        waker.wake();
    }

    fn with_bytes(&self, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        take(&self.0);
        Ok(())
    }
}
