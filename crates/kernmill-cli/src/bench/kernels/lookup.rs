//! Interpolates in a sorted table that it finds its place in by bisection, as XSBench does.

use kernmill::prelude::*;

use super::contest::{Contest, blocks, by_index};
use super::{Bench, Rows};
use crate::Result;
use crate::bench::random;

#[device]
fn interpolate(key: f32, keys: &[f32], values: &[f32]) -> f32 {
    let mut low = 0;
    let mut high = keys.len() - 1;
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        if keys[middle] > key {
            high = middle;
        } else {
            low = middle;
        }
    }
    let share = (key - keys[low]) / (keys[high] - keys[low]);
    values[low] + (values[high] - values[low]) * share
}

#[kernel]
fn lookup(queries: &[f32], keys: &[f32], values: &[f32], out: &mut [f32]) {
    let i = thread::index();
    out[i] = interpolate(queries[i], keys, values);
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let n = bench.size(1 << 23, 1 << 18);
    let queries = random(1, n)?;
    let mut keys = [random(2, n.min(1 << 14))?, vec![-2.0, 2.0]].concat();
    keys.sort_by(f32::total_cmp);
    let values = random(3, keys.len())?;
    let expected = &|i: usize| interpolate(queries[i], &keys, &values);
    let plain = &|output: &mut [_]| by_index(output, expected);
    let queries = &device.upload(&queries)?;
    let keys = &device.upload(&keys)?;
    let values = &device.upload(&values)?;
    Contest {
        name: "lookup",
        cuda_c: include_str!("lookup.cu"),
        opencl: include_str!("lookup.cl"),
        len: n,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|out| lookup(queries, keys, values, out).launch(n),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, out| unsafe {
            peer.call((queries, keys, values, out, n as i32, keys.len() as i32)).launch(blocks(n))
        },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(queries)?.input(keys)?.input(values)?.output(output)?.int(keys.len())?.over(&[n], None)
        },
    }
    .run(bench)
}
