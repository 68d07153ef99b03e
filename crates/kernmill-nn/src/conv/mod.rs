//! Convolutions.
//!
//! `problem` has the three products that convolutions and all of their gradients are made of. It hands them to one of three
//! families of kernels: `implicit` for 16-bit floats, `unfolded` for wider ones, and `depthwise`. The first two find a
//! window's elements by `patches`.

mod depthwise;
mod implicit;
mod patches;
mod problem;
mod unfolded;

use kernmill::prelude::*;
use problem::Problem;

use crate::images::{Sides, Slide, as_images, channels_last, dims, validate_pixels};
use crate::real::Real;

/// The options of a convolution. By default the stride and the dilation are 1, and there is no padding and one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Conv {
    stride: [usize; 2],
    /// `None` keeps the size.
    padding: Option<[usize; 2]>,
    output_padding: [usize; 2],
    dilation: [usize; 2],
    pub(crate) groups: usize,
}

impl Default for Conv {
    fn default() -> Self {
        Self { stride: [1; 2], padding: Some([0; 2]), output_padding: [0; 2], dilation: [1; 2], groups: 1 }
    }
}

impl Conv {
    /// How far apart the windows are.
    pub fn stride(self, stride: impl Sides) -> Self {
        Self { stride: stride.sides(), ..self }
    }

    /// How many zeros lie beyond each edge.
    pub fn padding(self, padding: impl Sides) -> Self {
        Self { padding: Some(padding.sides()), ..self }
    }

    /// Pads so that the output has the input's size, as PyTorch's `padding="same"`. The stride must be 1.
    pub fn same(self) -> Self {
        Self { padding: None, ..self }
    }

    /// How much longer each side of a transposed convolution's output is. It is less than the stride or the dilation.
    pub fn output_padding(self, padding: impl Sides) -> Self {
        Self { output_padding: padding.sides(), ..self }
    }

    /// How far apart the places of one window are.
    pub fn dilation(self, dilation: impl Sides) -> Self {
        Self { dilation: dilation.sides(), ..self }
    }

    /// Cuts the input's and the output's channels into so many groups, each of which is convolved alone.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    fn slide(self, axis: usize, input: usize, taps: usize) -> Result<Slide, String> {
        let total = taps.saturating_sub(1).saturating_mul(self.dilation[axis]);
        let padding = match self.padding {
            _ if self.output_padding != [0; 2] => {
                return Err("only a transposed convolution has an output padding".into());
            }
            Some(padding) => [padding[axis]; 2],
            None if self.stride[axis] == 1 => [total / 2, total - total / 2],
            None => return Err("a padding of `same` needs a stride of 1".into()),
        };
        Slide::new(input, taps, self.stride[axis], self.dilation[axis], padding)
    }

    /// That of the convolution whose transpose takes a side of `len`.
    fn transposed_slide(self, axis: usize, len: usize, taps: usize) -> Result<Slide, String> {
        let (stride, dilation, extra) = (self.stride[axis], self.dilation[axis], self.output_padding[axis]);
        let padding = self.padding.ok_or("a transposed convolution has no padding of `same`")?[axis];
        if extra >= stride.max(dilation) && extra > 0 {
            return Err("the output padding must be less than the stride or the dilation".into());
        }
        let reach = |count: usize, step: usize| count.saturating_sub(1).saturating_mul(step);
        let whole =
            reach(len, stride).saturating_add(reach(taps, dilation)).saturating_add(extra).saturating_add(1);
        let side = whole
            .checked_sub(padding.saturating_mul(2))
            .filter(|&side| side > 0 && len > 0)
            .ok_or("it would leave no output")?;
        Ok(Slide { output: len, ..Slide::new(side, taps, stride, dilation, [padding; 2])? })
    }

    /// Along the height and the width, from `slide`.
    fn slides(
        self,
        spatial_axes: usize,
        slide: impl Fn(usize) -> Result<Slide, String>,
    ) -> Result<[Slide; 2], String> {
        let pairs = [self.stride, self.padding.unwrap_or_default(), self.output_padding, self.dilation];
        match spatial_axes {
            2 => Ok([slide(0)?, slide(1)?]),
            _ if pairs.iter().all(|[height, width]| height == width) => Ok([Slide::FLAT, slide(1)?]),
            _ => Err("along one axis, each option must be one number".into()),
        }
    }
}

