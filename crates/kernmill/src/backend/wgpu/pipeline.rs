//! Compiling a kernel's WGSL.

use kernmill_compiler::ir::{Kernel, Space};
use kernmill_compiler::passes::lanes::LaneOrder;
use kernmill_compiler::target::Listing;
use kernmill_compiler::target::Program;
use kernmill_compiler::target::wgsl::{self, Dialect, Shader};
use wgpu::{BufferBindingType, CompilationMessageType, ErrorFilter};

use super::adapter::{storage_bindings, uniform_bytes};
use super::bind_groups::NumberedLayout;
#[cfg(any(windows, target_os = "linux"))]
use super::spirv::Translator;
use super::tables;
use crate::backend::rejection::rejected;
use crate::support::caller;
use crate::{Error, Result};

pub struct KernelPipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: NumberedLayout,
    /// What is bound after the arguments.
    pub bindings: Vec<Space>,
    /// The arguments go in the command itself, and are not bound.
    pub has_immediates: bool,
    /// Group 1, if the kernel has large constant tables.
    pub tables: Option<wgpu::BindGroup>,
}

impl KernelPipeline {
    /// The future gives the error if the device rejects it. A browser knows that only later.
    pub fn new(
        device: &wgpu::Device,
        program: &Program,
    ) -> Result<(Self, impl Future<Output = Option<Error>> + use<>)> {
        let (strict, spirv) = to_spirv(device, program).unzip();
        let shader = strict.unwrap_or_else(|| emit(device, program, false));
        tables::check_limit(device, &program.kernel, &shader)?;
        let filters = [ErrorFilter::OutOfMemory, ErrorFilter::Internal, ErrorFilter::Validation];
        let scopes = filters.map(|filter| device.push_error_scope(filter));
        let module = match spirv {
            Some(words) => from_spirv(device, &program.kernel, words),
            None => from_wgsl(device, &program.kernel, &shader),
        };
        let remarks = module.get_compilation_info();
        let pipeline = Self::around(device, &program.kernel, &shader, &module);
        let caught = scopes.into_iter().rev().map(wgpu::ErrorScopeGuard::pop).collect();
        Ok((pipeline, rejection(caught, remarks, shader.listing, caller::entered())))
    }

    fn around(device: &wgpu::Device, kernel: &Kernel, shader: &Shader, module: &wgpu::ShaderModule) -> Self {
        let label = Some(kernel.name);
        let bindings = shader.bindings.clone();
        let storage = |space: &Space| BufferBindingType::Storage {
            read_only: matches!(space, Space::Buffer { writable: false, .. }),
        };
        let has_immediates = shader.immediate_bytes.is_some();
        let arguments = (!has_immediates).then_some(BufferBindingType::Uniform);
        let types = arguments.into_iter().chain(bindings.iter().map(storage));
        let entry = |(binding, ty)| buffer_entry(binding, ty, ty == BufferBindingType::Uniform);
        let entries: Vec<_> = (0..).zip(types).map(entry).collect();
        let layout = NumberedLayout::new(device, label, &entries);
        let (tables_layout, tables) = tables::upload(device, &shader.tables).unzip();
        let groups = Vec::from_iter([&layout.layout].into_iter().chain(&tables_layout).map(Some));
        let layouts = wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &groups,
            immediate_size: shader.immediate_bytes.unwrap_or(0) as u32,
        };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module,
            entry_point: Some(wgsl::ENTRY_POINT),
            // The shader zeroes its shared memory itself, with all of its threads.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Self { pipeline, layout, bindings, has_immediates, tables }
    }
}

/// The first error that was `caught`. Only the module's `remarks` tell what was wrong with a shader, and
/// where.
async fn rejection(
    caught: Vec<impl Future<Output = Option<wgpu::Error>>>,
    remarks: impl Future<Output = wgpu::CompilationInfo>,
    listing: Listing,
    caller: Option<caller::Line>,
) -> Option<Error> {
    for error in caught {
        let Some(error) = error.await else { continue };
        let mut remarks = remarks.await.messages.into_iter();
        return Some(match remarks.find(|remark| remark.message_type == CompilationMessageType::Error) {
            Some(remark) => {
                let line = remark.location.map(|location| location.line_number as usize);
                rejected(&remark.message, &listing, line, caller)
            }
            None => rejected(&error.to_string(), &listing, None, caller),
        });
    }
    None
}

