//! The *patches* of a convolution: a matrix with a row for each pixel of the output, which holds that pixel's window.

use kernmill::ops::Divisor;
use kernmill::prelude::*;

use super::problem::Problem;

/// Finds the patches' elements in the input. A row has each tap in turn, and for each the channels of one group, in *runs*.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Patches {
    pixels: u32,
    taps: u32,
    runs_in_tap: Divisor,
    taps_across: Divisor,
    /// This and the rest are along the height and the width.
    output: [Divisor; 2],
    input: [u32; 2],
    stride: [i32; 2],
    dilation: [i32; 2],
    first: [i32; 2],
}

impl Patches {
    /// A group's channels are whole runs of `run_len`.
    pub fn new(problem: Problem, run_len: usize) -> Self {
        let divisor = |len: usize| Divisor::checked(len).expect("the sizes have been validated");
        let slides = problem.slides;
        Self {
            pixels: problem.pixels() as u32,
            taps: problem.taps() as u32,
            runs_in_tap: divisor(problem.channels / run_len),
            taps_across: divisor(slides[1].taps),
            output: slides.map(|slide| divisor(slide.output)),
            input: slides.map(|slide| slide.input as u32),
            stride: slides.map(|slide| slide.stride as i32),
            dilation: slides.map(|slide| slide.dilation as i32),
            first: slides.map(|slide| slide.first as i32),
        }
    }
}

#[device]
impl Patches {
    /// The input's pixel, and the run among its channels, for one `run` of the patch of one `pixel`. It is `None` in the padding,
    /// and beyond the patches.
    #[inline(always)]
    pub fn locate(self, group: usize, pixel: usize, run: usize) -> Option<[usize; 2]> {
        let [line, column] = self.output[1].divide(pixel);
        let [image, row] = self.output[0].divide(line);
        let [tap, run_in_tap] = self.runs_in_tap.divide(run);
        let [tap_row, tap_column] = self.taps_across.divide(tap);
        let (y, x) = (self.place(0, row, tap_row), self.place(1, column, tap_column));
        let [height, width] = self.input;
        let exists = (pixel < self.pixels as usize) & (tap < self.taps as usize) & (y < height) & (x < width);
        let from = (image as u32).wrapping_mul(height).wrapping_add(y).wrapping_mul(width).wrapping_add(x);
        let channels =
            (group as u32).wrapping_mul(self.runs_in_tap.get() as u32).wrapping_add(run_in_tap as u32);
        exists.then_some([from as usize, channels as usize])
    }

    /// One that is before the start wraps, and so is beyond the end.
    #[inline(always)]
    fn place(self, axis: usize, window: usize, tap: usize) -> u32 {
        let start = (window as i32).wrapping_mul(self.stride[axis]).wrapping_add(self.first[axis]);
        (tap as i32).wrapping_mul(self.dilation[axis]).wrapping_add(start) as u32
    }
}
