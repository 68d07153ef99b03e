//! Any GPU that wgpu reaches: Vulkan, Metal, Direct3D 12, and WebGPU in a browser.

mod adapter;
mod batch;
mod bind_groups;
mod compiler;
#[cfg(any(windows, target_os = "linux"))]
mod cooperative;
mod device;
mod download;
mod lifecycle;
#[cfg(any(windows, target_os = "linux"))]
mod pinned;
mod pipeline;
pub mod raw;
#[cfg(feature = "wgpu-31")]
mod sharing;
#[cfg(any(windows, target_os = "linux"))]
mod spirv;
mod tables;
#[cfg(all(test, feature = "cpu"))]
mod tests;
mod timer;
mod transfer;

use std::sync::{Arc, OnceLock};

use batch::Batch;
use bind_groups::BindGroups;
pub use compiler::WgpuCompiler;
use compiler::WgpuKernel;
use device::{SharedDevice, lost};
use download::WgpuDownload;
use kernmill_compiler::ir::Space;
use kernmill_lang::tile::Units;
use lifecycle::{Owner, exclusively};
use rustc_hash::FxHashMap;
#[cfg(feature = "wgpu-31")]
pub use sharing::adopt;
use timer::Timer;
use wgpu::BufferUsages as Usage;

use super::{
    Allocation, Backend, CopyDirection, Download, Edge, Handle, Launch, Mapped, Opened, Span, own, own_mut,
};
use crate::support::lock;
use crate::{Error, ErrorKind, Result};

/// A large upload goes in pieces, so that its staging is bounded.
const UPLOAD_PIECE: usize = 4 << 20;

pub async fn count(with_emulated: bool) -> usize {
    exclusively(adapter::count(with_emulated)).await
}

pub async fn open(number: usize) -> Result<Opened> {
    let (device, queue, units) = exclusively(adapter::open(number)).await?;
    let failure = Arc::new(OnceLock::new());
    let on_error = failure.clone();
    let on_loss = failure.clone();
    device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(lost(error))));
    device.set_device_lost_callback(move |_, reason| _ = on_loss.set(lost(reason)));
    start(SharedDevice::new(Owner::new(device, queue), failure), format!("wgpu:{number}"), Some(units))
}

/// Only a device of our own has known `units`.
fn start(shared: SharedDevice, name: String, units: Option<Units>) -> Result<Opened> {
    let info = adapter::describe(&shared.device, name, units.unwrap_or_default());
    let shared = Arc::new(shared);
    let compiler = Box::new(WgpuCompiler { shared: shared.clone() });
    let mut backend = Box::new(Wgpu {
        batch: Batch::new(&shared),
        buffers: FxHashMap::default(),
        bind_groups: BindGroups::default(),
        allocations: 0,
        owned: units.is_some(),
        shared,
    });
    backend.allocate(16)?;
    Ok(Opened { backend, compiler, info })
}

/// The first allocation, which an empty read copies from so as to wait for the work before it.
const SPARE: Allocation = Allocation(1);

pub struct Wgpu {
    batch: Batch,
    buffers: FxHashMap<Allocation, wgpu::Buffer>,
    bind_groups: BindGroups,
    allocations: u64,
    /// The device is not a user's.
    owned: bool,
    /// It is [dropped last](lifecycle).
    shared: Arc<SharedDevice>,
}

/// The whole words that hold a span, as a start and a length.
fn words(span: Span) -> (u64, u64) {
    let start = span.start & !3;
    (start as u64, ((span.start + span.len).next_multiple_of(4) - start) as u64)
}

