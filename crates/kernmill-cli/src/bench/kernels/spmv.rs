//! A sparse matrix in CSR form times a vector, with a thread for each row.

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;

use super::contest::{Contest, blocks, by_index};
use super::{Bench, Rows, near, row_starts};
use crate::Result;
use crate::bench::gradients::{array, measure};
use crate::bench::measure::Row;
use crate::bench::random;

#[device]
fn row_product(row: usize, starts: &[u32], columns: &[u32], values: &[f32], x: &[f32]) -> f32 {
    let mut sum = 0.0;
    for k in starts[row] as usize..starts[row + 1] as usize {
        sum += values[k] * x[columns[k] as usize];
    }
    sum
}

#[kernel]
fn spmv(starts: &[u32], columns: &[u32], values: &[f32], x: &[f32], y: &mut [f32]) {
    let row = thread::index();
    y[row] = row_product(row, starts, columns, values, x);
}

/// Where each row starts, and each entry's column.
fn pattern(bench: &Bench) -> (Vec<u32>, Vec<u32>) {
    let n = bench.size(1 << 20, 1 << 17);
    let mut rng = Rng::new(1, 0);
    let starts = row_starts(&mut rng, n, 8..40);
    let rows_of_entries = (0..n).flat_map(|row| (starts[row]..starts[row + 1]).map(move |_| row));
    let columns = Vec::from_iter(rows_of_entries.map(|row| near(&mut rng, row, 4096, n)));
    (starts, columns)
}

pub fn gradient(bench: &Bench) -> Result<Row> {
    let (starts, columns) = pattern(bench);
    let floats = [random(2, columns.len())?, random(3, starts.len() - 1)?];
    let [starts, columns] = [starts, columns].map(|indices| array(bench, &indices));
    measure(floats.map(|floats| array(bench, &floats)), |[values, x]| {
        let operation = Custom::new("spmv", (&starts, &columns, values, x), Output::new(x.shape())).pure();
        operation.compute(|(starts, columns, values, x), y| spmv(starts, columns, values, x, y).launch_each())
    })
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let (starts, columns) = pattern(bench);
    let n = starts.len() - 1;
    let values = random(2, columns.len())?;
    let x = random(3, n)?;
    let expected = &|row| row_product(row, &starts, &columns, &values, &x);
    let plain = &|output: &mut [_]| by_index(output, expected);
    let starts = &device.upload(&starts)?;
    let columns = &device.upload(&columns)?;
    let values = &device.upload(&values)?;
    let x = &device.upload(&x)?;
    Contest {
        name: "spmv",
        cuda_c: include_str!("spmv.cu"),
        opencl: include_str!("spmv.cl"),
        len: n,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|y| spmv(starts, columns, values, x, y).launch(n),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, y| unsafe { peer.call((starts, columns, values, x, y, n as i32)).launch(blocks(n)) },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(starts)?.input(columns)?.input(values)?.input(x)?.output(output)?.over(&[n], None)
        },
    }
    .run(bench)
}
