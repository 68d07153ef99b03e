//! Grids, arguments and the cache of compiled kernels.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, has, sentinel, unchecked};

cases!(
    saxpy_runs_at_every_length_and_offset,
    a_grid_beyond_one_axis_touches_each_element_once if unchecked,
    a_tall_grid_touches_each_element_once,
    positions_run_x_fastest,
    a_transposing_grid_touches_each_element_once,
    an_empty_launch_does_nothing,
    new_scalars_and_shapes_need_few_compilations,
    kernels_of_one_name_stay_apart,
    compiling_ahead_runs_nothing,
    source_is_given_on_any_device,
    bad_launches_are_errors,
    indices_widen_for_a_long_buffer if |device| has(Feature::WideIndices)(device) && unchecked(device),
    timing_covers_the_work,
    a_loaded_value_outlives_a_store_to_its_element,
);

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] += a * x[i];
}

async fn saxpy_runs_at_every_length_and_offset(device: Device) -> Result<()> {
    let host: Vec<f32> = (0..300_020).map(|i| (i % 1000) as f32).collect();
    let x = device.upload(&host)?;
    for (start, len) in [(0, 1), (0, 255), (3, 257), (0, 300_000), (4, 300_001), (8, 300_003), (1, 300_002)] {
        let mut y = device.upload(&vec![1.0; host.len()])?;
        saxpy(2.0, &x.slice(start..), &mut y.slice_mut(start..start + len)).launch_each()?;
        let expected = host
            .iter()
            .enumerate()
            .map(|(i, x)| if (start..start + len).contains(&i) { 2.0 * x + 1.0 } else { 1.0 });
        assert!(y.read_async().await?.into_iter().eq(expected), "{len} from {start}");
    }
    Ok(())
}

#[kernel]
fn increment(x: &mut [u32]) {
    x[thread::index()] += 1;
}

async fn a_grid_beyond_one_axis_touches_each_element_once(device: Device) -> Result<()> {
    let len = 65535 * 256 + 1;
    let mut x = device.zeros::<u32>(len + 1)?;
    increment(&mut x).launch(len)?;
    increment(&mut x.slice_mut(1..)).launch_each()?;
    let counts = x.read_async().await?;
    assert!(counts[0] == 1 && counts[len] == 1 && counts[1..len].iter().all(|&count| count == 2));
    x.slice_mut(..len).fill(0)?;
    assert_eq!(x.read_async().await?.iter().position(|&count| count != 0), Some(len));
    Ok(())
}

#[kernel]
fn increment_cell(x: &mut [u32]) {
    let ([column, row], [width, _]) = (thread::position(), thread::extent());
    x[row * width + column] += 1;
}

async fn a_tall_grid_touches_each_element_once(device: Device) -> Result<()> {
    let mut x = device.zeros::<u32>(33 * 70_000)?;
    increment_cell(&mut x).launch([3, 70_000])?;
    let mut expected = vec![0; x.len()];
    expected[..3 * 70_000].fill(1);
    if unchecked(&device) {
        increment_cell(&mut x).launch(Grid::workgroups([1, 70_000]).of_size([33, 1]))?;
        expected.iter_mut().for_each(|count| *count += 1);
    }
    assert!(x.read_async().await? == expected);
    Ok(())
}

#[kernel]
fn add_index_transposed(out: &mut [u32]) {
    let ([x, y, z], [width, height, _]) = (thread::position(), thread::extent());
    out[(z * width + x) * height + y] += thread::index() as u32;
}

/// The CPU goes through such a grid in tiles.
async fn a_transposing_grid_touches_each_element_once(device: Device) -> Result<()> {
    for [width, height, depth] in [[70, 131, 2], [4100, 3, 1], [33, 1, 5]] {
        let mut out = device.upload(&vec![1; width * height * depth])?;
        add_index_transposed(&mut out).launch([width, height, depth])?;
        let expected = (0..out.len()).map(|i| {
            let [y, x, z] = [i % height, i / height % width, i / height / width];
            1 + ((z * height + y) * width + x) as u32
        });
        assert!(out.read_async().await?.into_iter().eq(expected));
    }
    Ok(())
}

#[kernel]
fn locate(out: &mut [[u32; 6]]) {
    let ([x, y, z], [width, height, depth]) = (thread::position(), thread::extent());
    out[thread::index()] = [x as u32, y as u32, z as u32, width as u32, height as u32, depth as u32];
}

async fn positions_run_x_fastest(device: Device) -> Result<()> {
    for [width, height, depth] in [[3, 4, 5], [300, 3, 2], [33, 9, 1]] {
        let mut out = sentinel(&device, width * height * depth)?;
        locate(&mut out).launch([width, height, depth])?;
        let expected = (0..out.len()).map(|i| {
            [i % width, i / width % height, i / width / height, width, height, depth].map(|n| n as u32)
        });
        assert!(out.read_async().await?.into_iter().eq(expected));
    }
    Ok(())
}

#[kernel]
fn add_lengths(x: &[f32], out: &mut [u32]) {
    out[0] += x.len() as u32 + if x.is_empty() { 100 } else { x[0] as u32 };
}

async fn an_empty_launch_does_nothing(device: Device) -> Result<()> {
    let (empty, mut none, mut out) = (device.zeros::<f32>(0)?, device.zeros::<f32>(0)?, device.upload(&[5])?);
    saxpy(1.0, &empty, &mut none).launch_each()?;
    increment(&mut out).launch(0)?;
    increment(&mut out).launch([4, 0])?;
    add_lengths(&empty, &mut out).launch(1)?;
    assert_eq!((none.read_async().await?, out.read_async().await?), (vec![], vec![105]));
    device.sync_async().await
}

