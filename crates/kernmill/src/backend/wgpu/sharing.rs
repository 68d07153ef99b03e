//! Devices and buffers that a user has too.

use super::device::SharedDevice;
use super::lifecycle::Owner;
use super::pipeline::buffer_entry;
use super::{Wgpu, start};
use crate::backend::{Allocation, Opened};
use crate::{Error, ErrorKind, Result};

pub fn adopt(device: wgpu::Device, queue: wgpu::Queue) -> Result<Opened> {
    if device.limits().max_storage_buffers_per_shader_stage < 2
        || device.limits().max_compute_invocations_per_workgroup < 64
    {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "from_wgpu: the device's limits allow no compute shaders",
        ));
    }
    // This is what wgpu's own limits for older hardware allow.
    if device.limits().max_compute_workgroup_storage_size < 16352 {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "from_wgpu: the device's limits must allow 16352 bytes of workgroup storage",
        ));
    }
    if device.queue() != queue {
        return Err(Error::invalid("from_wgpu: the queue is another device's"));
    }
    start(SharedDevice::new(Owner::new(device, queue), Default::default()), "wgpu:shared".into(), None)
}

impl Wgpu {
    pub fn handles(&self) -> (wgpu::Device, wgpu::Queue) {
        (self.shared.device.clone(), self.batch.queue.clone())
    }

    pub fn export(&self, allocation: Allocation) -> wgpu::Buffer {
        self.buffers[&allocation].clone()
    }

    pub fn import(&mut self, buffer: &wgpu::Buffer) -> Result<Allocation> {
        // Two buffers over one would let a kernel read and write it under two names.
        if self.buffers.values().any(|known| known == buffer) {
            return Err(Error::invalid("a live `Buffer` already stands for it"));
        }
        // Only binding it tells whether it is this device's, and only a submit whether it is mapped.
        let spare = self.buffers[&super::SPARE].clone();
        self.shared.catching(ErrorKind::InvalidArgument, |device| {
            let entries = &[buffer_entry(0, wgpu::BufferBindingType::Storage { read_only: false }, false)];
            let layout =
                &device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
            let entries = &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }];
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries })
        })?;
        self.shared.catching(ErrorKind::InvalidArgument, |device| {
            let mut encoder = device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(buffer, 0, &spare, 0, 4);
            self.batch.queue.submit([encoder.finish()])
        })?;
        Ok(self.register(buffer.clone()))
    }
}
