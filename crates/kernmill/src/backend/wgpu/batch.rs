//! Commands gathered for one submit, which costs several times what a launch does.

use std::collections::VecDeque;
use std::sync::Arc;

use super::adapter::ARGUMENT_BLOCK;
use super::device::{SharedDevice, lost};
use super::download::WgpuDownload;
use crate::Result;

/// The bytes of arguments and small uploads that one batch carries.
pub const CARRIED: usize = 256 << 10;
/// A batch is submitted when its commands weigh this much, so that the device can start.
const FULL: u64 = 1 << 16;
/// What the smallest command weighs. A larger one weighs about as many words as it moves.
const LIGHTEST: u64 = FULL / 128;
/// The host waits when it is this many submits ahead.
const IN_FLIGHT: usize = 16;

pub struct Batch {
    pub queue: wgpu::Queue,
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    /// Where `carried` will be when the batch runs.
    pub carrier: wgpu::Buffer,
    carried: Vec<u8>,
    pub alignment: usize,
    /// What comes next must go in the same submit: a timed launch's last timestamp, or the rest of a
    /// recording.
    pub held: bool,
    weight: u64,
    fetches: Vec<Arc<WgpuDownload>>,
    submitted: VecDeque<wgpu::SubmissionIndex>,
    /// It is [dropped last](super::lifecycle).
    shared: Arc<SharedDevice>,
}

impl Batch {
    pub fn new(shared: &Arc<SharedDevice>) -> Self {
        use wgpu::BufferUsages as Usage;
        let carrier = shared.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("arguments"),
            size: (CARRIED + ARGUMENT_BLOCK) as u64,
            usage: Usage::UNIFORM | Usage::COPY_SRC | Usage::COPY_DST,
            mapped_at_creation: false,
        });
        let alignment = shared.device.limits().min_uniform_buffer_offset_alignment as usize;
        Self {
            shared: shared.clone(),
            queue: shared.device.queue().clone(),
            pass: None,
            encoder: None,
            carrier,
            carried: vec![],
            alignment,
            held: false,
            weight: 0,
            fetches: vec![],
            submitted: VecDeque::new(),
        }
    }

    pub fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.pass = None;
        self.encoder.get_or_insert_with(|| self.shared.device.create_command_encoder(&Default::default()))
    }

    pub fn pass(&mut self) -> &mut wgpu::ComputePass<'static> {
        let pass = self
            .pass
            .take()
            .unwrap_or_else(|| self.encoder().begin_compute_pass(&Default::default()).forget_lifetime());
        self.pass.insert(pass)
    }

    pub fn can_carry(bytes: &[u8]) -> bool {
        bytes.len() <= CARRIED / 4
    }

    /// Returns where `bytes` will be in the carrier.
    pub fn carry(&mut self, bytes: &[u8]) -> Result<u32> {
        if self.carried.len() + bytes.len() > CARRIED {
            self.submit()?;
        }
        let start = self.carried.len();
        self.carried.extend_from_slice(bytes);
        self.carried.resize(self.carried.len().next_multiple_of(self.alignment), 0);
        Ok(start as u32)
    }

    pub fn deliver(&mut self, fetch: Arc<WgpuDownload>) {
        self.fetches.push(fetch);
    }

    pub fn dispatch(&mut self, [x, y, z]: [u32; 3]) -> Result<()> {
        self.pass().dispatch_workgroups(x, y, z);
        self.weigh((u64::from(x) * u64::from(y)).saturating_mul(u64::from(z) * 16).min(FULL))
    }

    /// Notes a command that has been recorded.
    pub fn weigh(&mut self, weight: u64) -> Result<()> {
        self.weight += weight.max(LIGHTEST);
        if self.weight >= FULL && !self.held { self.submit() } else { self.shared.health() }
    }

    pub fn submit(&mut self) -> Result<()> {
        self.pass = None;
        let Some(encoder) = self.encoder.take() else { return self.shared.health() };
        if !self.carried.is_empty() {
            self.queue.write_buffer(&self.carrier, 0, &self.carried);
        }
        let submission = self.queue.submit([encoder.finish()]);
        // A shared device's errors go to its owner, so only this shows that the batch never ran. A browser
        // gives no index.
        if submission.is_none() && !cfg!(target_family = "wasm") {
            _ = self
                .shared
                .failure
                .set(lost("wgpu refused a submit, as it does if a shared buffer is destroyed or mapped"));
        }
        self.carried.clear();
        self.weight = 0;
        self.fetches.drain(..).for_each(|fetch| fetch.map(submission.clone()));
        self.submitted.extend(submission);
        if self.submitted.len() > IN_FLIGHT {
            let submission_index = self.submitted.pop_front();
            self.shared.poll(wgpu::PollType::Wait { submission_index, timeout: None });
        }
        self.shared.health()
    }
}