async fn new_scalars_and_shapes_need_few_compilations(device: Device) -> Result<()> {
    for len in 1..=100 {
        let (x, mut y) = (device.upload(&vec![1.0; 37 * len])?, device.zeros(37 * len)?);
        saxpy(len as f32, &x, &mut y).launch_each()?;
        assert_eq!(y.read_async().await?, vec![len as f32; 37 * len]);
    }
    assert_eq!(device.statistics().compilations(), 1);
    Ok(())
}

macro_rules! module_that_stores {
    ($name:ident, $value:literal) => {
        mod $name {
            #[kernmill::kernel]
            pub fn store(out: &mut [u32]) {
                out[0] = $value;
            }
        }
    };
}

module_that_stores!(first, 1);
module_that_stores!(second, 2);

async fn kernels_of_one_name_stay_apart(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 2)?;
    first::store(&mut out).launch(1)?;
    second::store(&mut out.slice_mut(1..)).launch(1)?;
    assert_eq!(out.read_async().await?, [1, 2]);
    Ok(())
}

async fn compiling_ahead_runs_nothing(device: Device) -> Result<()> {
    let mut x = device.zeros(9)?;
    increment(&mut x).compile(9)?;
    assert_eq!((x.read_async().await?, device.statistics().compilations()), (vec![0; 9], 1));
    increment(&mut x).launch(9)?;
    assert_eq!((x.read_async().await?, device.statistics().compilations()), (vec![1; 9], 1));
    Ok(())
}

async fn source_is_given_on_any_device(device: Device) -> Result<()> {
    let mut x = device.zeros(4)?;
    let call = increment_cell(&mut x);
    let (wgsl, ptx) = (call.source(Target::Wgsl)?, call.source(Target::Ptx)?);
    assert!(wgsl.contains("@compute") && wgsl.contains("group.y"), "{wgsl}");
    assert!(ptx.contains(".entry k_increment_cell") && ptx.is_ascii(), "{ptx}");
    drop(call);
    assert_eq!(x.read_async().await?, [0; 4]);
    Ok(())
}

#[kernel]
fn two_outputs(offset: usize, a: &mut [u32], b: &mut [u32]) {
    let [i] = thread::position();
    (a[i], b[i]) = (offset as u32, 2);
}

#[kernel]
fn nothing(_unused: u32) {}

async fn bad_launches_are_errors(device: Device) -> Result<()> {
    let (mut a, mut b, invalid) = (device.zeros(2)?, device.zeros(3)?, ErrorKind::InvalidArgument);
    fails(two_outputs(0, &mut a, &mut b).launch_each(), invalid, &["`a` has 2", "`b` has 3"]);
    fails(
        two_outputs(0, &mut a, &mut b).launch([1, 2]),
        ErrorKind::Compile,
        &["the grid has 2 axes", "launches.rs:"],
    );
    fails(two_outputs(0, &mut a, &mut b).launch([usize::MAX; 2]), ErrorKind::Limit, &["beyond the limit"]);
    fails(two_outputs(0, &mut a, &mut b).launch(Grid::workgroups(1)), invalid, &["no size"]);
    fails(nothing(0).launch(1), invalid, &["`.on(&device)`"]);
    nothing(0).on(&device).launch(1)?;
    assert_eq!(a.read_async().await?, [0; 2]);
    Ok(())
}

#[kernel]
fn mark_ends(x: &mut [u8]) {
    let i = thread::index();
    x[x.len() - 1 - i] = 1 + i as u8;
}

async fn indices_widen_for_a_long_buffer(device: Device) -> Result<()> {
    let len = ((1u64 << 32) + 2) as usize;
    let mut x = device.zeros(len)?;
    mark_ends(&mut x).launch(4)?;
    assert_eq!(x.slice(len - 5..).read_async().await?, [0, 4, 3, 2, 1]);
    assert_eq!(x.slice(..4).read_async().await?, [0; 4]);
    Ok(())
}

async fn timing_covers_the_work(device: Device) -> Result<()> {
    let mut x = device.zeros(100_000)?;
    let time = device.time_async(|| (0..10).try_for_each(|_| increment(&mut x).launch_each())).await?;
    assert!(!time.is_zero());
    assert_eq!(x.read_async().await?, [10; 100_000]);
    fails(device.time_async(|| x.write(&[])).await, ErrorKind::InvalidArgument, &["write"]);
    Ok(())
}

#[kernel]
fn shuffle_three(a: &mut [u32], b: &mut [u32], c: &mut [u32]) {
    let i = thread::index();
    let (first, second) = (a[i], b[i]);
    a[i] = first + 1;
    b[i] = first;
    c[i] = second * 2;
    c[i] += a[i] + second;
}

async fn a_loaded_value_outlives_a_store_to_its_element(device: Device) -> Result<()> {
    for len in [1000, 300_001] {
        let host: Vec<u32> = (0..len).collect();
        let (mut a, mut b, mut c) =
            (device.upload(&host)?, device.upload(&vec![5; host.len()])?, sentinel(&device, host.len())?);
        shuffle_three(&mut a, &mut b, &mut c).launch_each()?;
        assert!(a.read_async().await?.into_iter().eq(1..=len) && b.read_async().await? == host);
        assert!(c.read_async().await?.into_iter().eq(16..len + 16));
    }
    Ok(())
}
