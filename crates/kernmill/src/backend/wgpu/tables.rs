//! The buffer of a kernel's large constant tables, which lives as long as its pipeline.

use kernmill_compiler::ir::Kernel;
use kernmill_compiler::target::wgsl::{Shader, Tables};
use wgpu::{BufferBindingType, BufferUsages as Usage};

use super::adapter::{buffer_slots, uniform_bytes};
use super::pipeline::buffer_entry;
use crate::support::caller;
use crate::{Error, ErrorKind, Result};

/// A browser would refuse too much only later, and lose the device.
pub fn check_limit(device: &wgpu::Device, kernel: &Kernel, shader: &Shader) -> Result<()> {
    let Shader { tables, bindings, .. } = shader;
    let Some(&(largest, _)) = tables.starts.iter().max_by_key(|(table, _)| kernel[*table].bytes) else {
        return Ok(());
    };
    let limits = device.limits();
    let (most, advice) = if tables.uniform_words.is_some() {
        // The arguments have one uniform.
        let spare_uniforms = limits.max_uniform_buffers_per_shader_stage.saturating_sub(1) as usize;
        let spare_slots = buffer_slots(device).saturating_sub(bindings.len() + 1);
        let most = spare_uniforms.min(spare_slots) * uniform_bytes(device);
        (most as u64, "for a kernel that has as many buffers as the device allows: pass it fewer")
    } else {
        (limits.max_storage_buffer_binding_size.min(limits.max_buffer_size), "for one buffer")
    };
    let needed = 4 * tables.words.len() as u64;
    if needed <= most {
        return Ok(());
    }
    let position = caller::shown(kernel[largest].position, caller::entered());
    let message = format!("it needs {needed} bytes of constant tables, beyond the limit of {most} {advice}");
    Err(Error::new(ErrorKind::Limit, format!("{message}\n  --> {position}")))
}

/// `None` if the kernel has no such tables.
pub fn upload(device: &wgpu::Device, tables: &Tables) -> Option<(wgpu::BindGroupLayout, wgpu::BindGroup)> {
    if tables.words.is_empty() {
        return None;
    }
    let label = Some("constant tables");
    let bytes: &[u8] = bytemuck::cast_slice(&tables.words);
    let usage = Usage::STORAGE | Usage::UNIFORM | Usage::COPY_DST;
    let descriptor =
        wgpu::BufferDescriptor { label, size: bytes.len() as u64, usage, mapped_at_creation: false };
    let buffer = &device.create_buffer(&descriptor);
    device.queue().write_buffer(buffer, 0, bytes);

    let ty = match tables.uniform_words {
        Some(_) => BufferBindingType::Uniform,
        None => BufferBindingType::Storage { read_only: true },
    };
    let mut kinds = vec![];
    let mut entries = vec![];
    let mut offset = 0;
    for (binding, words) in (0..).zip(tables.bindings()) {
        let size = size_of_val(words) as u64;
        let part = wgpu::BufferBinding { buffer, offset, size: wgpu::BufferSize::new(size) };
        kinds.push(buffer_entry(binding, ty, false));
        entries.push(wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(part) });
        offset += size;
    }
    let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &kinds });
    let group =
        device.create_bind_group(&wgpu::BindGroupDescriptor { label, layout: &layout, entries: &entries });
    Some((layout, group))
}
