//! Faults: what they say, what they spoil, and what they leave alone.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, map, marked, sentinel};

cases!(
    a_fault_names_its_line_index_and_thread,
    unguarded_stores_change_no_other_memory,
    a_fault_spoils_what_is_computed_from_it,
    replacing_a_whole_buffer_clears_its_fault,
    sync_reports_each_fault_once,
    a_read_sees_only_the_faults_before_it,
    one_fault_among_thousands_of_launches_finds_its_buffer,
    bad_divisions_fault,
    a_threads_first_fault_is_the_one_reported,
    a_search_for_an_absent_key_ends,
    a_faulted_loop_with_a_barrier_ends,
    a_check_proved_for_one_launch_still_guards_the_next,
    an_assertion_does_not_vouch_for_a_later_index,
    local_and_shared_arrays_are_checked,
);

fn line(mark: &str) -> String {
    marked(file!(), include_str!("faults.rs"), mark)
}

#[kernel]
fn gather(x: &[u32], at: &[u32], out: &mut [u32]) {
    let i = thread::index();
    out[i] = x[at[i] as usize]; // here: gather
}

/// Four elements, spoiled by a read of index `bad`.
fn spoiled(device: &Device, bad: u32) -> Result<Buffer<u32>> {
    let mut out = sentinel(device, 4)?;
    gather(&device.upload(&[1, 2])?, &device.upload(&[0, 1, bad, 0])?, &mut out).launch_each().map(|()| out)
}

#[kernel]
fn shift_left(width: usize, x: &[f32], out: &mut [f32]) {
    let [column, row] = thread::position();
    out[row * width + column] = x[row * width + column + 1]; // here: shift
}

async fn a_fault_names_its_line_index_and_thread(device: Device) -> Result<()> {
    let (x, mut out) = (device.zeros(4096)?, device.zeros(4096)?);
    shift_left(64, &x, &mut out).launch([64, 64])?;
    let expected = format!(
        "index out of bounds in kernel `shift_left` on {}: the len is 4096 but the index is 4096\n  --> {}33, thread [63, 63]",
        device.name(),
        line("shift")
    );
    assert_eq!(out.read_async().await.unwrap_err().to_string(), expected);
    assert_eq!(x.read_async().await?, [0.0; 4096]);
    Ok(())
}

#[kernel]
fn stamp<T: Number>(out: &mut [T]) {
    out[thread::index()] = T::MAX;
}

async fn unguarded_stores_change_no_other_memory(device: Device) -> Result<()> {
    let (before, mut target, after) =
        (device.upload(&[7u32; 64])?, device.zeros::<u32>(5)?, device.upload(&[8u32; 64])?);
    stamp(&mut target).launch(64)?;
    fails(target.read_async().await, ErrorKind::Fault, &["the len is 5"]);
    assert_eq!((before.read_async().await?, after.read_async().await?), (vec![7; 64], vec![8; 64]));
    Ok(())
}

async fn a_fault_spoils_what_is_computed_from_it(device: Device) -> Result<()> {
    let (bad, zeros) = (spoiled(&device, 9)?, device.zeros(4)?);
    let (mut computed, mut copied, mut unrelated) =
        (device.zeros(4)?, device.zeros(8)?, sentinel(&device, 4)?);
    gather(&bad, &zeros, &mut computed).launch_each()?;
    copied.slice_mut(4..).copy_from(&computed)?;
    gather(&zeros, &zeros, &mut unrelated).launch_each()?;
    for buffer in [&copied, &computed, &bad, &bad] {
        fails(
            buffer.read_async().await,
            ErrorKind::Fault,
            &["the index is 9", &line("gather"), "thread [2]"],
        );
    }
    assert_eq!(unrelated.read_async().await?, [0; 4]);

    let mut kept = [5; 4];
    assert!(bad.read_into_async(&mut kept).await.is_err());
    assert_eq!(kept, [5; 4]);
    device.sync_async().await
}