fn emit(device: &wgpu::Device, program: &Program, is_for_spirv: bool) -> Shader {
    // Vulkan has immediates of its own. Elsewhere wgpu may have to emulate them.
    let has_immediates = is_for_spirv && device.features().contains(wgpu::Features::IMMEDIATES);
    let dialect = Dialect {
        for_browser: cfg!(target_family = "wasm"),
        has_int64: device.features().contains(wgpu::Features::SHADER_INT64),
        has_int16: device.features().contains(wgpu::Features::SHADER_I16),
        has_strict_floats: is_for_spirv,
        storage_bindings: storage_bindings(device),
        uniform_bytes: uniform_bytes(device),
        immediate_bytes: if has_immediates { device.limits().max_immediate_size as usize } else { 0 },
    };
    wgsl::emit(program, dialect)
}

/// The shader guards its own accesses and divisors. wgpu's checks stay on where the emitter could not show
/// that this is enough.
fn checks(shader: &Shader) -> wgpu::ShaderRuntimeChecks {
    wgpu::ShaderRuntimeChecks {
        bounds_checks: !shader.indices_hold,
        force_loop_bounding: !shader.loops_end,
        int_div_checks: false,
        ..Default::default()
    }
}

/// Every adapter takes this, in which fences keep the floats strict.
fn from_wgsl(device: &wgpu::Device, kernel: &Kernel, shader: &Shader) -> wgpu::ShaderModule {
    let source = wgpu::ShaderSource::Wgsl(shader.listing.text.as_str().into());
    let descriptor = wgpu::ShaderModuleDescriptor { label: Some(kernel.name), source };
    // SAFETY: it has the checks that it needs.
    unsafe { device.create_shader_module_trusted(descriptor, checks(shader)) }
}

/// Most Vulkan devices take this, which needs no fences.
fn to_spirv(_device: &wgpu::Device, _program: &Program) -> Option<(Shader, Vec<u32>)> {
    #[cfg(any(windows, target_os = "linux"))]
    if let Some(translator) = Translator::of(_device) {
        let shader = emit(_device, _program, true);
        let words = translator.translate(&shader.listing.text, checks(&shader))?;
        return Some((shader, words));
    }
    None
}

fn from_spirv(device: &wgpu::Device, kernel: &Kernel, words: Vec<u32>) -> wgpu::ShaderModule {
    let entry_point = wgpu::PassthroughShaderEntryPoint {
        name: wgsl::ENTRY_POINT.into(),
        workgroup_size: (kernel.workgroup_threads(), 1, 1),
    };
    let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
        label: Some(kernel.name),
        entry_points: vec![entry_point].into(),
        spirv: Some(words.into()),
        ..Default::default()
    };
    // SAFETY: naga has validated it and added the checks that it needs, and the runtime has checked that the
    // device has the features and limits for it.
    unsafe { device.create_shader_module_passthrough(descriptor) }
}

/// Only Vulkan promises anything.
pub fn lane_order(_device: &wgpu::Device) -> LaneOrder {
    #[cfg(any(windows, target_os = "linux"))]
    if Translator::of(_device).is_some_and(|translator| translator.fills_subgroups()) {
        return LaneOrder::Numbered { widest: _device.adapter_info().subgroup_max_size };
    }
    LaneOrder::Unknown
}

/// Only SPIR-V can ask for that.
pub fn keeps_subnormals(_device: &wgpu::Device) -> bool {
    #[cfg(any(windows, target_os = "linux"))]
    if let Some(translator) = Translator::of(_device) {
        return translator.keeps_subnormals();
    }
    false
}

/// WGSL leaves the rounding to the driver, and only SPIR-V can name it.
pub fn converts_f16(_device: &wgpu::Device) -> bool {
    #[cfg(any(windows, target_os = "linux"))]
    if let Some(translator) = Translator::of(_device) {
        return translator.has_exact_f16() && _device.features().contains(wgpu::Features::SHADER_F16);
    }
    false
}

pub fn buffer_entry(
    binding: u32,
    ty: BufferBindingType,
    has_dynamic_offset: bool,
) -> wgpu::BindGroupLayoutEntry {
    let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset, min_binding_size: None };
    wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
}
