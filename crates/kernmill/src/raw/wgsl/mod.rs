//! Users' own WGSL.

mod interface;
mod ragged;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use interface::{Binding, BindingPoint, Interface};
use kernmill_compiler::pipeline::with_deep_stack;
use kernmill_compiler::target::TargetSpec;
use ragged::StagedSlice;
use smallvec::SmallVec;

use super::argument::{ArgumentList, ArgumentValue};
use super::signature::{Passing, blame, wrong_count};
use super::{Argument, Arguments, Parameter, validate_source, wrong_device};
use crate::backend::Span;
use crate::backend::wgpu::raw::{RawBinding, RawShader, RawSource};
use crate::backend::wgpu::{Wgpu, WgpuCompiler};
use crate::support::lock;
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

    /// The names of its `override`s.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let source = Device::best()?.wgsl("override width = 64; @id(7) override gain: f32;");
    /// assert_eq!(source.overrides()?, ["width", "gain"]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn overrides(&self) -> Result<Vec<String>> {
        with_deep_stack(|| {
            Ok(interface::overrides(&interface::parse(&self.name, validate_source(&self.name, &self.text)?)?))
        })
    }

    /// Finds the errors that [`build`](Self::build) would find in the source, on any device. It returns the
    /// warnings, as CUDA C's does, but naga has none.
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
            Interface::read(&self.name, validate_source(&self.name, &self.text)?, entry, &self.constants)
                .map(|_| String::new())
        })
    }

    /// Compiles one of its `@compute` entry points.
    pub fn build(&self, entry: &str) -> Result<WgslKernel> {
        let _span = tracing::debug_span!("compile", kernel = entry).entered();
        let device = &self.device;
        let text = validate_source(&self.name, &self.text)?;
        if device.info().target != TargetSpec::Wgsl {
            return Err(wrong_device(device, "WGSL", "wgpu"));
        }
        // naga recurses as deeply as the source's expressions nest.
        with_deep_stack(|| {
            let interface = Interface::read(&self.name, text, entry, &self.constants)?;
            let shader = compile(device, text, entry, &interface).map_err(|error| blame(entry, error))?;
            let counts_halves = interface.bindings.iter().any(|binding| !binding.length_calls.is_empty());
            let text = if counts_halves { text.into() } else { String::new() };
            Ok(WgslKernel {
                device: device.clone(),
                name: entry.into(),
                interface,
                shader,
                text,
                variants: Mutex::default(),
            })
        })
    }
}

fn compile(device: &Device, text: &str, entry: &str, interface: &Interface) -> Result<Arc<RawShader>> {
    let Interface { parameters, bindings, workgroup, shared_bytes, constants } = interface;
    let raw = |(parameter, binding): (&Parameter, &Binding)| RawBinding {
        group: binding.place.group,
        number: binding.place.binding,
        uniform: (parameter.passing == Passing::Value).then_some(binding.least_bytes),
        writable: parameter.passing == Passing::Writes,
    };
    let bindings = parameters.iter().zip(bindings).filter(|(parameter, _)| parameter.used).map(raw).collect();
    let source =
        RawSource { text, entry, constants, workgroup: *workgroup, shared_bytes: *shared_bytes, bindings };
    let compiler = device.context().compiler.downcast::<WgpuCompiler>()?;
    device.compile_raw(|| compiler.compile_raw(source)).map(Arc::new)
}

