//! The three products of a convolution. Each is linear in both of its sides, and has the other two for its gradients.
//!
//! Images are `[batch, height, width, channels]` here, and filters are `[filters, height, width, channels]`.

use kernmill::array::with_backward;
use kernmill::prelude::*;

use super::{depthwise, implicit, unfolded};
use crate::images::Slide;
use crate::real::Real;

#[derive(Clone, Copy)]
pub struct Problem {
    pub batch: usize,
    /// Along the height, and the width.
    pub slides: [Slide; 2],
    pub groups: usize,
    /// These two are of one group.
    pub channels: usize,
    pub filters: usize,
}

impl Problem {
    pub fn input_shape(self) -> [usize; 4] {
        [self.batch, self.slides[0].input, self.slides[1].input, self.groups * self.channels]
    }

    pub fn output_shape(self) -> [usize; 4] {
        [self.batch, self.slides[0].output, self.slides[1].output, self.groups * self.filters]
    }

    pub fn weight_shape(self) -> [usize; 4] {
        [self.groups * self.filters, self.slides[0].taps, self.slides[1].taps, self.channels]
    }

    /// Those of the output.
    pub fn pixels(self) -> usize {
        self.batch * self.slides[0].output * self.slides[1].output
    }

    pub fn taps(self) -> usize {
        self.slides[0].taps * self.slides[1].taps
    }

    pub fn forward<T: Real>(self, x: &Array<T>, weight: &Array<T>) -> Array<T> {
        if self.batch == 0 {
            return Array::zeros(x.device(), self.output_shape());
        }
        if let Some(pixels) = self.pointwise_input(x) {
            let weight = weight.reshape([self.filters, self.channels]).transpose();
            return pixels
                .reshape([self.pixels(), self.channels])
                .matmul(&weight)
                .reshape(self.output_shape());
        }
        let y = if depthwise::suits(self) {
            depthwise::forward(self, x, weight)
        } else if const { size_of::<T>() == 2 } && implicit::suits(self) {
            implicit::forward(self, x, weight)
        } else {
            unfolded::forward(self, x, weight)
        };
        with_backward("conv", &[x.clone(), weight.clone()], y, move |[x, weight], _, seed| {
            [self.transposed(seed, weight), self.weight_gradient(x, seed)]
        })
    }

    /// If each window is one pixel of the input, those pixels. The convolution is then a plain product, with an epilogue.
    fn pointwise_input<T: Real>(self, x: &Array<T>) -> Option<Array<T>> {
        let [rows, columns] = self.slides.map(|Slide { input, output, taps, stride, first, .. }| {
            let first = usize::try_from(first).ok()?;
            let end = first + (output - 1) * stride + 1;
            (taps == 1 && end <= input).then_some(Step(first..end, stride as isize))
        });
        Some(x.slice((.., rows?, columns?))).filter(|_| self.groups == 1)
    }

    fn weight_gradient<T: Real>(self, x: &Array<T>, seed: &Array<T>) -> Array<T> {
        let gradient = if depthwise::suits(self) {
            depthwise::weight_gradient(self, x, seed)
        } else if const { size_of::<T>() == 2 } && implicit::suits(self) {
            implicit::weight_gradient(self, x, seed)
        } else {
            unfolded::weight_gradient(self, x, seed)
        };
        with_backward("conv", &[x.clone(), seed.clone()], gradient, move |[x, seed], _, weight| {
            [self.transposed(seed, weight), self.forward(x, weight)]
        })
    }

    /// Takes an array of the output's shape to one of the input's.
    ///
    /// The pixels of one *phase*, whose places leave one remainder by the stride, are all reached by the same few taps. So each
    /// phase is a convolution with those taps and no stride, and nothing is multiplied by zeros between them.
    pub fn transposed<T: Real>(self, y: &Array<T>, weight: &Array<T>) -> Array<T> {
        let Self { batch, slides: [down, across], groups, channels, filters } = self;
        let device = y.device();
        let swapped = weight.reshape([groups, filters, down.taps, across.taps, channels]).swap_axes(1, 4);
        let [rows, columns] = self.slides.map(|slide| slide.input.div_ceil(slide.stride));
        let phase = |row: usize, column: usize| {
            let Some((row, column)) = Phase::of(down, row).zip(Phase::of(across, column)) else {
                return Array::zeros(device, [batch, rows, columns, groups * channels]);
            };
            let problem =
                Self { slides: [row.slide, column.slide], channels: filters, filters: channels, ..self };
            problem
                .forward(y, &swapped.slice((.., .., row.taps, column.taps)).reshape(problem.weight_shape()))
        };
        let interleaved = |mut phases: Vec<Array<T>>, axis| {
            if phases.len() == 1 { phases.remove(0) } else { Array::stack(device, phases, axis) }
        };
        let [row_phases, column_phases] = self.slides.map(|slide| slide.stride.min(slide.input));
        let row_of_phases =
            |row| interleaved((0..column_phases).map(|column| phase(row, column)).collect(), 3);
        let whole = interleaved((0..row_phases).map(row_of_phases).collect(), 2);
        whole.reshape([batch, rows * row_phases, columns * column_phases, groups * channels]).slice((
            ..,
            ..down.input,
            ..across.input,
        ))
    }
}

/// One phase of a transposed convolution, along one axis.
struct Phase {
    slide: Slide,
    /// Those that reach it, from the last to the first.
    taps: Step<std::ops::Range<usize>>,
}

impl Phase {
    /// `None` if no tap reaches it.
    fn of(forward: Slide, remainder: usize) -> Option<Self> {
        let stride = forward.stride as isize;
        let distance = |tap: usize| remainder as isize - forward.first - (tap * forward.dilation) as isize;
        let taps = Vec::from_iter((0..forward.taps).filter(|&tap| distance(tap) % stride == 0));
        let (&first, &last) = taps.first().zip(taps.last())?;
        let spacing = taps.get(1).map(|second| second - first);
        let slide = Slide {
            input: forward.output,
            output: forward.input.div_ceil(forward.stride),
            taps: taps.len(),
            stride: 1,
            dilation: spacing.map_or(1, |spacing| spacing * forward.dilation / forward.stride),
            first: distance(last) / stride,
        };
        Some(Self { slide, taps: Step(first..last + 1, -(spacing.unwrap_or(1) as isize)) })
    }
}

/// `x`, whose last axis is so many `groups` of `len`, with each of those cut or padded with zeros to `new_len`.
pub fn regrouped<T: Real>(x: &Array<T>, groups: usize, len: usize, new_len: usize) -> Array<T> {
    if len == new_len || x.check().is_err() {
        return x.clone();
    }
    let grouped = x.reshape([x.len() / len, len]);
    let resized = if new_len < len {
        grouped.slice((.., ..new_len))
    } else {
        grouped.pad([(0, 0), (0, new_len - len)], T::ZERO)
    };
    resized.reshape([&x.shape()[..x.rank() - 1], &[groups * new_len]].concat())
}
