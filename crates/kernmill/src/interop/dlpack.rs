//! DLPack, by which PyTorch, JAX, CuPy and NumPy share tensors. Both its forms are here: the one of
//! version 1, and the older one with no version.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use kernmill_lang::abi::types::{Scalar, Type};

use super::needs;
use crate::backend::Allocation;
use crate::backend::info::AddressSpace;
use crate::runtime::buffer::Origin;
use crate::{Buffer, Device, Element, Error, ErrorKind, Result, Slice};

const READ_ONLY: u64 = 1;
const MOST_AXES: i32 = 64;
/// DLPack's kinds of device.
const CPU: i32 = 1;
const CUDA: i32 = 2;

/// `DLTensor`.
#[repr(C)]
#[derive(Clone, Copy)]
struct DlTensor {
    data: *mut c_void,
    /// The kind of device, and its number.
    device: [i32; 2],
    ndim: i32,
    dtype: DataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Unversioned {
    tensor: DlTensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: DlTensor,
}

/// A tensor that is shared with another library. It keeps its memory alive, as do its clones.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::DlPack;
///
/// let device = Device::open("cpu")?;
/// let pointer = device.upload(&[1.0f32, 2.0, 3.0, 4.0])?.to_dlpack([2, 2])?.into_raw();
/// // SAFETY: the pointer is valid, and is taken over once.
/// let tensor = unsafe { DlPack::from_raw(pointer)? };
/// assert_eq!(tensor.shape(), [2, 2]);
/// // SAFETY: nothing else uses its memory.
/// let x = unsafe { device.import_dlpack::<f32>(&tensor)? };
/// assert_eq!(x.read()?, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone)]
pub struct DlPack(Arc<SharedTensor>);

struct SharedTensor {
    /// Its pointers are to the next two.
    tensor: DlTensor,
    shape: Vec<i64>,
    strides: Vec<i64>,
    flags: u64,
    _owner: Box<dyn Any>,
}

// SAFETY: nothing in it changes, and DLPack lets any thread call a deleter.
unsafe impl Send for SharedTensor {}
// SAFETY: as above.
unsafe impl Sync for SharedTensor {}

/// Another library's tensor, which it is told to free when this is dropped.
struct ForeignTensor<M> {
    managed: *mut M,
    deleter: Option<unsafe extern "C" fn(*mut M)>,
}

impl<M> Drop for ForeignTensor<M> {
    fn drop(&mut self) {
        // SAFETY: the tensor was handed over, and is deleted only here.
        self.deleter.inspect(|delete| unsafe { delete(self.managed) });
    }
}

/// Frees a managed tensor of ours, which has its `DlPack` just after it.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: it came from `hand_over`.
    drop(unsafe { Box::from_raw(managed.cast::<Handed<M>>()) });
}

/// A managed tensor that a consumer has, and what keeps its memory alive.
#[repr(C)]
struct Handed<M> {
    managed: M,
    owner: DlPack,
}

impl DlPack {
    fn new(
        tensor: DlTensor,
        shape: Vec<i64>,
        strides: Option<Vec<i64>>,
        flags: u64,
        owner: Box<dyn Any>,
    ) -> Self {
        let strides = strides.unwrap_or_else(|| dense_strides(&shape));
        let tensor =
            DlTensor { ndim: shape.len() as i32, shape: shape.as_ptr(), strides: strides.as_ptr(), ..tensor };
        Self(Arc::new(SharedTensor { tensor, shape, strides, flags, _owner: owner }))
    }

