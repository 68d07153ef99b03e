//! Every item comes out once and in order, however it is driven.

use std::io::Read;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt, TryStreamExt, future, stream};
use kernmill::Result;
use kernmill::ops::Scan;
use kernmill::prelude::*;
use kernmill::stream::Builder;
use kernmill_testkit::draw::{assert_same, drawn, for_any};
use kernmill_testkit::{cases, fails, is_gpu, unchecked};
use proptest::prelude::any;

cases![
    lengths_around_a_chunk,
    a_filter_at_every_chunk_size,
    any_stream_by_any_means,
    large_chunks_overlap_safely if unchecked,
    the_stage_keeps_state_and_may_read,
    padded_items_pass_in_place,
    a_stages_output_starts_as_zeros,
];

#[kernel]
fn times_twelve(x: &[f32], y: &mut [f32]) {
    y[thread::index()] = 12.0 * x[thread::index()];
}

pub fn twelvefold(input: &Slice<f32>, output: &mut Slice<f32>) -> Result<usize> {
    times_twelve(input, output).launch(input.len()).map(|()| input.len())
}

pub fn ramp(len: usize) -> Vec<f32> {
    (0..len).map(|k| k as f32).collect()
}

/// Gives up to `most` bytes at a time, and is sometimes interrupted or slow.
struct Dribble<'a> {
    bytes: &'a [u8],
    most: usize,
    rng: Rng,
}

impl Read for Dribble<'_> {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        match self.rng.next_u32() % 16 {
            0 => return Err(std::io::ErrorKind::Interrupted.into()),
            1 => std::thread::sleep(Duration::from_micros(100)),
            _ => {}
        }
        let len = out.len().min(1 + self.rng.next_u32() as usize % self.most);
        self.bytes.read(&mut out[..len])
    }
}

async fn lengths_around_a_chunk(device: Device) -> Result<()> {
    for (len, slots) in [(123_123, 4), (123_123, 1), (0, 4), (1, 4), (63, 4), (65, 4), (4096, 4), (4097, 4)] {
        let (x, mut bytes) = (ramp(len), vec![]);
        let reader = Dribble { bytes: bytemuck::cast_slice(&x), most: 9001, rng: Rng::new(1, 0) };
        let counters = Pipeline::builder(&device)
            .chunk(4096)
            .in_flight(slots)
            .build(twelvefold)?
            .run(reader, &mut bytes)?;
        assert_same(&bytes, bytemuck::cast_slice(&Vec::from_iter(x.iter().map(|x| 12.0 * x))), (len, slots));
        assert_eq!(
            [counters.items_in(), counters.items_out(), counters.chunks()],
            [len, len, len.div_ceil(4096)].map(|own| own as u64)
        );
    }
    Ok(())
}

async fn a_filter_at_every_chunk_size(device: Device) -> Result<()> {
    #[kernel]
    fn filter(x: &[f32], taps: &[f32], y: &mut [f32]) {
        y[thread::index()] = taps.iter().enumerate().map(|(k, tap)| tap * x[thread::index() + k]).sum();
    }
    let taps = device.upload(&[1.0; 3])?;
    for chunk in 1..=7 {
        let pipeline = Pipeline::builder(&device).chunk(chunk).history(2).build(|input, output| {
            let made = input.len().saturating_sub(2);
            filter(input, &taps, output).launch(made).map(|()| made)
        })?;
        assert_eq!(
            pipeline.process([1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).collect::<Result<Vec<f32>>>()?,
            [6.0, 9.0, 12.0, 15.0]
        );
    }
    Ok(())
}

/// Makes `up` items of each `down`th window of `history + 1`.
#[derive(Clone, Copy, Debug)]
struct Rate {
    history: usize,
    up: usize,
    down: usize,
}

/// Neither item is a whole number of words.
#[device]
fn digest(window: &[[u8; 3]], copy: usize) -> u16 {
    let mix =
        |sum: u16, &[a, b, c]: &[u8; 3]| sum.wrapping_mul(31).wrapping_add(a as u16 * b as u16) ^ c as u16;
    window.iter().fold(copy as u16, mix)
}

#[kernel]
fn resample(x: &[[u8; 3]], [history, up, down, skipped]: [usize; 4], y: &mut [u16]) {
    let (i, first) = (thread::index(), skipped + thread::index() / up * down);
    y[i] = digest(&x[first..first + history + 1], i % up);
}

impl Rate {
    fn on_host(self, x: &[[u8; 3]]) -> Vec<u16> {
        x.windows(self.history + 1)
            .step_by(self.down)
            .flat_map(|window| (0..self.up).map(|copy| digest(window, copy)))
            .collect()
    }

    fn pipeline(self, builder: Builder, chunk: usize) -> Result<Pipeline<'static, [u8; 3], u16>> {
        let (Self { history, up, down }, mut seen) = (self, 0usize);
        builder.chunk(chunk).output_chunk(chunk.div_ceil(down) * up).history(history).build(
            move |input, output| {
                let (windows, skipped) =
                    (input.len().saturating_sub(history), seen.next_multiple_of(down) - seen);
                let made = windows.saturating_sub(skipped).div_ceil(down) * up;
                seen += windows;
                resample(input, [history, up, down, skipped], output).launch(made).map(|()| made)
            },
        )
    }
}

