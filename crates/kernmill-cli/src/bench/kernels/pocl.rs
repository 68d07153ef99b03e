//! PoCL, which runs OpenCL on the CPU, as a baseline where it is installed.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use kernmill::prelude::*;
use libloading::Library;

use crate::Result;

type Handle = *mut c_void;

const PLATFORM_NAME: u32 = 0x0902;
const CPU: u64 = 1 << 1;
const COPY_HOST_MEMORY: u64 = 1 << 5;

static LOADER: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: loading OpenCL's loader only looks for its drivers.
    ["libOpenCL.so.1", "OpenCL.dll"].into_iter().find_map(|name| unsafe { Library::new(name) }.ok())
});

/// Calls a function of OpenCL's, whose types are those of its arguments as they are written.
macro_rules! call {
    ($name:ident($($argument:expr => $ty:ty),*) -> $result:ty) => {{
        let loader = LOADER.as_ref().ok_or("OpenCL is not installed")?;
        loader.get::<unsafe extern "system" fn($($ty),*) -> $result>(stringify!($name))?($($argument),*)
    }};
    ($name:ident($($argument:expr => $ty:ty),*)) => {
        succeeded(stringify!($name), call!($name($($argument => $ty),*) -> i32))?
    };
}

/// The same for one that makes an object, and takes a place for its status last.
macro_rules! create {
    ($name:ident($($argument:expr => $ty:ty),*)) => {{
        let mut status = 0;
        let object = call!($name($($argument => $ty,)* &mut status => *mut i32) -> Handle);
        succeeded(stringify!($name), status).map(|()| object)?
    }};
}

fn succeeded(function: &str, status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(format!("{function} failed with the status {status}").into()) }
}

/// PoCL's platform, if the loader has it.
fn platform() -> Result<Handle> {
    let mut platforms = [null_mut(); 16];
    let mut count = 0;
    // SAFETY: the types are those of `CL/cl.h`, and each buffer is as long as it is said to be.
    unsafe {
        call!(clGetPlatformIDs(16 => u32, platforms.as_mut_ptr() => *mut Handle, &mut count => *mut u32));
        for platform in platforms.into_iter().take(count as usize) {
            let mut name = [0u8; 256];
            call!(clGetPlatformInfo(platform => Handle, PLATFORM_NAME => u32, 255 => usize, name.as_mut_ptr() => *mut u8, null_mut() => Handle));
            if CStr::from_bytes_until_nul(&name)? == c"Portable Computing Language" {
                return Ok(platform);
            }
        }
    }
    Err("PoCL is not installed".into())
}

/// A kernel and its arguments so far. Its objects last as long as the process.
pub struct PoclKernel {
    context: Handle,
    queue: Handle,
    kernel: Handle,
    arguments: u32,
    output: Handle,
    grid: Vec<usize>,
    /// Left to PoCL, unless the kernel needs one size.
    workgroup: Option<usize>,
}

impl PoclKernel {
    /// `None` if PoCL is not installed. Products and sums are not fused, as in ours.
    pub fn build(source: &str, entry: &str) -> Result<Option<Self>> {
        let Ok(platform) = platform() else { return Ok(None) };
        let source = CString::new(format!("#pragma OPENCL FP_CONTRACT OFF\n{source}"))?;
        let entry = CString::new(entry)?;
        let mut device = null_mut();
        // SAFETY: the types are those of `CL/cl.h`.
        unsafe {
            call!(clGetDeviceIDs(platform => Handle, CPU => u64, 1 => u32, &mut device => *mut Handle, null_mut() => Handle));
            let context = create!(clCreateContext(null_mut() => Handle, 1 => u32, &device => *const Handle, null_mut() => Handle, null_mut() => Handle));
            let queue = create!(clCreateCommandQueue(context => Handle, device => Handle, 0 => u64));
            let program = create!(clCreateProgramWithSource(context => Handle, 1 => u32, &source.as_ptr() => *const *const c_char, null_mut() => Handle));
            call!(clBuildProgram(program => Handle, 0 => u32, null_mut() => Handle, null() => *const c_char, null_mut() => Handle, null_mut() => Handle));
            let kernel = create!(clCreateKernel(program => Handle, entry.as_ptr() => *const c_char));
            Ok(Some(Self {
                context,
                queue,
                kernel,
                arguments: 0,
                output: null_mut(),
                grid: vec![],
                workgroup: None,
            }))
        }
    }

    fn argument<T>(mut self, value: T) -> Result<Self> {
        // SAFETY: as above, and OpenCL checks the size.
        unsafe {
            call!(clSetKernelArg(self.kernel => Handle, self.arguments => u32, size_of::<T>() => usize, &value => *const T))
        };
        self.arguments += 1;
        Ok(self)
    }

    fn copy_of<T: Element>(&self, buffer: &Slice<T>) -> Result<Handle> {
        let elements = buffer.read()?;
        let bytes = size_of_val(&elements[..]);
        // SAFETY: as above, and there are so many bytes to copy.
        Ok(unsafe {
            create!(clCreateBuffer(self.context => Handle, COPY_HOST_MEMORY => u64, bytes => usize, elements.as_ptr() => *const T))
        })
    }

    pub fn input<T: Element>(self, buffer: &Slice<T>) -> Result<Self> {
        let copy = self.copy_of(buffer)?;
        self.argument(copy)
    }

    pub fn output<T: Element>(self, buffer: &Slice<T>) -> Result<Self> {
        let output = self.copy_of(buffer)?;
        Self { output, ..self }.argument(output)
    }

    pub fn int(self, number: usize) -> Result<Self> {
        self.argument(number as i32)
    }

    /// # Safety
    /// Over this grid and with its arguments, the kernel keeps within its buffers.
    pub unsafe fn over(self, grid: &[usize], workgroup: Option<usize>) -> Result<Self> {
        Ok(Self { grid: grid.into(), workgroup, ..self })
    }

    /// Runs it to its end.
    pub fn run(&self) -> Result<()> {
        let workgroup = self.workgroup.as_ref().map_or(null(), std::ptr::from_ref);
        // SAFETY: by the caller of `over`.
        unsafe {
            call!(clEnqueueNDRangeKernel(
                self.queue => Handle, self.kernel => Handle, self.grid.len() as u32 => u32, null() => *const usize,
                self.grid.as_ptr() => *const usize, workgroup => *const usize, 0 => u32, null_mut() => Handle, null_mut() => Handle
            ));
            call!(clFinish(self.queue => Handle));
        }
        Ok(())
    }

    /// # Safety
    /// Any bits are a `T`.
    pub unsafe fn read_into<T>(&self, elements: &mut [T]) -> Result<()> {
        // SAFETY: the read blocks, and OpenCL checks its length.
        unsafe {
            call!(clEnqueueReadBuffer(
                self.queue => Handle, self.output => Handle, 1 => u32, 0 => usize, size_of_val(elements) => usize,
                elements.as_mut_ptr() => *mut T, 0 => u32, null_mut() => Handle, null_mut() => Handle
            ));
        }
        Ok(())
    }
}
