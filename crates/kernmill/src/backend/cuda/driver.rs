//! The CUDA driver: loading it, its errors, and owners for its objects.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock};

use super::sys::{self, CUresult};
use crate::{Error, ErrorKind, Result};

/// As the driver numbers its versions.
const OLDEST_DRIVER: i32 = 11040;

/// Calls the driver, and turns its status into a `Result` that names the call.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::backend::cuda::driver::checked(
            stringify!($function),
            $crate::backend::cuda::sys::$function($($argument),*),
        )
    };
}

pub(super) use call;

pub fn checked(function: &str, status: CUresult) -> Result<()> {
    let kind = match status {
        sys::CUDA_SUCCESS => return Ok(()),
        sys::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        sys::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => ErrorKind::Limit,
        sys::CUDA_ERROR_INVALID_PTX | sys::CUDA_ERROR_JIT_COMPILER_NOT_FOUND => ErrorKind::Compile,
        // Nothing else should happen, and after it the queue's contents cannot be trusted.
        _ => ErrorKind::DeviceLost,
    };
    let failure = format!("the CUDA driver's `{function}` failed with error {status}{}", describe(status));
    // After these the driver's documents say that the process must end.
    let (cause, advice) = match status {
        702 => ("a kernel", ". It ran past the GPU's time limit: split the launch"),
        700 | 710 | 714..=719 | 721 => {
            ("a kernel", ". Look to raw kernels and `unsafe` code; compute-sanitizer names the line")
        }
        226 | 810 | 911 => ("the system", ""),
        _ => return Err(Error::new(kind, failure)),
    };
    let message = format!(
        "{cause} has destroyed the CUDA context: {failure}. CUDA cannot be used again in this process{advice}"
    );
    Err(Error::new(kind, message))
}

fn describe(status: CUresult) -> String {
    let mut text = std::ptr::null();
    // SAFETY: the driver gives a static string, or leaves null.
    unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { String::new() } else { format!(": {}", CStr::from_ptr(text).to_string_lossy()) }
    }
}

/// Loads and starts the driver, once, and counts its devices.
pub fn count() -> Result<usize> {
    static COUNT: LazyLock<Result<usize>> = LazyLock::new(|| {
        let unavailable =
            |reason: String| Error::new(ErrorKind::Unavailable, format!("`cuda` is unavailable: {reason}"));
        let mut version = 0;
        let mut count = 0;
        // SAFETY: the pointers are to locals.
        unsafe {
            if !sys::is_present() {
                let reason = "no NVIDIA driver was found (libcuda.so.1 or nvcuda.dll). \
                              Install one; the CUDA toolkit is not needed";
                return Err(unavailable(reason.into()));
            }
            call!(cuDriverGetVersion(&mut version))
                .and_then(|()| call!(cuInit(0)))
                .and_then(|()| call!(cuDeviceGetCount(&mut count)))
                .map_err(|error| unavailable(format!("{error}. Check that `nvidia-smi` lists a GPU")))?;
        }
        if version < OLDEST_DRIVER {
            return Err(unavailable(
                "the NVIDIA driver is older than CUDA 11.4. Install version 470 or later".into(),
            ));
        }
        Ok(count as usize)
    });
    COUNT.clone()
}

/// The driver's version of CUDA, as in `[12, 8]`.
pub fn version() -> Result<[u32; 2]> {
    let mut version = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuDriverGetVersion(&mut version))? };
    Ok([version as u32 / 1000, version as u32 % 1000 / 10])
}

/// The PTX that came with a version of CUDA. 12.6 brought none, so the rest of 12 is one behind.
pub fn newest_ptx([major, minor]: [u32; 2]) -> [u32; 2] {
    [major - 4, minor - u32::from(major == 12 && minor >= 6)]
}

/// A device's primary context, which other libraries share, and a stream of our own.
pub struct CudaContext {
    device: sys::CUdevice,
    context: sys::CUcontext,
    pub stream: sys::CUstream,
}

/// Makes the context current on this thread, until it is dropped.
pub struct ContextGuard(());

