//! A pipeline's options, and its memory.

use std::time::Duration;

use super::ring::{Ring, StageFn};
use super::slot::Slot;
use super::{Consumer, Pipeline, Producer};
use crate::backend::CopyDirection;
use crate::runtime::recording::loan::Loan;
use crate::support::caller::attempt;
use crate::{Buffer, Device, Element, Error, ErrorKind, Result, Slice};

/// More would only take memory.
const MOST_SLOTS: usize = 1024;

/// The options of a [`Pipeline`]. It takes a chunk of host memory and one of the device's for each slot, and
/// no more as it runs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    device: Device,
    chunk: usize,
    output_chunk: Option<usize>,
    input_slots: usize,
    output_slots: usize,
    history: usize,
    flush_after: Option<Duration>,
}

impl Builder {
    pub(super) fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            chunk: 1 << 16,
            output_chunk: None,
            input_slots: 4,
            output_slots: 4,
            history: 0,
            flush_after: None,
        }
    }

    /// The most new items that the stage gets at once, in place of 65,536. It gets fewer only from a flush, a
    /// slot that is sent part-filled, or the end.
    pub fn chunk(self, chunk: usize) -> Self {
        Self { chunk, ..self }
    }

    /// The most items that the stage makes of a chunk, where that is not as many as a chunk has.
    pub fn output_chunk(self, len: usize) -> Self {
        Self { output_chunk: Some(len), ..self }
    }

    /// The slots of each ring, in place of 4. With one, nothing overlaps.
    pub fn in_flight(self, slots: usize) -> Self {
        Self { input_slots: slots, output_slots: slots, ..self }
    }

    /// The slots of the input's ring alone. More let the producer run ahead.
    pub fn input_slots(self, slots: usize) -> Self {
        Self { input_slots: slots, ..self }
    }

    /// The slots of the output's ring alone. More let the consumer fall behind.
    pub fn output_slots(self, slots: usize) -> Self {
        Self { output_slots: slots, ..self }
    }

    /// Puts the last so many earlier items before each chunk, or as many as there have been. So a filter of
    /// `history + 1` taps makes `input.len().saturating_sub(history)` items.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// #[kernel]
    /// fn differences(x: &[u32], out: &mut [u32]) {
    ///     let i = thread::index();
    ///     out[i] = x[i + 1] - x[i];
    /// }
    ///
    /// let pipeline = Pipeline::builder(&Device::best()?).chunk(2).history(1).build(
    ///     |input: &Slice<u32>, output: &mut Slice<u32>| {
    ///         let made = input.len().saturating_sub(1);
    ///         differences(input, output).launch(made)?;
    ///         Ok(made)
    ///     },
    /// )?;
    /// assert_eq!(pipeline.process([1, 4, 9, 16]).collect::<kernmill::Result<Vec<u32>>>()?, [3, 5, 7]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn history(self, history: usize) -> Self {
        Self { history, ..self }
    }

    /// Sends a part-filled chunk once its first item has waited this long.
    pub fn flush_after(self, patience: Duration) -> Self {
        Self { flush_after: Some(patience), ..self }
    }

    /// Makes the pipeline, and takes its memory.
    ///
    /// `stage` makes any launches on each chunk in turn, and says how many items it has put at the start of
    /// its output, which may be none. The output starts as zeros.
    #[track_caller]
    pub fn build<'a, I: Element, O: Element>(
        self,
        mut stage: impl FnMut(&Slice<I>, &mut Slice<O>) -> Result<usize> + Send + 'a,
    ) -> Result<Pipeline<'a, I, O>> {
        let watch = self.device.with_queue_now("building a pipeline", |queue| Ok(queue.watch()))?;
        let PipelineMemory { inputs, outputs, mut window } = attempt("pipeline", || self.allocate::<I, O>())?;
        let room = self.output_room();
        let Self { device, chunk, flush_after, .. } = self;
        let stage: StageFn = Box::new(move |input, len, output| {
            let fresh = input.elements(len);
            let input = window.as_mut().map(|window| window.advance(&fresh)).transpose()?;
            output.clear()?;
            let mut output = output.elements(room);
            let input = input.as_ref().unwrap_or(&fresh);
            let _loan = Loan::new("a pipeline's stage", [input.storage(), output.storage()]);
            match stage(input, &mut output)? {
                made if made <= room => Ok(made),
                made => Err(Error::invalid(format!(
                    "the stage says that it made {made} items, \
                     but its output has room for {room}: set `output_chunk`"
                ))),
            }
        });
        let ring = Ring::new(device, watch, stage, inputs, outputs, chunk, flush_after);
        Ok(Pipeline { producer: Producer::new(ring.clone()), consumer: Consumer::new(ring) })
    }

    fn output_room(&self) -> usize {
        self.output_chunk.unwrap_or(self.chunk)
    }

    /// Validates the options, and takes the memory that they ask for.
    fn allocate<I: Element, O: Element>(&self) -> Result<PipelineMemory<I>> {
        let Self { ref device, chunk, input_slots, output_slots, history, .. } = *self;
        let counts = [
            ("`chunk`", chunk),
            ("`output_chunk`", self.output_room()),
            ("an item's size", size_of::<I>().min(size_of::<O>())),
            ("the count of input slots", input_slots),
            ("the count of output slots", output_slots),
        ];
        if let Some((name, _)) = counts.into_iter().find(|&(_, count)| count == 0) {
            return Err(Error::invalid(format!("{name} is 0, and must be 1 or more")));
        }
        if input_slots.max(output_slots) > MOST_SLOTS {
            return Err(Error::new(ErrorKind::Limit, format!("a ring has at most {MOST_SLOTS} slots")));
        }
        let input = |_| Slot::new::<I>(device, chunk, CopyDirection::ToDevice);
        let output = |_| Slot::new::<O>(device, self.output_room(), CopyDirection::ToHost);
        Ok(PipelineMemory {
            inputs: (0..input_slots).map(input).collect::<Result<_>>()?,
            outputs: (0..output_slots).map(output).collect::<Result<_>>()?,
            window: (history > 0).then(|| Window::new(device, history, chunk)).transpose()?,
        })
    }
}

struct PipelineMemory<I> {
    inputs: Vec<Slot>,
    outputs: Vec<Slot>,
    /// Only a pipeline with a history has one.
    window: Option<Window<I>>,
}

/// The history and then a chunk, side by side on the device.
struct Window<T> {
    /// They take turns, since a buffer cannot be copied within itself.
    buffers: [Buffer<T>; 2],
    /// That of the last window, which is in the first.
    len: usize,
    history: usize,
}

impl<T: Element> Window<T> {
    fn new(device: &Device, history: usize, chunk: usize) -> Result<Self> {
        let len = history.saturating_add(chunk);
        Ok(Self { buffers: [device.zeros(len)?, device.zeros(len)?], len: 0, history })
    }

    fn advance(&mut self, fresh: &Slice<T>) -> Result<Buffer<T>> {
        let kept = self.len.min(self.history);
        let [last, next] = &mut self.buffers;
        next.slice_mut(..kept).copy_from(&last.slice(self.len - kept..self.len))?;
        self.len = kept + fresh.len();
        next.slice_mut(kept..self.len).copy_from(fresh)?;
        self.buffers.swap(0, 1);
        Ok(self.buffers[0].alias().retyped_as(self.len))
    }
}
