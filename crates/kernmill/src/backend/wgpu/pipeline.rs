//! Compiling a kernel's WGSL.

use kernmill_compiler::emit::wgsl;
use kernmill_compiler::ir::Space;
use kernmill_compiler::pipeline::Program;
use wgpu::BufferBindingType;

pub struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    /// What is bound after the arguments.
    pub bindings: Vec<Space>,
}

impl Pipeline {
    /// The module comes too, since only it can tell what was wrong with a shader.
    pub fn new(device: &wgpu::Device, program: &Program) -> (Self, wgpu::ShaderModule) {
        let wgsl::Shader { source, bindings, loops_end, indices_hold } = wgsl::emit(
            program,
            cfg!(target_family = "wasm"),
            device.features().contains(wgpu::Features::SHADER_INT64),
        );
        let label = Some(program.kernel.name);
        let checks = wgpu::ShaderRuntimeChecks {
            bounds_checks: !indices_hold,
            force_loop_bounding: !loops_end,
            int_div_checks: false,
            ..Default::default()
        };
        // SAFETY: the shader guards its own accesses and divisors, and wgpu's checks stay on where
        // the emitter could not show that this is enough.
        let module = unsafe {
            device.create_shader_module_trusted(
                wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(source.into()) },
                checks,
            )
        };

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
            entry_point: None,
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