/// The cross-correlation of `x`, which is `[batch, channels, height, width]`, with each filter of `weight`, which is
/// `[filters, channels / groups, height, width]`. It gives `[batch, filters, height, width]`.
#[track_caller]
pub fn conv2d<T: Real>(x: &Array<T>, weight: &Array<T>, options: Conv) -> Array<T> {
    Array::operation("conv2d", (x, weight), || convolution(x, weight, options, 2))
}

/// As [`conv2d`], for `[batch, channels, length]` and `[filters, channels / groups, length]`.
#[track_caller]
pub fn conv1d<T: Real>(x: &Array<T>, weight: &Array<T>, options: Conv) -> Array<T> {
    Array::operation("conv1d", (x, weight), || convolution(x, weight, options, 1))
}

/// The transpose of [`conv2d`], which is its gradient with respect to its input. `weight` is
/// `[channels, filters / groups, height, width]`.
#[track_caller]
pub fn conv_transpose2d<T: Real>(x: &Array<T>, weight: &Array<T>, options: Conv) -> Array<T> {
    Array::operation("conv_transpose2d", (x, weight), || transposed(x, weight, options, 2))
}

/// As [`conv_transpose2d`], along one axis.
#[track_caller]
pub fn conv_transpose1d<T: Real>(x: &Array<T>, weight: &Array<T>, options: Conv) -> Array<T> {
    Array::operation("conv_transpose1d", (x, weight), || transposed(x, weight, options, 1))
}

fn convolution<T: Real>(
    x: &Array<T>,
    weight: &Array<T>,
    options: Conv,
    spatial_axes: usize,
) -> Result<Array<T>, String> {
    let filters = filters(weight, options.groups, spatial_axes)?;
    let [count, height, width, channels_in_group] = dims(&filters);
    as_images(x, spatial_axes, |images, [batch, sides @ .., channels]| {
        if channels != channels_in_group.saturating_mul(options.groups) {
            let groups = options.groups;
            return Err(format!(
                "the input has {channels} channels, and the weight takes {channels_in_group} for each of {groups} groups"
            ));
        }
        let slides =
            options.slides(spatial_axes, |axis| options.slide(axis, sides[axis], [height, width][axis]))?;
        validate_pixels(&[batch, slides[0].output, slides[1].output])?;
        let groups = options.groups;
        Ok(Problem { batch, slides, groups, channels: channels_in_group, filters: count / groups }
            .forward(images, &filters))
    })
}

fn transposed<T: Real>(
    x: &Array<T>,
    weight: &Array<T>,
    options: Conv,
    spatial_axes: usize,
) -> Result<Array<T>, String> {
    let filters = filters(weight, options.groups, spatial_axes)?;
    let [count, height, width, channels_in_group] = dims(&filters);
    as_images(x, spatial_axes, |images, [batch, sides @ .., channels]| {
        if channels != count {
            return Err(format!("the input has {channels} channels, and the weight takes {count}"));
        }
        let slides = options.slides(spatial_axes, |axis| {
            options.transposed_slide(axis, sides[axis], [height, width][axis])
        })?;
        validate_pixels(&[batch, slides[0].input, slides[1].input])?;
        let groups = options.groups;
        Ok(Problem { batch, slides, groups, channels: channels_in_group, filters: count / groups }
            .transposed(images, &filters))
    })
}

/// The weight as `[filters, height, width, channels]`.
fn filters<T: Real>(weight: &Array<T>, groups: usize, spatial_axes: usize) -> Result<Array<T>, String> {
    if weight.rank() != spatial_axes + 2 || weight.is_empty() {
        return Err(format!("the weight must have {} axes, and some elements", spatial_axes + 2));
    }
    if groups == 0 || !weight.shape()[0].is_multiple_of(groups) {
        return Err(format!("the weight's first axis must make {groups} whole groups"));
    }
    if weight.len() >= 1 << 30 {
        return Err("the weight is beyond the limit of 2^30 elements".into());
    }
    let filters = channels_last(weight);
    Ok(if spatial_axes == 1 { filters.expand_dims(1) } else { filters })
}
