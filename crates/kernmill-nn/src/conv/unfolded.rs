//! Convolution by storing the patches, some pixels at a time, and multiplying them as matrices.
//!
//! This serves `f32` and `f64`. The library's product splits an `f32` for the tensor cores, and has the CPU's own routine, and either
//! gains more than storing the patches costs.

use std::ops::Range;

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;

use super::patches::Patches;
use super::problem::Problem;
use crate::real::Real;

/// About how many elements of patches are stored at once.
const MOST_STORED: usize = 1 << 25;

/// `rows` is `[groups, pixels, patch]`.
#[kernel]
fn unfold<T: Real>(x: View<T, 2>, patches: Patches, first_pixel: usize, mut rows: ViewMut<T, 3>) {
    let [column, row, group] = thread::position();
    rows[[group, row, column]] =
        patches.locate(group, first_pixel + row, column).map_or(T::ZERO, |place| x[place]);
}

/// Each range of pixels, with its patches.
fn in_parts<T: Real>(problem: Problem, x: &Array<T>) -> impl Iterator<Item = (Range<usize>, Array<T>)> {
    let [batch, height, width, channels] = problem.input_shape();
    let patch = problem.taps() * problem.channels;
    let len = (MOST_STORED / (problem.groups * patch)).max(64);
    (0..problem.pixels()).step_by(len).map(move |first| {
        let pixels = first..problem.pixels().min(first + len);
        let shape = [problem.groups, pixels.len(), patch];
        let rows = Custom::new("unfold", x, Output::new(shape)).pure().compute(move |x, rows| {
            unfold(
                x.view([batch * height * width, channels]),
                Patches::new(problem, 1),
                first,
                rows.view_mut(shape),
            )
            .launch_each()
        });
        (pixels, rows)
    })
}

pub fn forward<T: Real>(problem: Problem, x: &Array<T>, weight: &Array<T>) -> Array<T> {
    let weight =
        weight.reshape([problem.groups, problem.filters, problem.taps() * problem.channels]).swap_axes(1, 2);
    let mut parts =
        Vec::from_iter(in_parts(problem, x).map(|(_, rows)| rows.matmul(&weight).swap_axes(0, 1)));
    let whole = if parts.len() == 1 { parts.remove(0) } else { Array::concatenate(x.device(), parts, 0) };
    whole.reshape(problem.output_shape())
}

pub fn weight_gradient<T: Real>(problem: Problem, x: &Array<T>, seed: &Array<T>) -> Array<T> {
    let seed = seed.reshape([problem.pixels(), problem.groups, problem.filters]).permute([1, 2, 0]);
    let mut parts =
        Vec::from_iter(in_parts(problem, x).map(|(pixels, rows)| seed.slice_axis(2, pixels).matmul(&rows)));
    let whole =
        if parts.len() == 1 { parts.remove(0) } else { Array::stack(x.device(), parts, 0).sum_axis(0) };
    whole.reshape(problem.weight_shape())
}