const MEANS: usize = 7;

/// `piece` is how many items each end moves at a time, and `slow` says which of them dawdle.
async fn drive(
    mut pipeline: Pipeline<'_, [u8; 3], u16>,
    x: &[[u8; 3]],
    means: usize,
    piece: usize,
    slow: [bool; 2],
) -> Result<Vec<u16>> {
    let dawdle = |end: usize| std::thread::sleep(Duration::from_micros(if slow[end] { 150 } else { 0 }));
    let reader = Dribble { bytes: x.as_flattened(), most: 3 * piece, rng: Rng::new(2, 0) };
    let (mut bytes, mut y, mut out) = (vec![], vec![], vec![0; piece]);
    match means {
        0 => return pipeline.process(x.iter().copied()).collect(),
        1 => return pipeline.run(reader, &mut bytes).map(|_| bytemuck::pod_collect_to_vec(&bytes)),
        _ => {}
    }
    let (mut producer, mut consumer) = pipeline.split();
    match means {
        2 => std::thread::scope(|scope| {
            scope.spawn(|| producer.read_from(reader).unwrap());
            consumer.write_to(&mut bytes).map(|_| y = bytemuck::pod_collect_to_vec(&bytes))
        })?,
        3 => std::thread::scope(|scope| {
            scope.spawn(move || {
                for (k, items) in x.chunks(piece).enumerate() {
                    producer
                        .push(items)
                        .and_then(|()| if k % 5 == 0 { producer.flush() } else { Ok(()) })
                        .unwrap();
                    dawdle(0);
                }
            });
            while let len @ 1.. = consumer.pull(&mut out)? {
                y.extend(&out[..len]);
                dawdle(1);
            }
            Result::<()>::Ok(())
        })?,
        4 => std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut rest = x;
                while !rest.is_empty() {
                    let mut slot = producer.slot().unwrap();
                    let len = slot.len().min(piece).min(rest.len());
                    slot[..len].copy_from_slice(rest.split_off(..len).unwrap());
                    dawdle(0);
                    slot.send(len).unwrap();
                }
            });
            while let Some(slot) = consumer.slot()? {
                dawdle(1);
                assert_eq!(slot.outputs(), y.len() as u64..(y.len() + slot.len()) as u64);
                y.extend_from_slice(&slot);
            }
            Result::<()>::Ok(())
        })?,
        5 => {
            let sending =
                stream::iter(x.chunks(piece).map(|items| Ok(items.to_vec()))).forward(&mut producer);
            y = future::try_join(sending, consumer.try_concat()).await?.1;
            assert!(producer.send(x.to_vec()).await.is_err());
        }
        _ => {
            let (mut producer, mut rest) = (Some(producer), x);
            loop {
                match consumer.try_pull(&mut out)? {
                    std::task::Poll::Ready(0) => break,
                    std::task::Poll::Ready(len) => y.extend(&out[..len]),
                    std::task::Poll::Pending => {}
                }
                rest = &rest[producer.as_mut().map_or(Ok(0), |producer| producer.try_push(rest))?..];
                producer.take_if(|_| rest.is_empty());
                consumer.progress().await;
            }
        }
    }
    Ok(y)
}

async fn any_stream_by_any_means(device: Device) -> Result<()> {
    for means in 0..MEANS {
        let sizes = (0..40usize, 0..60usize, 1..60usize, 1..150usize);
        let (rate, others) = ((0..70usize, 1..4usize, 1..90usize), ([1..5usize, 1..5], any::<[bool; 3]>()));
        for_any(
            8,
            (sizes, rate, others),
            async |((chunks, rest, chunk, piece), (history, up, down), (slots, [slow @ .., is_timed]))| {
                let (chunks, rest) = ((chunks + 7 * means) % 40, rest + means);
                let (rate, x) = (
                    Rate { history: history % (2 * chunk + 3), up, down: 1 + down % (chunk + 9) },
                    drawn(chunks * chunk + rest, |rng| [0; 3].map(|_| rng.next_u32() as u8)),
                );
                let builder = Pipeline::builder(&device).input_slots(slots[0]).output_slots(slots[1]);
                let builder =
                    if is_timed { builder.flush_after(Duration::from_micros(100)) } else { builder };
                assert_same(
                    &drive(rate.pipeline(builder, chunk)?, &x, means, piece, slow).await?,
                    &rate.on_host(&x),
                    means,
                );
                Ok(())
            },
        )?;
    }
    Ok(())
}

