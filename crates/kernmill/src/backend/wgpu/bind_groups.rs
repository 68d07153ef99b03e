//! Bind groups, which cost more to make than a launch does.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::backend::{Allocation, Span};

const MOST: usize = 4096;

/// Each binding's number and bytes. A span of no bytes stands for the whole buffer.
pub type Bound = SmallVec<[(u32, Span); 6]>;

#[derive(Default)]
pub struct BindGroups {
    made: FxHashMap<(usize, Bound), wgpu::BindGroup>,
    layouts: usize,
}

impl BindGroups {
    /// A number for a layout, which no other will have.
    pub fn new_layout(&mut self) -> usize {
        self.layouts += 1;
        self.layouts
    }

    pub fn get<'a>(
        &mut self,
        device: &wgpu::Device,
        (number, layout): (usize, &wgpu::BindGroupLayout),
        bound: Bound,
        buffer: impl Fn(u32, Span) -> &'a wgpu::Buffer,
    ) -> &wgpu::BindGroup {
        if self.made.len() >= MOST {
            self.made.clear();
        }
        self.made.entry((number, bound)).or_insert_with_key(|(_, bound)| {
            let entry = |&(binding, span): &(u32, Span)| {
                let (offset, size) = (span.start as u64, wgpu::BufferSize::new(span.len as u64));
                let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                    buffer: buffer(binding, span),
                    offset,
                    size,
                });
                wgpu::BindGroupEntry { binding, resource }
            };
            let entries: Vec<_> = bound.iter().map(entry).collect();
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
        })
    }

    pub fn forget(&mut self, allocation: Allocation) {
        self.made.retain(|(_, bound), _| bound.iter().all(|(_, span)| span.allocation != allocation));
    }
}
