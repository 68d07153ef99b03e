//! Going through a journal's launches with their derived kernels.

use kernmill_compiler::derivatives::Extra;
use kernmill_lang::abi::types::Scalar;

use super::floats::FloatLayout;
use super::{Contents, Journal, JournalEntry, KeptLaunch};
use crate::backend::Span;
use crate::{Buffer, Float, Result, Slice, kernel, thread};

/// The replicas of one shadow have no more scalars than this in all.
const MOST_REPLICATED_SCALARS: usize = 1 << 21;
const MOST_REPLICAS: usize = 256;
/// There is a replica for so many threads that add to each scalar.
const THREADS_PER_REPLICA: usize = 4;
/// Where lanes have summed their terms, a loop has every subgroup add to the same elements at about the same time.
const REPLICAS_FOR_SUBGROUPS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// From the outputs' cotangents to the inputs'.
    Reverse,
    /// From the inputs' tangents to the outputs'.
    Forward,
}

impl Journal {
    /// An error if no derivative reaches the array of this number.
    pub fn check(&self, array: usize) -> Result<()> {
        match (&self.error, &self.buffers[array].contents) {
            (Some(reason), _) | (None, Contents::Lost(reason)) => Err(reason.clone()),
            _ => Ok(()),
        }
    }

    /// Updates the `shadows` of the operation's arrays, which are in the order in which they were added. Any that is missing starts with
    /// no derivatives.
    pub fn differentiate(&self, mode: Mode, mut shadows: Vec<Option<Buffer<u8>>>) -> Result<()> {
        shadows.resize_with(self.buffers.len(), || None);
        let mut shadows = Shadows { journal: self, buffers: shadows };
        let mut apply = |entry: &JournalEntry| match entry {
            JournalEntry::Launch(launch) => launch.differentiate(mode, &mut shadows),
            &JournalEntry::Overwrite(number, span) => match self.buffers[number].layout {
                Some(layout) if shadows.buffers[number].is_some() => {
                    layout.mark(&mut shadows.of((number, span))?)
                }
                _ => Ok(()),
            },
        };
        match mode {
            Mode::Reverse => self.entries.iter().rev().try_for_each(&mut apply),
            Mode::Forward => self.entries.iter().try_for_each(&mut apply),
        }
    }
}

struct Shadows<'a> {
    journal: &'a Journal,
    buffers: Vec<Option<Buffer<u8>>>,
}

impl Shadows<'_> {
    fn layout(&self, number: usize) -> FloatLayout {
        self.journal.buffers[number].layout.expect("a buffer with a shadow has floats")
    }

    /// The shadow of a part of the buffer of this number.
    fn of(&mut self, (number, span): (usize, Span)) -> Result<Buffer<u8>> {
        let primal = &self.journal.buffers[number];
        let layout = self.layout(number);
        let scale = layout.scale();
        let whole = match &mut self.buffers[number] {
            Some(whole) => whole,
            missing => {
                let whole = missing.insert(primal.storage.device.allocate(scale * primal.bytes.len())?);
                layout.mark(whole)?;
                whole
            }
        };
        let start = scale * (span.start - primal.bytes.start);
        whole.slice(start..start + scale * span.len).aliased()
    }
}

/// A shadow as a kernel gets it.
struct PassedShadow {
    shadow: Buffer<u8>,
    /// What it adds to in its place, with their number and their type.
    replicas: Option<(Buffer<u8>, usize, Scalar)>,
}

impl KeptLaunch {
    fn differentiate(&self, mode: Mode, shadows: &mut Shadows) -> Result<()> {
        let derived = self.derivatives.kernel(mode)?;
        let mut passed = vec![];
        for &extra in &derived.extras {
            let (Extra::Shadow(binding) | Extra::ReplicatedShadow { binding, .. }) = extra else { continue };
            let shadow = shadows.of(self.places[binding])?;
            let replicas = match (extra, shadows.layout(self.places[binding].0).shadow_scalar()) {
                (Extra::ReplicatedShadow { is_summed_by_lanes, .. }, Some(scalar)) => {
                    self.replicas(&shadow, scalar, is_summed_by_lanes)?
                }
                _ => None,
            };
            passed.push(PassedShadow { shadow, replicas });
        }
        let tape = self.tape.as_ref().map(|tape| tape.filled(&self.call, &self.derivatives)).transpose()?;

        let mut call = self.call.call(&self.derivatives.identity(Some(mode)), false)?;
        let mut shadows = passed.iter();
        for extra in &derived.extras {
            match extra {
                Extra::Tape => call = tape.as_ref().expect("the launch has a tape").passed_to(call)?,
                Extra::Extent => {
                    let [x, y, z] = self.call.geometry.extent;
                    call.arguments.value("grid", &[x, y, z, self.call.geometry.threads]);
                }
                Extra::Shadow(_) | Extra::ReplicatedShadow { .. } => {
                    let PassedShadow { shadow, replicas } = shadows.next().expect("each has been made");
                    call = call.pass_extra("gradient", replicas.as_ref().map_or(shadow, |(all, ..)| all))?;
                    if let Extra::ReplicatedShadow { .. } = extra {
                        let numbers = replicas
                            .as_ref()
                            .map_or([0, 0], |(_, count, scalar)| [count - 1, shadow.len() / scalar.size()]);
                        call.arguments.value("replicas", &numbers.map(|number| number as u32));
                    }
                }
            }
        }
        self.call.launch(call, derived)?;
        passed.into_iter().try_for_each(PassedShadow::add_up)
    }

    fn replicas(
        &self,
        shadow: &Slice<u8>,
        scalar: Scalar,
        is_summed_by_lanes: bool,
    ) -> Result<Option<(Buffer<u8>, usize, Scalar)>> {
        let scalars = (shadow.len() / scalar.size()).max(1);
        let threads = self.call.geometry.threads as usize;
        let for_subgroups = if is_summed_by_lanes { REPLICAS_FOR_SUBGROUPS.min(threads / 32) } else { 0 };
        let count = (threads / THREADS_PER_REPLICA / scalars)
            .max(for_subgroups)
            .min(MOST_REPLICAS)
            .min(MOST_REPLICATED_SCALARS / scalars);
        if count < 2 || shadow.is_empty() {
            return Ok(None);
        }
        let count = 1 << count.ilog2();
        let mut all = shadow.device().allocate(count * shadow.len())?;
        FloatLayout::All(scalar).mark(&mut all)?;
        Ok(Some((all, count, scalar)))
    }
}

#[kernel]
fn add_replicas<T: Float>(replicas: &[T], count: usize, shadow: &mut [T]) {
    let i = thread::index();
    let mut sum = shadow[i];
    for replica in 0..count {
        sum += replicas[replica * shadow.len() + i];
    }
    shadow[i] = sum;
}

impl PassedShadow {
    fn add_up(mut self) -> Result<()> {
        match self.replicas {
            Some((all, count, Scalar::F64)) => {
                add_replicas::<f64>(&all.reinterpret(), count, &mut self.shadow.reinterpret_mut())
                    .launch_each()
            }
            Some((all, count, _)) => {
                add_replicas::<f32>(&all.reinterpret(), count, &mut self.shadow.reinterpret_mut())
                    .launch_each()
            }
            None => Ok(()),
        }
    }
}
