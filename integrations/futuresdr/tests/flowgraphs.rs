//! The block in real flowgraphs, on every device.

use std::sync::mpsc;
use std::time::Duration;

use futuresdr::blocks::{ChannelSource, Head, NullSource, Sink, VectorSink, VectorSource};
use futuresdr::runtime::config;
use futuresdr::runtime::dev::prelude::*;
use futuresdr::runtime::scheduler::SmolScheduler;
use kernmill::prelude::*;
use kernmill_futuresdr::PipelineBlock;
use kernmill_testkit::devices;

/// Gives `0..len`, with a tag on each item that `tagged` has.
#[derive(Block)]
struct Ramp {
    #[output]
    output: DefaultCpuWriter<u32>,
    rest: std::ops::Range<u32>,
    tagged: Vec<u32>,
}

impl Kernel for Ramp {
    async fn work(&mut self, io: &mut WorkIo, _: &mut MessageOutputs, _: &mut BlockMeta) -> Result<()> {
        let (room, mut tags) = self.output.slice_with_tags();
        let count = room.iter_mut().zip(&mut self.rest).map(|(place, item)| *place = item).count();
        for (index, &item) in room[..count].iter().enumerate().filter(|(_, item)| self.tagged.contains(item))
        {
            tags.add_tag(index, Tag::Id(item.into()));
        }
        self.output.produce(count);
        io.finished = self.rest.is_empty();
        Ok(())
    }
}

/// Each tag's place and number.
type Marks = Vec<(usize, u64)>;

/// Keeps its items and tags, a few at a time.
#[derive(Block, Default)]
struct Keeper {
    #[input]
    input: DefaultCpuReader<u32>,
    items: Vec<u32>,
    tags: Marks,
}

impl Kernel for Keeper {
    async fn work(&mut self, io: &mut WorkIo, _: &mut MessageOutputs, _: &mut BlockMeta) -> Result<()> {
        let (is_last, (items, tags)) = (self.input.finished(), self.input.slice_with_tags());
        let count = items.len().min(777);
        for ItemTag { index, tag } in tags.iter().filter(|tag| tag.index < count) {
            let Tag::Id(id) = tag else { panic!("{tag:?} was never sent") };
            self.tags.push((self.items.len() + index, *id));
        }
        self.items.extend(&items[..count]);
        (io.call_again, io.finished) = (count < items.len(), is_last && count == items.len());
        self.input.consume(count);
        Ok(())
    }
}

#[kernel]
fn resample(x: &[u32], [up, down]: [usize; 2], y: &mut [u32]) {
    y[thread::index()] = 12 * x[thread::index() * down / up];
}

fn resampler(builder: kernmill::stream::Builder, [up, down]: [usize; 2]) -> Result<PipelineBlock<u32, u32>> {
    Ok(PipelineBlock::new(builder.build(move |input, output| {
        let made = (input.len() * up).div_ceil(down);
        resample(input, [up, down], output).launch(made).map(|()| made)
    })?))
}

/// It has one executor thread, and opens no port.
fn runtime() -> Runtime<SmolScheduler> {
    config::set("ctrlport_enable", false);
    config::set("log_level", "error");
    Runtime::with_scheduler(SmolScheduler::new(1, false))
}

fn through(block: PipelineBlock<u32, u32>, len: u32, tagged: &[u32]) -> Result<(Vec<u32>, Marks)> {
    let (mut flowgraph, keeper) = (Flowgraph::new(), Keeper::default());
    let ramp = Ramp { output: Default::default(), rest: 0..len, tagged: tagged.into() };
    connect!(flowgraph, ramp > block > keeper);
    let flowgraph = runtime().run(flowgraph)?;
    let keeper = flowgraph.block(&keeper)?;
    Ok((keeper.items.clone(), keeper.tags.clone()))
}

#[test]
fn every_item_and_tag_comes_out_at_any_rate() -> Result<()> {
    let rows = [
        (123_123, 4096, 4, [1, 1]),
        (0, 64, 4, [1, 1]),
        (65, 64, 1, [1, 1]),
        (700_001, 40_000, 2, [1, 4]),
        (300_001, 100_000, 3, [3, 1]),
    ];
    for (device, (len, chunk, slots, [up, down])) in
        devices().iter().flat_map(|device| rows.map(|row| (device, row)))
    {
        let builder = Pipeline::builder(device).chunk(chunk).output_chunk(3 * chunk).in_flight(slots);
        let tagged = Vec::from_iter(
            [0, 63, 64, 4095, 4096, 99_999, 123_122, 299_000].into_iter().filter(|&place| place < len),
        );
        let (items, tags) = through(resampler(builder, [up, down])?, len, &tagged)?;
        assert!(
            items.into_iter().eq((0..len).step_by(down).flat_map(|item| vec![12 * item; up])),
            "{len} on {device}"
        );
        assert_eq!(
            tags,
            Vec::from_iter(tagged.iter().map(|&place| (place as usize * up / down, place.into())))
        );
    }
    Ok(())
}