impl Wgpu {
    fn buffer(&self, size: u64, usage: Usage) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.shared.catching(ErrorKind::OutOfMemory, |device| device.create_buffer(&descriptor))
    }

    fn fetch(&mut self, source: &wgpu::Buffer, span: Span, tick: Option<f64>) -> Result<Arc<dyn Download>> {
        let (start, len) = words(span);
        let skipped = span.start % 4;
        let size = len.next_power_of_two().max(256);
        let staging = self
            .shared
            .idle_staging(size)
            .map_or_else(|| self.buffer(size, Usage::MAP_READ | Usage::COPY_DST), Ok)?;
        self.batch.encoder().copy_buffer_to_buffer(source, start, &staging, 0, len);
        let fetch = WgpuDownload::new(&self.shared, staging, skipped..skipped + span.len, tick);
        self.batch.deliver(fetch.clone());
        Ok(fetch)
    }

    fn register(&mut self, buffer: wgpu::Buffer) -> Allocation {
        self.allocations += 1;
        self.buffers.insert(Allocation(self.allocations), buffer);
        Allocation(self.allocations)
    }

    fn unregister(&mut self, allocation: Allocation) -> Option<wgpu::Buffer> {
        self.bind_groups.forget(allocation);
        // A failure here has lost the device, which the next call will say.
        _ = self.batch.submit();
        self.buffers.remove(&allocation)
    }
}

impl Backend for Wgpu {
    fn allocate(&mut self, bytes: usize) -> Result<Allocation> {
        // Any buffer may be exported to a renderer.
        let usage = Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST | Usage::VERTEX | Usage::INDEX;
        self.buffer(bytes as u64, usage).map(|buffer| self.register(buffer))
    }

    fn free(&mut self, allocation: Allocation) {
        self.unregister(allocation).inspect(wgpu::Buffer::destroy);
    }

    /// wgpu frees it with its last handle.
    fn disown(&mut self, allocation: Allocation, _owned: bool) {
        self.unregister(allocation);
    }

    fn address(&self, span: Span) -> u64 {
        span.start as u64
    }

    fn clear(&mut self, span: Span) -> Result<()> {
        let (start, len) = words(span);
        self.batch.encoder().clear_buffer(&self.buffers[&span.allocation], start, Some(len));
        self.batch.weigh(len / 4)
    }

    fn write(&mut self, span: Span, bytes: &[u8]) -> Result<()> {
        let buffer = &self.buffers[&span.allocation];
        let (body, tail) = bytes.split_at(if Batch::can_carry(bytes) { 0 } else { bytes.len() & !3 });
        for (k, piece) in body.chunks(UPLOAD_PIECE).enumerate() {
            // The queue's own writes overtake whatever has not been submitted.
            self.batch.submit()?;
            self.batch.queue.write_buffer(buffer, (span.start + k * UPLOAD_PIECE) as u64, piece);
            self.batch.encoder();
        }
        let (start, len) = words(span.part(body.len(), tail.len()));
        if len > 0 {
            let carried = self.batch.carry(tail)?;
            let carrier = self.batch.carrier.clone();
            self.batch.encoder().copy_buffer_to_buffer(&carrier, carried.into(), buffer, start, len);
        }
        self.batch.weigh(bytes.len() as u64 / 4)
    }

    fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        let source = &self.buffers[&from.allocation];
        let (start, len) = words(to);
        self.batch.encoder().copy_buffer_to_buffer(
            source,
            from.start as u64,
            &self.buffers[&to.allocation],
            start,
            len,
        );
        self.batch.weigh(len / 4)
    }

    fn read(&mut self, span: Option<Span>) -> Result<Arc<dyn Download>> {
        let span = span.unwrap_or(Span { allocation: SPARE, start: 1, len: 0 });
        self.fetch(&self.buffers[&span.allocation].clone(), span, None)
    }

    fn mapped(&mut self, bytes: usize, direction: CopyDirection) -> Result<Box<dyn Mapped>> {
        let size = bytes.next_multiple_of(16) as u64;
        #[cfg(any(windows, target_os = "linux"))]
        if let Some(pinned) = (direction == CopyDirection::ToDevice)
            .then(|| pinned::VulkanPinned::new(&self.shared, size))
            .flatten()
        {
            return Ok(Box::new(pinned));
        }
        Ok(Box::new(self.new_mapped(size, direction)?))
    }

    fn transfer(&mut self, mapped: &mut dyn Mapped, span: Span) -> Result<Option<Arc<dyn Download>>> {
        #[cfg(any(windows, target_os = "linux"))]
        if let Some(pinned::VulkanPinned { buffer, .. }) = (mapped as &dyn std::any::Any).downcast_ref() {
            self.batch.encoder().copy_buffer_to_buffer(
                buffer,
                0,
                &self.buffers[&span.allocation],
                0,
                words(span).1,
            );
            return Ok(None);
        }
        Ok(Some(self.start_transfer(mapped.downcast()?, span)))
    }

    fn flush(&mut self) -> Result<()> {
        self.batch.submit()
    }

    fn launch(&mut self, launch: &Launch) -> Result<Option<Error>> {
        let WgpuKernel { pipeline: code, .. } = own(launch.code)?;
        let whole = |space: &Space| match space {
            Space::Buffer { binding, .. } => {
                Span { allocation: launch.buffers[*binding as usize], start: 0, len: 0 }
            }
            _ => Span { allocation: launch.page.unwrap_or(SPARE), start: 0, len: 0 },
        };
        let arguments =
            Span { allocation: SPARE, start: 0, len: (4 * launch.words.len()).next_multiple_of(16) };
        let spans =
            (!code.has_immediates).then_some(arguments).into_iter().chain(code.bindings.iter().map(whole));
        let bound = (0..).zip(spans).collect();
        let buffer = |binding, span: Span| {
            if binding == 0 && !code.has_immediates {
                &self.batch.carrier
            } else {
                &self.buffers[&span.allocation]
            }
        };
        let group = self.bind_groups.get(&self.shared.device, &code.layout, bound, buffer);
        let words = bytemuck::cast_slice(launch.words);
        let offset = if code.has_immediates { None } else { Some(self.batch.carry(words)?) };
        let pass = self.batch.pass();
        pass.set_pipeline(&code.pipeline);
        pass.set_bind_group(0, group, offset.as_slice());
        if code.has_immediates {
            pass.set_immediates(0, words);
        }
        if let Some(tables) = &code.tables {
            pass.set_bind_group(1, tables, &[]);
        }
        self.batch.dispatch(launch.grid).map(|()| None)
    }

    fn hold(&mut self, together: bool) {
        self.batch.held = together;
    }

    fn release(&mut self, _: &mut Option<Handle>, _: &[Vec<usize>]) -> Result<()> {
        self.batch.held = false;
        self.batch.submit()
    }

    fn start_timer(&mut self) -> Result<Option<Handle>> {
        if !self.shared.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Ok(None);
        }
        let mut timer = Timer::new(&self.shared);
        self.stamp(&mut timer)?;
        Ok(Some(Box::new(timer)))
    }

    /// A timed launch has a submit to itself, or the host's pauses would count as the kernel's time.
    fn lap(&mut self, timer: &mut Handle, edge: Edge) -> Result<()> {
        if edge == Edge::Before && !self.batch.held {
            self.batch.submit()?;
        }
        self.stamp(own_mut(timer)?)?;
        self.batch.held = edge == Edge::Before;
        if self.batch.held { Ok(()) } else { self.batch.submit() }
    }

    fn stop_timer(&mut self, mut timer: Handle) -> Result<Arc<dyn Download>> {
        self.stamp(own_mut(&mut timer)?)?;
        self.resolve(own(&timer)?)
    }

    fn trim(&mut self) {
        lock(&self.shared.idle).clear();
        // wgpu frees a destroyed buffer only once a submit has followed its making, and is seen to be done.
        if self.shared.health().is_ok() {
            self.batch.encoder();
            _ = self.batch.submit();
        }
        self.shared.poll(wgpu::PollType::wait_indefinitely());
    }

    fn destroy(&mut self) {
        self.shared.failure.get_or_init(|| lost("it was destroyed"));
        // wgpu would panic under a view, and there can be no new one.
        if self.owned && !self.shared.has_views() {
            self.shared.device.destroy();
        }
    }
}
