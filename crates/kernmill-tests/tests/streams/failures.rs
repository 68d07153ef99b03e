//! An error comes out after all the good output before it.

use std::io::Read;

use kernmill::ErrorKind::{self, *};
use kernmill::prelude::*;
use kernmill::stream::Builder;
use kernmill::{Error, Result};
use kernmill_testkit::{cases, fails, marked};

use crate::flows::{ramp, twelvefold};

cases![
    a_fault_comes_after_the_chunks_before_it,
    so_do_the_stages_errors_and_panics,
    bad_options_are_refused,
    readers_and_writers_may_fail,
    a_lost_device_ends_it,
    a_loss_wakes_ends_that_wait_for_each_other,
    a_finished_one_refuses_more,
];

fn here(mark: &str) -> String {
    marked("failures.rs", include_str!("failures.rs"), mark)
}

/// Asserts that the first `good` items of a ramp come out, and then this error.
#[track_caller]
fn gives(pipeline: &mut Pipeline<f32, f32>, reader: impl Read, good: usize, kind: ErrorKind, parts: &[&str]) {
    let mut bytes = vec![];
    fails(pipeline.run(reader, &mut bytes), kind, parts);
    assert_eq!(
        bytemuck::pod_collect_to_vec::<u8, f32>(&bytes),
        Vec::from_iter(ramp(good).iter().map(|x| 12.0 * x))
    );
    fails(pipeline.run(std::io::empty(), vec![]), kind, parts);
}

fn bytes(len: usize) -> std::io::Cursor<Vec<u8>> {
    std::io::Cursor::new(bytemuck::cast_slice(&ramp(len)).to_vec())
}

#[kernel]
fn picky(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    assert!(x[i] != 57.0, "it is {}", x[i]); // here: fault
    y[i] = 12.0 * x[i];
}

async fn a_fault_comes_after_the_chunks_before_it(device: Device) -> Result<()> {
    for (slots, makes) in [(1, true), (4, true), (12, true), (4, false)] {
        let mut chunks = 0;
        let mut pipeline = Pipeline::builder(&device).chunk(10).in_flight(slots).build(|input, output| {
            picky(input, output).launch(input.len())?;
            chunks += 1;
            // The host meets this one first, and the fault must still win.
            if chunks == 8 { Err(Error::other("later")) } else { Ok(if makes { input.len() } else { 0 }) }
        })?;
        gives(&mut pipeline, bytes(1000), if makes { 50 } else { 0 }, Fault, &["it is 57", &here("fault")]);
    }
    device.sync_async().await
}

async fn so_do_the_stages_errors_and_panics(device: Device) -> Result<()> {
    let failing = |fail: fn() -> Result<usize>| {
        let mut chunks = 0..;
        let stage = move |input: &_, output: &mut _| {
            if chunks.next() < Some(3) { twelvefold(input, output) } else { fail() }
        };
        Pipeline::builder(&device).chunk(10).build(stage)
    };
    gives(&mut failing(|| Err(Error::other("no antenna")))?, bytes(100), 30, Other, &["no antenna"]);
    gives(&mut failing(|| Ok(11))?, bytes(100), 30, InvalidArgument, &["11 items", "room for 10"]);
    let mut items = Vec::from_iter(failing(|| Err(Error::other("no antenna")))?.process(ramp(100)));
    fails(items.pop().unwrap(), Other, &["no antenna"]);
    assert!(items.len() == 30 && items.iter().all(Result::is_ok));

    let (mut producer, consumer) = failing(|| std::panic::resume_unwind(Box::new(())))?.split();
    let mut written = vec![];
    assert!(std::thread::spawn(move || producer.push(&ramp(40))).join().is_err());
    fails(consumer.write_to(&mut written), Closed, &["stage has panicked"]);
    assert_eq!(written.len(), 120);
    Ok(())
}

