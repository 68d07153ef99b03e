//! Host memory that a Vulkan device copies from, and that stays mapped.
//!
//! wgpu puts a buffer that is mapped for writing on the far side of the bus where it can, so that the
//! processor's own stores must cross it, at a fraction of a copy's speed. Memory that it takes for reading is
//! the host's.

use std::sync::Arc;

use wgpu::BufferUses;
use wgpu::hal::api::Vulkan;
use wgpu::hal::{self, Device as _, vulkan};

use super::device::SharedDevice;
use crate::Result;
use crate::backend::Mapped;

pub struct VulkanPinned {
    /// wgpu does not own its memory, which a lost device would free under a slot.
    pub buffer: wgpu::Buffer,
    memory: Arc<HostMemory>,
    /// It is [dropped last](super::lifecycle).
    _shared: Arc<SharedDevice>,
}

struct HostMemory {
    device: wgpu::Device,
    buffer: Option<vulkan::Buffer>,
    address: usize,
}

impl VulkanPinned {
    /// `None` unless it is a Vulkan device with such memory to spare.
    pub fn new(shared: &Arc<SharedDevice>, size: u64) -> Option<Self> {
        let device: &wgpu::Device = &shared.device;
        let usage = BufferUses::MAP_READ | BufferUses::COPY_SRC;
        let memory_flags = hal::MemoryFlags::empty();
        let about = wgpu::BufferDescriptor {
            label: None,
            size,
            usage: wgpu::BufferUsages::COPY_SRC,
            mapped_at_creation: false,
        };
        // SAFETY: the buffer is of this device, of a size within its limits, and zeroed. It lives until wgpu
        // has let go of its handle. Coherent memory needs no flush, since a submit makes the host's writes
        // visible.
        unsafe {
            let raw = device.as_hal::<Vulkan>()?;
            let (buffer, _) =
                raw.create_buffer(&hal::BufferDescriptor { label: None, size, usage, memory_flags }).ok()?;
            let handle = buffer.raw_handle();
            let mapping = raw.map_buffer(&buffer, 0..size);
            let mut memory = HostMemory { device: device.clone(), buffer: Some(buffer), address: 0 };
            let start = mapping.ok().filter(|mapping| mapping.is_coherent)?.ptr;
            start.write_bytes(0, size as usize);
            memory.address = start.as_ptr().expose_provenance();
            let memory = Arc::new(memory);
            let held = memory.clone();
            let lent = vulkan::Buffer::from_raw_externally_owned(handle, Box::new(move || drop(held)));
            Some(Self {
                buffer: device.create_buffer_from_hal::<Vulkan>(lent, &about),
                memory,
                _shared: shared.clone(),
            })
        }
    }
}

impl Mapped for VulkanPinned {
    fn open(&mut self) -> Result<*mut u8> {
        Ok(std::ptr::with_exposed_provenance_mut(self.memory.address))
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: neither wgpu nor a slot has it any more.
        unsafe {
            if let (Some(device), Some(buffer)) = (self.device.as_hal::<Vulkan>(), self.buffer.take()) {
                device.destroy_buffer(buffer);
            }
        }
    }
}
