//! A renderer's own wgpu device, and its buffers.

use std::ops::Range;

use wgpu::BufferUsages as Usage;

use super::needs;
use crate::backend::wgpu::{Wgpu, adopt};
use crate::runtime::buffer::Origin;
use crate::{Buffer, Device, Element, Error, ErrorKind, Result, Slice};

impl Device {
    /// A device that shares yours, with the features and limits that you asked for.
    ///
    /// Call [`flush`](Self::flush) before you submit work that depends on its own. Your error
    /// handlers stay in place, and nothing here destroys your device.
    #[cfg(not(target_family = "wasm"))]
    pub fn from_wgpu(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        pollster::block_on(Self::from_wgpu_async(device, queue))
    }

    /// As `from_wgpu`.
    pub async fn from_wgpu_async(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        Self::tested(adopt(device.clone(), queue.clone())?).await
    }

    /// wgpu's own device and queue behind a `wgpu` device.
    pub fn to_wgpu(&self) -> Result<(wgpu::Device, wgpu::Queue)> {
        self.with_wgpu("to_wgpu", |wgpu| Ok(wgpu.handles()))
    }

    /// Your buffer, as elements. It must be of this device, unmapped, at least 16 bytes long, and have
    /// the usages `STORAGE`, `COPY_SRC` and `COPY_DST`. Dropping the result does not destroy it.
    pub fn import_wgpu<T: Element>(&self, buffer: &wgpu::Buffer) -> Result<Buffer<T>> {
        let bytes = buffer.size();
        let missing = (Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST) - buffer.usage();
        let size = size_of::<T>() as u64;
        let limit = self.limits().buffer_bytes();
        let allocation = self.with_wgpu("import_wgpu", |wgpu| {
            let refuse = |kind, reason: String| Err(Error::new(kind, format!("import_wgpu: {reason}")));
            if !missing.is_empty() {
                refuse(ErrorKind::InvalidArgument, format!("the buffer lacks {missing:?}"))
            } else if bytes < 16 || !bytes.is_multiple_of(4) || !bytes.is_multiple_of(size) {
                let rule = format!("at least 16, and a multiple of 4 and of the {size} in `{}`", T::TYPE);
                refuse(ErrorKind::InvalidArgument, format!("its {bytes} bytes must be {rule}"))
            } else if bytes > limit {
                let name = self.name();
                refuse(
                    ErrorKind::Limit,
                    format!("its {bytes} bytes are beyond the limit of {limit} on {name}"),
                )
            } else {
                wgpu.import(buffer).or_else(|error| refuse(error.kind(), error.to_string()))
            }
        })?;
        Ok(Buffer::over(self, allocation, 0, (bytes / size) as usize, Origin::Imported(Box::new(()))))
    }

    fn with_wgpu<T>(&self, operation: &str, work: impl FnOnce(&mut Wgpu) -> Result<T>) -> Result<T> {
        self.with_queue(|queue| {
            work(queue.backend.downcast().map_err(|_| needs(operation, "a `wgpu` device", self))?)
        })
    }
}

impl<T: Element> Slice<T> {
    /// Starts the work so far, and gives wgpu's own buffer and this slice's bytes in it. That can be storage,
    /// vertices, indices, or either end of a copy, and it stays valid after this is dropped. Do not write it
    /// if the slice is an array's.
    #[track_caller]
    pub fn to_wgpu(&self) -> Result<(wgpu::Buffer, Range<u64>)> {
        let span = self.span()?;
        self.device().with_queue_now("to_wgpu", |queue| queue.backend.flush())?;
        let buffer = self.device().with_wgpu("to_wgpu", |wgpu| Ok(wgpu.export(span.allocation)))?;
        self.note_export("`to_wgpu`")?;
        self.storage().mark_exported();
        Ok((buffer, span.start as u64..(span.start + span.len) as u64))
    }
}
