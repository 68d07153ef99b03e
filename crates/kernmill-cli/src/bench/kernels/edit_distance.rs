//! A dynamic programme: the edit distance from one query to each word of a dictionary, with a row of the table in each
//! thread.

use kernmill::prelude::*;

use super::contest::{Contest, blocks, by_index};
use super::{Bench, Rows, below, row_starts};
use crate::Result;

const LONGEST_QUERY: usize = 63;

#[device]
fn distance(i: usize, letters: &[u8], starts: &[u32], query: &[u8]) -> u32 {
    let word = &letters[starts[i] as usize..starts[i + 1] as usize];
    let mut row: [u32; LONGEST_QUERY + 1] = std::array::from_fn(|j| j as u32);
    for (done, &letter) in word.iter().enumerate() {
        let mut diagonal = row[0];
        let mut left = done as u32 + 1;
        row[0] = left;
        for j in 0..query.len() {
            let above = row[j + 1];
            left = (diagonal + u32::from(query[j] != letter)).min(above.min(left) + 1);
            row[j + 1] = left;
            diagonal = above;
        }
    }
    row[query.len()]
}

#[kernel]
fn edit_distance(letters: &[u8], starts: &[u32], query: &[u8], distances: &mut [u32]) {
    let i = thread::index();
    distances[i] = distance(i, letters, starts, query);
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let n = bench.size(1 << 19, 1 << 12);
    let mut rng = Rng::new(1, 0);
    let starts = row_starts(&mut rng, n, 24..40);
    let mut text = |len| Vec::from_iter((0..len).map(|_| b"ACGT"[below(&mut rng, 4) as usize]));
    let letters = text(starts[n]);
    let query = text(37);
    let expected = &|i| distance(i, &letters, &starts, &query);
    let plain = &|output: &mut [_]| by_index(output, expected);
    let letters = &device.upload(&letters)?;
    let starts = &device.upload(&starts)?;
    let query = &device.upload(&query)?;
    Contest {
        name: "edit_distance",
        cuda_c: include_str!("edit_distance.cu"),
        opencl: include_str!("edit_distance.cl"),
        len: n,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|distances| edit_distance(letters, starts, query, distances).launch(n),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, distances| unsafe {
            peer.call((letters, starts, query, distances, n as i32, query.len() as i32)).launch(blocks(n))
        },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(letters)?
                .input(starts)?
                .input(query)?
                .output(output)?
                .int(query.len())?
                .over(&[n], None)
        },
    }
    .run(bench)
}
