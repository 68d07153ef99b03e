//! Any GPU that wgpu reaches: Vulkan, Metal, Direct3D 12, and WebGPU in a browser.

mod adapter;
mod batch;
mod download;
mod pipeline;

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

pub use adapter::count;
use batch::Batch;
use download::{Fetch, Shared, lost};
use kernmill_compiler::ir::Space;
use kernmill_compiler::pipeline::Program;
use pipeline::Pipeline;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wgpu::BufferUsages as Usage;

use super::{Allocation, Backend, Download, Handle, Launch, Opened, Span, lock, own};
use crate::{Error, ErrorKind, Result};

const MOST_BIND_GROUPS: usize = 4096;
/// A large upload goes in pieces, so that its staging is bounded.
const UPLOAD_PIECE: usize = 4 << 20;

pub async fn open(number: usize) -> Result<Opened> {
    let (device, queue, info) = adapter::open(number).await?;
    let failure = Arc::new(OnceLock::new());
    let (on_error, on_loss) = (failure.clone(), failure.clone());
    device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(lost(error))));
    device.set_device_lost_callback(move |_, reason| _ = on_loss.set(lost(reason)));
    let shared = Arc::new(Shared { device, failure, idle: Default::default(), waiter: Default::default() });
    let (buffers, bind_groups) = Default::default();
    let batch = Batch::new(&shared, queue);
    let mut backend = Wgpu { batch, shared, buffers, bind_groups, allocations: 0 };
    backend.allocate(16)?;
    Ok((Box::new(backend), info))
}

/// The first allocation, which an empty read copies from so as to wait its turn.
const SPARE: Allocation = Allocation(1);

struct Wgpu {
    shared: Arc<Shared>,
    batch: Batch,
    buffers: FxHashMap<Allocation, wgpu::Buffer>,
    /// By the pipeline's address, which is kept as long as the device, and what is bound.
    bind_groups: FxHashMap<(usize, SmallVec<[Allocation; 8]>), wgpu::BindGroup>,
    allocations: u64,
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

    fn timestamp(&mut self, query_set: &wgpu::QuerySet, index: u32) {
        let writes = wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(index),
        };
        self.batch
            .encoder()
            .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes: Some(writes) });
    }
}

impl Backend for Wgpu {
    fn allocate(&mut self, bytes: usize) -> Result<Allocation> {
        let buffer = self.buffer(bytes as u64, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)?;
        self.allocations += 1;
        self.buffers.insert(Allocation(self.allocations), buffer);
        Ok(Allocation(self.allocations))
    }

    fn free(&mut self, allocation: Allocation) {
        self.bind_groups.retain(|(_, bound), _| !bound.contains(&allocation));
        // A failure here has lost the device, which the next call will say.
        _ = self.batch.submit();
        self.buffers.remove(&allocation).inspect(wgpu::Buffer::destroy);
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

    fn flush(&mut self) -> Result<()> {
        self.batch.submit()
    }

    fn compile(&mut self, program: &Program) -> Result<Handle> {
        let mut complaints = String::new();
        let compiled = self.catching(ErrorKind::Compile, |device| {
            let (pipeline, module) = Pipeline::new(device, program);
            let messages = at_once(module.get_compilation_info()).into_iter().flat_map(|info| info.messages);
            complaints.extend(messages.map(|message| format!("\n{}", message.message)));
            pipeline
        });
        Ok(Box::new(compiled.map_err(|error| Error::new(error.kind(), format!("{error}{complaints}")))?))
    }

    fn launch(&mut self, launch: &Launch) -> Result<Option<Error>> {
        let code: &Pipeline = own(launch.code)?;
        let allocation = |space: &Space| match space {
            Space::Buffer { binding, .. } => launch.buffers[*binding as usize],
            _ => launch.page.unwrap_or(SPARE),
        };
        if self.bind_groups.len() >= MOST_BIND_GROUPS {
            self.bind_groups.clear();
        }
        let key = (std::ptr::from_ref(code).addr(), code.bindings.iter().map(allocation).collect());
        let group = self.bind_groups.entry(key).or_insert_with_key(|(_, bound)| {
            let size = wgpu::BufferSize::new((4 * launch.words.len()).next_multiple_of(16) as u64);
            let arguments = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: &self.batch.carrier,
                offset: 0,
                size,
            });
            let resources = [arguments]
                .into_iter()
                .chain(bound.iter().map(|allocation| self.buffers[allocation].as_entire_binding()));
            let entries: Vec<_> = (0..)
                .zip(resources)
                .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
                .collect();
            self.shared.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &code.layout,
                entries: &entries,
            })
        });
        let (offset, [x, y, z]) = (self.batch.carry(bytemuck::cast_slice(launch.words))?, launch.grid);
        let pass = self.batch.pass();
        pass.set_pipeline(&code.pipeline);
        pass.set_bind_group(0, &*group, &[offset]);
        pass.dispatch_workgroups(x, y, z);
        self.batch.weigh(u64::from(x) * u64::from(y) * u64::from(z) * 16).map(|()| None)
    }

    fn start_timer(&mut self) -> Result<Option<Handle>> {
        if !self.shared.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Ok(None);
        }
        let queries = self.shared.device.create_query_set(&wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count: 2,
        });
        self.timestamp(&queries, 0);
        Ok(Some(Box::new(queries)))
    }

    fn stop_timer(&mut self, timer: Handle) -> Result<Arc<dyn Download>> {
        let (queries, resolved) = (own(&timer)?, self.buffer(16, Usage::QUERY_RESOLVE | Usage::COPY_SRC)?);
        self.timestamp(queries, 1);
        self.batch.encoder().resolve_query_set(queries, 0..2, &resolved, 0);
        let tick = f64::from(self.batch.queue.get_timestamp_period()) / 1e9;
        self.fetch(&resolved, Span { allocation: SPARE, start: 0, len: 16 }, Some(tick))
    }

    fn trim(&mut self) {
        lock(&self.shared.idle).clear();
        // Destroyed buffers are freed only once the work that uses them is seen to be done.
        _ = self.shared.device.poll(wgpu::PollType::wait_indefinitely());
    }

    fn destroy(&mut self) {
        self.shared.failure.get_or_init(|| lost("it was destroyed"));
        self.shared.device.destroy();
    }
}
