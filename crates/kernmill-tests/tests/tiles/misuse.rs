//! Each mistake with tiles is an error that names its cause, and none hangs.

use kernmill::ops::Attention;
use kernmill::prelude::*;
use kernmill::tile::{self, Shared, Tensor, TensorMut, Tile, TilePath};
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, marked};

cases![
    a_bad_index_in_a_pipeline_is_a_fault,
    a_fault_in_one_thread_strands_no_other,
    overlapping_stores_are_a_race if |device: &Device| device.name().starts_with("check"),
    threads_must_agree,
    a_closure_may_read_what_other_threads_wrote,
    a_tile_that_is_too_large_names_the_limit,
    a_tensor_must_fit_its_slice,
    attention_checks_its_arguments,
];

fn line(mark: &str) -> String {
    marked("misuse.rs", include_str!("misuse.rs"), mark)
}

#[kernel(workgroup = 128)]
fn add_layers(x: Tensor<f16, 3>, layers: usize, table: &[f32], mut out: TensorMut<f32, 2>) {
    let mut sum = Tile::<f32, 64, 8>::splat(0.0);
    tile::pipeline(
        3,
        0..layers,
        |layer| x.region::<64, 8>([layer, 0, 0]), // here: layer
        |layer, x| {
            let own = x.read().map_indexed(|x, [i, j]| x.to_f32() + table[layer * i * j]); // here: table
            sum = sum.zip(&own, |sum, x| sum + x);
        },
    );
    out.store([0, 0], &sum);
}

fn add(device: &Device, path: TilePath, layers: usize, table: usize) -> Result<Vec<f32>> {
    let x = device.zeros::<f16>(20 * 64 * 8)?;
    let mut out = device.zeros(64 * 8)?;
    add_layers(x.tensor([20, 64, 8]), layers, &device.zeros(table)?, out.tensor_mut([64, 8]))
        .tile_path(path)
        .launch(Grid::workgroups(1))?;
    out.read()
}

async fn a_bad_index_in_a_pipeline_is_a_fault(device: Device) -> Result<()> {
    for &path in TilePath::all(&device) {
        let parts = ["the len of axis 0 is 20 but the index is 20", &line("layer")];
        fails(add(&device, path, 40, 1 << 15), ErrorKind::Fault, &parts);
        assert_eq!(add(&device, path, 20, 1 << 15)?, [0.0; 64 * 8]);
    }
    Ok(())
}

async fn a_fault_in_one_thread_strands_no_other(device: Device) -> Result<()> {
    for &path in TilePath::all(&device) {
        fails(add(&device, path, 20, 63 * 7 * 2), ErrorKind::Fault, &["index out of bounds", &line("table")]);
    }
    Ok(())
}

#[kernel(workgroup = 32)]
fn overlap(mut out: TensorMut<u32, 2>) {
    let own = workgroup::index();
    out.store([8 * own, 0], &Tile::<u32, 16, 8>::splat(own as u32)); // here: race
}

async fn overlapping_stores_are_a_race(device: Device) -> Result<()> {
    let mut out = device.zeros(24 * 8)?;
    let result = overlap(out.tensor_mut([24, 8])).launch(Grid::workgroups(2)).and_then(|()| out.read());
    fails(result, ErrorKind::Fault, &["race", &line("race")]);
    Ok(())
}

#[kernel(workgroup = 32)]
fn disagree(#[constant] mistake: u32, mut out: TensorMut<f32, 2>) {
    let mut tile = Tile::<f32, 16, 8>::splat(0.0);
    match mistake {
        0 => out.store([16 * (workgroup::thread_index() < 5) as usize, 0], &tile), // here: origin
        1 if workgroup::thread_index() < 5 => tile = tile.map(|x| x + 1.0),        // here: branch
        2 => {
            for _ in 0..out.shape()[0] {
                tile = Shared::zeros().read(); // here: loop
            }
        }
        3 => {
            let mut own_sum = 0.0;
            Tile::<f32, 16, 8>::splat(1.0).for_each(|x, _| own_sum += x);
            tile = Tile::splat(own_sum); // here: splat
        }
        4 => {
            let other = Tile::splat(1.0);
            let chosen = if workgroup::thread_index() < 5 { other } else { tile };
            tile = chosen.map(|x| x + 1.0); // here: choice
        }
        5 => {
            let own = workgroup::thread_index() as f32;
            tile = tile.map(|x| x * own); // here: captured
        }
        6 => tile = Tile::from_fn(|[i, j]| if i < j { thread::index() as f32 } else { 0.0 }), // here: index
        7 => {
            let own = |_| tile::gather::<f32, 16, 8, _>(|_| workgroup::thread_index() as f32);
            tile::pipeline(1, 0..1, own, |_, gathered| tile = gathered.read()); // here: gather
        }
        _ => {}
    }
    out.store([0, 0], &tile);
}

