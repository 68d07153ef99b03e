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
    runs_in_pixel: u32,
    runs_in_tap: Divisor,
    taps_across: Divisor,
    /// This and the rest are along the height and the width.
    output: [Divisor; 2],
    input: [u32; 2],
    stride: [i32; 2],
    dilation: [u32; 2],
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
            runs_in_pixel: (problem.groups * problem.channels / run_len) as u32,
            runs_in_tap: divisor(problem.channels / run_len),
            taps_across: divisor(slides[1].taps),
            output: slides.map(|slide| divisor(slide.output)),
            input: slides.map(|slide| slide.input as u32),
            stride: slides.map(|slide| slide.stride as i32),
            dilation: slides.map(|slide| slide.dilation as u32),
            first: slides.map(|slide| slide.first as i32),
        }
    }
}

/// Where a run of a patch is, as two parts that are added. One depends only on the patch's pixel and the other only on the run, so a
/// kernel computes most of it outside its loop. The arithmetic wraps.
#[derive(Clone, Copy)]
struct Origin {
    /// The input's pixel at the window's corner.
    corner: u32,
    /// From there to the tap's pixel.
    to_tap: u32,
    /// The run among that pixel's channels.
    run: u32,
    /// It is false in the padding, and beyond the patches.
    exists: bool,
}

#[device]
impl Patches {
    /// The input's pixel, and the run among its channels, for one `run` of the patch of one `pixel`.
    #[inline(always)]
    pub fn locate(self, group: usize, pixel: usize, run: usize) -> Option<[usize; 2]> {
        let Origin { corner, to_tap, run, exists } = self.origin(group, pixel, run);
        exists.then_some([corner.wrapping_add(to_tap) as usize, run as usize])
    }

    /// The same for an input that is one row of fewer than 2^32 runs, which takes fewer instructions.
    #[inline(always)]
    pub fn locate_in_one_row(self, group: usize, pixel: usize, run: usize) -> Option<[usize; 2]> {
        let Origin { corner, to_tap, run, exists } = self.origin(group, pixel, run);
        let from_corner = to_tap.wrapping_mul(self.runs_in_pixel).wrapping_add(run);
        exists.then_some([0, corner.wrapping_mul(self.runs_in_pixel).wrapping_add(from_corner) as usize])
    }

    #[inline(always)]
    fn origin(self, group: usize, pixel: usize, run: usize) -> Origin {
        let [height, width] = self.input;
        let [line, column] = self.output[1].divide(pixel);
        let [image, row] = self.output[0].divide(line);
        let (top, left) = (self.start(0, row), self.start(1, column));

        let [tap, run_in_tap] = self.runs_in_tap.divide(run);
        let [tap_row, tap_column] = self.taps_across.divide(tap);
        let down = (tap_row as u32).wrapping_mul(self.dilation[0]);
        let across = (tap_column as u32).wrapping_mul(self.dilation[1]);

        // A place that is before the start wraps, and so is beyond the end.
        let is_inside = (top.wrapping_add(down) < height) & (left.wrapping_add(across) < width);
        Origin {
            corner: (image as u32)
                .wrapping_mul(height)
                .wrapping_add(top)
                .wrapping_mul(width)
                .wrapping_add(left),
            to_tap: down.wrapping_mul(width).wrapping_add(across),
            run: (group as u32).wrapping_mul(self.runs_in_tap.get() as u32).wrapping_add(run_in_tap as u32),
            exists: (pixel < self.pixels as usize) & (tap < self.taps as usize) & is_inside,
        }
    }

    #[inline(always)]
    fn start(self, axis: usize, window: usize) -> u32 {
        (window as i32).wrapping_mul(self.stride[axis]).wrapping_add(self.first[axis]) as u32
    }
}
