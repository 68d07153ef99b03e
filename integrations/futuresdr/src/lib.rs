//! A FutureSDR block that takes its stream through a kernmill [`Pipeline`].
//!
//! ```
//! use futuresdr::blocks::{VectorSink, VectorSource};
//! use futuresdr::prelude::*;
//! use kernmill::prelude::*;
//! use kernmill_futuresdr::PipelineBlock;
//!
//! #[kernel]
//! fn times_twelve(x: &[f32], y: &mut [f32]) {
//!     y[thread::index()] = 12.0 * x[thread::index()];
//! }
//!
//! # fn main() -> Result<()> {
//! # futuresdr::runtime::config::set("ctrlport_enable", false);
//! let pipeline = Pipeline::builder(&Device::best()?).build(|input, output| {
//!     times_twelve(input, output).launch(input.len())?;
//!     Ok(input.len())
//! })?;
//! let mut flowgraph = Flowgraph::new();
//! let (source, sink) = (VectorSource::<f32>::new(vec![1.0, 2.0]), VectorSink::<f32>::new(2));
//! let block = PipelineBlock::new(pipeline);
//! connect!(flowgraph, source > block > sink);
//! let flowgraph = Runtime::new().run(flowgraph)?;
//! assert_eq!(flowgraph.block(&sink)?.items(), &[12.0, 24.0]);
//! # Ok(())
//! # }
//! ```

use std::collections::VecDeque;
use std::ops::Range;
use std::task::Poll;

use futuresdr::runtime::buffer::CpuSample;
use futuresdr::runtime::dev::prelude::*;
use kernmill::stream::{Consumer, Counters, Producer};
use kernmill::{Element, Pipeline};

/// Its buffers have at least so many items, since waking another block takes as long as copying thousands.
const LEAST_BUFFER: usize = 1 << 18;

/// Runs a pipeline between the ports `input` and `output`, and finishes once that has drained.
///
/// A tag keeps its place in proportion within its chunk, or if that makes nothing goes on the next item made. The block
/// has a thread of its own, since a stage may compile, read, or compute on the CPU. An error ends the flowgraph, and FutureSDR logs it.
#[derive(Block)]
#[blocking]
pub struct PipelineBlock<I: CpuSample + Element, O: CpuSample + Element> {
    #[input]
    input: DefaultCpuReader<I>,
    #[output]
    output: DefaultCpuWriter<O>,
    /// It is `None` once no more can go in.
    producer: Option<Producer<'static, I>>,
    consumer: Consumer<'static, O>,
    /// How many items have gone in.
    pushed: u64,
    /// Those that have yet to come out, in order, each with its place in the input.
    tags: VecDeque<(u64, Tag)>,
}

impl<I: CpuSample + Element, O: CpuSample + Element> std::fmt::Debug for PipelineBlock<I, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PipelineBlock").field("pushed", &self.pushed).finish_non_exhaustive()
    }
}

impl<I: CpuSample + Element, O: CpuSample + Element> PipelineBlock<I, O> {
    /// A block that runs `pipeline`. For a live source, give that a `flush_after`.
    pub fn new(pipeline: Pipeline<'static, I, O>) -> Self {
        let (mut input, mut output) = (DefaultCpuReader::default(), DefaultCpuWriter::default());
        input.set_min_buffer_size_in_items(LEAST_BUFFER);
        output.set_min_buffer_size_in_items(LEAST_BUFFER);
        let (producer, consumer) = pipeline.split();
        Self { input, output, producer: Some(producer), consumer, pushed: 0, tags: VecDeque::new() }
    }

    /// What the pipeline has done so far.
    pub fn counters(&self) -> Counters {
        self.consumer.counters()
    }

    fn feed(&mut self) {
        let (is_last, (items, tags)) = (self.input.finished(), self.input.slice_with_tags());
        // The consumer gives any error, after the output that came before it.
        let Some(count) = self.producer.as_mut().and_then(|producer| producer.try_push(items).ok()) else {
            return;
        };
        let mut tags = Vec::from_iter(tags.iter().filter(|tag| tag.index < count));
        tags.sort_by_key(|tag| tag.index);
        self.tags.extend(tags.into_iter().map(|tag| (self.pushed + tag.index as u64, tag.tag.clone())));
        self.producer.take_if(|_| is_last && count == items.len());
        self.input.consume(count);
        self.pushed += count as u64;
    }

    /// Passes on all that it can, and says why it stopped.
    fn drain(&mut self) -> Result<Stop> {
        loop {
            let (room, mut tags) = self.output.slice_with_tags();
            let slot = match self.consumer.try_slot()? {
                Poll::Pending => return Ok(Stop::Waiting),
                Poll::Ready(None) => return Ok(Stop::Drained),
                Poll::Ready(Some(slot)) => slot,
            };
            let (inputs, outputs) = (slot.inputs(), slot.outputs());
            let (first, count) = (outputs.end - slot.len() as u64, slot.copy_to(room));
            let index = |place: u64| (scaled(place, &inputs, &outputs) - first) as usize;
            while let Some((place, tag)) =
                self.tags.pop_front_if(|(place, _)| *place < inputs.end && index(*place) < count)
            {
                tags.add_tag(index(place), tag);
            }
            if count == 0 {
                return Ok(Stop::Full);
            }
            self.output.produce(count);
        }
    }
}

enum Stop {
    Waiting,
    Full,
    Drained,
}

/// The place among `outputs` that answers to one among `inputs`, or before them.
fn scaled(place: u64, inputs: &Range<u64>, outputs: &Range<u64>) -> u64 {
    let [within, from, to] =
        [place.saturating_sub(inputs.start), inputs.end - inputs.start, outputs.end - outputs.start]
            .map(u128::from);
    outputs.start + (within * to / from) as u64
}

#[doc(hidden)]
impl<I: CpuSample + Element, O: CpuSample + Element> Kernel for PipelineBlock<I, O> {
    async fn work(&mut self, io: &mut WorkIo, _: &mut MessageOutputs, _: &mut BlockMeta) -> Result<()> {
        let stop = self.drain()?;
        self.feed();
        match stop {
            Stop::Waiting => io.block_on(self.consumer.progress()),
            // The next block wakes this one when it has made room.
            Stop::Full => io.block_on = None,
            Stop::Drained => io.finished = true,
        }
        Ok(())
    }
}
