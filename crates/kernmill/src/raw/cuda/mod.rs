//! Users' own CUDA C and PTX.

mod attempts;
mod compile;
mod headers;
mod host;
mod includes;
mod locate;
mod nvrtc;
mod probe;
mod ptx;
mod release;
#[cfg(all(test, feature = "cpu"))]
mod tests;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use compile::{CompiledUnit, EntryPoint, TranslationUnit};
use kernmill_compiler::target::TargetSpec;
use smallvec::SmallVec;

use super::argument::{ArgumentList, ArgumentValue};
use super::signature::{blame, wrong_count};
use super::{Argument, Arguments, Parameter, validate_source, wrong_device};
pub use crate::backend::cuda::module::JitOption;
use crate::backend::cuda::module::{CudaFunction, Module};
use crate::backend::cuda::{Cuda, CudaCompiler};
use crate::support::disk::DiskCache;
use crate::{Device, Error, ErrorKind, Grid, Result};

/// What is compiled for when there is no NVIDIA GPU in hand.
const USUAL_CAPABILITY: u32 = 80;

/// CUDA C or PTX that is about to be built, from [`Device::cuda_c`] or [`Device::ptx`].
#[derive(Clone, Debug)]
#[must_use]
pub struct CudaSource {
    device: Device,
    unit: TranslationUnit,
    is_ptx: bool,
    jit: Vec<JitOption>,
}

impl Device {
    /// Starts on a kernel in CUDA C, which a `cuda` device runs. Only this needs NVRTC.
    ///
    /// ```no_run
    /// # use kernmill::prelude::*;
    /// let source = "__global__ void scale(float *x, float a, int n) {
    ///     int i = blockIdx.x * blockDim.x + threadIdx.x;
    ///     if (i < n) x[i] *= a;
    /// }";
    /// let device = Device::open("cuda")?;
    /// let scale = device.cuda_c(source).build("scale")?;
    /// let mut x = device.upload(&[1.0f32, 2.0])?;
    /// // SAFETY: it writes only the `n` elements of `x`.
    /// unsafe { scale.call((&mut x, 3.0f32, 2i32)).launch(Grid::covering(2).of_size(64))? };
    /// assert_eq!(x.read()?, [3.0, 6.0]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn cuda_c(&self, source: impl Into<String>) -> CudaSource {
        let unit =
            TranslationUnit { name: "source.cu".into(), text: source.into(), ..TranslationUnit::default() };
        CudaSource { device: self.clone(), unit, is_ptx: false, jit: vec![] }
    }

    /// Starts on a kernel in PTX, which a `cuda` device runs. PTX says less of its parameters than
    /// C does, so any buffer passes for a 64-bit integer.
    pub fn ptx(&self, source: impl Into<String>) -> CudaSource {
        CudaSource { is_ptx: true, ..self.cuda_c(source).name("source.ptx") }
    }
}

impl CudaSource {
    /// The file name for messages to give. `#include "x"` also looks beside it.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.unit.name = name.into();
        self
    }

    /// What `#include "name"` gives.
    pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        let name = name.into();
        self.unit.headers.retain(|(known, _)| *known != name);
        self.unit.headers.push((name, text.into()));
        self
    }

    /// A folder in which `#include` looks. CUDA's own headers, and C's and C++'s, need none.
    pub fn include_path(self, folder: impl Into<PathBuf>) -> Self {
        let option = format!("--include-path={}", folder.into().display());
        self.option(option)
    }

    /// One option for NVRTC, such as `-DN=4`, `--use_fast_math` or `-arch=sm_90a`.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.unit.options.push(option.into());
        self
    }

    /// An option for the driver's compiler. With any, CUDA C goes through PTX, so that it applies.
    pub fn jit(mut self, option: JitOption) -> Self {
        self.jit.push(option);
        self
    }

    /// Compiles CUDA C on any device, with or without a GPU, and returns the warnings. Of PTX it
    /// reads only the parameters.
    pub fn check(&self, entry: &str) -> Result<String> {
        Ok(self.compile(&[entry])?.warnings)
    }

    /// Compiles a `__global__` function, named as C++ would name it: `add`, or `ops::scale<float, 4>`.
    pub fn build(&self, entry: &str) -> Result<CudaKernel> {
        self.build_all([entry]).map(|[kernel]| kernel)
    }

    /// Compiles several at once, into one module whose `__device__` variables they share.
    pub fn build_all<const N: usize>(&self, entries: [&str; N]) -> Result<[CudaKernel; N]> {
        let _span = tracing::debug_span!("compile", kernel = entries.join(", ")).entered();
        validate_source(&self.unit.name, &self.unit.text)?;
        if self.device.info().target != TargetSpec::Ptx {
            return Err(wrong_device(&self.device, if self.is_ptx { "PTX" } else { "CUDA C" }, "cuda"));
        }
        let CompiledUnit { image, entries: found, warnings } = self.compile(&entries)?;
        let compiler = self.device.context().compiler.downcast::<CudaCompiler>()?;
        let kernels = self.device.compile_raw(|| {
            let (module, log) = Module::load(&compiler.context, &image, &self.jit)?;
            let warnings: Arc<str> = (warnings + &log).into();
            let kernel = |(name, EntryPoint { symbol, parameters }): (&str, EntryPoint)| {
                let function = module.function(&symbol)?.with_all_shared_memory()?;
                Ok(CudaKernel {
                    name: name.into(),
                    parameters,
                    function: function.into(),
                    warnings: warnings.clone(),
                    device: self.device.clone(),
                })
            };
            entries.into_iter().zip(found).map(kernel).collect::<Result<Vec<_>>>()
        })?;
        kernels.try_into().map_err(|_| Error::new(ErrorKind::Compile, "the compiler lost a kernel"))
    }

    /// Compiles `__global__ void name(parameters) { body }`, which follows the source.
    ///
    /// ```no_run
    /// # let device = kernmill::Device::open("cuda")?;
    /// let scale = device.cuda_c("").build_inline("scale", "float *x, float a", "x[threadIdx.x] *= a;")?;
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn build_inline(&self, name: &str, parameters: &str, body: &str) -> Result<CudaKernel> {
        let mut whole = self.clone();
        whole.unit.append_kernel(
            name,
            validate_source("parameters", parameters)?,
            validate_source("body", body)?,
        );
        crate::support::dump::save(name, "cu", || Some(whole.unit.text.clone()));
        whole.build(name)
    }

    fn compile(&self, entries: &[&str]) -> Result<CompiledUnit> {
        if self.is_ptx {
            if !self.unit.headers.is_empty() || !self.unit.options.is_empty() {
                return Err(Error::invalid(
                    "PTX takes no headers, include paths or NVRTC options: use `jit`",
                ));
            }
            return ptx::read(validate_source(&self.unit.name, &self.unit.text)?, entries);
        }
        let compiler = self.device.context().compiler.downcast::<CudaCompiler>();
        let capability = compiler.map_or(USUAL_CAPABILITY, |compiler| compiler.capability);
        self.unit.compile(entries, capability, !self.jit.is_empty(), DiskCache::from_environment().as_ref())
    }
}

