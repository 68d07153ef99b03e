//! Grids whose size is on the device.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, has, marked, runs, sentinel, unchecked};

cases!(
    each_thread_runs_once,
    a_grid_that_overfills_the_device_runs_each_thread_once if unchecked,
    positions_and_extents_come_from_the_counts,
    a_replay_reads_the_counts_afresh,
    workgroups_are_whole_and_start_with_zeroed_memory,
    workgroups_lie_along_three_axes,
    a_workgroup_may_wait_for_the_one_before if has(Feature::ForwardProgress),
    subgroups_and_broadcasts_work_in_each_workgroup if has(Feature::Subgroups),
    indices_may_be_wide if |device| has(Feature::WideIndices)(device) && unchecked(device),
    large_functions_know_their_thread,
    a_fault_names_its_thread_and_no_check_is_proved_away,
    too_many_threads_are_a_fault,
    spoiled_counts_spoil_the_outputs,
    bad_counts_are_errors,
    races_name_their_threads if runs("check"),
);

fn here(mark: &str) -> String {
    marked(file!(), include_str!("indirect.rs"), mark)
}

#[kernel]
fn increment(x: &mut [u32]) {
    x[thread::index()] += 1;
}

async fn counts_threads(device: &Device, counts: &[u32]) -> Result<()> {
    for &count in counts {
        let len = count as usize;
        let mut x = device.zeros::<u32>(len + 300)?;
        increment(&mut x).launch(Grid::indirect(&device.upload(&[count])?))?;
        let expected = (0..len + 300).map(|i| u32::from(i < len));
        assert!(x.read_async().await?.into_iter().eq(expected), "{count}");
    }
    Ok(())
}

async fn each_thread_runs_once(device: Device) -> Result<()> {
    counts_threads(&device, &[0, 1, 255, 256, 257, 5000]).await?;
    assert_eq!(device.statistics().compilations(), 1);
    Ok(())
}

async fn a_grid_that_overfills_the_device_runs_each_thread_once(device: Device) -> Result<()> {
    counts_threads(&device, &[(1 << 18) + 1, 1_000_003]).await
}

#[kernel]
fn locate(out: &mut [[u32; 6]]) {
    let [x, y, z] = thread::position();
    let [width, height, depth] = thread::extent();
    out[thread::index()] = [x as u32, y as u32, z as u32, width as u32, height as u32, depth as u32];
}

async fn positions_and_extents_come_from_the_counts(device: Device) -> Result<()> {
    for counts in [&[7][..], &[300, 3], &[3, 4, 5], &[33, 1, 9]] {
        let [width, height, depth] = [0, 1, 2].map(|axis| counts.get(axis).copied().unwrap_or(1));
        let len = width * height * depth;
        let mut out = sentinel(&device, len as usize)?;
        // The counts need not start their buffer.
        let buffer = device.upload(&[&[99], counts].concat())?;
        locate(&mut out).launch(Grid::indirect(&buffer.slice(1..)))?;
        let expected =
            (0..len).map(|i| [i % width, i / width % height, i / width / height, width, height, depth]);
        assert!(out.read_async().await?.into_iter().eq(expected), "{counts:?}");
    }
    Ok(())
}

async fn a_replay_reads_the_counts_afresh(device: Device) -> Result<()> {
    let mut x = device.zeros::<u32>(5)?;
    let mut count = device.zeros::<u32>(1)?;
    let recording = device.record(|| {
        increment(&mut x).launch(Grid::indirect(&count))?;
        increment(&mut count).launch(1)
    })?;
    (0..4).try_for_each(|_| recording.launch())?;
    assert_eq!(x.read_async().await?, [3, 2, 1, 0, 0]);
    Ok(())
}

/// Each workgroup gives its threads' sum, its own number, the number of workgroups, and the grid's threads.
#[kernel]
fn describe_workgroups(out: &mut [[u32; 4]]) {
    let total = workgroup::shared::<Atomic<u32>>();
    total.fetch_add(thread::index() as u32);
    workgroup::barrier();
    if workgroup::thread_index() == 0 {
        let [count] = workgroup::count();
        let [threads] = thread::extent();
        out[workgroup::index()] = [total.load(), workgroup::index() as u32, count as u32, threads as u32];
    }
}

