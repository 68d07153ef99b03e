//! Loaded code: ours, and users' own.

use std::ffi::{CString, c_void};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

use smallvec::SmallVec;

use super::driver::{CudaContext, call, text, thread_safe};
use super::sys::{self, *};
use crate::{Error, ErrorKind, Result};

const LOG_BYTES: usize = 256 << 10;

/// An option for the driver's compiler, which turns PTX into machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JitOption {
    /// The most registers that a thread may use.
    MaxRegisters(u32),
    /// From 0 to 4, which is the default.
    OptimizationLevel(u32),
    /// Keeps line numbers, for profilers.
    LineInfo,
    /// Keeps all that a debugger needs.
    DebugInfo,
    /// Adds the compiler's account of registers and memory to the warnings.
    Verbose,
}

impl JitOption {
    fn encoded(self) -> (u32, usize) {
        match self {
            Self::MaxRegisters(count) => (CU_JIT_MAX_REGISTERS, count as usize),
            Self::OptimizationLevel(level) => (CU_JIT_OPTIMIZATION_LEVEL, level as usize),
            Self::LineInfo => (CU_JIT_GENERATE_LINE_INFO, 1),
            Self::DebugInfo => (CU_JIT_GENERATE_DEBUG_INFO, 1),
            Self::Verbose => (CU_JIT_LOG_VERBOSE, 1),
        }
    }
}

pub struct Module {
    context: Arc<CudaContext>,
    module: sys::CUmodule,
    /// What owns the module, if it was loaded as a library.
    library: Option<sys::CUlibrary>,
}

impl Module {
    /// `image` is a CUBIN, or PTX that ends in NUL. The compiler's remarks come too.
    pub fn load(
        context: &Arc<CudaContext>,
        image: &[u8],
        options: &[JitOption],
    ) -> Result<(Arc<Self>, String)> {
        let _entered = context.enter()?;
        let mut module = null_mut();
        let mut errors = vec![0u8; LOG_BYTES];
        let mut remarks = vec![0u8; LOG_BYTES];
        let logs = [
            (CU_JIT_ERROR_LOG_BUFFER, errors.as_mut_ptr().cast()),
            (CU_JIT_INFO_LOG_BUFFER, remarks.as_mut_ptr().cast()),
        ];
        let sizes =
            [(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, LOG_BYTES), (CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, LOG_BYTES)];
        let numbers = options.iter().map(|option| option.encoded()).chain(sizes);
        let (mut keys, mut values): (Vec<_>, Vec<*mut c_void>) =
            numbers.map(|(key, number)| (key, without_provenance_mut(number))).chain(logs).unzip();
        // SAFETY: the image is whole, and the logs have the length given.
        unsafe {
            call!(cuModuleLoadDataEx(
                &mut module,
                image.as_ptr().cast(),
                keys.len() as u32,
                keys.as_mut_ptr(),
                values.as_mut_ptr()
            ))
        }
        .map_err(|error| {
            let error = context.unless_fatal(error, ErrorKind::Compile);
            Error::new(error.kind(), format!("{error}\n{}", text(&errors)).trim_end())
        })?;
        Ok((
            Arc::new(Self { context: context.clone(), module, library: None }),
            text(&errors) + &text(&remarks),
        ))
    }

    /// For our own PTX, which ends in NUL.
    ///
    /// The driver compiles modules one at a time, but libraries side by side. Those came with CUDA 12 and give no log here, so
    /// whatever fails as a library is loaded as a module.
    pub fn load_generated(context: &Arc<CudaContext>, ptx: &[u8]) -> Result<Arc<Self>> {
        let _entered = context.enter()?;
        let (mut library, mut module) = (null_mut(), null_mut());
        let (mut key, mut value) = (CU_JIT_GENERATE_LINE_INFO, without_provenance_mut(1));
        // SAFETY: the text ends in NUL, and the other pointers are to locals.
        unsafe {
            let text = ptx.as_ptr().cast();
            if cuLibraryLoadData(&mut library, text, &mut key, &mut value, 1, null_mut(), null_mut(), 0)
                == CUDA_SUCCESS
            {
                if cuLibraryGetModule(&mut module, library) == CUDA_SUCCESS {
                    return Ok(Arc::new(Self { context: context.clone(), module, library: Some(library) }));
                }
                cuLibraryUnload(library);
            }
        }
        Self::load(context, ptx, &[JitOption::LineInfo]).map(|(module, _)| module)
    }

