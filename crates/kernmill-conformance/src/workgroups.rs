//! Shared memory, barriers and atomics.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, marked, sentinel};

cases!(
    blocks_fold_with_any_function,
    geometry_follows_the_workgroups_size,
    shared_memory_starts_as_zeros_for_each_call,
    a_barrier_orders_buffers_too,
    a_divergent_barrier_is_refused_at_its_line,
    bad_workgroups_are_errors,
    atomics_count_every_thread,
    each_atomic_operation_returns_what_it_found,
);

fn line(mark: &str) -> String {
    marked(file!(), include_str!("workgroups.rs"), mark)
}

#[device]
fn add(a: f32, b: f32) -> f32 {
    a + b
}

#[kernel(workgroup = 256)]
fn fold_blocks(x: &[f32], empty: f32, out: &mut [f32], op: impl Fn(f32, f32) -> f32) {
    let tile = workgroup::shared::<[f32; 256]>();
    let (i, t) = (thread::index(), workgroup::thread_index());
    tile[t] = if i < x.len() { x[i] } else { empty };
    let mut step = 128;
    while step > 0 {
        workgroup::barrier();
        if t < step {
            tile[t] = op(tile[t], tile[t + step]);
        }
        step /= 2;
    }
    if t == 0 {
        out[workgroup::index()] = tile[0];
    }
}

async fn blocks_fold_with_any_function(device: Device) -> Result<()> {
    let host: Vec<f32> = (0..1000).map(|i| (i * 7 % 13) as f32).collect();
    let (x, mut out) = (device.upload(&host)?, sentinel(&device, 4)?);
    fold_blocks(&x, 0.0, &mut out, device_fn!(add)).launch(Grid::covering(x.len()))?;
    assert_eq!(
        out.read_async().await?,
        host.chunks(256).map(|block| block.iter().sum()).collect::<Vec<f32>>()
    );
    fold_blocks(&x, -1.0, &mut out, device_fn!(f32::max)).launch(Grid::covering(x.len()))?;
    assert_eq!(out.read_async().await?, [12.0; 4]);
    for scale in [0.0, 1.0] {
        let call = fold_blocks(&x, 0.0, &mut out, device_fn!(|a: f32, b: f32| a + b * scale));
        assert!(call.source(Target::Wgsl)?.contains("workgroupBarrier"));
        call.launch(Grid::workgroups(4))?;
        assert_eq!(out.read_async().await?[1], host[256] + scale * host[257..512].iter().sum::<f32>());
    }
    Ok(())
}

#[kernel]
fn survey(out: &mut [[[u32; 2]; 6]]) {
    let flat = [workgroup::index(), workgroup::thread_index()];
    let all = [
        thread::position(),
        workgroup::position(),
        workgroup::thread_position(),
        workgroup::size(),
        workgroup::count(),
        flat,
    ];
    out[thread::index()] = all.map(|[x, y]| [x as u32, y as u32]);
}

async fn geometry_follows_the_workgroups_size(device: Device) -> Result<()> {
    for [across, down] in [[4, 2], [3, 5], [1, 7], [20, 1]] {
        let (columns, rows) = (10usize.div_ceil(across), 9usize.div_ceil(down));
        let mut out = sentinel(&device, columns * across * rows * down)?;
        survey(&mut out).launch(Grid::covering([10, 9]).of_size([across, down]))?;
        for (i, actual) in out.read_async().await?.into_iter().enumerate() {
            let (x, y) = (i % (columns * across), i / (columns * across));
            let flat = [y / down * columns + x / across, y % down * across + x % across];
            let expected = [
                [x, y],
                [x / across, y / down],
                [x % across, y % down],
                [across, down],
                [columns, rows],
                flat,
            ];
            assert_eq!(actual.map(|pair| pair.map(|n| n as usize)), expected);
        }
    }
    Ok(())
}

/// What the thread's own cell held, plus its neighbour's value.
#[device]
fn pass_along(value: u8) -> u32 {
    let (cells, t) = (workgroup::shared::<[u8; 37]>(), workgroup::thread_index());
    let found = cells[t];
    cells[t] = value;
    workgroup::barrier();
    1000 * found as u32 + cells[(t + 1) % 37] as u32
}

#[kernel(workgroup = 37)]
fn pass_twice(out: &mut [[u32; 2]]) {
    let t = workgroup::thread_index() as u8;
    out[thread::index()] = [pass_along(t), pass_along(t + 100)];
}

async fn shared_memory_starts_as_zeros_for_each_call(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 37 * 500)?;
    pass_twice(&mut out).launch(Grid::workgroups(500))?;
    assert!(out.read_async().await?.into_iter().eq((1..=37 * 500).map(|i| [i % 37, i % 37 + 100])));
    Ok(())
}

#[kernel(workgroup = 128)]
fn rotate_in_place(x: &mut [u32], turns: u32) {
    let (i, first) = (thread::index(), 128 * workgroup::index());
    for _ in 0..turns {
        let next = x[first + (i + 1) % 128];
        workgroup::barrier();
        x[i] = next;
        workgroup::barrier();
    }
}

async fn a_barrier_orders_buffers_too(device: Device) -> Result<()> {
    let mut host: Vec<u32> = (0..128 * 40).collect();
    let mut x = device.upload(&host)?;
    rotate_in_place(&mut x, 45).launch(Grid::covering(host.len()))?;
    host.chunks_mut(128).for_each(|block| block.rotate_left(45));
    assert_eq!(x.read_async().await?, host);
    Ok(())
}

