//! Going through a journal's launches with their derived kernels.

use kernmill_compiler::arguments::header;
use kernmill_compiler::derivatives::Extra;

use super::floats::FloatLayout;
use super::replicas::{Adders, Replicas};
use super::{Contents, Journal, JournalEntry, KeptLaunch};
use crate::backend::Span;
use crate::{Buffer, Result};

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
    /// What the kernel adds to in its place.
    replicas: Option<Replicas>,
}

impl KeptLaunch {
    fn differentiate(&self, mode: Mode, shadows: &mut Shadows) -> Result<()> {
        let derived = self.derivatives.kernel(mode)?;
        let mut passed = vec![];
        for &extra in &derived.extras {
            let (Extra::Shadow(binding) | Extra::ReplicatedShadow { binding, .. }) = extra else { continue };
            let place @ (number, _) = self.places[binding];
            let shadow = shadows.of(place)?;
            let replicas = self
                .adders(extra)
                .map_or(Ok(None), |adders| Replicas::of(&shadow, shadows.layout(number), adders))?;
            passed.push(PassedShadow { shadow, replicas });
        }
        let tape = self.tape.as_ref().map(|tape| tape.filled(&self.call, &self.derivatives)).transpose()?;

        let mut call = self.call.call(&self.derivatives.identity(Some(mode)), false)?;
        let mut shadows = passed.iter();
        for &extra in &derived.extras {
            match extra {
                Extra::Tape => call = tape.as_ref().expect("the launch has a tape").passed_to(call)?,
                Extra::Extent => {
                    let [x, y, z] = self.call.geometry.extent;
                    call.arguments.value("grid", &[x, y, z, self.call.geometry.threads]);
                }
                Extra::Shadow(_) | Extra::ReplicatedShadow { .. } => {
                    let PassedShadow { shadow, replicas } = shadows.next().expect("each has been made");
                    call = call.pass_extra(
                        "gradient",
                        replicas.as_ref().map_or(shadow, |replicas| &replicas.bytes),
                    )?;
                    if let Some(adders) = self.adders(extra) {
                        let numbers = replicas
                            .as_ref()
                            .map_or([0, 0], |replicas| [replicas.count - 1, replicas.len / 4]);
                        call.arguments.value("replicas", &numbers.map(|number| number as u32));
                        call.arguments.words[header::CORE] |= u32::from(matches!(adders, Adders::Cores));
                    }
                }
            }
        }
        self.call.launch(call, derived)?;
        let add_up = |PassedShadow { mut shadow, replicas }| {
            replicas.map_or(Ok(()), |replicas| replicas.add_to(&mut shadow))
        };
        passed.into_iter().try_for_each(add_up)
    }

    /// `None` unless the argument may have replicas.
    fn adders(&self, extra: Extra) -> Option<Adders> {
        let Extra::ReplicatedShadow { binding, is_summed_by_lanes } = extra else { return None };
        let threads = self.call.geometry.threads as usize;
        Some(if self.derivatives.kernels.request.buffers[binding].has_replica_for_each_core {
            Adders::Cores
        } else if is_summed_by_lanes {
            Adders::Subgroups(threads)
        } else {
            Adders::Threads(threads)
        })
    }
}
