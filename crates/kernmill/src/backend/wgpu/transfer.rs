//! Buffers that stay mapped, except while the device copies from them or to them.

use std::sync::Arc;

use wgpu::{BufferUsages as Usage, BufferView, BufferViewMut, MapMode};

use super::device::{Counted, SharedDevice};
use super::download::WgpuDownload;
use super::{Wgpu, words};
use crate::backend::{CopyDirection, Download, Mapped, Span};
use crate::{ErrorKind, Result};

pub struct WgpuMapped {
    /// It is dropped before the buffer.
    view: Option<Counted<MappedView>>,
    buffer: wgpu::Buffer,
    direction: CopyDirection,
    is_mapped: bool,
    /// It is [dropped last](super::lifecycle).
    shared: Arc<SharedDevice>,
}

enum MappedView {
    Writable(BufferViewMut),
    Readable(BufferView),
}

impl Mapped for WgpuMapped {
    fn open(&mut self) -> Result<*mut u8> {
        self.shared.health()?;
        let open = match &mut self.view {
            Some(open) => open,
            none => none.insert(self.shared.view(|| match self.direction {
                CopyDirection::ToDevice => self.buffer.get_mapped_range_mut(..).map(MappedView::Writable),
                CopyDirection::ToHost => self.buffer.get_mapped_range(..).map(MappedView::Readable),
            })?),
        };
        Ok(match &mut open.view {
            MappedView::Writable(view) => view.slice(..).as_raw_element_ptr().as_ptr(),
            MappedView::Readable(view) => view.as_ptr().cast_mut(),
        })
    }

    /// A lost device blocks until every view has gone, but a browser gives only one for each mapping.
    fn close(&mut self) {
        if !cfg!(target_family = "wasm") {
            self.view = None;
        }
    }
}

impl Wgpu {
    pub(super) fn new_mapped(&self, size: u64, direction: CopyDirection) -> Result<WgpuMapped> {
        let is_mapped = direction == CopyDirection::ToDevice;
        let usage =
            if is_mapped { Usage::MAP_WRITE | Usage::COPY_SRC } else { Usage::MAP_READ | Usage::COPY_DST };
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: is_mapped };
        let buffer =
            self.shared.catching(ErrorKind::OutOfMemory, |device| device.create_buffer(&descriptor))?;
        Ok(WgpuMapped { shared: self.shared.clone(), buffer, direction, is_mapped, view: None })
    }

    pub(super) fn start_transfer(&mut self, mapped: &mut WgpuMapped, span: Span) -> Arc<dyn Download> {
        mapped.view = None;
        if std::mem::replace(&mut mapped.is_mapped, true) {
            mapped.buffer.unmap();
        }
        let host = &mapped.buffer;
        let device = &self.buffers[&span.allocation];
        let (from, to, mode) = match mapped.direction {
            CopyDirection::ToDevice => (host, device, MapMode::Write),
            CopyDirection::ToHost => (device, host, MapMode::Read),
        };
        // Even an empty copy to the host must wait for the work before it.
        self.batch.encoder().copy_buffer_to_buffer(from, 0, to, 0, words(span).1.max(4));
        let fetch = WgpuDownload::mapping(&self.shared, host.clone(), mode);
        self.batch.deliver(fetch.clone());
        fetch
    }
}
