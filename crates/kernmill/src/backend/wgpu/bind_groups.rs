//! Bind groups, which cost more to make than a launch does.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::backend::{Allocation, Span};

/// All are dropped at this many, which is also the end of those whose kernels have gone.
const MOST: usize = 4096;

/// Each binding's number and bytes. A span of no bytes stands for the whole buffer.
pub type BoundSpans = SmallVec<[(u32, Span); 6]>;

/// A bind group's layout, with a number that no other has, under which its groups are cached.
pub struct NumberedLayout {
    number: usize,
    pub layout: wgpu::BindGroupLayout,
}

impl NumberedLayout {
    pub fn new(device: &wgpu::Device, label: Option<&str>, entries: &[wgpu::BindGroupLayoutEntry]) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries });
        Self { number: NEXT.fetch_add(1, Ordering::Relaxed), layout }
    }
}

#[derive(Default)]
pub struct BindGroups {
    made: FxHashMap<(usize, BoundSpans), wgpu::BindGroup>,
}

impl BindGroups {
    pub fn get<'a>(
        &mut self,
        device: &wgpu::Device,
        NumberedLayout { number, layout }: &NumberedLayout,
        bound: BoundSpans,
        buffer: impl Fn(u32, Span) -> &'a wgpu::Buffer,
    ) -> &wgpu::BindGroup {
        if self.made.len() >= MOST {
            self.made.clear();
        }
        self.made.entry((*number, bound)).or_insert_with_key(|(_, bound)| {
            let entry = |&(binding, span): &(u32, Span)| {
                let offset = span.start as u64;
                let size = wgpu::BufferSize::new(span.len as u64);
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
