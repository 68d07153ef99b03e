//! CUDA's own handles. They belong to the device's primary context, which the CUDA runtime uses too.

use std::ffi::c_void;

use super::needs;
use crate::backend::cuda::Cuda;
use crate::{Device, Element, Result, Slice};

impl Device {
    /// The `CUstream` that all of this device's work is on. Work that another library puts on it
    /// runs in order with ours. It lives as long as the device.
    #[track_caller]
    pub fn cuda_stream(&self) -> Result<*mut c_void> {
        self.with_queue_now("cuda_stream", |queue| {
            let cuda = queue
                .backend
                .downcast::<Cuda>()
                .map_err(|_| needs("cuda_stream", "a `cuda` device", self))?;
            Ok(cuda.context.stream.cast())
        })
    }
}

impl<T: Element> Slice<T> {
    /// The `CUdeviceptr` of its first element, which holds until its buffer is dropped. Use it on
    /// [`Device::cuda_stream`], or else between two waits. Do not write through it if the slice is an
    /// array's.
    #[track_caller]
    pub fn cuda_pointer(&self) -> Result<u64> {
        let device = self.device();
        let span = self.span()?;
        self.note_export("`cuda_pointer`")?;
        device.with_queue_now("cuda_pointer", |queue| {
            queue.backend.downcast::<Cuda>().map_err(|_| needs("cuda_pointer", "a `cuda` device", device))?;
            Ok(queue.backend.address(span))
        })
    }
}