    /// Takes over a `DLManagedTensorVersioned`, as in a Python capsule named `dltensor_versioned`.
    /// After an error it is still the caller's.
    ///
    /// # Safety
    /// `managed` is null or valid, and nothing else will call its deleter.
    pub unsafe fn from_raw(managed: *mut c_void) -> Result<Self> {
        // SAFETY: by the caller. Every version starts with its number.
        unsafe {
            if let Some([major @ (0 | 2..), minor]) = managed.cast::<[u32; 2]>().as_ref() {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    format!("DLPack: the tensor has version {major}.{minor}, and only 1 is known"),
                ));
            }
            Self::take(managed.cast::<Versioned>(), |managed| {
                (managed.tensor, managed.flags, managed.deleter)
            })
        }
    }

    /// As [`from_raw`](Self::from_raw), for a `DLManagedTensor`, as in a capsule named `dltensor`.
    ///
    /// # Safety
    /// As for `from_raw`.
    pub unsafe fn from_raw_unversioned(managed: *mut c_void) -> Result<Self> {
        // SAFETY: by the caller.
        unsafe { Self::take(managed.cast::<Unversioned>(), |managed| (managed.tensor, 0, managed.deleter)) }
    }

    unsafe fn take<M: 'static>(
        managed: *mut M,
        parts: impl Fn(&M) -> (DlTensor, u64, Option<unsafe extern "C" fn(*mut M)>),
    ) -> Result<Self> {
        let refuse = |reason: &str| Error::invalid(format!("DLPack: {reason}"));
        // SAFETY: by the caller.
        let (tensor, flags, deleter) =
            parts(unsafe { managed.as_ref() }.ok_or_else(|| refuse("the tensor is null"))?);
        if !(0..=MOST_AXES).contains(&tensor.ndim) || tensor.ndim > 0 && tensor.shape.is_null() {
            return Err(refuse(&format!("the tensor has no shape for its {} axes", tensor.ndim)));
        }
        let list = |start: *const i64| {
            // SAFETY: a tensor's lists have one number for each axis.
            (!start.is_null())
                .then(|| unsafe { std::slice::from_raw_parts(start, tensor.ndim as usize) }.to_vec())
        };
        let shape = list(tensor.shape).unwrap_or_default();
        if shape.iter().any(|&len| len < 0) {
            return Err(refuse(&format!("the shape {shape:?} is negative")));
        }
        Ok(Self::new(
            tensor,
            shape,
            list(tensor.strides),
            flags,
            Box::new(ForeignTensor { managed, deleter }),
        ))
    }

    /// A `DLManagedTensorVersioned`, whose deleter its consumer must call.
    pub fn into_raw(self) -> *mut c_void {
        let SharedTensor { tensor, flags, .. } = *self.0;
        self.hand_over(Versioned {
            version: [1, 0],
            context: std::ptr::null_mut(),
            deleter: Some(delete),
            flags,
            tensor,
        })
    }

    /// A `DLManagedTensor`, whose deleter its consumer must call.
    pub fn into_raw_unversioned(self) -> *mut c_void {
        let tensor = self.0.tensor;
        self.hand_over(Unversioned { tensor, context: std::ptr::null_mut(), deleter: Some(delete) })
    }

    fn hand_over<M>(self, managed: M) -> *mut c_void {
        Box::into_raw(Box::new(Handed { managed, owner: self })).cast()
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.0.shape.iter().map(|&len| len as usize).collect()
    }
}

impl fmt::Debug for DlPack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DlPack({}{:?} on {})", self.0.tensor.dtype, self.0.shape, place(self.0.tensor.device))
    }
}

fn dense_strides(shape: &[i64]) -> Vec<i64> {
    (0..shape.len())
        .map(|axis| shape[axis + 1..].iter().fold(1i64, |stride, &len| stride.saturating_mul(len)))
        .collect()
}

/// The kind and the number by which DLPack knows a device.
fn dlpack_device(operation: &str, device: &Device) -> Result<[i32; 2]> {
    match device.info().address_space {
        AddressSpace::Host => Ok([CPU, 0]),
        AddressSpace::Cuda { ordinal } => Ok([CUDA, ordinal as i32]),
        AddressSpace::Opaque => Err(needs(operation, "CUDA or the CPU", device)),
    }
}

fn place(device: [i32; 2]) -> String {
    match device {
        [CPU, _] => "the CPU".into(),
        [CUDA, number] => format!("cuda:{number}"),
        [kind, _] => format!("a device of DLPack's type {kind}"),
    }
}

impl DataType {
    fn of<T: Element>() -> Result<Self> {
        let code = match T::TYPE {
            Type::Scalar(Scalar::Bool) => 6,
            Type::Scalar(Scalar::Bf16) => 4,
            Type::Scalar(scalar) if scalar.is_float() => 2,
            Type::Scalar(scalar) => u8::from(!scalar.is_signed()),
            ty if ty.complex_part().is_some() => 5,
            other => {
                return Err(Error::invalid(format!(
                    "DLPack has no type for `{other}`: `reinterpret` it as numbers"
                )));
            }
        };
        Ok(Self { code, bits: 8 * size_of::<T>() as u8, lanes: 1 })
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (
            ["int", "uint", "float", "handle", "bfloat", "complex", "bool"].get(usize::from(self.code)),
            self.lanes,
        ) {
            (Some(kind), 1) => write!(f, "{kind}{}", self.bits),
            _ => write!(f, "type {} of {} bits and {} lanes", self.code, self.bits, self.lanes),
        }
    }
}

