//! Pooling: the greatest or the mean of each window.

use kernmill::array::{Custom, Output, with_backward};
use kernmill::prelude::*;

use crate::images::{Sides, Slide, as_images, dims, validate_pixels};
use crate::real::{Real, Wide};
use crate::resample::{Stencils, resampled};

/// The windows of a pooling. By default they lie side by side, with no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pool {
    size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
    rounds_up: bool,
    counts_padding: bool,
}

impl Pool {
    /// Windows of this size.
    pub fn new(size: impl Sides) -> Self {
        let size = size.sides();
        Self { size, stride: size, padding: [0; 2], dilation: [1; 2], rounds_up: false, counts_padding: true }
    }

    /// How far apart they are.
    pub fn stride(self, stride: impl Sides) -> Self {
        Self { stride: stride.sides(), ..self }
    }

    /// How far they reach beyond each edge, which is at most half their size.
    pub fn padding(self, padding: impl Sides) -> Self {
        Self { padding: padding.sides(), ..self }
    }

    /// How far apart the places of one window are. It is only for the greatest.
    pub fn dilation(self, dilation: impl Sides) -> Self {
        Self { dilation: dilation.sides(), ..self }
    }

    /// Keeps a last window that passes the padding's end, as PyTorch's `ceil_mode`.
    pub fn ceil_mode(self) -> Self {
        Self { rounds_up: true, ..self }
    }

    /// Leaves the padding out of a mean, as PyTorch's `count_include_pad=False`.
    pub fn exclude_padding(self) -> Self {
        Self { counts_padding: false, ..self }
    }

    fn slides(self, spatial_axes: usize, sides: [usize; 2]) -> Result<[Slide; 2], String> {
        let slide = |axis: usize| {
            let (padding, stride) = (self.padding[axis], self.stride[axis]);
            if padding > self.size[axis] / 2 {
                return Err(format!(
                    "the padding {padding} must be at most half of the window's {}",
                    self.size[axis]
                ));
            }
            let spare = if self.rounds_up { stride.saturating_sub(1) } else { 0 };
            let slide = Slide::new(
                sides[axis],
                self.size[axis],
                stride,
                self.dilation[axis],
                [padding, padding.saturating_add(spare)],
            )?;
            // No window starts in the padding at the end.
            Ok(Slide { output: slide.output.min((sides[axis] + padding).div_ceil(stride)), ..slide })
        };
        match spatial_axes {
            2 => Ok([slide(0)?, slide(1)?]),
            _ if [self.size, self.stride, self.padding, self.dilation].iter().all(|[a, b]| a == b) => {
                Ok([Slide::FLAT, slide(1)?])
            }
            _ => Err("along one axis, each option must be one number".into()),
        }
    }
}

/// The greatest of each window of `x`, which is `[batch, channels, height, width]`, or NaN if there is one. Among equals, the
/// gradient goes to the first.
#[track_caller]
pub fn max_pool2d<T: Real>(x: &Array<T>, options: Pool) -> Array<T> {
    Array::operation("max_pool2d", x, || max_pool(x, options, 2))
}

/// As [`max_pool2d`], for `[batch, channels, length]`.
#[track_caller]
pub fn max_pool1d<T: Real>(x: &Array<T>, options: Pool) -> Array<T> {
    Array::operation("max_pool1d", x, || max_pool(x, options, 1))
}

/// The mean of each window of `x`, which is `[batch, channels, height, width]`.
#[track_caller]
pub fn avg_pool2d<T: Real>(x: &Array<T>, options: Pool) -> Array<T> {
    Array::operation("avg_pool2d", x, || avg_pool(x, options, 2))
}

/// As [`avg_pool2d`], for `[batch, channels, length]`.
#[track_caller]
pub fn avg_pool1d<T: Real>(x: &Array<T>, options: Pool) -> Array<T> {
    Array::operation("avg_pool1d", x, || avg_pool(x, options, 1))
}

