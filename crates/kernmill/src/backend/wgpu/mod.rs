//! Any GPU that wgpu reaches: Vulkan, Metal, Direct3D 12, and WebGPU in a browser.

mod adapter;
mod batch;
mod bind_groups;
#[cfg(any(windows, target_os = "linux"))]
mod cooperative;
mod download;
mod lifecycle;
#[cfg(any(windows, target_os = "linux"))]
mod pinned;
mod pipeline;
pub mod raw;
#[cfg(feature = "wgpu-31")]
mod sharing;
mod shuttle;
#[cfg(any(windows, target_os = "linux"))]
mod spirv;
mod tables;
#[cfg(all(test, feature = "cpu"))]
mod tests;
mod timer;

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use batch::Batch;
use bind_groups::BindGroups;
use download::{Fetch, Shared, lost};
use kernmill_compiler::ir::Space;
use kernmill_compiler::lang::fragment::Units;
use kernmill_compiler::target::Program;
use lifecycle::{Owner, exclusively};
use pipeline::Pipeline;
use rustc_hash::FxHashMap;
#[cfg(feature = "wgpu-31")]
pub use sharing::adopt;
use timer::Timer;
use wgpu::BufferUsages as Usage;

use super::{
    Allocation, Backend, Direction, Download, Edge, Handle, Launch, Mapped, Opened, Span, lock, own, own_mut,
};
use crate::{Error, ErrorKind, Result};

/// A large upload goes in pieces, so that its staging is bounded.
const UPLOAD_PIECE: usize = 4 << 20;

pub async fn count(with_emulated: bool) -> usize {
    exclusively(adapter::count(with_emulated)).await
}

pub async fn open(number: usize) -> Result<Opened> {
    let (device, queue, units) = exclusively(adapter::open(number)).await?;
    let failure = Arc::new(OnceLock::new());
    let (on_error, on_loss) = (failure.clone(), failure.clone());
    device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(lost(error))));
    device.set_device_lost_callback(move |_, reason| _ = on_loss.set(lost(reason)));
    start(Shared::new(Owner::new(device, queue), failure), format!("wgpu:{number}"), Some(units))
}

/// Only a device of our own has known `units`.
fn start(shared: Shared, name: String, units: Option<Units>) -> Result<Opened> {
    let (info, shared) =
        (adapter::describe(&shared.device, name, units.unwrap_or_default()), Arc::new(shared));
    let (batch, (buffers, bind_groups)) = (Batch::new(&shared), Default::default());
    let mut backend = Wgpu { batch, shared, buffers, bind_groups, allocations: 0, owned: units.is_some() };
    backend.allocate(16)?;
    Ok((Box::new(backend), info))
}

/// The first allocation, which an empty read copies from so as to wait its turn.
const SPARE: Allocation = Allocation(1);

pub struct Wgpu {
    batch: Batch,
    buffers: FxHashMap<Allocation, wgpu::Buffer>,
    bind_groups: BindGroups,
    allocations: u64,
    /// The device is not a user's.
    owned: bool,
    /// It is [dropped last](lifecycle).
    shared: Arc<Shared>,
}

struct Compiled {
    pipeline: Pipeline,
    /// What its bind groups are cached under.
    layout_number: usize,
    /// It is [dropped last](lifecycle).
    _shared: Arc<Shared>,
}

/// The whole words that hold a span, as a start and a length.
fn words(span: Span) -> (u64, u64) {
    let start = span.start & !3;
    (start as u64, ((span.start + span.len).next_multiple_of(4) - start) as u64)
}

/// Outside a browser, wgpu's futures are ready from the start.
fn at_once<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

impl Wgpu {
    /// Catches the errors of `make`. A browser reports them too late for that, and loses the device.
    fn catching<T>(&self, kind: ErrorKind, make: impl FnOnce(&wgpu::Device) -> T) -> Result<T> {
        use wgpu::ErrorFilter::*;
        let device = &self.shared.device;
        let filters: &[_] =
            if cfg!(target_family = "wasm") { &[] } else { &[Validation, Internal, OutOfMemory] };
        let scopes: Vec<_> = filters.iter().map(|&filter| device.push_error_scope(filter)).collect();
        let mut result = Ok(make(device));
        for scope in scopes.into_iter().rev() {
            if let Some(error) = at_once(scope.pop()).flatten() {
                result = result.and(Err(Error::new(kind, error.to_string())));
            }
        }
        self.shared.health().and(result)
    }