impl<T: Element> Slice<T> {
    /// Shares it as a row-major tensor of this shape, on CUDA or the CPU.
    ///
    /// It waits for the work so far, so that a consumer on any stream sees the result, and returns a
    /// fault that has spoiled it. After later launches, call [`Device::sync`].
    pub fn to_dlpack(&mut self, shape: impl AsRef<[usize]>) -> Result<DlPack> {
        let device = self.device();
        let span = self.span()?;
        let shape = shape.as_ref();
        let dtype = DataType::of::<T>()?;
        let own = dlpack_device("to_dlpack", device)?;
        let len = shape.iter().try_fold(1usize, |len, &axis| len.checked_mul(axis));
        let lens = shape.iter().map(|&len| i64::try_from(len).ok()).collect::<Option<Vec<_>>>();
        let Some(lens) = lens.filter(|_| len == Some(self.len())) else {
            return Err(Error::invalid(format!(
                "to_dlpack: the shape {shape:?} must have the slice's {} elements",
                self.len()
            )));
        };
        self.slice(..self.len().min(1)).read()?;
        let address = device.with_queue(|queue| Ok(queue.backend.address(span)))?;
        self.note_export("DLPack's export")?;
        self.storage().mark_exported();
        let data = std::ptr::with_exposed_provenance_mut(address as usize);
        let null = std::ptr::null();
        let tensor =
            DlTensor { data, device: own, ndim: 0, dtype, shape: null, strides: null, byte_offset: 0 };
        Ok(DlPack::new(tensor, lens, None, 0, Box::new(self.storage().clone())))
    }
}

impl Device {
    /// A buffer over the tensor's own memory. It must be on this device, writable, and dense in
    /// row-major order. This waits for all streams, so that its producer has finished.
    ///
    /// # Safety
    /// While work on the buffer is in flight, nothing else may write that memory, or read what the
    /// work writes. That includes another buffer over the same tensor.
    pub unsafe fn import_dlpack<T: Element>(&self, tensor: &DlPack) -> Result<Buffer<T>> {
        let SharedTensor {
            tensor: DlTensor { data, device, dtype, byte_offset, .. },
            ref shape,
            ref strides,
            flags,
            ..
        } = *tensor.0;
        let own = dlpack_device("import_dlpack", self)?;
        let address = (data.expose_provenance() as u64).wrapping_add(byte_offset);
        let len = shape.iter().try_fold(1u64, |len, &axis| len.checked_mul(axis as u64));
        let len = len.filter(|&len| len <= self.limits().buffer_bytes() / size_of::<T>().max(1) as u64);
        let is_dense = || {
            shape
                .iter()
                .zip(strides)
                .zip(dense_strides(shape))
                .all(|((&len, &stride), dense)| len == 1 || stride == dense)
        };
        let reason = match len {
            _ if device != own => format!("it is not on {}", self.name()),
            _ if dtype != DataType::of::<T>()? => format!("its elements are not `{}`", T::TYPE),
            _ if flags & READ_ONLY != 0 => "it is read-only".into(),
            None => "it is larger than the device's memory".into(),
            Some(0) => return self.zeros(0),
            _ if !is_dense() => {
                format!("its strides {strides:?} are not row-major: make it contiguous first")
            }
            _ if data.is_null() || !address.is_multiple_of(align_of::<T>() as u64) => {
                format!("its address {address:#x} is null or not aligned")
            }
            Some(len) => {
                self.with_queue(|queue| queue.backend.wait_for_others())?;
                // Kernels tell a buffer's alignment from its start within the allocation.
                let allocation = Allocation(address & !15);
                let start = (address & 15) as usize;
                return Ok(Buffer::over(
                    self,
                    allocation,
                    start,
                    len as usize,
                    Origin::Imported(Box::new(tensor.clone())),
                ));
            }
        };
        Err(Error::invalid(format!("import_dlpack: {tensor:?}: {reason}")))
    }
}
