//! Users' own shaders, which keep all of wgpu's checks.

use std::sync::Arc;

use smallvec::SmallVec;
use wgpu::BufferBindingType;

use super::batch::CARRIED;
use super::download::Shared;
use super::pipeline::buffer_entry;
use super::{SPARE, Wgpu};
use crate::backend::Span;
use crate::{Error, ErrorKind, Result};

/// A binding that the entry point uses.
pub struct Slot {
    /// Its group and binding.
    pub place: (u32, u32),
    /// The bytes of a uniform.
    pub uniform: Option<usize>,
    pub writable: bool,
}

pub struct Shader {
    pipeline: wgpu::ComputePipeline,
    /// Each group's layout, under the number by which its bind groups are cached.
    groups: Vec<(usize, wgpu::BindGroupLayout)>,
    /// In order of place, each with whether its offset is dynamic.
    slots: Vec<(Slot, bool)>,
    pub offset_alignment: usize,
    /// It is [dropped last](super::lifecycle).
    _shared: Arc<Shared>,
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

impl Wgpu {
    pub fn compile_raw(
        &mut self,
        source: &str,
        entry: &str,
        constants: &[(String, f64)],
        (workgroup, shared_bytes): ([usize; 3], u64),
        slots: Vec<Slot>,
    ) -> Result<Shader> {
        let limits = self.shared.device.limits();
        let count = slots.last().map_or(0, |slot| u64::from(slot.place.0) + 1);
        let uniform_bytes =
            || slots.iter().filter_map(|slot| slot.uniform).map(|bytes| bytes.next_multiple_of(256) as u64);
        let (uniforms, [x, y, z]) = (uniform_bytes().count() as u64, workgroup.map(|len| len as u64));
        // A browser would refuse these too late, and lose the device.
        let needs = [
            (
                x.saturating_mul(y).saturating_mul(z),
                limits.max_compute_invocations_per_workgroup.into(),
                "threads in a workgroup",
            ),
            (x, limits.max_compute_workgroup_size_x.into(), "threads along x"),
            (y, limits.max_compute_workgroup_size_y.into(), "threads along y"),
            (z, limits.max_compute_workgroup_size_z.into(), "threads along z"),
            (shared_bytes, limits.max_compute_workgroup_storage_size.into(), "bytes of shared memory"),
            (
                slots.len() as u64 - uniforms,
                limits.max_storage_buffers_per_shader_stage.into(),
                "storage buffers",
            ),
            (uniforms, limits.max_uniform_buffers_per_shader_stage.into(), "uniforms"),
            (
                slots.iter().map(|slot| u64::from(slot.place.1) + 1).max().unwrap_or(0),
                limits.max_bindings_per_bind_group.into(),
                "binding numbers",
            ),
            (count, limits.max_bind_groups.into(), "bind groups"),
            (
                uniform_bytes().max().unwrap_or(0),
                limits.max_uniform_buffer_binding_size,
                "bytes in one uniform",
            ),
            (uniform_bytes().sum(), CARRIED as u64, "bytes of uniforms"),
        ];
        if let Some((needed, most, what)) = needs.into_iter().find(|(needed, most, _)| needed > most) {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("it needs {needed} {what}, beyond the limit of {most}"),
            ));
        }
        let mut uniforms = 0;
        let with_kind = |slot: Slot| {
            uniforms += u32::from(slot.uniform.is_some());
            let dynamic =
                slot.uniform.is_some() && uniforms <= limits.max_dynamic_uniform_buffers_per_pipeline_layout;
            (slot, dynamic)
        };
        let slots: Vec<_> = slots.into_iter().map(with_kind).collect();

        #[cfg(target_family = "wasm")]
        let scope = {
            check_extensions(&self.shared.device, source)?;
            self.shared.device.push_error_scope(wgpu::ErrorFilter::Validation)
        };
        let (label, mut said) = (Some(entry), String::new());
        let made = self.catching(ErrorKind::Compile, |device| {
            let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
                label,
                source: wgpu::ShaderSource::Wgsl(source.into()),
            });
            said = complaints(&module);
            let entry_of = |(slot, dynamic): &(Slot, bool)| match slot.uniform {
                Some(_) => buffer_entry(slot.place.1, BufferBindingType::Uniform, *dynamic),
                None => buffer_entry(
                    slot.place.1,
                    BufferBindingType::Storage { read_only: !slot.writable },
                    false,
                ),
            };
            let layout = |group| {
                let entries: Vec<_> =
                    slots.iter().filter(|(slot, _)| slot.place.0 == group).map(entry_of).collect();
                device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries })
            };
            let layouts: Vec<_> = (0..count as u32).map(layout).collect();
            let bind_group_layouts = &layouts.iter().map(Some).collect::<Vec<_>>();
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
            (pipeline, layouts)
        });
        #[cfg(target_family = "wasm")]
        {
            let caught = scope.pop();
            let verdict =
                async { caught.await.map(|error| Error::new(ErrorKind::Compile, error.to_string())) };
            self.shared.lose_if_rejected(entry, verdict);
        }
        let (pipeline, layouts) = made.map_err(|error| Error::new(error.kind(), format!("{error}{said}")))?;
        let groups = layouts.into_iter().map(|layout| (self.bind_groups.new_layout(), layout)).collect();
        Ok(Shader {
            pipeline,
            groups,
            slots,
            offset_alignment: limits.min_storage_buffer_offset_alignment as usize,
            _shared: self.shared.clone(),
        })
    }

    /// `storage` and `values` have one for each of the shader's slots of that kind.
    pub fn launch_raw<'a>(
        &mut self,
        shader: &Shader,
        mut storage: &[Span],
        mut values: impl Iterator<Item = &'a [u8]>,
        grid: [u32; 3],
    ) -> Result<()> {
        // The uniforms go as one, since a submit between two would leave the first behind.
        let (mut uniforms, mut spans) = (SmallVec::<[u8; 256]>::new(), SmallVec::<[Span; 8]>::new());
        for (slot, _) in &shader.slots {
            let Some(len) = slot.uniform.map(|len| len.next_multiple_of(16)) else {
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
        for (group, (number, layout)) in (0..).zip(&shader.groups) {
            let (mut bound, mut offsets) = (SmallVec::new(), SmallVec::<[u32; 4]>::new());
            for ((slot, dynamic), &span) in
                shader.slots.iter().zip(&spans).filter(|((slot, _), _)| slot.place.0 == group)
            {
                let start = span.start + slot.uniform.map_or(0, |_| base);
                offsets.extend(dynamic.then_some(start as u32));
                bound.push((slot.place.1, Span { start: if *dynamic { 0 } else { start }, ..span }));
            }
            let resolve = |span: Span| {
                if span.allocation == SPARE { &self.batch.carrier } else { &self.buffers[&span.allocation] }
            };
            let bind_group =
                self.bind_groups.get(&self.shared.device, (*number, layout), bound, |_, span| resolve(span));
            self.batch.pass().set_bind_group(group, bind_group, &offsets);
        }
        self.batch.dispatch(grid)
    }
}

/// What was wrong with a shader, which wgpu's own error leaves out.
fn complaints(module: &wgpu::ShaderModule) -> String {
    let messages = super::at_once(module.get_compilation_info()).into_iter().flat_map(|info| info.messages);
    messages.map(|message| format!("\n{}", message.message)).collect()
}