/// A compiled WGSL entry point. wgpu's own checks keep it within its buffers.
pub struct WgslKernel {
    device: Device,
    name: String,
    interface: Interface,
    shader: Arc<RawShader>,
    /// The source, if there can be variants.
    text: String,
    /// The shaders for [ragged] slices, by the places of their bindings.
    variants: Mutex<HashMap<Vec<BindingPoint>, Arc<RawShader>>>,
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
        &self.interface.parameters
    }

    fn launch(&self, arguments: &[Argument], grid: Grid) -> Result<()> {
        let Interface { parameters, bindings, workgroup, .. } = &self.interface;
        let all = arguments.len() == parameters.len();
        let wanted = || parameters.iter().zip(bindings).filter(|(parameter, _)| all || parameter.used);
        if wanted().count() != arguments.len() {
            return Err(wrong_count(parameters, arguments.len()));
        }
        let (groups, _) = grid.unfolded(Some((*workgroup).into()), self.device.info())?;
        // WebGPU binds a buffer only once if it may be written, so only the first part of one is bound in place.
        let is_bound_before = |argument: &Argument, parameter: &Parameter| {
            wanted().zip(arguments).any(|((other_parameter, _), other)| {
                other_parameter.used
                    && (parameter.is_writable() || other_parameter.is_writable())
                    && other.precedes(argument)
            })
        };
        let mut uniforms = SmallVec::<[_; 2]>::new();
        let mut buffers = SmallVec::<[_; 8]>::new();
        let mut miscounted = vec![];
        for ((parameter, binding), argument) in wanted().zip(arguments) {
            parameter.validate(argument, &self.device)?;
            match &argument.value {
                _ if !parameter.used || groups.contains(&0) => {}
                ArgumentValue::Value(bytes) => uniforms.push(bytes.clone()),
                ArgumentValue::Buffer { span, .. } => {
                    let span = span.clone()?;
                    let is_second_binding = is_bound_before(argument, parameter);
                    // A copy starts its own buffer.
                    let bound = if is_second_binding { Span { start: 0, ..span } } else { span };
                    binding.validate(bound, self.shader.offset_alignment).map_err(|reason| {
                        Error::invalid(format!("`{parameter:?}` cannot be bound: {reason}"))
                    })?;
                    if ragged::is_ragged(span) && !binding.length_calls.is_empty() {
                        miscounted.push(binding.place);
                    }
                    let staged = StagedSlice::of(argument, parameter.is_writable(), is_second_binding)?;
                    buffers.push((argument, staged));
                }
            }
        }
        if groups.contains(&0) {
            return self.device.with_queue(|_| Ok(()));
        }
        let shader = if miscounted.is_empty() { self.shader.clone() } else { self.variant(miscounted)? };
        let touches: SmallVec<[_; 8]> = buffers
            .iter()
            .filter_map(|(argument, staged)| {
                staged.as_deref().map(StagedSlice::touch).or_else(|| argument.touch())
            })
            .collect();
        self.device.run_own(&self.name, &touches, move |backend, spans| {
            let spans: SmallVec<[_; 8]> = spans.iter().copied().map(ragged::in_whole_words).collect();
            backend.downcast::<Wgpu>()?.launch_raw(
                &shader,
                &spans,
                uniforms.iter().map(|bytes| &bytes[..]),
                groups,
            )
        })?;
        drop(touches);
        buffers
            .iter_mut()
            .filter_map(|(_, staged)| staged.as_deref_mut())
            .try_for_each(StagedSlice::write_back)
    }

    /// The shader in which the arrays at `places` are one shorter than what is bound.
    fn variant(&self, places: Vec<BindingPoint>) -> Result<Arc<RawShader>> {
        let mut variants = lock(&self.variants);
        if let Some(shader) = variants.get(&places) {
            return Ok(shader.clone());
        }
        let bindings = self.interface.bindings.iter().filter(|binding| places.contains(&binding.place));
        let text = ragged::shortened(
            &self.text,
            bindings.flat_map(|binding| binding.length_calls.clone()).collect(),
        );
        let shader = with_deep_stack(|| compile(&self.device, &text, &self.name, &self.interface))?;
        variants.insert(places, shader.clone());
        Ok(shader)
    }
}

impl fmt::Debug for WgslKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.parameters())
    }
}

/// A WGSL kernel with its arguments.
#[derive(Debug)]
#[must_use = "a kernel runs only when it is launched"]
pub struct WgslCall<'a> {
    kernel: &'a WgslKernel,
    arguments: ArgumentList<'a>,
}

impl WgslCall<'_> {
    /// Checks the arguments and enqueues it, on [`Grid::workgroups`] or [`Grid::covering`].
    pub fn launch(self, grid: Grid) -> Result<()> {
        self.kernel.launch(&self.arguments, grid).map_err(|error| blame(&self.kernel.name, error))
    }
}
