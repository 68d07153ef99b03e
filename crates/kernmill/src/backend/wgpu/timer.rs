//! Timestamp queries.

use std::sync::Arc;

use wgpu::BufferUsages as Usage;

use super::device::SharedDevice;
use super::{SPARE, Wgpu};
use crate::backend::{Download, Span};
use crate::{Error, ErrorKind, Result};

const QUERIES_IN_A_SET: u32 = wgpu::QUERY_SET_MAX_QUERIES;
/// Metal has 32 for all users of a device, and wgpu takes the lack of another for a loss.
const MOST_SETS_ON_METAL: usize = 24;

pub struct Timer {
    sets: Vec<wgpu::QuerySet>,
    stamps: u32,
    /// It is [dropped last](super::lifecycle).
    _shared: Arc<SharedDevice>,
}

impl Timer {
    pub fn new(shared: &Arc<SharedDevice>) -> Self {
        Self { sets: vec![], stamps: 0, _shared: shared.clone() }
    }
}

impl Wgpu {
    pub(super) fn stamp(&mut self, timer: &mut Timer) -> Result<()> {
        let index = timer.stamps % QUERIES_IN_A_SET;
        if index == 0 {
            if timer.sets.len() == MOST_SETS_ON_METAL
                && self.shared.device.adapter_info().backend == wgpu::Backend::Metal
            {
                return Err(Error::new(
                    ErrorKind::Limit,
                    format!("Metal can time only {} launches at once", timer.stamps / 2 - 1),
                ));
            }
            let descriptor = wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: QUERIES_IN_A_SET,
            };
            timer.sets.push(
                self.shared
                    .catching(ErrorKind::OutOfMemory, |device| device.create_query_set(&descriptor))?,
            );
        }
        timer.stamps += 1;
        let timestamp_writes = timer.sets.last().map(|query_set| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(index),
        });
        self.batch
            .encoder()
            .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        Ok(())
    }

    pub(super) fn resolve(&mut self, Timer { sets, stamps, .. }: &Timer) -> Result<Arc<dyn Download>> {
        let len = 8 * *stamps as usize;
        let resolved = self.buffer(len as u64, Usage::QUERY_RESOLVE | Usage::COPY_SRC)?;
        for (set, first) in sets.iter().zip((0..).step_by(QUERIES_IN_A_SET as usize)) {
            let count = QUERIES_IN_A_SET.min(stamps - first);
            self.batch.encoder().resolve_query_set(set, 0..count, &resolved, 8 * u64::from(first));
        }
        let tick = f64::from(self.batch.queue.get_timestamp_period()) / 1e9;
        self.fetch(&resolved, Span { allocation: SPARE, start: 0, len }, Some(tick))
    }
}
