//! Small pieces of work of every kind, each of which checks its own result on the host.

use std::pin::pin;
use std::task::{Context, Waker};

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};

pub const KINDS: u64 = 10;

#[kernel]
fn add(amount: u32, x: &mut [u32]) {
    x[thread::index()] += amount;
}

#[kernel]
fn look_up(table: &[u32], x: &mut [u32]) {
    x[thread::index()] = table[x[thread::index()] as usize];
}

/// A thread waits by blocking, and a task by its future.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Thread,
    Task,
}

impl Caller {
    async fn read<T: Element>(self, slice: &Slice<T>) -> Result<Vec<T>> {
        if self == Self::Thread { slice.read() } else { slice.read_async().await }
    }

    async fn values<T: Element>(self, array: Array<T>) -> Result<Vec<T>> {
        self.read(&array.into_buffer()?).await
    }
}

/// Polls it once, so that it has a waker to lose.
fn abandon(future: impl Future) {
    _ = pin!(future).poll(&mut Context::from_waker(Waker::noop()));
}

/// `number` picks the kind, the length and the values. The only error that it should give is a lost device.
pub async fn run(device: &Device, number: u64, caller: Caller) -> Result<()> {
    let mut rng = Rng::new(number, 0);
    let len = 1 + (rng.next_u32() >> (18 + rng.next_u32() % 12)) as usize;
    let (mut host, tag) =
        (Vec::from_iter((0..len).map(|_| rng.next_u32() % 1000)), 1000 + (number % (1 << 30)) as u32);
    let mut x = device.upload(&host)?;
    let plus = |host: &[u32], amount: u32| Vec::from_iter(host.iter().map(|x| x + amount));
    match number % KINDS {
        0 => {
            (0..20).try_for_each(|_| add(3, &mut x).launch_each())?;
            assert_eq!(caller.read(&x).await?, plus(&host, 60));
        }
        // A launch that may fault, and in kind 2 does, at an index that no other job uses.
        kind @ (1 | 2) => {
            let table = device.upload(&Vec::from_iter(7..1007))?;
            if kind == 2 {
                x.slice_mut(len - 1..).fill(tag)?;
            }
            look_up(&table, &mut x).launch_each()?;
            let copy = x.to_buffer(device)?;
            abandon(copy.read_async());
            match caller.read(&copy).await {
                Err(error) if kind == 2 && error.kind() == ErrorKind::Fault => {
                    assert!(
                        error.to_string().contains(&format!("the index is {tag}\n")),
                        "not {tag}'s: {error}"
                    );
                }
                values => assert_eq!((values?, kind), (plus(&host, 7), 1)),
            }
            x.write(&host)?;
            assert_eq!((caller.read(&x).await?, caller.read(&table).await?[999]), (host, 1006));
        }
        3 => {
            let (before, dropped) = (x.read_async(), x.read_async());
            add(tag, &mut x).launch_each()?;
            abandon(dropped);
            abandon(device.sync_async());
            let after = x.read_async();
            drop(x);
            assert_eq!((after.await?, before.await?), (plus(&host, tag), host));
        }
        4 => {
            let total = (x.into_array([len]) * 2 + 1).sum();
            assert_eq!(caller.values(total).await?, [host.iter().map(|x| 2 * x + 1).sum::<u32>()]);
        }
        5 => {
            let sums = x.into_array([len]).sort(0).cumsum(0);
            host.sort();
            (1..len).for_each(|k| host[k] += host[k - 1]);
            assert_eq!(caller.values(sums).await?, host);
        }
        6 => {
            let (column, row) = (x.into_array([len, 1]).cast::<f32>(), Array::<f32>::ones(device, [1, 8]));
            let slopes = grad(&column, |column| column.matmul(&row).square().sum());
            assert_eq!(caller.values(slopes).await?, Vec::from_iter(host.iter().map(|&x| 16.0 * x as f32)));
        }
        7 => {
            let recording = device.record(|| add(1, &mut x).launch_each())?;
            (0..3).try_for_each(|_| recording.launch())?;
            assert_eq!(caller.read(&x).await?, plus(&host, 3));
        }
        8 if caller == Caller::Thread => {
            let stage = |input: &Slice<u32>, output: &mut Slice<u32>| {
                output.slice_mut(..input.len()).copy_from(input)?;
                add(tag, output).launch(input.len()).map(|()| input.len())
            };
            let pipeline = Pipeline::builder(device).chunk(1024).build(stage)?;
            assert_eq!(
                pipeline.process(host.iter().copied()).collect::<Result<Vec<u32>>>()?,
                plus(&host, tag)
            );
        }
        _ => {
            if number.is_multiple_of(7) {
                device.release_memory();
            }
            // It may give any job's fault.
            device
                .sync_async()
                .await
                .or_else(|error| if error.kind() == ErrorKind::Fault { Ok(()) } else { Err(error) })?;
            assert_eq!(caller.read(&x).await?, host);
        }
    }
    Ok(())
}
