//! Users' own shaders, which keep all of wgpu's checks.

use std::sync::Arc;

use smallvec::SmallVec;
use wgpu::BufferBindingType;

use super::batch::CARRIED;
use super::bind_groups::NumberedLayout;
use super::device::{SharedDevice, at_once};
use super::pipeline::buffer_entry;
use super::{SPARE, Wgpu, WgpuCompiler};
use crate::backend::Span;
use crate::{Error, ErrorKind, Result};

/// A binding that the entry point uses.
pub struct RawBinding {
    pub group: u32,
    pub number: u32,
    /// The bytes of a uniform.
    pub uniform: Option<usize>,
    pub writable: bool,
}

/// An entry point, and what naga has found out about it.
pub struct RawSource<'a> {
    pub text: &'a str,
    pub entry: &'a str,
    pub constants: &'a [(String, f64)],
    pub workgroup: [usize; 3],
    pub shared_bytes: u64,
    /// In order of group and then number.
    pub bindings: Vec<RawBinding>,
}

struct PlacedBinding {
    binding: RawBinding,
    has_dynamic_offset: bool,
}

pub struct RawShader {
    pipeline: wgpu::ComputePipeline,
    groups: Vec<NumberedLayout>,
    bindings: Vec<PlacedBinding>,
    pub offset_alignment: usize,
    /// It is [dropped last](super::lifecycle).
    _shared: Arc<SharedDevice>,
}

/// Refuses an `enable` that the device lacks. A browser would say so too late, and lose the device.
#[cfg(target_family = "wasm")]
fn check_extensions(device: &wgpu::Device, source: &str) -> Result<()> {
    use naga::front::wgsl::{Frontend, Options};
    use naga::valid::Capabilities;

    let mut capabilities = Capabilities::all() - Capabilities::FLOAT64 - Capabilities::SHADER_INT16;
    capabilities.set(Capabilities::SHADER_FLOAT16, device.features().contains(wgpu::Features::SHADER_F16));
    match Frontend::new_with_options(Options { capabilities, ..Options::new() }).parse(source) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::new(ErrorKind::Unsupported, error.to_string())),
    }
}

impl RawSource<'_> {
    fn group_count(&self) -> u64 {
        self.bindings.last().map_or(0, |binding| u64::from(binding.group) + 1)
    }

    /// A browser would refuse these too late, and lose the device.
    fn check_limits(&self, limits: &wgpu::Limits) -> Result<()> {
        let within = |needed: u64, most: u64, what: &str| match needed <= most {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Limit,
                format!("it needs {needed} {what}, beyond the limit of {most}"),
            )),
        };
        let [x, y, z] = self.workgroup.map(|len| len as u64);
        let threads = x.saturating_mul(y).saturating_mul(z);
        within(threads, limits.max_compute_invocations_per_workgroup.into(), "threads in a workgroup")?;
        within(x, limits.max_compute_workgroup_size_x.into(), "threads along x")?;
        within(y, limits.max_compute_workgroup_size_y.into(), "threads along y")?;
        within(z, limits.max_compute_workgroup_size_z.into(), "threads along z")?;
        within(
            self.shared_bytes,
            limits.max_compute_workgroup_storage_size.into(),
            "bytes of shared memory",
        )?;

        let uniform_bytes = || {
            self.bindings
                .iter()
                .filter_map(|binding| binding.uniform)
                .map(|bytes| bytes.next_multiple_of(256) as u64)
        };
        let uniforms = uniform_bytes().count() as u64;
        let buffers = self.bindings.len() as u64 - uniforms;
        let numbers = self.bindings.iter().map(|binding| u64::from(binding.number) + 1).max().unwrap_or(0);
        let largest_uniform = uniform_bytes().max().unwrap_or(0);
        within(buffers, limits.max_storage_buffers_per_shader_stage.into(), "storage buffers")?;
        within(uniforms, limits.max_uniform_buffers_per_shader_stage.into(), "uniforms")?;
        within(numbers, limits.max_bindings_per_bind_group.into(), "binding numbers")?;
        within(self.group_count(), limits.max_bind_groups.into(), "bind groups")?;
        within(largest_uniform, limits.max_uniform_buffer_binding_size, "bytes in one uniform")?;
        within(uniform_bytes().sum(), CARRIED as u64, "bytes of uniforms")
    }
}

impl PlacedBinding {
    fn layout_entry(&self) -> wgpu::BindGroupLayoutEntry {
        let ty = match self.binding.uniform {
            Some(_) => BufferBindingType::Uniform,
            None => BufferBindingType::Storage { read_only: !self.binding.writable },
        };
        buffer_entry(self.binding.number, ty, self.has_dynamic_offset)
    }
}

