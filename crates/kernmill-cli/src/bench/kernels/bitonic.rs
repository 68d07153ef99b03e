//! A bitonic sort of each workgroup's keys, in shared memory. The host checks it by std's sort.

use kernmill::prelude::*;
use rayon::prelude::*;

use super::contest::{Contest, blocks};
use super::{Bench, Rows};
use crate::Result;

const THREADS: usize = 256;
const KEYS: usize = 2 * THREADS;

#[kernel(workgroup = THREADS)]
fn bitonic(keys: &[u32], sorted: &mut [u32]) {
    let tile = workgroup::shared::<[u32; KEYS]>();
    let t = workgroup::thread_index();
    let first = workgroup::index() * KEYS;
    tile[t] = keys[first + t];
    tile[t + THREADS] = keys[first + t + THREADS];
    let mut size = 2;
    while size <= KEYS {
        let mut stride = size / 2;
        while stride > 0 {
            workgroup::barrier();
            let low = 2 * t - (t & (stride - 1));
            let ascends = low & size == 0;
            if (tile[low] > tile[low + stride]) == ascends {
                tile.swap(low, low + stride);
            }
            stride /= 2;
        }
        size *= 2;
    }
    workgroup::barrier();
    sorted[first + t] = tile[t];
    sorted[first + t + THREADS] = tile[t + THREADS];
}

/// The same network, with a loop in place of the threads.
fn sort_by_network(tile: &mut [u32]) {
    for size in (1..=KEYS.ilog2()).map(|level| 1 << level) {
        for stride in (0..usize::ilog2(size)).rev().map(|level| 1 << level) {
            for t in 0..THREADS {
                let low = 2 * t - (t & (stride - 1));
                let [a, b] = [tile[low], tile[low + stride]];
                let ascends = low & size == 0;
                [tile[low], tile[low + stride]] = if (a > b) == ascends { [b, a] } else { [a, b] };
            }
        }
    }
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let n = bench.size(1 << 23, 1 << 17).next_multiple_of(KEYS);
    let mut rng = Rng::new(1, 0);
    let keys = Vec::from_iter((0..n).map(|_| rng.next_u32()));
    let expected = &|i: usize| *keys[i - i % KEYS..][..KEYS].to_vec().select_nth_unstable(i % KEYS).1;
    let plain = &|sorted: &mut [u32]| {
        sorted.par_chunks_mut(KEYS).zip(keys.par_chunks(KEYS)).for_each(|(tile, keys)| {
            tile.copy_from_slice(keys);
            sort_by_network(tile);
        });
    };
    let keys = &bench.device.upload(&keys)?;
    Contest {
        name: "bitonic",
        cuda_c: include_str!("bitonic.cu"),
        opencl: include_str!("bitonic.cl"),
        len: n,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|sorted| bitonic(keys, sorted).launch(Grid::workgroups(n / KEYS)),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, sorted| unsafe { peer.call((keys, sorted)).launch(blocks(n / 2)) },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe { peer.input(keys)?.output(output)?.over(&[n / 2], Some(THREADS)) },
    }
    .run(bench)
}