async fn workgroups_are_whole_and_start_with_zeroed_memory(device: Device) -> Result<()> {
    // The last has more workgroups than any device keeps in flight.
    for count in [0u32, 1, 8, 9, 8 * 10_000 + 3] {
        let groups = count.div_ceil(8);
        let mut out = device.zeros::<[u32; 4]>(groups as usize + 1)?;
        describe_workgroups(&mut out).launch(Grid::indirect(&device.upload(&[count])?).of_size(8))?;
        let expected = (0..groups).map(|group| [(8 * group..8 * group + 8).sum(), group, groups, 8 * groups]);
        assert!(out.read_async().await?.into_iter().eq(expected.chain([[0; 4]])), "{count}");
    }
    Ok(())
}

#[kernel(workgroup = [4, 2])]
fn locate_in_workgroups(out: &mut [[u32; 7]]) {
    let [x, y, z] = thread::position();
    let [column, row, layer] = workgroup::position();
    out[thread::index()] = [x, y, z, column, row, layer, workgroup::index()].map(|n| n as u32);
}

async fn workgroups_lie_along_three_axes(device: Device) -> Result<()> {
    for (counts, [width, height, depth]) in
        [(&[9u32, 3, 2][..], [12, 4, 2]), (&[5, 4], [8, 4, 1]), (&[5], [8, 2, 1])]
    {
        let mut out = sentinel(&device, (width * height * depth) as usize)?;
        locate_in_workgroups(&mut out).launch(Grid::indirect(&device.upload(counts)?))?;
        let expected = (0..width * height * depth).map(|i| {
            let [x, y, z] = [i % width, i / width % height, i / width / height];
            [x, y, z, x / 4, y / 2, z, (z * height / 2 + y / 2) * width / 4 + x / 4]
        });
        assert!(out.read_async().await?.into_iter().eq(expected), "{counts:?}");
    }
    Ok(())
}

#[kernel(workgroup = 32)]
fn relay(batons: &[Atomic<u32>]) {
    let own = workgroup::index();
    if workgroup::thread_index() == 0 {
        while batons[own].load() == 0 {}
        batons[own + 1].store(batons[own].load() + 1);
    }
}

async fn a_workgroup_may_wait_for_the_one_before(device: Device) -> Result<()> {
    let groups = 10_000;
    let mut batons = device.zeros::<u32>(groups as usize + 1)?;
    batons.slice_mut(..1).fill(1)?;
    relay(&mut batons).launch(Grid::indirect(&device.upload(&[32 * groups])?))?;
    assert!(batons.read_async().await?.into_iter().eq(1..=groups + 1));
    Ok(())
}

#[kernel(workgroup = 64)]
fn count_rounds(rounds: &[u32], out: &mut [u32]) {
    for _ in 0..workgroup::broadcast(rounds[thread::index() % rounds.len()]) {
        out[thread::index()] += subgroup::sum(1u32) / subgroup::size() as u32;
        workgroup::barrier();
    }
}

async fn subgroups_and_broadcasts_work_in_each_workgroup(device: Device) -> Result<()> {
    let len = if unchecked(&device) { 64 * 5000 } else { 64 * 5 };
    let mut out = device.zeros::<u32>(len as usize)?;
    count_rounds(&device.upload(&[0, 1, 2])?, &mut out).launch(Grid::indirect(&device.upload(&[len])?))?;
    assert!(out.read_async().await?.into_iter().eq((0..len).map(|i| i / 64 * 64 % 3)));
    Ok(())
}

#[kernel]
fn mark_end(x: &mut [u8]) {
    let [column, row] = thread::position();
    let [width, _] = thread::extent();
    x[x.len() - 1 - (row * width + column)] = 1 + thread::index() as u8;
}

async fn indices_may_be_wide(device: Device) -> Result<()> {
    let len = (1 << 31) + 2;
    let mut x = device.zeros(len)?;
    mark_end(&mut x).launch(Grid::indirect(&device.upload(&[2, 2])?))?;
    assert_eq!(x.slice(len - 5..).read_async().await?, [0, 4, 3, 2, 1]);
    Ok(())
}

#[device]
#[inline(never)]
fn own_multiple(factor: u32) -> u32 {
    factor * thread::index() as u32
}

#[kernel]
fn call_twice(factors: &[u32], out: &mut [u32]) {
    out[thread::index()] = own_multiple(factors[0]) + own_multiple(factors[1]);
}

