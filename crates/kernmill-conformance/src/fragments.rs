//! Fragments of matrices, against loops on the host.

use kernmill::fragment::{self, Factor, Left, Panel, Right, Sums};
use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, has, marked, sentinel, sweep};

cases![
    narrow_and_single_products_in_each_orientation,
    double_products_in_each_orientation if has(Feature::F64),
    a_block_outside_its_panel_is_a_fault,
    every_thread_must_take_part,
];

/// `x` is 32 by 32. Team `t` makes twice the product of the blocks `[0, t]` and `[1, last]`.
#[kernel(workgroup = 64)]
fn products<T: Factor>(
    x: &[[T; 4]],
    #[constant] transposed: [bool; 2],
    last: usize,
    out: &mut [[T::Sum; 4]],
) {
    let (mut factors, mut results, t) = (Panel::new([2, 2]), Panel::new([2, 1]), workgroup::thread_index());
    for k in (t..256).step_by(64) {
        factors.write([k / 8, k % 8], x[k]);
    }
    workgroup::barrier();
    let (own, mut sums) = ([0, fragment::team()], Sums::zero());
    let left = if transposed[0] { Left::load_transposed(&factors, own) } else { Left::load(&factors, own) };
    let right = match transposed[1] {
        true => Right::load_transposed(&factors, [1, last]),
        false => Right::load(&factors, [1, last]), // here: block
    };
    sums.add_product(&left, &right);
    let once = sums;
    if last == 1 {
        sums.add(&once);
    }
    sums.store(&mut results, [fragment::team(), 0]);
    workgroup::barrier();
    for k in (t..128).step_by(64) {
        out[k] = results.read([k / 4, k % 4]);
    }
}

async fn in_each_orientation<T: Factor>(device: &Device) -> Result<()> {
    let element =
        |row: usize, column: usize| ((row * 37 + column * column * 11 + row * column) % 19) as i32 - 9;
    let x =
        Vec::from_iter((0..256).map(|k| std::array::from_fn(|j| element(k / 8, k % 8 * 4 + j).cast::<T>())));
    for transposed in sweep(device, [[false, false], [false, true], [true, false], [true, true]]) {
        let mut out = sentinel(device, 128)?;
        products(&device.upload(&x)?, transposed, 1, &mut out).launch(Grid::workgroups(1))?;
        let expected = (0..512).map(|at| {
            let (team, i, j) = (at / 256, at / 16 % 16, at % 16);
            let left = |k| if transposed[0] { element(k, 16 * team + i) } else { element(i, 16 * team + k) };
            let right = |k| if transposed[1] { element(16 + j, 16 + k) } else { element(16 + k, 16 + j) };
            (0..16).map(|k| 2 * left(k) * right(k)).sum::<i32>().cast::<T::Sum>()
        });
        assert_eq!(out.read_async().await?.concat(), Vec::from_iter(expected), "{transposed:?}");
    }
    Ok(())
}

async fn narrow_and_single_products_in_each_orientation(device: Device) -> Result<()> {
    in_each_orientation::<f16>(&device).await?;
    in_each_orientation::<bf16>(&device).await?;
    in_each_orientation::<f32>(&device).await
}

async fn double_products_in_each_orientation(device: Device) -> Result<()> {
    in_each_orientation::<f64>(&device).await
}

async fn a_block_outside_its_panel_is_a_fault(device: Device) -> Result<()> {
    let mut out = device.zeros(128)?;
    products::<f16>(&device.zeros(256)?, [false; 2], 1 << 20, &mut out).launch(Grid::workgroups(1))?;
    let line = marked("fragments.rs", include_str!("fragments.rs"), "block");
    fails(out.read_async().await, ErrorKind::Fault, &["2 by 2 blocks, but the block is [1, 1048576]", &line]);
    Ok(())
}

#[kernel]
fn by_some(threads: usize, out: &mut [[f32; 4]]) {
    let mut panel = Panel::new([1, 1]);
    if workgroup::thread_index() < threads {
        Sums::<f16>::zero().store(&mut panel, [0, 0]); // here: apart
    }
    out[0] = panel.read([0, 0]);
}

#[kernel]
fn reading(out: &mut [[f32; 4]]) {
    out[workgroup::thread_index()] = Panel::new([1, 1]).read([0, 0]);
}

async fn every_thread_must_take_part(device: Device) -> Result<()> {
    let (mut out, line) = (device.zeros(40)?, marked("fragments.rs", include_str!("fragments.rs"), "apart"));
    fails(
        by_some(5, &mut out).launch(Grid::workgroups(1).of_size(32)),
        ErrorKind::Compile,
        &["fragments together", &line],
    );
    reading(&mut out).launch(Grid::workgroups(1).of_size(40))?;
    fails(out.read_async().await, ErrorKind::Fault, &["whole teams of 32"]);
    Ok(())
}