impl Drop for ContextGuard {
    fn drop(&mut self) {
        // SAFETY: this undoes the push that made it.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

impl CudaContext {
    pub fn new(number: usize) -> Result<Arc<Self>> {
        let mut device = 0;
        let mut context = null_mut();
        // SAFETY: the driver has been started, and the pointers are to locals.
        unsafe {
            call!(cuDeviceGet(&mut device, number as i32))?;
            call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            let mut own = Self { device, context, stream: null_mut() };
            let _entered = own.enter()?;
            call!(cuStreamCreate(&mut own.stream, sys::CU_STREAM_NON_BLOCKING))?;
            Ok(Arc::new(own))
        }
    }

    pub fn enter(&self) -> Result<ContextGuard> {
        // SAFETY: the context is retained for as long as `self` lives.
        unsafe { call!(cuCtxPushCurrent_v2(self.context)).map(|()| ContextGuard(())) }
    }

    pub fn attribute(&self, attribute: u32) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, self.device)).map(|()| value as u32) }
    }

    /// The bytes of shared memory that a workgroup can have, if its kernel asks.
    pub fn most_shared(&self) -> Result<usize> {
        let usual = self.attribute(sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
        Ok(self.attribute(sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?.max(usual) as usize)
    }

    /// The device's name, and its bytes of memory.
    pub fn identify(&self) -> Result<(String, usize)> {
        let mut name = [0u8; 256];
        let mut bytes = 0;
        // SAFETY: the pointers are to locals, of the length given.
        unsafe {
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, self.device))?;
            call!(cuDeviceTotalMem_v2(&mut bytes, self.device))?;
        }
        Ok((text(&name), bytes))
    }

    /// The driver refuses bad code or a bad launch with errors of many kinds. One that leaves the stream
    /// working becomes `kind`, and does not lose the device.
    pub fn unless_fatal(&self, error: Error, kind: ErrorKind) -> Error {
        // SAFETY: the stream lives as long as `self`.
        match unsafe { sys::cuStreamQuery(self.stream) } {
            sys::CUDA_SUCCESS | sys::CUDA_ERROR_NOT_READY if error.kind() == ErrorKind::DeviceLost => {
                Error::new(kind, error.to_string())
            }
            _ => error,
        }
    }

    /// Releases something once the stream has finished with it. A failure leaves nothing to do.
    pub fn release(&self, release: impl FnOnce() -> CUresult) {
        if let Ok(_entered) = self.enter() {
            // SAFETY: the stream lives as long as `self`.
            unsafe { sys::cuStreamSynchronize(self.stream) };
            release();
        }
    }
}

impl Drop for CudaContext {
    fn drop(&mut self) {
        // SAFETY: whatever used the stream or the context held an `Arc` of this.
        unsafe {
            self.release(|| sys::cuStreamDestroy_v2(self.stream));
            sys::cuDevicePrimaryCtxRelease_v2(self.device);
        }
    }
}

pub fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}

/// A point in the stream. Like what follows, it is made and used with the context entered.
pub struct Event {
    context: Arc<CudaContext>,
    event: sys::CUevent,
}

impl Event {
    pub fn new(context: &Arc<CudaContext>, timed: bool) -> Result<Self> {
        let mut event = null_mut();
        let flags = if timed { 0 } else { sys::CU_EVENT_DISABLE_TIMING };
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuEventCreate(&mut event, flags))? };
        Ok(Self { context: context.clone(), event })
    }

    pub fn record(&self) -> Result<()> {
        self.record_on(self.context.stream)
    }

    pub(super) fn record_on(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        unsafe { call!(cuEventRecord(self.event, stream)) }
    }

    /// Has `stream` wait for it, as it was last recorded.
    pub(super) fn hold_up(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        unsafe { call!(cuStreamWaitEvent(stream, self.event, 0)) }
    }

    /// `None` while the stream has not come this far.
    pub fn outcome(&self) -> Option<Result<()>> {
        // SAFETY: the event is alive.
        let status = unsafe { sys::cuEventQuery(self.event) };
        (status != sys::CUDA_ERROR_NOT_READY).then(|| checked("cuEventQuery", status))
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(cuEventSynchronize(self.event)) }
    }

    pub fn seconds_since(&self, start: &Self) -> Result<f64> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and the pointer is to a local.
        unsafe { call!(cuEventElapsedTime(&mut milliseconds, start.event, self.event))? };
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Ok(_entered) = self.context.enter() {
            // SAFETY: the driver keeps an event until the stream has passed it.
            unsafe { sys::cuEventDestroy_v2(self.event) };
        }
    }
}

/// Host memory that the device can reach directly.
pub struct PinnedMemory {
    context: Arc<CudaContext>,
    pub start: *mut u8,
    pub len: usize,
}

impl PinnedMemory {
    pub fn new(context: &Arc<CudaContext>, len: usize) -> Result<Self> {
        let mut start = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuMemHostAlloc(&mut start, len, 0))? };
        Ok(Self { context: context.clone(), start: start.cast(), len })
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        // SAFETY: it came from `cuMemHostAlloc`, and the stream has finished.
        self.context.release(|| unsafe { sys::cuMemFreeHost(self.start.cast()) });
    }
}

macro_rules! thread_safe {
    ($($ty:ty),*) => {$(
        // SAFETY: the driver's objects belong to no thread, and its functions lock what they need.
        unsafe impl Send for $ty {}
        // SAFETY: as above.
        unsafe impl Sync for $ty {}
    )*};
}

pub(super) use thread_safe;

thread_safe!(CudaContext, Event, PinnedMemory);

#[cfg(test)]
mod tests {
    #[test]
    fn each_cuda_has_the_ptx_of_its_release_notes() {
        let cuda = [[11, 4], [11, 8], [12, 0], [12, 5], [12, 6], [12, 8], [12, 9], [13, 0]];
        assert_eq!(
            cuda.map(super::newest_ptx),
            [[7, 4], [7, 8], [8, 0], [8, 5], [8, 5], [8, 7], [8, 8], [9, 0]]
        );
    }
}
