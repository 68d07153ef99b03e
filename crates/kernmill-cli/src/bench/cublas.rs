//! cuBLAS as a baseline, where it is installed.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use kernmill::prelude::*;
use libloading::Library;

use crate::Result;

type Handle = *mut c_void;
/// `cublasGemmStridedBatchedEx`, as `cublas_api.h` has it.
#[rustfmt::skip]
type Multiply = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, *const c_void,
    u64, c_int, c_int, i64,
    u64, c_int, c_int, i64, *const c_void,
    u64, c_int, c_int, i64,
    c_int, c_int, c_int,
) -> c_int;

/// `cublasGemmEx`, which takes one matrix of each.
#[rustfmt::skip]
type MultiplyOne = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, *const c_void,
    u64, c_int, c_int,
    u64, c_int, c_int, *const c_void,
    u64, c_int, c_int,
    c_int, c_int,
) -> c_int;

pub struct Cublas {
    /// Its work is on this device's stream.
    pub device: Device,
    handle: Handle,
    multiply: Multiply,
    multiply_one: MultiplyOne,
    library: Library,
}

fn succeeded(status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(format!("cuBLAS failed with the status {status}").into()) }
}

impl Cublas {
    /// On the card that `device` is, under any back end.
    pub fn beside(device: &Device) -> Result<Self> {
        let is_same_card = |cuda: &Device| {
            let card = cuda.description().split([',', '(']).next().unwrap_or_default().trim();
            cuda.name().starts_with("cuda") && device.description().starts_with(card)
        };
        let device = [device.clone()].into_iter().chain(Device::all()).find(is_same_card);
        let device = device.ok_or("it is not an NVIDIA GPU")?;
        let names = ["libcublas.so.13", "libcublas.so.12", "cublas64_13.dll", "cublas64_12.dll"];
        // SAFETY: the types are those of the header. Asking for the stream makes its context current.
        unsafe {
            let library = names.into_iter().find_map(|name| Library::new(name).ok());
            let library = library.ok_or("cuBLAS 12 or 13 is not on the library path")?;
            let stream = device.cuda_stream()?;
            let mut handle = null_mut();
            succeeded(library.get::<unsafe extern "C" fn(&mut Handle) -> c_int>("cublasCreate_v2")?(
                &mut handle,
            ))?;
            let set_stream =
                library.get::<unsafe extern "C" fn(Handle, Handle) -> c_int>("cublasSetStream_v2")?;
            succeeded(set_stream(handle, stream))?;
            let multiply = *library.get("cublasGemmStridedBatchedEx")?;
            let multiply_one = *library.get("cublasGemmEx")?;
            Ok(Self { device, handle, multiply, multiply_one, library })
        }
    }

    /// Enqueues the product of dense batches of floats, of so many matrices, rows, columns and inner
    /// elements.
    ///
    /// # Safety
    /// The addresses are those of such batches of `T` on its device.
    pub unsafe fn multiply<T: Float>(
        &self,
        [a, b, c]: [u64; 3],
        sizes: [usize; 4],
        tf32: bool,
    ) -> Result<()> {
        let (kind, arithmetic) = match size_of::<T>() {
            8 => (1, 70),
            4 => (0, if tf32 { 77 } else { 68 }),
            _ => (if T::MAX.cast::<f64>() > 1e5 { 14 } else { 2 }, 68),
        };
        let [one, zero]: [*const c_void; 2] = match size_of::<T>() {
            8 => [&1f64, &0f64].map(|factor| std::ptr::from_ref(factor).cast()),
            _ => [&1f32, &0f32].map(|factor| std::ptr::from_ref(factor).cast()),
        };
        let [batches, m, n, k] = sizes.map(|size| size as c_int);
        let [in_a, in_b, in_c] =
            [[m, k], [k, n], [m, n]].map(|[rows, columns]| i64::from(rows) * i64::from(columns));
        // SAFETY: as the caller says. Its matrices are column-major, so it is given the transposed product.
        #[rustfmt::skip]
        let status = unsafe {
            match batches {
                1 => (self.multiply_one)(
                    self.handle, 0, 0, n, m, k, one,
                    b, kind, n, a, kind, k, zero, c, kind, n,
                    arithmetic, -1,
                ),
                _ => (self.multiply)(
                    self.handle, 0, 0, n, m, k, one,
                    b, kind, n, in_b, a, kind, k, in_a, zero, c, kind, n, in_c,
                    batches, arithmetic, -1,
                ),
            }
        };
        succeeded(status)
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe {
            let destroy = self.library.get::<unsafe extern "C" fn(Handle) -> c_int>("cublasDestroy_v2");
            _ = destroy.map(|destroy| destroy(self.handle));
        }
    }
}