async fn replacing_a_whole_buffer_clears_its_fault(device: Device) -> Result<()> {
    type Replace = fn(&mut Slice<u32>) -> Result<()>;
    let replacements: [Replace; 4] = [
        |slice| slice.write(&vec![3; slice.len()]),
        |slice| slice.fill(3),
        |slice| slice.fill(0),
        |slice| slice.copy_from(&slice.device().upload(&vec![3; slice.len()])?),
    ];
    for (replace, value) in replacements.into_iter().zip([3, 3, 0, 3]) {
        let mut buffer = spoiled(&device, 9)?;
        replace(&mut buffer.slice_mut(..3))?;
        fails(buffer.slice(..1).read_async().await, ErrorKind::Fault, &[]);
        replace(&mut buffer)?;
        assert_eq!(buffer.read_async().await?, [value; 4]);
    }
    Ok(())
}

async fn sync_reports_each_fault_once(device: Device) -> Result<()> {
    let (first, second, _third) = (spoiled(&device, 7)?, spoiled(&device, 8)?, spoiled(&device, 9)?);
    assert!(second.read_async().await.is_err());
    fails(device.sync_async().await, ErrorKind::Fault, &["the index is 7"]);
    fails(device.sync_async().await, ErrorKind::Fault, &["the index is 9"]);
    device.sync_async().await?;
    fails(first.read_async().await, ErrorKind::Fault, &["the index is 7"]);
    Ok(())
}

async fn a_read_sees_only_the_faults_before_it(device: Device) -> Result<()> {
    let mut buffer = device.upload(&[1u32, 2])?;
    let before = buffer.read_async();
    stamp(&mut buffer).launch(3)?;
    let between = buffer.read_async();
    buffer.write(&[3, 4])?;
    assert_eq!(buffer.read_async().await?, [3, 4]);
    fails(between.await, ErrorKind::Fault, &["the index is 2"]);
    assert_eq!(before.await?, [1, 2]);
    Ok(())
}

async fn one_fault_among_thousands_of_launches_finds_its_buffer(device: Device) -> Result<()> {
    let (x, good, bad) = (device.upload(&[5, 6])?, device.upload(&[1])?, device.upload(&[2])?);
    let mut outputs = [device.zeros(1)?, device.zeros(1)?, device.zeros(1)?];
    for turn in 0..3000 {
        gather(&x, if turn == 1000 { &bad } else { &good }, &mut outputs[turn % 3]).launch(1)?;
    }
    assert_eq!((outputs[0].read_async().await?, outputs[2].read_async().await?), (vec![6], vec![6]));
    fails(outputs[1].read_async().await, ErrorKind::Fault, &["the index is 2"]);
    device.sync_async().await
}

async fn bad_divisions_fault(device: Device) -> Result<()> {
    let (divide, remainder) = (device_fn!(|[a, b]: [i32; 2]| a / b), device_fn!(|[a, b]: [i8; 2]| a % b));
    fails(
        map(&device, &[[7, 0]], divide.clone()).await,
        ErrorKind::Fault,
        &["attempt to divide by zero", "faults.rs:"],
    );
    fails(
        map(&device, &[[i32::MIN, -1]], divide).await,
        ErrorKind::Fault,
        &["attempt to divide with overflow"],
    );
    fails(map(&device, &[[7, 0]], remainder.clone()).await, ErrorKind::Fault, &["a divisor of zero"]);
    fails(
        map(&device, &[[i8::MIN, -1]], remainder).await,
        ErrorKind::Fault,
        &["the remainder with overflow"],
    );
    Ok(())
}

async fn a_threads_first_fault_is_the_one_reported(device: Device) -> Result<()> {
    let twice = device_fn!(|k: u32| 100 / [1, 2][k as usize]);
    fails(map::<_, u32>(&device, &[5], twice).await, ErrorKind::Fault, &["the len is 2 but the index is 5"]);
    Ok(())
}

#[kernel]
fn find(x: &[u32], key: u32, out: &mut [u32]) {
    let mut i = 0;
    while x[i] != key {
        i += 1;
    }
    out[0] = i as u32;
}

async fn a_search_for_an_absent_key_ends(device: Device) -> Result<()> {
    let (x, mut out) = (device.upload(&[4, 5, 6])?, sentinel(&device, 1)?);
    find(&x, 6, &mut out).launch(1)?;
    assert_eq!(out.read_async().await?, [2]);
    find(&x, 7, &mut out).launch(1)?;
    fails(out.read_async().await, ErrorKind::Fault, &["the len is 3 but the index is 3"]);
    Ok(())
}