async fn bad_options_are_refused(device: Device) -> Result<()> {
    type Row = (fn(Builder) -> Builder, ErrorKind, &'static str);
    let rows: [Row; 8] = [
        (|own| own.chunk(0), InvalidArgument, "`chunk` is 0"),
        (|own| own.output_chunk(0), InvalidArgument, "`output_chunk` is 0"),
        (|own| own.in_flight(0), InvalidArgument, "input slots is 0"),
        (|own| own.output_slots(0), InvalidArgument, "output slots is 0"),
        (|own| own.input_slots(usize::MAX), Limit, "1024 slots"),
        (|own| own.chunk(usize::MAX), Limit, "beyond the limit"),
        (|own| own.output_chunk(usize::MAX), Limit, "beyond the limit"),
        (|own| own.history(usize::MAX), Limit, "beyond the limit"),
    ];
    for (option, kind, part) in rows {
        let built = option(Pipeline::builder(&device)).build(twelvefold); // here: build
        fails(built, kind, &[part, &here("build")]);
    }
    fails(
        Pipeline::builder(&device).build(|_: &Slice<[u8; 0]>, _: &mut Slice<u8>| Ok(0)),
        InvalidArgument,
        &["size is 0"],
    );
    let mut patient = Pipeline::builder(&device).flush_after(std::time::Duration::MAX).build(twelvefold)?;
    assert_eq!(patient.run(bytes(3), vec![])?.items_out(), 3);
    fails(patient.run(bytes(3), vec![]), Closed, &["finished"]);
    Ok(())
}

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
        Err(std::io::Error::other("unplugged"))
    }
}

async fn readers_and_writers_may_fail(device: Device) -> Result<()> {
    let pipeline = || Pipeline::builder(&device).chunk(10).build(twelvefold);
    gives(
        &mut pipeline()?,
        bytes(25).chain(&[1, 2, 3][..]),
        25,
        InvalidArgument,
        &["3 bytes into an item of `f32`"],
    );
    gives(&mut pipeline()?, bytes(20).chain(&[1][..]), 20, InvalidArgument, &["into an item"]);
    gives(&mut pipeline()?, bytes(25).chain(Broken), 25, Io, &["read", "unplugged"]);
    fails(pipeline()?.run(std::io::repeat(0), &mut [0; 100][..]), Io, &["write"]);

    let ((producer, consumer), mut written) = (pipeline()?.split(), vec![]);
    fails(producer.read_from(bytes(5).chain(Broken)), Io, &["unplugged"]);
    fails(consumer.write_to(&mut written), Io, &["unplugged"]);
    assert_eq!(written.len(), 20);
    Ok(())
}

async fn a_lost_device_ends_it(device: Device) -> Result<()> {
    let (mut producer, mut consumer) = Pipeline::builder(&device).chunk(10).build(twelvefold)?.split();
    producer.push(&ramp(10))?;
    let (mut input, output) = (producer.slot()?, consumer.slot()?.unwrap());
    device.destroy();
    input.copy_from_slice(&output);
    assert_eq!(output[9], 108.0);
    fails(input.send(10), DeviceLost, &[]);
    drop(output);
    fails(consumer.slot(), DeviceLost, &[]);
    Ok(())
}

async fn a_loss_wakes_ends_that_wait_for_each_other(device: Device) -> Result<()> {
    let ends = || Pipeline::builder(&device).chunk(2).build(twelvefold).map(Pipeline::split);
    let ((mut blocked, _idle), (_silent, mut starved)) = (ends()?, ends()?);
    std::thread::scope(|scope| {
        let (pushing, pulling) =
            (scope.spawn(|| blocked.push(&ramp(100))), scope.spawn(|| starved.pull(&mut [0.0])));
        std::thread::sleep(std::time::Duration::from_millis(300));
        device.destroy();
        fails(pushing.join().unwrap(), DeviceLost, &[]);
        fails(pulling.join().unwrap(), DeviceLost, &[]);
    });
    fails(device.record(|| Ok(())), DeviceLost, &[]);
    Ok(())
}

async fn a_finished_one_refuses_more(device: Device) -> Result<()> {
    let mut pipeline = Pipeline::builder(&device).chunk(10).build(twelvefold)?;
    pipeline.run(bytes(3), vec![])?;
    fails(pipeline.run(bytes(3), vec![]), Closed, &["finished"]);
    let mut output = pipeline.process(ramp(3));
    fails(output.next().unwrap(), Closed, &["finished"]);
    assert!(output.next().is_none());
    Ok(())
}
