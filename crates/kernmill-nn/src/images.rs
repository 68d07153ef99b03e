//! What the operations on images share.
//!
//! They take PyTorch's `[batch, channels, height, width]`, and work with the channels last, where neighbouring threads read
//! neighbouring channels. Each gives a permuted view of its result. Elementwise steps keep that layout and the next operation
//! undoes the view, so a network transposes only its first input.

use kernmill::prelude::*;

/// A number for the height and one for the width: a `usize` for both, or a `[usize; 2]`.
pub trait Sides {
    /// The height's, and the width's.
    fn sides(self) -> [usize; 2];
}

impl Sides for usize {
    fn sides(self) -> [usize; 2] {
        [self; 2]
    }
}

impl Sides for [usize; 2] {
    fn sides(self) -> [usize; 2] {
        self
    }
}

/// Kernels count pixels, and offsets between them, in an `i32`.
pub const MOST_PIXELS: usize = 1 << 30;

/// For at least two axes.
pub fn channels_last<T: Element>(x: &Array<T>) -> Array<T> {
    x.permute(Vec::from_iter([0].into_iter().chain(2..x.rank() as isize).chain([1])))
}

/// The reverse of [`channels_last`]. It passes on an error.
pub fn channels_first<T: Element>(x: &Array<T>) -> Array<T> {
    if x.check().is_err() {
        return x.clone();
    }
    x.permute(Vec::from_iter([0, -1].into_iter().chain(1..x.rank() as isize - 1)))
}

/// Runs `work` on `x` as `[batch, height, width, channels]`, and gives its result in the form of `x`.
///
/// That has so many spatial axes, 1 or 2, after its channels. As in PyTorch, it need have no batch.
pub fn as_images<T: Element>(
    x: &Array<T>,
    spatial_axes: usize,
    work: impl FnOnce(&Array<T>, [usize; 4]) -> Result<Array<T>, String>,
) -> Result<Array<T>, String> {
    let is_batched = x.rank() == spatial_axes + 2;
    if !is_batched && x.rank() != spatial_axes + 1 {
        let sides = if spatial_axes == 1 { "length" } else { "height, width" };
        return Err(format!("the input must be `[batch, channels, {sides}]`, or that without the batch"));
    }
    let images = channels_last(&if is_batched { x.clone() } else { x.expand_dims(0) });
    let images = if spatial_axes == 1 { images.expand_dims(1) } else { images };
    let shape = dims(&images);
    validate_pixels(&shape[..3])?;
    let result = work(&images, shape)?;
    let result = channels_first(&if spatial_axes == 1 { result.squeeze_axis(1) } else { result });
    Ok(if is_batched { result } else { result.squeeze_axis(0) })
}

/// The shape of an array that is known to have `N` axes.
pub fn dims<T, const N: usize>(x: &Array<T>) -> [usize; N] {
    std::array::from_fn(|axis| x.shape()[axis])
}

pub fn validate_pixels(lens: &[usize]) -> Result<(), String> {
    match lens.iter().fold(1usize, |all, &len| all.saturating_mul(len.max(1))) {
        ..MOST_PIXELS => Ok(()),
        _ => Err(format!("images of {lens:?} are beyond the limit of 2^30 pixels in all")),
    }
}

/// How a window slides along one axis. Place `tap` of window `p` is at `p * stride + first + tap * dilation`.
#[derive(Clone, Copy)]
pub struct Slide {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// It is the negative of the padding.
    pub first: isize,
}

impl Slide {
    /// That of the height of a signal that has only a length.
    pub const FLAT: Self = Self { input: 1, output: 1, taps: 1, stride: 1, dilation: 1, first: 0 };

    /// As many whole windows as fit, with `padding` before and after.
    pub fn new(
        input: usize,
        taps: usize,
        stride: usize,
        dilation: usize,
        [before, after]: [usize; 2],
    ) -> Result<Self, String> {
        if taps == 0 || stride == 0 || dilation == 0 {
            return Err("the kernel's size, the stride and the dilation must be at least 1".into());
        }
        if [input, taps.saturating_mul(dilation), stride, before, after]
            .iter()
            .any(|&len| len >= MOST_PIXELS / 4)
        {
            return Err("a side, a window, a stride or a padding is beyond the limit of 2^28".into());
        }
        let slide = Self { input, output: 0, taps, stride, dilation, first: -(before as isize) };
        match (input + before + after).checked_sub(slide.span()) {
            Some(room) if input > 0 => Ok(Self { output: room / stride + 1, ..slide }),
            _ => Err(format!(
                "a window that spans {} does not fit a side of {input} with its padding",
                slide.span()
            )),
        }
    }

    /// From a window's first place to its last.
    pub fn span(self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }
}