#[kernel(workgroup = 64)]
fn find_together(x: &[u32], key: u32, out: &mut [u32]) {
    let mut i = 0;
    while x[i] != key {
        workgroup::barrier();
        i += 1;
    }
    out[thread::index()] = i as u32;
}

#[kernel(workgroup = 64)]
fn find_by_broadcast(x: &[u32], key: u32, out: &mut [u32]) {
    let mut i = thread::index();
    while workgroup::broadcast(x[i]) != key {
        i += 1;
    }
    out[thread::index()] = i as u32;
}

async fn a_faulted_loop_with_a_barrier_ends(device: Device) -> Result<()> {
    let (x, mut out) = (device.upload(&[4; 100])?, sentinel(&device, 64)?);
    find_together(&x, 7, &mut out).launch(Grid::workgroups(1))?;
    fails(out.read_async().await, ErrorKind::Fault, &["`find_together`", "the index is 100"]);
    out.fill(0)?;
    find_by_broadcast(&x, 7, &mut out).launch(Grid::workgroups(1))?;
    fails(out.read_async().await, ErrorKind::Fault, &["`find_by_broadcast`", "the index is 100"]);
    Ok(())
}

#[kernel]
fn strided(x: &[u32], start: usize, stride: usize, out: &mut [u32]) {
    let i = thread::index();
    out[i] = x[start + i * stride];
}

async fn a_check_proved_for_one_launch_still_guards_the_next(device: Device) -> Result<()> {
    let x = device.upload(&(0..100).collect::<Vec<_>>())?;
    for (start, stride, threads, len) in
        [(0, 1, 10, 10), (9, 10, 10, 10), (10, 10, 10, 10), (0, 1, 11, 10), (0, 1 << 30, 2, 2), (99, 0, 7, 7)]
    {
        let mut out = sentinel(&device, len)?;
        strided(&x, start, stride, &mut out).launch(threads)?;
        let expected: Vec<_> = (0..threads).map(|i| (start + i * stride) as u32).collect();
        let sound = threads <= len && expected.iter().all(|&at| at < 100);
        assert_eq!(out.read_async().await.ok(), sound.then_some(expected), "{start} + {threads} * {stride}");
    }
    Ok(())
}

#[kernel]
fn scatter_asserted(at: &[u32], out: &mut [u32]) {
    let k = at[thread::index()] as usize;
    assert!(k < out.len(), "{k} is too far"); // here: assert
    out[k] = 1;
}

async fn an_assertion_does_not_vouch_for_a_later_index(device: Device) -> Result<()> {
    let mut out = device.zeros(4)?;
    scatter_asserted(&device.upload(&[0, 1 << 29])?, &mut out).launch(2)?;
    fails(
        out.read_async().await,
        ErrorKind::Fault,
        &["panic in kernel", "536870912 is too far", &line("assert")],
    );
    assert_eq!(device.upload(&[3u8])?.read_async().await?, [3]);
    Ok(())
}

#[kernel(workgroup = 32)]
fn overrun_tile(out: &mut [u32]) {
    let tile = workgroup::shared::<[[u32; 31]; 2]>();
    tile[0][workgroup::thread_index()] = 1; // here: tile
    workgroup::barrier();
    out[thread::index()] = tile[1][0];
}

async fn local_and_shared_arrays_are_checked(device: Device) -> Result<()> {
    let mut out = device.zeros(32)?;
    overrun_tile(&mut out).launch(Grid::workgroups(1))?;
    fails(
        out.read_async().await,
        ErrorKind::Fault,
        &["the len is 31 but the index is 31", &line("tile"), "thread [31]"],
    );
    let local = device_fn!(|k: u32| {
        let mut values = [k; 3];
        values[k as usize] = 0;
        values
    });
    fails(
        map(&device, &[0, 3], local).await,
        ErrorKind::Fault,
        &["the len is 3 but the index is 3", "thread [1]"],
    );
    Ok(())
}