#[kernel(workgroup = 64)]
fn leaves_early(n: usize, out: &mut [u32]) {
    if thread::index() >= n {
        return;
    }
    workgroup::barrier(); // here: after return
    out[0] = 1;
}

#[kernel(workgroup = 64)]
fn loops_on_writable(out: &mut [u32]) {
    for _ in 0..out[0] {
        workgroup::barrier(); // here: in loop
    }
}

#[kernel(workgroup = 64)]
fn breaks_after(limit: usize, out: &mut [u32]) {
    for turn in 0..limit {
        workgroup::barrier(); // here: before break
        if turn == thread::index() {
            break;
        }
    }
    out[thread::index()] = 1;
}

#[kernel(workgroup = 64)]
fn shares_in_a_branch(n: usize, out: &mut [u32]) {
    if n > 0 {
        out[0] = *workgroup::shared::<u32>(); // here: in branch
    }
}

async fn a_divergent_barrier_is_refused_at_its_line(device: Device) -> Result<()> {
    let (mut out, grid) = (device.zeros(64)?, Grid::workgroups(1));
    fails(
        leaves_early(64, &mut out).launch(grid),
        ErrorKind::Compile,
        &["must reach this barrier together", &line("after return")],
    );
    fails(loops_on_writable(&mut out).launch(grid), ErrorKind::Compile, &[&line("in loop")]);
    fails(breaks_after(99, &mut out).launch(grid), ErrorKind::Compile, &[&line("before break")]);
    fails(
        shares_in_a_branch(1, &mut out).launch(grid),
        ErrorKind::Compile,
        &["outside loops and branches", &line("in branch")],
    );
    assert_eq!(out.read_async().await?, [0; 64]);
    Ok(())
}

#[kernel(workgroup = 1)]
fn shares_too_much(out: &mut [u32]) {
    let tile = workgroup::shared::<[u32; 1_000_000]>(); // here: too much
    out[0] = tile[out[1] as usize];
}

async fn bad_workgroups_are_errors(device: Device) -> Result<()> {
    let (x, mut out, limits) = (device.zeros(256)?, device.zeros(1)?, device.limits());
    let invalid = ErrorKind::InvalidArgument;
    fails(fold_blocks(&x, 0.0, &mut out, device_fn!(add)).launch(256), invalid, &["Grid::covering"]);
    fails(
        fold_blocks(&x, 0.0, &mut out, device_fn!(add)).launch(Grid::workgroups(1).of_size(128)),
        invalid,
        &["256", "128"],
    );
    let (mut places, most) = (device.zeros(1)?, limits.workgroup_threads());
    fails(
        survey(&mut places).launch(Grid::workgroups(1).of_size(most + 1)),
        ErrorKind::Limit,
        &[&format!("limit of {most} threads")],
    );
    fails(survey(&mut places).launch(Grid::covering(1).of_size(0)), invalid, &["no threads"]);
    let limit = format!("limit of {}", limits.shared_bytes());
    fails(
        shares_too_much(&mut device.zeros(2)?).launch(Grid::workgroups(1)),
        ErrorKind::Limit,
        &["4000000 bytes", &limit, &line("too much")],
    );
    device.sync_async().await
}

#[kernel(workgroup = 100)]
fn histogram(x: &[i32], bins: &[Atomic<u32>], extremes: &[Atomic<i32>]) {
    let (own, t) = (workgroup::shared::<[Atomic<u32>; 7]>(), workgroup::thread_index());
    let value = x[thread::index()];
    own[value.rem_euclid(7) as usize].fetch_add(1);
    extremes[0].fetch_min(value);
    extremes[1].fetch_max(value);
    workgroup::barrier();
    if t < 7 {
        bins[t].fetch_add(own[t].load());
    }
}

async fn atomics_count_every_thread(device: Device) -> Result<()> {
    let host: Vec<i32> = (0..20_000).map(|i| i * i % 1009 - 500).collect();
    let (mut bins, mut extremes) = (device.zeros(7)?, device.zeros(2)?);
    histogram(&device.upload(&host)?, &mut bins, &mut extremes).launch(Grid::covering(host.len()))?;
    let expected = (0..7).map(|bin| host.iter().filter(|value| value.rem_euclid(7) == bin).count() as u32);
    assert_eq!(bins.read_async().await?, expected.collect::<Vec<_>>());
    assert_eq!(extremes.read_async().await?, [-500, 508]);
    Ok(())
}

#[kernel]
fn take_turns(cell: &[Atomic<u32>], found: &mut [[u32; 10]]) {
    let cell = &cell[0];
    cell.store(12);
    let counted =
        [cell.fetch_sub(2), cell.fetch_and(6), cell.fetch_or(9), cell.fetch_xor(1), cell.swap(u32::MAX)];
    let [a, b, c, d, e] = counted;
    found[0] = [
        a,
        b,
        c,
        d,
        e,
        cell.fetch_min(40),
        cell.compare_and_swap(41, 1),
        cell.compare_and_swap(40, 2),
        cell.fetch_max(3),
        cell.load(),
    ];
}

async fn each_atomic_operation_returns_what_it_found(device: Device) -> Result<()> {
    let (mut cell, mut found) = (device.zeros(1)?, sentinel(&device, 1)?);
    take_turns(&mut cell, &mut found).launch(1)?;
    assert_eq!(found.read_async().await?, [[12, 10, 2, 11, 10, u32::MAX, 40, 40, 2, 3]]);
    Ok(())
}
