//! Users' own WGSL.

mod interface;

use std::fmt;
use std::sync::Arc;

use interface::{Binding, Interface};
use kernmill_compiler::pipeline::{Target, with_deep_stack};
use smallvec::SmallVec;

use super::argument::{Held, List};
use super::signature::{Passing, blame, wrong_count};
use super::{Argument, Arguments, Parameter, admit, wrong_device};
use crate::backend::wgpu::Wgpu;
use crate::backend::wgpu::raw::{Shader, Slot};
use crate::{Device, Error, Grid, Result};

/// WGSL that is about to be built, from [`Device::wgsl`].
#[derive(Clone, Debug)]
#[must_use]
pub struct WgslSource {
    device: Device,
    text: String,
    name: String,
    constants: Vec<(String, f64)>,
}

impl Device {
    /// Starts on a kernel in WGSL, which a `wgpu` device runs.
    pub fn wgsl(&self, source: impl Into<String>) -> WgslSource {
        WgslSource {
            device: self.clone(),
            text: source.into(),
            name: "source.wgsl".into(),
            constants: vec![],
        }
    }
}

impl WgslSource {
    /// The file name for messages to give.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets an `override`, by its name or its `@id`.
    pub fn constant(mut self, name: impl Into<String>, value: impl Into<f64>) -> Self {
        self.constants.push((name.into(), value.into()));
        self
    }

    /// Finds the errors that [`build`](Self::build) would find in the source, on any device. It returns the warnings,
    /// as CUDA C's does, but naga has none.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let source = Device::best()?.wgsl("@compute @workgroup_size(64) fn main() {}");
    /// source.check("main")?;
    /// assert!(source.check("other").is_err());
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn check(&self, entry: &str) -> Result<String> {
        with_deep_stack(|| {
            Interface::read(&self.name, admit(&self.name, &self.text)?, entry, &self.constants)
                .map(|_| String::new())
        })
    }

    /// Compiles one of its `@compute` entry points.
    pub fn build(&self, entry: &str) -> Result<WgslKernel> {
        let (_span, device) = (tracing::debug_span!("compile", kernel = entry).entered(), &self.device);
        let text = admit(&self.name, &self.text)?;
        if device.info().target != Target::Wgsl {
            return Err(wrong_device(device, "WGSL", "wgpu"));
        }
        // naga recurses as deeply as the source's expressions nest.
        with_deep_stack(|| {
            let Interface { parameters, bindings, workgroup, shared_bytes, constants } =
                Interface::read(&self.name, text, entry, &self.constants)?;
            let used = || parameters.iter().zip(&bindings).filter(|(parameter, _)| parameter.used);
            let slot = |(parameter, binding): (&Parameter, &Binding)| Slot {
                place: binding.place,
                uniform: (parameter.passing == Passing::Value).then_some(binding.least_bytes),
                writable: parameter.passing == Passing::Writes,
            };
            let shader = device.with_queue(|queue| {
                queue.cache.compilations += 1;
                queue.backend.downcast::<Wgpu>()?.compile_raw(
                    text,
                    entry,
                    &constants,
                    (workgroup, shared_bytes),
                    used().map(slot).collect(),
                )
            });
            let shader = shader.map_err(|error| blame(entry, error))?;
            Ok(WgslKernel {
                device: device.clone(),
                name: entry.into(),
                parameters,
                bindings,
                workgroup,
                shader: shader.into(),
            })
        })
    }
}

/// A compiled WGSL entry point. wgpu's own checks keep it within its buffers.
pub struct WgslKernel {
    device: Device,
    name: String,
    parameters: Vec<Parameter>,
    bindings: Vec<Binding>,
    workgroup: [usize; 3],
    shader: Arc<Shader>,
}

impl WgslKernel {
    /// Gives it an argument for each binding, in order of group and then binding: a buffer for
    /// `storage`, and a value for `uniform`. Pass either all that the source declares, or only those
    /// that this entry point uses.
    pub fn call<'a>(&'a self, arguments: impl Arguments<'a>) -> WgslCall<'a> {
        WgslCall { kernel: self, arguments: arguments.list() }
    }

    /// All of its bindings, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    fn launch(&self, arguments: &[Argument], grid: Grid) -> Result<()> {
        let all = arguments.len() == self.parameters.len();
        let wanted =
            || self.parameters.iter().zip(&self.bindings).filter(|(parameter, _)| all || parameter.used);
        if wanted().count() != arguments.len() {
            return Err(wrong_count(&self.parameters, arguments.len()));
        }
        let (groups, _) = grid.unfolded(Some(self.workgroup.into()), self.device.info())?;
        let (mut uniforms, mut touches) = (SmallVec::<[_; 2]>::new(), SmallVec::<[_; 8]>::new());
        for ((parameter, binding), argument) in wanted().zip(arguments) {
            parameter.admit(argument, &self.device)?;
            match &argument.held {
                _ if !parameter.used || groups.contains(&0) => {}
                Held::Value(bytes) => uniforms.push(bytes.clone()),
                Held::Buffer { span, .. } => {
                    let span = span.clone()?;
                    binding.admit(span, self.shader.offset_alignment).map_err(|reason| {
                        Error::invalid(format!("`{parameter:?}` cannot be bound: {reason}"))
                    })?;
                    touches.extend(argument.touch());
                }
            }
        }
        if groups.contains(&0) {
            return self.device.with_queue(|_| Ok(()));
        }
        let shader = self.shader.clone();
        self.device.run_own(&self.name, &touches, move |backend, spans| {
            backend.downcast::<Wgpu>()?.launch_raw(
                &shader,
                spans,
                uniforms.iter().map(|bytes| &bytes[..]),
                groups,
            )
        })
    }
}

impl fmt::Debug for WgslKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.parameters)
    }
}

/// A WGSL kernel with its arguments.
#[derive(Debug)]
#[must_use = "a kernel runs only when it is launched"]
pub struct WgslCall<'a> {
    kernel: &'a WgslKernel,
    arguments: List<'a>,
}

impl WgslCall<'_> {
    /// Checks the arguments and enqueues it, on [`Grid::workgroups`] or [`Grid::covering`].
    pub fn launch(self, grid: Grid) -> Result<()> {
        self.kernel.launch(&self.arguments, grid).map_err(|error| blame(&self.kernel.name, error))
    }
}