/// On CUDA their copies have streams of their own.
async fn large_chunks_overlap_safely(device: Device) -> Result<()> {
    let (chunk, chunks) = if is_gpu(&device) { (400_001, 25) } else { (40_001, 5) };
    let x = drawn(chunks * chunk + 17, |rng| [0; 3].map(|_| rng.next_u32() as u8));
    for (history, up, down) in [(0, 2, 1), (5, 1, 50)] {
        let (rate, builder) = (Rate { history, up, down }, || Pipeline::builder(&device));
        let expected = rate.on_host(&x);
        for means in [2, 3, 5, 6] {
            assert_same(
                &drive(rate.pipeline(builder(), chunk)?, &x, means, 3 * chunk, [false; 2]).await?,
                &expected,
                (rate, means),
            );
        }
    }
    Ok(())
}

async fn the_stage_keeps_state_and_may_read(device: Device) -> Result<()> {
    #[kernel]
    fn offset(total: &[u32], sums: &mut [u32]) {
        sums[thread::index()] += total[0];
    }
    let mut total = device.zeros(1)?;
    let running = Pipeline::builder(&device).chunk(7).build(|input: &Slice<u32>, output| {
        let (len, mut sums) = (input.len(), output.slice_mut(..input.len()));
        Scan::sum().launch(input, &mut sums)?;
        offset(&total, &mut sums).launch_each()?;
        total.copy_from(&sums.slice(len - 1..)).map(|()| len)
    })?;
    let thirds = Pipeline::builder(&device).chunk(5).build(|input: &Slice<u32>, output| {
        let x = input.to_buffer(&device)?.into_array([input.len()]);
        let kept = x.extract(&(&x % 3).equal(0));
        output.slice_mut(..kept.len()).copy_from(&kept.buffer()?).map(|()| kept.len())
    })?;
    let actual = thirds.process(running.process(0..100).map(Result::unwrap)).collect::<Result<Vec<_>>>()?;
    assert_eq!(actual, Vec::from_iter((0..100).map(|n| n * (n + 1) / 2).filter(|sum| sum % 3 == 0)));
    assert_eq!(total.read_async().await?, [4950]);
    Ok(())
}

async fn padded_items_pass_in_place(device: Device) -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    #[repr(C)]
    struct Reading {
        is_good: bool,
        value: f32,
    }
    let copy = |input: &Slice<Reading>, output: &mut Slice<_>| {
        output.slice_mut(..input.len()).copy_from(input).map(|()| input.len())
    };
    let (x, builder) = (
        drawn(20, |rng| Reading { is_good: rng.next_f32() < 0.5, value: rng.next_f32() }),
        Pipeline::builder(&device).chunk(3),
    );
    assert_eq!(builder.clone().build(copy)?.process(x.clone()).collect::<Result<Vec<_>>>()?, x);
    fails(
        builder.build(copy)?.run(&[0u8; 8][..], vec![]),
        kernmill::ErrorKind::InvalidArgument,
        &["plain data"],
    );
    Ok(())
}

#[kernel]
fn add_to(x: &[f32], y: &mut [f32]) {
    y[thread::index()] += x[thread::index()];
}

async fn a_stages_output_starts_as_zeros(device: Device) -> Result<()> {
    let mut chunk = 0;
    let stage = |input: &Slice<f32>, output: &mut Slice<f32>| {
        chunk += 1;
        match chunk {
            2 => add_to(input, output).launch(2)?,
            4 => times_twelve(input, output).launch(1)?,
            6 => {}
            _ => times_twelve(input, output).launch(2)?,
        }
        Ok(2)
    };
    let pipeline = Pipeline::builder(&device).chunk(2).in_flight(1).build(stage)?;
    let output = pipeline.process([1.0; 12]).collect::<Result<Vec<_>>>()?;
    assert_eq!(output, [12.0, 12.0, 1.0, 1.0, 12.0, 12.0, 12.0, 0.0, 12.0, 12.0, 0.0, 0.0]);
    Ok(())
}