/// The means of windows that cut each image of `x` into so many rows and columns.
#[track_caller]
pub fn adaptive_avg_pool2d<T: Real>(x: &Array<T>, size: impl Sides) -> Array<T> {
    let size = size.sides();
    Array::operation("adaptive_avg_pool2d", x, || {
        as_images(x, 2, |images, [batch, sides @ .., _]| {
            if sides.contains(&0) {
                return Err("its sides must be at least 1".into());
            }
            validate_pixels(&[batch, size[0], size[1]])?;
            if size == [1, 1] {
                return Ok(images.mean_axis(Keep([1, 2])));
            }
            let stencils = [0, 1].map(|axis| {
                let (input, output) = (sides[axis], size[axis]);
                Stencils::new(input, output, |place| {
                    let window = place * input / output..((place + 1) * input).div_ceil(output);
                    window.clone().map(move |source| (source, (window.len() as f64).recip()))
                })
            });
            Ok(resampled(images, stencils))
        })
    })
}

fn avg_pool<T: Real>(x: &Array<T>, options: Pool, spatial_axes: usize) -> Result<Array<T>, String> {
    if options.dilation != [1; 2] {
        return Err("only the greatest is taken with a dilation".into());
    }
    as_images(x, spatial_axes, |images, [_, sides @ .., _]| {
        let stencils = options.slides(spatial_axes, sides)?.map(
            |Slide { input, output, taps, stride, first, .. }| {
                Stencils::new(input, output, |place| {
                    let start = (place * stride) as isize + first;
                    let padded = start..(start + taps as isize).min(input as isize - first);
                    let window = start.max(0) as usize..input.min(padded.end as usize);
                    let count = if options.counts_padding { padded.len() } else { window.len() };
                    window.map(move |source| (source, (count as f64).recip()))
                })
            },
        );
        Ok(resampled(images, stencils))
    })
}

/// The windows along one axis, as a kernel takes them.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Windows {
    taps: i32,
    stride: i32,
    dilation: i32,
    first: i32,
}

#[device]
impl Windows {
    /// One that is before the start wraps, and so is beyond the end.
    fn place(self, window: usize, tap: i32) -> usize {
        (window as i32 * self.stride + self.first + tap * self.dilation) as u32 as usize
    }

    /// Those of so many `windows` whose span has this `place`.
    fn around(self, place: usize, windows: usize) -> std::ops::Range<usize> {
        let (distance, stride) = ((place as i32 - self.first) as u32, self.stride as u32);
        let start = distance.saturating_sub(((self.taps - 1) * self.dilation) as u32).div_ceil(stride);
        start as usize..windows.min((distance / stride + 1) as usize)
    }
}

/// Images are `[batch * height, width, channels / N]`, and `heights` are those of the input and the output. `sources` gets the
/// number of each greatest pixel within its image.
#[kernel]
fn pool_greatest<T: Real, const N: usize>(
    x: View<[T; N], 3>,
    heights: [usize; 2],
    #[constant] [down, across]: [Windows; 2],
    mut y: ViewMut<[T; N], 3>,
    mut sources: ViewMut<[u32; N], 3>,
) {
    let [lanes, column, line] = thread::position();
    let (image, row) = (line / heights[1].max(1), line % heights[1].max(1));
    let (mut best, mut source) = ([T::NEG_INFINITY; N], [u32::MAX; N]);
    for tap_row in 0..down.taps {
        for tap_column in 0..across.taps {
            let (from_row, from_column) = (down.place(row, tap_row), across.place(column, tap_column));
            if (from_row < heights[0]) & (from_column < x.shape()[1]) {
                let values = x[[image * heights[0] + from_row, from_column, lanes]];
                let wins: [bool; N] = std::array::from_fn(|k| {
                    (values[k] > best[k]) | values[k].is_nan() | (source[k] == u32::MAX)
                });
                best = std::array::from_fn(|k| if wins[k] { values[k] } else { best[k] });
                source = std::array::from_fn(|k| {
                    if wins[k] { (from_row * x.shape()[1] + from_column) as u32 } else { source[k] }
                });
            }
        }
    }
    y[[line, column, lanes]] = best;
    sources[[line, column, lanes]] = source;
}

