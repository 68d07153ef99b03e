//! Convolution in which each filter sees one channel. It has too little arithmetic for tensor cores, and is bound by memory.

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;

use super::problem::{Problem, regrouped};
use crate::real::{Real, Wide};

/// A thread takes so many channels, and so many neighbours in a row of the output, which share their loads.
const LANES: usize = 4;
const STRIP: usize = 4;
/// A strip's places in the input are unrolled, so there may be only so many.
const WIDEST_STRIP: usize = 64;

/// What is compiled in about the windows, along the height and the width.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Window {
    taps: [u32; 2],
    stride: [u32; 2],
    dilation: [u32; 2],
}

impl Window {
    fn of(Problem { slides, .. }: Problem) -> Self {
        Self {
            taps: slides.map(|slide| slide.taps as u32),
            stride: slides.map(|slide| slide.stride as u32),
            dilation: slides.map(|slide| slide.dilation as u32),
        }
    }
}

#[device]
impl Window {
    /// One that is before the start wraps, and so is beyond the end.
    fn place(self, axis: usize, first: [i32; 2], window: usize, offset: u32) -> usize {
        (window as u32).wrapping_mul(self.stride[axis]).wrapping_add(first[axis] as u32).wrapping_add(offset)
            as usize
    }
}

#[device]
fn plus_products<T: Real>(sums: [Wide<T>; LANES], a: [T; LANES], b: [T; LANES]) -> [Wide<T>; LANES] {
    std::array::from_fn(|lane| a[lane].cast::<Wide<T>>().mul_add(b[lane].cast::<Wide<T>>(), sums[lane]))
}

/// Images are `[batch * height, width, channels / LANES]`, and `heights` are those of `x` and `y`.
#[kernel]
fn convolve_depthwise<T: Real>(
    x: View<[T; LANES], 3>,
    weight: View<[T; LANES], 3>,
    heights: [u32; 2],
    first: [i32; 2],
    #[constant] window: Window,
    mut y: ViewMut<[T; LANES], 3>,
) {
    let [lanes, strip, line] = thread::position();
    let (image, row) = (line / heights[1].max(1) as usize, line % heights[1].max(1) as usize);
    let mut sums = [[0.cast::<Wide<T>>(); LANES]; STRIP];
    for tap_row in 0..window.taps[0] {
        let from_row = window.place(0, first, row, tap_row * window.dilation[0]);
        #[unroll]
        for offset in 0..(STRIP as u32 - 1) * window.stride[1] + (window.taps[1] - 1) * window.dilation[1] + 1
        {
            let from_column = window.place(1, first, STRIP * strip, offset);
            let is_within = (from_row < heights[0] as usize) & (from_column < x.shape()[1]);
            let values = if is_within {
                x[[image * heights[0] as usize + from_row, from_column, lanes]]
            } else {
                [T::ZERO; LANES]
            };
            #[unroll]
            for own in 0..STRIP as u32 {
                let in_window = offset.wrapping_sub(own * window.stride[1]);
                if in_window % window.dilation[1] == 0 && in_window / window.dilation[1] < window.taps[1] {
                    let weights =
                        weight[[tap_row as usize, (in_window / window.dilation[1]) as usize, lanes]];
                    sums[own as usize] = plus_products(sums[own as usize], values, weights);
                }
            }
        }
    }
    #[unroll]
    for own in 0..STRIP as u32 {
        let column = STRIP * strip + own as usize;
        if column < y.shape()[1] {
            y[[line, column, lanes]] = sums[own as usize].map(|sum| sum.cast::<T>());
        }
    }
}

/// A thread adds up one tap over one line of the output. `sums` is `[batch * height, taps, channels / LANES]`.
#[kernel]
fn correlate_depthwise<T: Real>(
    x: View<[T; LANES], 3>,
    seed: View<[T; LANES], 3>,
    heights: [u32; 2],
    first: [i32; 2],
    #[constant] window: Window,
    mut sums: ViewMut<[Wide<T>; LANES], 3>,
) {
    let [lanes, tap, line] = thread::position();
    let (image, row) = (line / heights[1].max(1) as usize, line % heights[1].max(1) as usize);
    let from_row = window.place(0, first, row, tap as u32 / window.taps[1] * window.dilation[0]);
    let mut sum = [0.cast::<Wide<T>>(); LANES];
    for column in 0..seed.shape()[1] {
        let from_column = window.place(1, first, column, tap as u32 % window.taps[1] * window.dilation[1]);
        if (from_row < heights[0] as usize) & (from_column < x.shape()[1]) {
            sum = plus_products(
                sum,
                x[[image * heights[0] as usize + from_row, from_column, lanes]],
                seed[[line, column, lanes]],
            );
        }
    }
    sums[[line, tap, lanes]] = sum;
}

