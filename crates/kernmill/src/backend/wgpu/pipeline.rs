//! Compiling a kernel's WGSL.

use kernmill_compiler::emit::wgsl;
use kernmill_compiler::ir::Space;
use kernmill_compiler::pipeline::Program;
use wgpu::BufferBindingType;

#[cfg(any(windows, target_os = "linux"))]
use super::spirv::Translator;

pub struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    /// What is bound after the arguments.
    pub bindings: Vec<Space>,
}

impl Pipeline {
    /// The module comes too, since only it can tell what was wrong with a shader.
    pub fn new(device: &wgpu::Device, program: &Program) -> (Self, wgpu::ShaderModule) {
        let label = Some(program.kernel.name);
        let (module, bindings) = from_spirv(device, program).unwrap_or_else(|| from_wgsl(device, program));
        let storage = |space: &Space| BufferBindingType::Storage {
            read_only: matches!(space, Space::Buffer { writable: false, .. }),
        };
        let types = [BufferBindingType::Uniform].into_iter().chain(bindings.iter().map(storage));
        let entry = |(binding, ty)| buffer_entry(binding, ty, binding == 0);
        let entries: Vec<_> = (0..).zip(types).map(entry).collect();
        let layout =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let layouts =
            wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: Some(wgsl::ENTRY_POINT),
            // The shader zeroes its shared memory itself, with all of its threads.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        (Self { pipeline, layout, bindings }, module)
    }
}

fn emit(device: &wgpu::Device, program: &Program, has_strict_floats: bool) -> wgsl::Shader {
    let has_int64 = device.features().contains(wgpu::Features::SHADER_INT64);
    wgsl::emit(
        program,
        wgsl::Dialect { for_browser: cfg!(target_family = "wasm"), has_int64, has_strict_floats },
    )
}

/// The shader guards its own accesses and divisors. wgpu's checks stay on where the emitter could not show that this
/// is enough.
fn checks(shader: &wgsl::Shader) -> wgpu::ShaderRuntimeChecks {
    wgpu::ShaderRuntimeChecks {
        bounds_checks: !shader.indices_hold,
        force_loop_bounding: !shader.loops_end,
        int_div_checks: false,
        ..Default::default()
    }
}

/// Every adapter takes this, in which fences keep the floats strict.
fn from_wgsl(device: &wgpu::Device, program: &Program) -> (wgpu::ShaderModule, Vec<Space>) {
    let shader = emit(device, program, false);
    let source = wgpu::ShaderSource::Wgsl(shader.source.as_str().into());
    let descriptor = wgpu::ShaderModuleDescriptor { label: Some(program.kernel.name), source };
    // SAFETY: it has the checks that it needs.
    (unsafe { device.create_shader_module_trusted(descriptor, checks(&shader)) }, shader.bindings)
}

/// Most Vulkan devices take this, which needs no fences.
#[cfg(any(windows, target_os = "linux"))]
fn from_spirv(device: &wgpu::Device, program: &Program) -> Option<(wgpu::ShaderModule, Vec<Space>)> {
    let translator = Translator::of(device)?;
    let shader = emit(device, program, true);
    let entry_point = wgpu::PassthroughShaderEntryPoint {
        name: wgsl::ENTRY_POINT.into(),
        workgroup_size: (program.kernel.workgroup_threads(), 1, 1),
    };
    let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
        label: Some(program.kernel.name),
        entry_points: vec![entry_point].into(),
        spirv: Some(translator.translate(&shader.source, checks(&shader))?.into()),
        ..Default::default()
    };
    // SAFETY: naga has validated it and added the checks that it needs, and the runtime has checked that the device
    // has the features and limits for it.
    Some((unsafe { device.create_shader_module_passthrough(descriptor) }, shader.bindings))
}

#[cfg(not(any(windows, target_os = "linux")))]
fn from_spirv(_: &wgpu::Device, _: &Program) -> Option<(wgpu::ShaderModule, Vec<Space>)> {
    None
}

/// Only SPIR-V can ask for that.
pub fn keeps_subnormals(_device: &wgpu::Device) -> bool {
    #[cfg(any(windows, target_os = "linux"))]
    if let Some(translator) = Translator::of(_device) {
        return translator.keeps_subnormals();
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

/// What was wrong with a shader, which wgpu's own error leaves out.
pub fn complaints(module: &wgpu::ShaderModule) -> String {
    let messages = super::at_once(module.get_compilation_info()).into_iter().flat_map(|info| info.messages);
    messages.map(|message| format!("\n{}", message.message)).collect()
}