/// Each pixel of the input adds up the seeds of the windows that chose it, so it needs no atomics.
#[kernel]
fn unpool_greatest<T: Real, const N: usize>(
    seed: View<[T; N], 3>,
    sources: View<[u32; N], 3>,
    heights: [usize; 2],
    #[constant] [down, across]: [Windows; 2],
    mut gradient: ViewMut<[T; N], 3>,
) {
    let [lanes, column, line] = thread::position();
    let (image, row) = (line / heights[0].max(1), line % heights[0].max(1));
    let own = (row * gradient.shape()[1] + column) as u32;
    let mut sums = [0.cast::<Wide<T>>(); N];
    for window_row in down.around(row, heights[1]) {
        for window_column in across.around(column, seed.shape()[1]) {
            let place = [image * heights[1] + window_row, window_column, lanes];
            let (seeds, sources) = (seed[place], sources[place]);
            sums = std::array::from_fn(|k| {
                if sources[k] == own { sums[k] + seeds[k].cast::<Wide<T>>() } else { sums[k] }
            });
        }
    }
    gradient[[line, column, lanes]] = sums.map(|sum| sum.cast::<T>());
}

#[derive(Clone, Copy)]
struct MaxPool {
    /// These are `[batch, height, width, channels]`.
    input: [usize; 4],
    output: [usize; 4],
    windows: [Windows; 2],
}

fn max_pool<T: Real>(x: &Array<T>, options: Pool, spatial_axes: usize) -> Result<Array<T>, String> {
    as_images(x, spatial_axes, |images, input @ [batch, height, width, channels]| {
        let slides = options.slides(spatial_axes, [height, width])?;
        let windows = slides.map(|Slide { taps, stride, dilation, first, .. }| Windows {
            taps: taps as i32,
            stride: stride as i32,
            dilation: dilation as i32,
            first: first as i32,
        });
        let pool = MaxPool { input, output: [batch, slides[0].output, slides[1].output, channels], windows };
        Ok(if channels.is_multiple_of(4) {
            pool.forward::<T, 4>(images)
        } else {
            pool.forward::<T, 1>(images)
        })
    })
}

impl MaxPool {
    /// Those of the kernels' views of the input and the output.
    fn shapes<const N: usize>(self) -> [[usize; 3]; 2] {
        [self.input, self.output]
            .map(|[batch, height, width, channels]| [batch * height, width, channels / N])
    }

    fn forward<T: Real, const N: usize>(self, images: &Array<T>) -> Array<T> {
        let ([input, output], heights) = (self.shapes::<N>(), [self.input[1], self.output[1]]);
        let outputs = (Output::<T>::new(self.output), Output::<u32>::new(self.output));
        let (y, sources) = Custom::new("max_pool", images, outputs).pure().compute(move |x, (y, sources)| {
            let (x, mut y, mut sources) = (x.reinterpret(), y.reinterpret_mut(), sources.reinterpret_mut());
            pool_greatest::<T, N>(
                x.view(input),
                heights,
                self.windows,
                y.view_mut(output),
                sources.view_mut(output),
            )
            .launch_each()
        });
        with_backward("max_pool", images, y, move |_, _, seed| self.backward::<T, N>(seed, &sources))
    }

    fn backward<T: Real, const N: usize>(self, seed: &Array<T>, sources: &Array<u32>) -> Array<T> {
        let ([input, output], heights) = (self.shapes::<N>(), [self.input[1], self.output[1]]);
        let gradient = Custom::new("max_pool", (seed, sources), Output::<T>::new(self.input)).pure().compute(
            move |(seed, sources), gradient| {
                let (seed, sources, mut gradient) =
                    (seed.reinterpret(), sources.reinterpret(), gradient.reinterpret_mut());
                unpool_greatest::<T, N>(
                    seed.view(output),
                    sources.view(output),
                    heights,
                    self.windows,
                    gradient.view_mut(input),
                )
                .launch_each()
            },
        );
        let flat = |[batch, height, width, channels]: [usize; 4]| [batch, height * width, channels];
        let sources = sources.reshape(flat(self.output));
        with_backward("max_pool", seed, gradient, move |_, _, seed| {
            seed.reshape(flat(dims(seed))).gather(&sources, 1).reshape(self.output)
        })
    }
}