async fn large_functions_know_their_thread(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 700)?;
    call_twice(&device.upload(&[2, 5])?, &mut out).launch(Grid::indirect(&device.upload(&[700])?))?;
    assert!(out.read_async().await?.into_iter().eq((0..700).map(|i| 7 * i)));
    Ok(())
}

#[kernel]
fn mark(x: &mut [u8]) {
    x[thread::index()] = 1; // here: beyond
}

async fn a_fault_names_its_thread_and_no_check_is_proved_away(device: Device) -> Result<()> {
    // The buffer has an element for each of the threads that fill a GPU.
    let len = if unchecked(&device) { 600_000 } else { 600 };
    let mut x = device.zeros::<u8>(len)?;
    mark(&mut x).launch(Grid::indirect(&device.upload(&[len as u32 + 1])?))?;
    fails(
        x.read_async().await,
        ErrorKind::Fault,
        &["out of bounds", &here("beyond"), &format!("thread [{len}]")],
    );
    Ok(())
}

async fn too_many_threads_are_a_fault(device: Device) -> Result<()> {
    for counts in [&[1u32 << 31][..], &[u32::MAX], &[1 << 16, 1 << 16], &[1 << 16, 1 << 16, 3]] {
        let mut x = device.zeros::<u32>(4)?;
        increment(&mut x).launch(Grid::indirect(&device.upload(counts)?))?;
        fails(
            x.read_async().await,
            ErrorKind::Fault,
            &["too many threads", &format!("{counts:?}"), "indirect.rs:"],
        );
    }
    // Rounding up takes this one over the limit.
    let mut out = device.zeros(1)?;
    describe_workgroups(&mut out).launch(Grid::indirect(&device.upload(&[(1 << 31) - 1])?).of_size(8))?;
    fails(out.read_async().await, ErrorKind::Fault, &["too many threads"]);

    let mut x = device.zeros::<u32>(1)?;
    increment(&mut x).launch(Grid::indirect(&device.upload(&[u32::MAX, u32::MAX, 0])?))?;
    assert_eq!(x.read_async().await?, [0]);
    Ok(())
}

async fn spoiled_counts_spoil_the_outputs(device: Device) -> Result<()> {
    let mut count = device.zeros::<u32>(1)?;
    increment(&mut count).launch(2)?;
    let mut x = device.zeros::<u8>(4)?;
    mark(&mut x).launch(Grid::indirect(&count))?;
    fails(x.read_async().await, ErrorKind::Fault, &["kernel `increment`"]);
    Ok(())
}

async fn bad_counts_are_errors(device: Device) -> Result<()> {
    let invalid = ErrorKind::InvalidArgument;
    let mut x = device.zeros::<u32>(4)?;
    let counts = device.upload(&[1u32; 4])?;
    fails(increment(&mut x).launch(Grid::indirect(&counts)), invalid, &["one, two or three counts, not 4"]);
    fails(increment(&mut x).launch(Grid::indirect(&counts.slice(..0))), invalid, &["not 0"]);
    fails(increment(&mut x).launch(Grid::indirect(&counts.slice(4..5))), invalid, &["the range 4..5"]);
    let one = counts.slice(..1);
    fails(describe_workgroups(&mut device.zeros(1)?).launch(Grid::indirect(&one)), invalid, &["no size"]);
    let elsewhere = Device::open_async("cpu").await?.upload(&[1u32])?;
    fails(increment(&mut x).launch(Grid::indirect(&elsewhere)), invalid, &["`the grid` is on"]);

    increment(&mut x).compile(Grid::indirect(&one))?;
    let compilations = device.statistics().compilations();
    increment(&mut x).launch(Grid::indirect(&one))?;
    assert_eq!(x.read_async().await?, [1, 0, 0, 0]);
    assert_eq!(device.statistics().compilations(), compilations);
    Ok(())
}

#[kernel]
fn wrap_round(x: &mut [u32]) {
    x[thread::index() % x.len()] = 1;
}

async fn races_name_their_threads(device: Device) -> Result<()> {
    let mut x = device.zeros::<u32>(1 << 18)?;
    wrap_round(&mut x).launch(Grid::indirect(&device.upload(&[(1 << 18) + 1])?))?;
    fails(x.read_async().await, ErrorKind::Fault, &["write-write race", "thread [0]", "thread [262144]"]);
    Ok(())
}