pub fn suits(problem: Problem) -> bool {
    let across = problem.slides[1];
    problem.channels == 1 && problem.groups > 1 && (STRIP - 1) * across.stride + across.span() <= WIDEST_STRIP
}

/// The arguments that the two kernels share.
#[derive(Clone, Copy)]
struct Layout {
    /// There is one for each filter, and those are padded to whole lanes.
    channels: usize,
    input: [usize; 3],
    output: [usize; 3],
    heights: [u32; 2],
    first: [i32; 2],
}

impl Layout {
    fn of(Problem { batch, slides: slides @ [down, across], groups, filters, .. }: Problem) -> Self {
        let channels = (groups * filters).next_multiple_of(LANES);
        Self {
            channels,
            input: [batch * down.input, across.input, channels / LANES],
            output: [batch * down.output, across.output, channels / LANES],
            heights: [down.input as u32, down.output as u32],
            first: slides.map(|slide| slide.first as i32),
        }
    }

    /// `x` with each channel repeated for each of its filters.
    fn repeated<T: Real>(self, problem: Problem, x: &Array<T>) -> Array<T> {
        let shape = [self.input[0] * self.input[1], problem.groups, problem.filters];
        let repeated =
            x.reshape([shape[0], shape[1], 1]).broadcast_to(shape).reshape([shape[0], shape[1] * shape[2]]);
        regrouped(&repeated, 1, shape[1] * shape[2], self.channels)
    }
}

pub fn forward<T: Real>(problem: Problem, x: &Array<T>, weight: &Array<T>) -> Array<T> {
    let layout @ Layout { channels, input, output, heights, first } = Layout::of(problem);
    let [count, tap_rows, tap_columns, _] = problem.weight_shape();
    let weight = regrouped(&weight.reshape([count, problem.taps()]).transpose(), 1, count, channels);
    let shape = Problem { groups: channels, filters: 1, ..problem }.output_shape();
    let inputs = (&layout.repeated(problem, x), &weight);
    let y = Custom::new("conv", inputs, Output::<T>::new(shape)).pure().compute(move |(x, weight), y| {
        let (x, weight, mut y) = (x.reinterpret(), weight.reinterpret(), y.reinterpret_mut());
        let weight = weight.view([tap_rows, tap_columns, channels / LANES]);
        let grid = [channels / LANES, output[1].div_ceil(STRIP), output[0]];
        convolve_depthwise::<T>(
            x.view(input),
            weight,
            heights,
            first,
            Window::of(problem),
            y.view_mut(output),
        )
        .launch(grid)
    });
    regrouped(&y, 1, channels, count)
}

pub fn weight_gradient<T: Real>(problem: Problem, x: &Array<T>, seed: &Array<T>) -> Array<T> {
    let layout @ Layout { channels, input, output, heights, first } = Layout::of(problem);
    let count = problem.weight_shape()[0];
    let inputs = (&layout.repeated(problem, x), &regrouped(seed, 1, count, channels));
    let sums = Output::<Wide<T>>::new([output[0], problem.taps(), channels]);
    let sums = Custom::new("conv", inputs, sums).pure().compute(move |(x, seed), sums| {
        let (x, seed, mut sums) = (x.reinterpret(), seed.reinterpret(), sums.reinterpret_mut());
        let sums = sums.view_mut([output[0], problem.taps(), channels / LANES]);
        correlate_depthwise::<T>(x.view(input), seed.view(output), heights, first, Window::of(problem), sums)
            .launch_each()
    });
    sums.sum_axis(0).cast().slice((.., ..count)).transpose().reshape(problem.weight_shape())
}