async fn threads_must_agree(device: Device) -> Result<()> {
    let mut out = device.zeros(16 * 8)?;
    for (mistake, mark, rule) in [
        (0, "origin", "together"),
        (1, "branch", "together"),
        (2, "loop", "outside loops"),
        (3, "splat", "together"),
        (4, "choice", "together"),
        (5, "captured", "which thread"),
        (6, "index", "which thread"),
        (7, "gather", "which thread"),
    ] {
        let result = disagree(mistake, out.tensor_mut([16, 8])).launch(Grid::workgroups(1));
        fails(result, ErrorKind::Compile, &[rule, &line(mark)]);
    }
    Ok(())
}

#[kernel(workgroup = 32)]
fn fill_from_shared_memory(mut out: TensorMut<u32, 2>) {
    let shared = workgroup::shared::<[u32; 32]>();
    shared[workgroup::thread_index()] = 3 * workgroup::thread_index() as u32;
    workgroup::barrier();
    out.store([0, 0], &Tile::<u32, 16, 8>::from_fn(|[i, j]| shared[i + j]));
}

async fn a_closure_may_read_what_other_threads_wrote(device: Device) -> Result<()> {
    let mut out = device.zeros(16 * 8)?;
    fill_from_shared_memory(out.tensor_mut([16, 8])).launch(Grid::workgroups(1))?;
    assert_eq!(out.read()?, Vec::from_iter((0..128).map(|k| 3 * (k / 8 + k % 8))));
    Ok(())
}

#[kernel]
fn oversized(#[constant] is_shared: bool, x: Tensor<f32, 2>, mut out: TensorMut<f32, 2>) {
    if is_shared {
        x.region::<4096, 32>([0, 0]).load_shared();
    } else {
        out.store([0, 0], &Tile::<f32, 256, 256>::splat(0.0)); // here: registers
    }
}

async fn a_tile_that_is_too_large_names_the_limit(device: Device) -> Result<()> {
    let (x, mut out) = (device.zeros(1)?, device.zeros(1)?);
    let mut launch = |is_shared| {
        oversized(is_shared, x.tensor([1, 1]), out.tensor_mut([1, 1])).launch(Grid::workgroups(1).of_size(32))
    };
    fails(launch(false), ErrorKind::Compile, &["2048 elements", "limit of 512", &line("registers")]);
    fails(launch(true), ErrorKind::Limit, &["shared memory", &device.limits().shared_bytes().to_string()]);
    Ok(())
}

async fn a_tensor_must_fit_its_slice(device: Device) -> Result<()> {
    let mut out = device.zeros::<u32>(100)?;
    let launch = |tensor| overlap(tensor).launch(Grid::workgroups(1));
    fails(
        launch(out.tensor_mut([11, 10])),
        ErrorKind::InvalidArgument,
        &["`out`", "[11, 10]", "100 elements"],
    );
    let launch = |tensor| overlap(tensor).launch(Grid::workgroups(1));
    fails(
        launch(out.tensor_mut([5, 10]).strides([9, 1])),
        ErrorKind::InvalidArgument,
        &["two elements one place"],
    );
    let launch = |tensor| overlap(tensor).launch(Grid::workgroups(1));
    fails(launch(out.tensor_mut([5, 10]).permute([1, 1])), ErrorKind::InvalidArgument, &["each axis once"]);
    Ok(())
}

async fn attention_checks_its_arguments(device: Device) -> Result<()> {
    let (x, mut out) = (device.zeros::<f32>(4096)?, device.zeros(4096)?);
    let mut attend = |q, k| Attention::new(x.tensor(q), x.tensor(k), x.tensor(k)).launch(out.tensor_mut(q));
    fails(
        attend([1, 3, 4, 8], [1, 2, 4, 8]),
        ErrorKind::InvalidArgument,
        &["3 heads", "whole groups", "misuse.rs"],
    );
    fails(
        attend([2, 2, 4, 8], [1, 2, 4, 8]),
        ErrorKind::InvalidArgument,
        &["`k` must have the shape [2, 2, 4, 8]"],
    );
    fails(attend([1, 1, 4, 257], [1, 1, 4, 257]), ErrorKind::Limit, &["257", "limit of 256"]);

    let (shape, lengths) = ([2, 1, 4, 8], device.upload(&[4, 5])?);
    Attention::new(x.tensor(shape), x.tensor(shape), x.tensor(shape))
        .lengths(&lengths)
        .launch(out.tensor_mut(shape))?;
    fails(out.read(), ErrorKind::Fault, &["sequence 1 has a length of 5, but there are 4 keys", "misuse.rs"]);
    Ok(())
}