#[test]
fn a_tag_outlasts_chunks_that_make_nothing() -> Result<()> {
    for device in devices() {
        let mut chunks = 0..;
        let last_of_ten = Pipeline::builder(&device).chunk(8).in_flight(2).build(move |input, output| {
            output.copy_from(input).map(|()| if chunks.next().unwrap() % 10 == 9 { 8 } else { 0 })
        })?;
        let (items, tags) = through(PipelineBlock::new(last_of_ten), 160, &[3, 75, 90])?;
        assert_eq!((items, tags), ((72..80).chain(152..160).collect(), vec![(0, 3), (3, 75), (8, 90)]));
    }
    Ok(())
}

#[test]
fn it_stops_when_the_next_block_has_had_enough() -> Result<()> {
    for device in devices() {
        let (mut flowgraph, block) = (Flowgraph::new(), resampler(Pipeline::builder(&device), [1, 1])?);
        let (source, head, sink) =
            (NullSource::<u32>::new(), Head::<u32>::new(100_000), VectorSink::<u32>::new(0));
        connect!(flowgraph, source > block > head > sink);
        assert_eq!(runtime().run(flowgraph)?.block(&sink)?.items().len(), 100_000);
    }
    Ok(())
}

#[test]
fn a_live_source_is_flushed_in_time() -> Result<()> {
    for device in devices() {
        let ((asking, questions), (answering, answers)) =
            (futuresdr::runtime::channel::mpsc::channel(1), mpsc::channel());
        let (mut flowgraph, source) = (Flowgraph::new(), ChannelSource::<u32>::new(questions));
        let block = resampler(Pipeline::builder(&device).flush_after(Duration::from_millis(2)), [1, 1])?;
        let sink = Sink::<_, u32>::new(move |&item: &u32| answering.send(item).unwrap());
        connect!(flowgraph, source > block > sink);
        let running = std::thread::spawn(move || runtime().run(flowgraph).map(drop));
        for item in 1..4 {
            assert!(asking.try_send([item].into()).is_ok());
            assert_eq!(answers.recv_timeout(Duration::from_secs(60))?, 12 * item);
        }
        drop(asking);
        running.join().unwrap()?;
    }
    Ok(())
}

/// The stage waits for another block, which can run only if the executor's one thread is free.
#[test]
fn a_slow_stage_holds_no_executor_thread() -> Result<()> {
    let ((started, start), (finished, finish)) =
        (futuresdr::runtime::channel::mpsc::channel(1), mpsc::channel());
    let mut started = Some(started);
    let pipeline =
        Pipeline::builder(&Device::open("cpu")?).build(move |_: &Slice<u32>, _: &mut Slice<u32>| {
            assert!(started.take().unwrap().try_send([0].into()).is_ok());
            finish.recv_timeout(Duration::from_secs(60)).map_err(kernmill::Error::other)
        })?;
    let (mut flowgraph, block) = (Flowgraph::new(), PipelineBlock::new(pipeline));
    let (source, sink) = (VectorSource::<u32>::new(vec![1]), VectorSink::<u32>::new(0));
    let (other, head) = (ChannelSource::<usize>::new(start), Head::<usize>::new(1));
    let answer = Sink::<_, usize>::new(move |&made: &usize| finished.send(made).unwrap());
    connect!(flowgraph, source > block > sink; other > head > answer);
    assert_eq!(runtime().run(flowgraph)?.block(&block)?.counters().chunks(), 1);
    Ok(())
}

#[test]
fn a_fault_ends_the_flowgraph() -> Result<()> {
    for device in devices() {
        let beyond = Pipeline::builder(&device)
            .chunk(8)
            .build(|input, output| resample(input, [1, 2], output).launch(8).map(|()| 8))?;
        assert!(through(PipelineBlock::new(beyond), 8, &[]).is_err());
    }
    Ok(())
}
