//! The nearest centre to each point, as in k-means, by iterators.

use kernmill::prelude::*;

use super::contest::{Contest, blocks, by_index};
use super::{Bench, Rows, points};
use crate::Result;

type Point = [f32; 8];

#[device]
fn nearest(point: Point, centres: &[Point]) -> u32 {
    let distance = |centre: &Point| point.iter().zip(centre).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
    let closer = |best: (usize, f32), next: (usize, f32)| if next.1 < best.1 { next } else { best };
    centres.iter().map(distance).enumerate().fold((0, f32::MAX), closer).0 as u32
}

#[kernel]
fn kmeans(points: &[Point], centres: &[Point], labels: &mut [u32]) {
    let i = thread::index();
    labels[i] = nearest(points[i], centres);
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let n = bench.size(1 << 20, 1 << 15);
    let count = n.min(250);
    let centres = points(1, count)?;
    let points = points(2, n)?;
    let expected = &|i: usize| nearest(points[i], &centres);
    let plain = &|output: &mut [_]| by_index(output, expected);
    let points = &device.upload(&points)?;
    let centres = &device.upload(&centres)?;
    Contest {
        name: "kmeans",
        cuda_c: include_str!("kmeans.cu"),
        opencl: include_str!("kmeans.cl"),
        len: n,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|labels| kmeans(points, centres, labels).launch(n),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, labels| unsafe {
            peer.call((points, centres, labels, n as i32, count as i32)).launch(blocks(n))
        },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(points)?.input(centres)?.output(output)?.int(count)?.over(&[n], None)
        },
    }
    .run(bench)
}
