//! Pipelines that multiply by 12. A rate counts the bytes that go each way.

use std::task::Poll;

use kernmill::prelude::*;
use kernmill::stream::{Consumer, Producer};
use rayon::prelude::*;

use super::measure::{Row, growth_since, on_host, resident};
use super::{Bench, check, random};
use crate::Result;

const SLOTS: usize = 16;
/// A core copies so many items at a time.
const PIECE: usize = 1 << 16;

#[kernel]
fn times_twelve(x: &[f32], y: &mut [f32]) {
    y[thread::index()] = 12.0 * x[thread::index()];
}

struct Ends {
    producer: Producer<'static, f32>,
    consumer: Consumer<'static, f32>,
}

impl Ends {
    fn new(device: &Device, chunk: usize) -> Result<Self> {
        let stage = |x: &Slice<f32>, y: &mut Slice<f32>| times_twelve(x, y).launch(x.len()).map(|()| x.len());
        let (producer, consumer) =
            Pipeline::builder(device).chunk(chunk).in_flight(SLOTS).build(stage)?.split();
        Ok(Self { producer, consumer })
    }

    /// Takes so many chunks through, on this thread. `fill` and `take` get each one's number and its slot.
    fn pass(
        &mut self,
        count: usize,
        mut fill: impl FnMut(usize, &mut [f32]),
        mut take: impl FnMut(usize, &[f32]),
    ) -> kernmill::Result<()> {
        let mut sent = 0;
        let mut taken = 0;
        while taken < count {
            if sent < count
                && let Poll::Ready(mut slot) = self.producer.try_slot()?
            {
                fill(sent, &mut slot);
                let len = slot.len();
                slot.send(len)?;
                sent += 1;
            } else {
                self.consumer.slot()?.inspect(|slot| take(taken, slot));
                taken += 1;
            }
        }
        Ok(())
    }
}

fn copy(from: &[f32], to: &mut [f32]) {
    from.par_chunks(PIECE).zip(to.par_chunks_mut(PIECE)).for_each(|(from, to)| to.copy_from_slice(from));
}

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = vec![];
    let total = if bench.is_on_cpu() { 1 << 23 } else { 1 << 26 };
    for chunk in bench.size.map_or(vec![1 << 12, 1 << 16, 1 << 20], |size| vec![size]) {
        let mut ends = Ends::new(&bench.device, chunk)?;
        let count = (total / chunk).clamp(SLOTS, 1024);
        let x = random(1, count * chunk)?;
        let mut y = vec![0.0; count * chunk];
        let part = |k: usize| k * chunk..(k + 1) * chunk;
        let mut copying = || {
            on_host(|| {
                ends.pass(count, |k, slot| copy(&x[part(k)], slot), |k, slot| copy(slot, &mut y[part(k)]))
            })
        };
        let copied = Row::measure("stream-copying", chunk, &mut copying, None)?;
        check("stream", &y, &Vec::from_iter(x.iter().map(|x| 12.0 * x)), 0.0)?;

        // The slots still have random items. Each chunk's number goes in a few places, and must come back.
        let mut is_right = true;
        let stride = chunk.div_ceil(16);
        let mut in_place = |count| {
            let stamp = |k: usize, slot: &mut [f32]| {
                slot.iter_mut().step_by(stride).for_each(|item| *item = k as f32)
            };
            let look = |k: usize, slot: &[f32]| {
                is_right &= slot.iter().step_by(stride).all(|&item| item == 12.0 * k as f32)
            };
            on_host(|| ends.pass(count, stamp, look))
        };
        let mut row = Row::measure("stream-in-place", chunk, &mut || in_place(count), None)?;
        if chunk >= 1 << 20 && !bench.is_on_cpu() {
            let before = bench.device.statistics().allocations();
            let host = resident();
            in_place((25e9 / chunk as f64).ceil() as usize)?;
            let allocations = bench.device.statistics().allocations() - before;
            row.note = Some(format!(
                "over 100 GB more: {allocations} device allocations, host growth {}",
                growth_since(host)
            ));
        }
        if !is_right {
            return Err("stream is wrong: a chunk came out of its turn".into());
        }
        rows.extend([row, copied].map(|row| row.rate(4.0 * x.len() as f64, "GB/s")));
    }
    rows.push(latency(&bench.device, bench.size(4096, 4096))?);
    Ok(rows)
}

fn latency(device: &Device, chunk: usize) -> Result<Row> {
    let x = random(1, chunk)?;
    let mut y = vec![0.0; chunk];
    let Ends { mut producer, mut consumer } = Ends::new(device, chunk)?;
    let input = device.upload(&x)?;
    let mut output = device.zeros(chunk)?;
    let through = &mut || on_host(|| producer.push(&x).and_then(|()| consumer.pull(&mut y).map(drop)));
    let plainly = &mut || {
        on_host(|| {
            times_twelve(&input, &mut output)
                .launch_each()
                .and_then(|()| output.slice(..1).read_into(&mut [0.0]))
        })
    };
    let row =
        Row::measure("stream-latency", chunk, through, Some(("a launch and a read of one value", plainly)))?;
    check("stream", &y, &Vec::from_iter(x.iter().map(|x| 12.0 * x)), 0.0).map(|()| row)
}