    fn buffer(&self, size: u64, usage: Usage) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.catching(ErrorKind::OutOfMemory, |device| device.create_buffer(&descriptor))
    }

    fn fetch(&mut self, source: &wgpu::Buffer, span: Span, tick: Option<f64>) -> Result<Arc<dyn Download>> {
        let ((start, len), skipped) = (words(span), span.start % 4);
        let size = len.next_power_of_two().max(256);
        let staging = self
            .shared
            .idle_staging(size)
            .map_or_else(|| self.buffer(size, Usage::MAP_READ | Usage::COPY_DST), Ok)?;
        self.batch.encoder().copy_buffer_to_buffer(source, start, &staging, 0, len);
        let fetch = Fetch::new(&self.shared, staging, skipped..skipped + span.len, tick);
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
            let (carried, carrier) = (self.batch.carry(tail)?, self.batch.carrier.clone());
            self.batch.encoder().copy_buffer_to_buffer(&carrier, carried.into(), buffer, start, len);
        }
        self.batch.weigh(bytes.len() as u64 / 4)
    }

    fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        let (source, (start, len)) = (&self.buffers[&from.allocation], words(to));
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

    fn mapped(&mut self, bytes: usize, direction: Direction) -> Result<Box<dyn Mapped>> {
        let size = bytes.next_multiple_of(16) as u64;
        #[cfg(any(windows, target_os = "linux"))]
        if let Some(pinned) =
            (direction == Direction::Up).then(|| pinned::Pinned::new(&self.shared, size)).flatten()
        {
            return Ok(Box::new(pinned));
        }
        Ok(Box::new(self.new_shuttle(size, direction)?))
    }

    fn shuttle(&mut self, mapped: &mut dyn Mapped, span: Span) -> Result<Option<Arc<dyn Download>>> {
        #[cfg(any(windows, target_os = "linux"))]
        if let Some(pinned::Pinned { buffer, .. }) = (mapped as &dyn std::any::Any).downcast_ref() {
            self.batch.encoder().copy_buffer_to_buffer(
                buffer,
                0,
                &self.buffers[&span.allocation],
                0,
                words(span).1,
            );
            return Ok(None);
        }
        Ok(Some(self.run_shuttle(mapped.downcast()?, span)))
    }

    fn flush(&mut self) -> Result<()> {
        self.batch.submit()
    }

    fn compile(&mut self, program: &Program) -> Result<Handle> {
        let (pipeline, rejection) = Pipeline::new(&self.shared.device, program)?;
        self.shared.health()?;
        #[cfg(target_family = "wasm")]
        self.shared.lose_if_rejected(program.kernel.name, rejection);
        #[cfg(not(target_family = "wasm"))]
        at_once(rejection).flatten().map_or(Ok(()), Err)?;
        Ok(Box::new(Compiled {
            pipeline,
            layout_number: self.bind_groups.new_layout(),
            _shared: self.shared.clone(),
        }))
    }

    fn launch(&mut self, launch: &Launch) -> Result<Option<Error>> {
        let Compiled { pipeline: code, layout_number: number, .. } = own(launch.code)?;
        let whole = |space: &Space| match space {
            Space::Buffer { binding, .. } => {
                Span { allocation: launch.buffers[*binding as usize], start: 0, len: 0 }
            }
            _ => Span { allocation: launch.page.unwrap_or(SPARE), start: 0, len: 0 },
        };
        let arguments =
            Span { allocation: SPARE, start: 0, len: (4 * launch.words.len()).next_multiple_of(16) };
        let bound = (0..).zip([arguments].into_iter().chain(code.bindings.iter().map(whole))).collect();
        let buffer = |binding, span: Span| {
            if binding == 0 { &self.batch.carrier } else { &self.buffers[&span.allocation] }
        };
        let group = self.bind_groups.get(&self.shared.device, (*number, &code.layout), bound, buffer);
        let offset = self.batch.carry(bytemuck::cast_slice(launch.words))?;
        let pass = self.batch.pass();
        pass.set_pipeline(&code.pipeline);
        pass.set_bind_group(0, group, &[offset]);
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
