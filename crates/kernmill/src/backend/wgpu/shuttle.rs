//! Buffers that stay mapped, except while the device copies from them or to them.

use std::sync::Arc;

use wgpu::{BufferUsages as Usage, BufferView, BufferViewMut, MapMode};

use super::download::{Fetch, Shared, lost};
use super::{Wgpu, words};
use crate::backend::{Direction, Download, Mapped, Span, lock};
use crate::{ErrorKind, Result};

pub struct Shuttle {
    shared: Arc<Shared>,
    buffer: wgpu::Buffer,
    direction: Direction,
    is_mapped: bool,
    view: Option<View>,
}

enum View {
    Up(BufferViewMut),
    Down(BufferView),
}

impl Shuttle {
    fn drop_view(&mut self) {
        if self.view.take().is_some() {
            *lock(&self.shared.views) -= 1;
        }
    }
}

impl Mapped for Shuttle {
    fn open(&mut self) -> Result<*mut u8> {
        let mut views = lock(&self.shared.views);
        self.shared.health()?;
        let view = match (&mut self.view, self.direction) {
            (Some(view), _) => view,
            (none, direction) => {
                let view = match direction {
                    Direction::Up => self.buffer.get_mapped_range_mut(..).map(View::Up),
                    Direction::Down => self.buffer.get_mapped_range(..).map(View::Down),
                };
                let view = none.insert(view.map_err(lost)?);
                *views += 1;
                view
            }
        };
        Ok(match view {
            View::Up(view) => view.slice(..).as_raw_element_ptr().as_ptr(),
            View::Down(view) => view.as_ptr().cast_mut(),
        })
    }

    /// A lost device blocks until every view has gone, but a browser gives only one for each mapping.
    fn close(&mut self) {
        if !cfg!(target_family = "wasm") {
            self.drop_view();
        }
    }
}

impl Drop for Shuttle {
    fn drop(&mut self) {
        self.drop_view();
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
        shuttle.drop_view();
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
