//! The CPU, which compiles kernels to machine code where it can, and interprets them elsewhere. `check` is the
//! interpreter on one thread, with a checker watching.
//!
//! Work is done when it is asked for, so there is never any in flight.

mod capacity;
mod download;
mod heap;
mod kernels;
mod native;
mod products;
mod radix;
mod sorts;
mod sums;
#[cfg(target_arch = "x86_64")]
mod tools;
mod transforms;

use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};

use download::CpuDownload;
use kernels::CpuCompiler;
use kernmill_compiler::passes::lanes::LaneOrder;
use kernmill_compiler::target::interpreter::MOST_LANES;
use kernmill_compiler::target::simd::Simd;
use rustc_hash::FxHashMap;
use transforms::Planner;
use web_time::Instant;

use super::info::{AddressSpace, Feature, Info, Limits, NativeOperations};
use super::{
    Allocation, Backend, CopyDirection, Download, Edge, Handle, Launch, Mapped, Opened, Span, no_such_device,
    own, own_mut, parallel,
};
use crate::support::lock;
use crate::{Error, ErrorKind, Result};

pub fn open(name: &str, number: usize) -> Result<Opened> {
    if number > 0 {
        return Err(no_such_device(name, number, 1));
    }
    let simd = Simd::choose().map_err(Error::invalid)?;
    let checks = name == "check";
    let threads = if checks { 1 } else { parallel::threads() };
    let compiler = Box::new(CpuCompiler { simd, checks });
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
            buffer_bytes: capacity::capacity() as u64,
            buffers: 128,
            workgroup_threads: MOST_LANES,
            shared_bytes: 64 << 10,
            local_bytes: 64 << 10,
            argument_bytes: 4000,
            multiprocessors: None,
        },
        units: Default::default(),
        converts_f16: true,
        atomic_floats: None,
        lane_order: LaneOrder::ByIndex,
        ptx: None,
        target: compiler.target(),
        checks,
        copy_alignment: 1,
        grid: [u32::MAX; 3],
        nesting: usize::MAX,
        // Several cores each take a long run of workgroups.
        starts_workgroups_in_order: checks,
        // `check` is there to watch the kernels.
        native: NativeOperations { sum: !checks, matmul: !checks, sort: !checks, fft: !checks },
        address_space: AddressSpace::Host,
    };
    let backend = Box::new(Cpu {
        name: info.name.clone(),
        simd,
        threads,
        checks,
        blocks: FxHashMap::default(),
        spare: Arc::default(),
        f32_planner: Planner::NEW,
        f64_planner: Planner::NEW,
    });
    Ok(Opened { backend, compiler, info })
}

pub struct Cpu {
    name: String,
    simd: Simd,
    threads: usize,
    checks: bool,
    blocks: FxHashMap<Allocation, heap::HeapBlock>,
    spare: Arc<Mutex<Vec<Vec<u8>>>>,
    f32_planner: Planner<f32>,
    f64_planner: Planner<f64>,
}

impl Cpu {
    fn pointer(&self, span: Span) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address(span) as usize)
    }

    fn bytes(&self, span: Span) -> &[u8] {
        // SAFETY: the runtime has checked the span, and a block starts as zeros.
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

struct CpuTimer {
    start: Instant,
    /// The seconds to each, as the bytes of an `f64`.
    laps: Vec<u8>,
}

struct CpuMapped {
    words: Vec<MaybeUninit<u128>>,
    direction: CopyDirection,
}

impl Mapped for CpuMapped {
    fn open(&mut self) -> Result<*mut u8> {
        Ok(self.words.as_mut_ptr().cast())
    }
}

impl Backend for Cpu {
    fn allocate(&mut self, bytes: usize) -> Result<Allocation> {
        let block = heap::HeapBlock::new(bytes)?;
        let allocation = Allocation(block.start().expose_provenance() as u64);
        self.blocks.insert(allocation, block);
        Ok(allocation)
    }

    fn free(&mut self, allocation: Allocation) {
        self.blocks.remove(&allocation);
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
        // SAFETY: the runtime copies only between spans that do not overlap.
        unsafe { self.put(to, self.bytes(from)) };
        Ok(())
    }

    fn read(&mut self, span: Option<Span>) -> Result<Arc<dyn Download>> {
        let mut copy = lock(&self.spare).pop().unwrap_or_default();
        copy.clear();
        let bytes = span.map_or(&[][..], |span| self.bytes(span));
        copy.try_reserve(bytes.len())
            .map_err(|_| Error::new(ErrorKind::OutOfMemory, "the host has no memory for a read"))?;
        copy.extend_from_slice(bytes);
        Ok(Arc::new(CpuDownload::Copy { bytes: copy, spare: self.spare.clone() }))
    }

    unsafe fn lend(&mut self, span: Span) -> Result<Arc<dyn Download>> {
        Ok(Arc::new(CpuDownload::Lent { address: self.address(span) as usize, len: span.len }))
    }

    fn mapped(&mut self, bytes: usize, direction: CopyDirection) -> Result<Box<dyn Mapped>> {
        let len = bytes.div_ceil(16);
        let mut words = vec![];
        words
            .try_reserve_exact(len)
            .map_err(|error| Error::new(ErrorKind::OutOfMemory, error.to_string()))?;
        words.resize(len, MaybeUninit::new(0));
        Ok(Box::new(CpuMapped { words, direction }))
    }

    fn transfer(&mut self, mapped: &mut dyn Mapped, span: Span) -> Result<Option<Arc<dyn Download>>> {
        let host = mapped.open()?;
        let device = self.pointer(span);
        let (from, to) = if mapped.downcast::<CpuMapped>()?.direction == CopyDirection::ToDevice {
            (host, device)
        } else {
            (device, host)
        };
        // SAFETY: the runtime has checked the span, and the mapped memory is apart from it and as long.
        unsafe { to.copy_from_nonoverlapping(from, span.len) };
        Ok(None)
    }

    fn launch(&mut self, launch: &Launch) -> Result<Option<Error>> {
        if self.checks { self.run_checked(launch) } else { self.run_on_all_cores(launch).map(|()| None) }
    }

    fn start_timer(&mut self) -> Result<Option<Handle>> {
        Ok(Some(Box::new(CpuTimer { start: Instant::now(), laps: vec![] })))
    }

    fn lap(&mut self, timer: &mut Handle, _: Edge) -> Result<()> {
        let CpuTimer { start, laps } = own_mut(timer)?;
        laps.extend(start.elapsed().as_secs_f64().to_ne_bytes());
        Ok(())
    }

    fn stop_timer(&mut self, mut timer: Handle) -> Result<Arc<dyn Download>> {
        self.lap(&mut timer, Edge::After)?;
        Ok(Arc::new(CpuDownload::Copy {
            bytes: own::<CpuTimer>(&timer)?.laps.clone(),
            spare: self.spare.clone(),
        }))
    }

    fn trim(&mut self) {
        lock(&self.spare).clear();
        self.f32_planner = Planner::NEW;
        self.f64_planner = Planner::NEW;
    }
}
