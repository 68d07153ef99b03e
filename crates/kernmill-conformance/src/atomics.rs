//! Views of atomics, and atomics of `f64`.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, has};

cases!(
    a_view_of_atomics_counts_pairs,
    a_view_of_atomics_checks_each_axis,
    doubles_are_updated_in_buffers_and_in_shared_memory if has_atomic_doubles,
    doubles_are_swapped_by_their_bits if has_atomic_doubles,
    doubles_need_both_features if |device| !has_atomic_doubles(device),
);

fn has_atomic_doubles(device: &Device) -> bool {
    has(Feature::F64)(device) && has(Feature::Atomic64)(device)
}

#[device]
fn tally(table: View<Atomic<u32>, 2>, [row, column]: [u32; 2]) {
    table[[row as usize, column as usize]].fetch_add(1);
}

#[kernel]
fn tally_both_ways(pairs: &[[u32; 2]], table: View<Atomic<u32>, 2>) {
    let [a, b] = pairs[thread::index()];
    tally(table, [a, b]);
    tally(table, [a, table.shape()[1] as u32 - 1 - b]);
}

async fn a_view_of_atomics_counts_pairs(device: Device) -> Result<()> {
    let pairs = Vec::from_iter((0..1000u32).map(|i| [i * i % 3, i % 7 % 5]));
    let mut expected = [0; 15];
    for &[row, column] in &pairs {
        expected[(5 * row + column) as usize] += 1;
        expected[(5 * row + 4 - column) as usize] += 1;
    }
    let mut table = device.zeros::<u32>(15)?;
    tally_both_ways(&device.upload(&pairs)?, table.view_mut([3, 5])).launch(pairs.len())?;
    assert_eq!(table.read_async().await?, expected);
    Ok(())
}

async fn a_view_of_atomics_checks_each_axis(device: Device) -> Result<()> {
    let mut table = device.zeros::<u32>(15)?;
    tally_both_ways(&device.upload(&[[0, 5]])?, table.view_mut([3, 5])).launch(1)?;
    fails(table.read_async().await, ErrorKind::Fault, &["out of bounds", "atomics.rs:"]);
    Ok(())
}

#[kernel(workgroup = 64)]
fn summarise(x: &[f64], summary: &[Atomic<f64>]) {
    let value = x[thread::index()];
    let partial = workgroup::shared::<Atomic<f64>>();
    partial.fetch_add(value);
    workgroup::barrier();
    if workgroup::thread_index() == 0 {
        summary[0].fetch_add(partial.load());
    }
    summary[1].fetch_sub(value);
    summary[2].fetch_min(value);
    summary[3].fetch_max(value);
}

async fn doubles_are_updated_in_buffers_and_in_shared_memory(device: Device) -> Result<()> {
    // Their sums are exact in any order, and in no `f32`.
    let x = Vec::from_iter((0..256).map(|i| f64::from(i - 100) * (1.0 + 0.5f64.powi(30))));
    let mut summary = device.zeros::<f64>(4)?;
    summarise(&device.upload(&x)?, &mut summary).launch(Grid::covering(x.len()))?;
    let total: f64 = x.iter().sum();
    assert_eq!(summary.read_async().await?, [total, -total, x[0], x[255]]);
    Ok(())
}

#[kernel]
fn shuffle_doubles(x: &[Atomic<f64>], new: f64) {
    let first = x[0].swap(new);
    x[1].store(x[1].compare_and_swap(0.0, new) + first);
    x[2].compare_and_swap(0.0, new);
    x[3].compare_and_swap(0.0, new);
}

async fn doubles_are_swapped_by_their_bits(device: Device) -> Result<()> {
    let mut x = device.upload(&[1e300, 2e300, 0.0, -0.0])?;
    shuffle_doubles(&mut x, 0.1).launch(1)?;
    let bits = Vec::from_iter(x.read_async().await?.into_iter().map(f64::to_bits));
    assert_eq!(bits, [0.1, 2e300 + 1e300, 0.1, -0.0].map(f64::to_bits));
    Ok(())
}

async fn doubles_need_both_features(device: Device) -> Result<()> {
    fails(shuffle_doubles(&mut device.zeros(4)?, 0.1).launch(1), ErrorKind::Unsupported, &["atomics.rs:"]);
    Ok(())
}