/// A loaded CUDA kernel. Its module is unloaded when the last of its kernels is dropped.
pub struct CudaKernel {
    name: String,
    parameters: Vec<Parameter>,
    function: Arc<CudaFunction>,
    warnings: Arc<str>,
    device: Device,
}

impl CudaKernel {
    /// Gives it an argument for each parameter: `&buffer` for a pointer to `const`, `&mut buffer` for
    /// any other pointer, and a value of just the right type for the rest.
    pub fn call<'a>(&'a self, arguments: impl Arguments<'a>) -> CudaCall<'a> {
        CudaCall { kernel: self, arguments: arguments.list(), shared_bytes: 0 }
    }

    /// Its parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// What the compilers had to say. It is empty if they had nothing.
    pub fn warnings(&self) -> &str {
        &self.warnings
    }

    /// How many registers each thread uses.
    pub fn registers(&self) -> usize {
        self.function.registers
    }
}

impl fmt::Debug for CudaKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.parameters)
    }
}

/// A CUDA kernel with its arguments.
#[derive(Debug)]
#[must_use = "a kernel runs only when it is launched"]
pub struct CudaCall<'a> {
    kernel: &'a CudaKernel,
    arguments: ArgumentList<'a>,
    shared_bytes: usize,
}

impl CudaCall<'_> {
    /// The bytes of `extern __shared__` memory for each workgroup, up to all that the GPU has.
    pub fn shared_bytes(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Checks the arguments and enqueues it, on [`Grid::workgroups`] or [`Grid::covering`] with
    /// [`of_size`](Grid::of_size).
    ///
    /// # Safety
    /// Nothing checks what the kernel does. It must stay within its buffers, and write only those
    /// that are passed as `&mut`.
    pub unsafe fn launch(self, grid: Grid) -> Result<()> {
        // SAFETY: by the caller.
        unsafe { self.submit(grid) }.map_err(|error| blame(&self.kernel.name, error))
    }

    unsafe fn submit(&self, grid: Grid) -> Result<()> {
        let CudaKernel { name, parameters, function, device, .. } = self.kernel;
        validate_arguments(parameters, &self.arguments, device)?;
        let (groups, size) = grid.unfolded(None, device.info())?;
        function.validate(size, self.shared_bytes)?;
        if groups.contains(&0) {
            return device.with_queue(|_| Ok(()));
        }
        let value = |argument: &Argument| {
            if let ArgumentValue::Value(bytes) = &argument.value { Some(bytes.clone()) } else { None }
        };
        let values: SmallVec<[_; 8]> = self.arguments.iter().map(value).collect();
        let touches: SmallVec<[_; 8]> = self.arguments.iter().filter_map(Argument::touch).collect();
        let function = function.clone();
        let shared_bytes = self.shared_bytes;
        device.run_own(name, &touches, move |backend, spans| {
            let addresses: SmallVec<[_; 8]> =
                spans.iter().map(|&span| backend.address(span).to_ne_bytes()).collect();
            let mut addresses = addresses.iter().map(|address| &address[..]);
            let parameters: SmallVec<[_; 8]> =
                values.iter().filter_map(|value| value.as_deref().or_else(|| addresses.next())).collect();
            // SAFETY: each parameter has a value of its size, and the caller vouches for the code.
            unsafe { backend.downcast::<Cuda>()?.start(function.on(groups, size, shared_bytes), &parameters) }
        })
    }
}

fn validate_arguments(parameters: &[Parameter], arguments: &[Argument], device: &Device) -> Result<()> {
    if parameters.len() != arguments.len() {
        return Err(wrong_count(parameters, arguments.len()));
    }
    let validate = |(parameter, argument): (&Parameter, &Argument)| {
        parameter.validate(argument, device)?;
        let ArgumentValue::Buffer { span: Ok(span), .. } = &argument.value else { return Ok(()) };
        let address = span.allocation.0 + span.start as u64;
        let alignment = parameter.foreign_type.alignment;
        if !address.is_multiple_of(alignment as u64) {
            let start = span.start;
            return Err(Error::invalid(format!(
                "`{parameter:?}` must be aligned to {alignment} bytes, but the slice starts at byte {start} \
                 of its buffer"
            )));
        }
        Ok(())
    };
    parameters.iter().zip(arguments).try_for_each(validate)
}
