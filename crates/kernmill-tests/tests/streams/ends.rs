//! Back-pressure, flushes, and what each end sees of the other.

use std::io::{Read, Write};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, SinkExt, StreamExt};
use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{cases, fails};

use crate::flows::{ramp, twelvefold};

cases![
    the_rings_bound_what_is_taken_in,
    a_part_filled_chunk_waits_for_a_flush,
    a_timed_flush_needs_no_further_call,
    a_live_reader_gets_its_answer_before_it_goes_on,
    dropping_the_consumer_stops_the_producer,
    a_stream_that_is_cut_short_says_so,
    dropped_futures_and_slots_lose_nothing,
    memory_is_level_and_comes_back,
];

async fn the_rings_bound_what_is_taken_in(device: Device) -> Result<()> {
    let (mut producer, mut consumer) =
        Pipeline::builder(&device).chunk(10).input_slots(2).output_slots(3).build(twelvefold)?.split();
    producer.push(&ramp(50))?;
    device.sync_async().await?;
    assert!(producer.try_push(&[0.0])? == 0 && producer.try_slot().is_pending());
    assert_eq!(consumer.slot()?.map(|slot| (slot.inputs(), slot[1])), Some((0..10, 12.0)));
    producer.push(&ramp(10))?;
    assert_eq!(producer.try_push(&[0.0])?, 0);
    let counters = producer.counters();
    assert_eq!((counters.chunks(), counters.items_out()), (4, 40));
    assert!(
        counters.throughput() > 0.0
            && counters.producer_waiting() > Duration::ZERO
            && counters.launching() > Duration::ZERO
    );
    assert!(
        counters.mean_latency() <= counters.worst_latency() && counters.worst_latency() <= counters.elapsed()
    );
    Ok(())
}

async fn a_part_filled_chunk_waits_for_a_flush(device: Device) -> Result<()> {
    let ((mut producer, mut consumer), mut out) =
        (Pipeline::builder(&device).chunk(10).build(twelvefold)?.split(), [0.0; 2]);
    producer.push(&[1.0, 2.0, 3.0])?;
    device.sync_async().await?;
    assert!(consumer.try_pull(&mut out).is_pending());
    producer.flush()?;
    assert_eq!((consumer.pull(&mut out)?, out), (2, [12.0, 24.0]));
    producer.push(&[4.0]).and_then(|()| producer.finish())?;
    fails(consumer.pull(&mut []), InvalidArgument, &["room for an item"]);
    for expected in [(1, 36.0), (1, 48.0), (0, 48.0), (0, 48.0)] {
        assert_eq!((consumer.pull_async(&mut out).await?, out[0]), expected);
    }
    Ok(())
}

async fn a_timed_flush_needs_no_further_call(device: Device) -> Result<()> {
    let (patience, start) = (Duration::from_millis(20), Instant::now());
    let (mut producer, mut consumer) =
        Pipeline::builder(&device).flush_after(patience).build(twelvefold)?.split();
    producer.push(&[1.0])?;
    assert_eq!(consumer.next().await.transpose()?, Some(vec![12.0]));
    assert!(start.elapsed() >= patience);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| consumer.slot().map(|slot| slot.unwrap().to_vec()));
        std::thread::sleep(patience);
        producer.push(&[2.0])?;
        assert_eq!(waiting.join().unwrap()?, [24.0]);
        Ok(())
    })
}

async fn a_live_reader_gets_its_answer_before_it_goes_on(device: Device) -> Result<()> {
    for has_threads in [false, true] {
        let ((reader, mut asking), (mut answers, writer)) =
            (std::io::pipe().unwrap(), std::io::pipe().unwrap());
        let (mut pipeline, writer) = (
            Pipeline::builder(&device).flush_after(Duration::from_millis(1)).build(twelvefold)?,
            std::io::BufWriter::new(writer),
        );
        let serving = std::thread::spawn(move || {
            if !has_threads {
                return pipeline.run(reader, writer);
            }
            let (producer, consumer) = pipeline.split();
            std::thread::spawn(move || producer.read_from(reader));
            consumer.write_to(writer)
        });
        for x in [1.0f32, 2.0, 3.0] {
            let mut answer = [0; 4];
            asking.write_all(&x.to_ne_bytes()).and_then(|()| answers.read_exact(&mut answer)).unwrap();
            assert_eq!(f32::from_ne_bytes(answer), 12.0 * x);
        }
        drop(asking);
        assert_eq!(serving.join().unwrap()?.items_out(), 3);
    }
    Ok(())
}

async fn dropping_the_consumer_stops_the_producer(device: Device) -> Result<()> {
    let (producer, mut consumer) = Pipeline::builder(&device).chunk(50_000).build(twelvefold)?.split();
    let endless = std::thread::spawn(move || producer.read_from(std::io::repeat(0)));
    assert_eq!(consumer.pull(&mut [1.0; 9])?, 9);
    drop(consumer);
    fails(endless.join().unwrap(), Closed, &["consumer has gone"]);
    device.sync_async().await
}

async fn a_stream_that_is_cut_short_says_so(device: Device) -> Result<()> {
    let ends = || Pipeline::builder(&device).chunk(2).in_flight(1).build(twelvefold).map(Pipeline::split);
    let (mut producer, consumer) = ends()?;
    let crash = move || producer.push(&[1.0]).inspect(|()| std::panic::resume_unwind(Box::new(())));
    assert!(std::thread::spawn(crash).join().is_err());
    let mut all = consumer.collect::<Vec<_>>().await;
    fails(all.pop().unwrap(), Closed, &["producer has panicked"]);
    assert_eq!(all.into_iter().collect::<Result<Vec<_>>>()?, [[12.0]]);

    let (mut producer, consumer) = ends()?;
    producer.feed(ramp(100)).await?;
    drop(producer);
    fails(consumer.collect::<Vec<_>>().await.pop().unwrap(), Closed, &["items unsent"]);
    Ok(())
}

async fn dropped_futures_and_slots_lose_nothing(device: Device) -> Result<()> {
    let ((mut producer, mut consumer), mut out) =
        (Pipeline::builder(&device).chunk(2).in_flight(1).build(twelvefold)?.split(), [0.0; 2]);
    assert!(consumer.pull_async(&mut out).now_or_never().is_none());
    producer.slot_async().await?.fill(7.0);
    fails(producer.slot()?.send(3), InvalidArgument, &["2 items, and not 3"]);
    producer.slot()?.send(0)?;
    producer.push_async(&[1.0, 2.0]).await?;
    consumer.progress().await;
    assert!(matches!(consumer.try_pull(&mut out), Poll::Ready(Ok(2))) && out == [12.0, 24.0]);
    Ok(())
}

async fn memory_is_level_and_comes_back(device: Device) -> Result<()> {
    let mut outputs = Pipeline::builder(&device)
        .chunk(4)
        .history(3)
        .output_chunk(7)
        .build(twelvefold)?
        .process(std::iter::repeat(1.0));
    let mut after = |count| {
        (
            outputs.nth(count).unwrap().unwrap(),
            device.statistics().bytes_in_use(),
            device.statistics().allocations(),
        )
    };
    assert_eq!(after(50), after(3000));
    drop(outputs);
    assert_eq!(device.statistics().bytes_in_use(), 0);
    Ok(())
}