    pub fn function(self: &Arc<Self>, symbol: &str) -> Result<CudaFunction> {
        let _entered = self.context.enter()?;
        let name = CString::new(symbol).unwrap_or_default();
        let mut function = null_mut();
        // SAFETY: the name ends in NUL, and the pointer is to a local.
        unsafe { call!(cuModuleGetFunction(&mut function, self.module, name.as_ptr())) }
            .map_err(|error| self.context.unless_fatal(error, ErrorKind::Compile))?;
        let mut own =
            CudaFunction { module: self.clone(), function, registers: 0, most_threads: 0, most_shared: 0 };
        own.registers = own.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?;
        own.most_threads = own.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        Ok(own)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the stream has finished with its kernels.
        self.context.release(|| unsafe {
            match self.library {
                Some(library) => cuLibraryUnload(library),
                None => cuModuleUnload(self.module),
            }
        });
    }
}

pub struct CudaFunction {
    module: Arc<Module>,
    function: sys::CUfunction,
    pub registers: usize,
    most_threads: usize,
    /// The bytes of dynamic shared memory.
    most_shared: usize,
}

impl CudaFunction {
    fn attribute(&self, attribute: u32) -> Result<usize> {
        let mut value = 0;
        // SAFETY: the function is alive, and the pointer is to a local.
        unsafe { call!(cuFuncGetAttribute(&mut value, attribute, self.function)).map(|()| value as usize) }
    }

    /// A kernel has to ask for more than 48 KiB.
    pub fn with_all_shared_memory(mut self) -> Result<Self> {
        let context = &self.module.context;
        let _entered = context.enter()?;
        let usual = context.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)? as usize;
        let most = context.most_shared()?;
        self.most_shared = most.saturating_sub(self.attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?);
        if most > usual {
            // SAFETY: the function is alive.
            unsafe {
                call!(cuFuncSetAttribute(
                    self.function,
                    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    self.most_shared as i32
                ))?
            };
        }
        Ok(self)
    }

    /// The limits that the driver would report only as an invalid value.
    pub fn validate(&self, size: [u32; 3], shared_bytes: usize) -> Result<()> {
        let needs = [
            (size.iter().product::<u32>() as usize, self.most_threads, "threads"),
            (size[2] as usize, 64, "threads along z"),
            (shared_bytes, self.most_shared, "bytes of dynamic shared memory"),
        ];
        match needs.into_iter().find(|(needed, most, _)| needed > most) {
            Some((needed, most, what)) => Err(Error::new(
                ErrorKind::Limit,
                format!("a workgroup of {needed} {what} is beyond its limit of {most}"),
            )),
            None => Ok(()),
        }
    }

    pub fn on(&self, grid: [u32; 3], size: [u32; 3], shared_bytes: usize) -> KernelLaunch {
        KernelLaunch { function: self.function, grid, size, shared_bytes }
    }
}

/// All of a launch but its parameters.
#[derive(Clone, Copy, PartialEq)]
pub struct KernelLaunch {
    pub function: sys::CUfunction,
    pub grid: [u32; 3],
    pub size: [u32; 3],
    pub shared_bytes: usize,
}

impl KernelLaunch {
    /// # Safety
    /// The function is alive, `parameters` are what it takes, and it keeps to its own memory.
    pub unsafe fn start(self, context: &CudaContext, parameters: &[&[u8]]) -> Result<()> {
        let Self { function, grid: [x, y, z], size: [width, height, depth], shared_bytes } = self;
        let _entered = context.enter()?;
        let mut pointers: SmallVec<[*mut c_void; 16]> =
            parameters.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        // SAFETY: by the caller. The driver copies the parameters.
        unsafe {
            call!(cuLaunchKernel(
                function,
                x,
                y,
                z,
                width,
                height,
                depth,
                shared_bytes as u32,
                context.stream,
                pointers.as_mut_ptr(),
                null_mut()
            ))
        }
        .map_err(|error| context.unless_fatal(error, ErrorKind::InvalidArgument))
    }
}

thread_safe!(Module, CudaFunction);