impl WgpuCompiler {
    pub fn compile_raw(&self, source: RawSource) -> Result<RawShader> {
        let limits = self.shared.device.limits();
        source.check_limits(&limits)?;
        let group_count = source.group_count() as u32;
        let RawSource { text, entry, constants, bindings, .. } = source;
        let mut uniforms = 0;
        let place = |binding: RawBinding| {
            uniforms += u32::from(binding.uniform.is_some());
            let has_dynamic_offset = binding.uniform.is_some()
                && uniforms <= limits.max_dynamic_uniform_buffers_per_pipeline_layout;
            PlacedBinding { binding, has_dynamic_offset }
        };
        let bindings: Vec<_> = bindings.into_iter().map(place).collect();

        #[cfg(target_family = "wasm")]
        let scope = {
            check_extensions(&self.shared.device, text)?;
            self.shared.device.push_error_scope(wgpu::ErrorFilter::Validation)
        };
        let label = Some(entry);
        let mut said = String::new();
        let made = self.shared.catching(ErrorKind::Compile, |device| {
            let source = wgpu::ShaderSource::Wgsl(text.into());
            let module = device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source });
            said = complaints(&module);
            let layout = |group| {
                let members = bindings.iter().filter(|placed| placed.binding.group == group);
                NumberedLayout::new(device, label, &Vec::from_iter(members.map(PlacedBinding::layout_entry)))
            };
            let groups: Vec<_> = (0..group_count).map(layout).collect();
            let bind_group_layouts = &groups.iter().map(|group| Some(&group.layout)).collect::<Vec<_>>();
            let constants = &constants.iter().map(|(key, value)| (key.as_str(), *value)).collect::<Vec<_>>();
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    label,
                    bind_group_layouts,
                    immediate_size: 0,
                })),
                module: &module,
                entry_point: Some(entry),
                compilation_options: wgpu::PipelineCompilationOptions { constants, ..Default::default() },
                cache: None,
            });
            (pipeline, groups)
        });
        #[cfg(target_family = "wasm")]
        {
            let caught = scope.pop();
            let verdict =
                async { caught.await.map(|error| Error::new(ErrorKind::Compile, error.to_string())) };
            self.shared.lose_if_rejected(entry, verdict);
        }
        let (pipeline, groups) = made.map_err(|error| Error::new(error.kind(), format!("{error}{said}")))?;
        let offset_alignment = limits.min_storage_buffer_offset_alignment as usize;
        Ok(RawShader { pipeline, groups, bindings, offset_alignment, _shared: self.shared.clone() })
    }
}

impl Wgpu {
    /// `storage` and `values` have one for each of the shader's bindings of that kind.
    pub fn launch_raw<'a>(
        &mut self,
        shader: &RawShader,
        mut storage: &[Span],
        mut values: impl Iterator<Item = &'a [u8]>,
        grid: [u32; 3],
    ) -> Result<()> {
        // The uniforms go as one, since a submit between two would leave the first behind.
        let mut uniforms = SmallVec::<[u8; 256]>::new();
        let mut spans = SmallVec::<[Span; 8]>::new();
        for PlacedBinding { binding, .. } in &shader.bindings {
            let Some(len) = binding.uniform.map(|len| len.next_multiple_of(16)) else {
                spans.extend(storage.split_off_first().copied());
                continue;
            };
            let start = uniforms.len().next_multiple_of(self.batch.alignment);
            uniforms.resize(start, 0);
            uniforms.extend_from_slice(values.next().unwrap_or_default());
            uniforms.resize(start + len, 0);
            spans.push(Span { allocation: SPARE, start, len });
        }
        let base = self.batch.carry(&uniforms)? as usize;
        self.batch.pass().set_pipeline(&shader.pipeline);
        for (group, layout) in (0..).zip(&shader.groups) {
            let mut bound = SmallVec::new();
            let mut offsets = SmallVec::<[u32; 4]>::new();
            let members =
                shader.bindings.iter().zip(&spans).filter(|(placed, _)| placed.binding.group == group);
            for (PlacedBinding { binding, has_dynamic_offset }, &span) in members {
                let start = span.start + binding.uniform.map_or(0, |_| base);
                offsets.extend(has_dynamic_offset.then_some(start as u32));
                bound.push((
                    binding.number,
                    Span { start: if *has_dynamic_offset { 0 } else { start }, ..span },
                ));
            }
            let resolve = |span: Span| {
                if span.allocation == SPARE { &self.batch.carrier } else { &self.buffers[&span.allocation] }
            };
            let bind_group =
                self.bind_groups.get(&self.shared.device, layout, bound, |_, span| resolve(span));
            self.batch.pass().set_bind_group(group, bind_group, &offsets);
        }
        self.batch.dispatch(grid)
    }
}

/// What was wrong with a shader, which wgpu's own error leaves out.
fn complaints(module: &wgpu::ShaderModule) -> String {
    let messages = at_once(module.get_compilation_info()).into_iter().flat_map(|info| info.messages);
    messages.map(|message| format!("\n{}", message.message)).collect()
}
