//! The widest step of a breadth-first search: each vertex of the frontier marks its unseen neighbours.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use kernmill::prelude::*;
use rayon::prelude::*;

use super::contest::{Answer, Contest, blocks};
use super::{Bench, Rows, below, row_starts};
use crate::Result;

const UNSEEN: u32 = u32::UNWRITTEN;

#[device]
fn visit(vertex: usize, starts: &[u32], edges: &[u32], depths: &[u32], mut reach: impl FnMut(usize)) {
    for edge in starts[vertex]..starts[vertex + 1] {
        let neighbour = edges[edge as usize] as usize;
        if depths[neighbour] == UNSEEN {
            reach(neighbour);
        }
    }
}

#[kernel]
fn bfs(frontier: &[u32], starts: &[u32], edges: &[u32], depths: &[u32], next: &[Atomic<u32>]) {
    let vertex = frontier[thread::index()] as usize;
    let depth = depths[vertex] + 1;
    visit(vertex, starts, edges, depths, |neighbour| next[neighbour].store(depth));
}

/// The depth of each vertex from the first, and the vertices at each depth.
fn search(starts: &[u32], edges: &[u32]) -> (Vec<u32>, Vec<Vec<u32>>) {
    let mut depths = vec![UNSEEN; starts.len() - 1];
    let mut frontiers = vec![];
    let mut frontier = vec![0];
    while !frontier.is_empty() {
        frontier.iter().for_each(|&vertex| depths[vertex as usize] = frontiers.len() as u32);
        let mut is_reached = vec![false; depths.len()];
        for &vertex in &frontier {
            visit(vertex as usize, starts, edges, &depths, |neighbour| is_reached[neighbour] = true);
        }
        frontiers.push(frontier);
        frontier = (0..depths.len() as u32).filter(|&vertex| is_reached[vertex as usize]).collect();
    }
    (depths, frontiers)
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let n = bench.size(1 << 21, 1 << 19);
    let mut rng = Rng::new(1, 0);
    let starts = row_starts(&mut rng, n, 2..12);
    let edges = Vec::from_iter((0..starts[n]).map(|_| below(&mut rng, n)));
    let (depths, frontiers) = search(&starts, &edges);
    let widest = (0..frontiers.len()).max_by_key(|&depth| frontiers[depth].len()).unwrap_or(0) as u32;
    let so_far = Vec::from_iter(depths.iter().map(|&depth| if depth <= widest { depth } else { UNSEEN }));
    let expected = &|vertex: usize| if depths[vertex] == widest + 1 { widest + 1 } else { UNSEEN };
    let plain = &|next: &mut [u32]| {
        // SAFETY: an atomic has the layout of its integer, and the borrow is exclusive.
        let next = unsafe { &*(std::ptr::from_mut(next) as *const [AtomicU32]) };
        frontiers[widest as usize].par_iter().for_each(|&vertex| {
            let depth = so_far[vertex as usize] + 1;
            visit(vertex as usize, &starts, &edges, &so_far, |neighbour| {
                next[neighbour].store(depth, Relaxed)
            });
        });
    };
    let frontier = &device.upload(&frontiers[widest as usize])?;
    let starts = &device.upload(&starts)?;
    let edges = &device.upload(&edges)?;
    let depths = &device.upload(&so_far)?;
    let width = frontier.len();
    Contest {
        name: "bfs",
        cuda_c: include_str!("bfs.cu"),
        opencl: include_str!("bfs.cl"),
        len: n,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|next| bfs(frontier, starts, edges, depths, next).launch(width),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, next| unsafe {
            peer.call((frontier, starts, edges, depths, next, width as i32)).launch(blocks(width))
        },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(frontier)?
                .input(starts)?
                .input(edges)?
                .input(depths)?
                .output(output)?
                .over(&[width], None)
        },
    }
    .run(bench)
}
