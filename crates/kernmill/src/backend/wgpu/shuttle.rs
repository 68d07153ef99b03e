//! Buffers that stay mapped, except while the device copies from them or to them.

use std::sync::Arc;

use wgpu::{BufferUsages as Usage, BufferView, BufferViewMut, MapMode};

use super::download::{Counted, Fetch, Shared};
use super::{Wgpu, words};
use crate::backend::{Direction, Download, Mapped, Span};
use crate::{ErrorKind, Result};

pub struct Shuttle {
    /// It is dropped before the buffer.
    view: Option<Counted<View>>,
    buffer: wgpu::Buffer,
    direction: Direction,
    is_mapped: bool,
    /// It is [dropped last](super::lifecycle).
    shared: Arc<Shared>,
}

enum View {
    Up(BufferViewMut),
    Down(BufferView),
}

impl Mapped for Shuttle {
    fn open(&mut self) -> Result<*mut u8> {
        self.shared.health()?;
        let open = match &mut self.view {
            Some(open) => open,
            none => none.insert(self.shared.view(|| match self.direction {
                Direction::Up => self.buffer.get_mapped_range_mut(..).map(View::Up),
                Direction::Down => self.buffer.get_mapped_range(..).map(View::Down),
            })?),
        };
        Ok(match &mut open.view {
            View::Up(view) => view.slice(..).as_raw_element_ptr().as_ptr(),
            View::Down(view) => view.as_ptr().cast_mut(),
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
    pub(super) fn new_shuttle(&self, size: u64, direction: Direction) -> Result<Shuttle> {
        let is_mapped = direction == Direction::Up;
        let usage =
            if is_mapped { Usage::MAP_WRITE | Usage::COPY_SRC } else { Usage::MAP_READ | Usage::COPY_DST };
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: is_mapped };
        let buffer = self.catching(ErrorKind::OutOfMemory, |device| device.create_buffer(&descriptor))?;
        Ok(Shuttle { shared: self.shared.clone(), buffer, direction, is_mapped, view: None })
    }

    pub(super) fn run_shuttle(&mut self, shuttle: &mut Shuttle, span: Span) -> Arc<dyn Download> {
        shuttle.view = None;
        if std::mem::replace(&mut shuttle.is_mapped, true) {
            shuttle.buffer.unmap();
        }
        let (host, device) = (&shuttle.buffer, &self.buffers[&span.allocation]);
        let (from, to, mode) = match shuttle.direction {
            Direction::Up => (host, device, MapMode::Write),
            Direction::Down => (device, host, MapMode::Read),
        };
        // Even an empty copy down must wait its turn.
        self.batch.encoder().copy_buffer_to_buffer(from, 0, to, 0, words(span).1.max(4));
        let fetch = Fetch::mapping(&self.shared, host.clone(), mode);
        self.batch.deliver(fetch.clone());
        fetch
    }
}
