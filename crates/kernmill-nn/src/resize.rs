//! Resizing images.

use kernmill::prelude::*;

use crate::images::{Sides, as_images, validate_pixels};
use crate::real::Real;
use crate::resample::{Stencils, resampled};

/// How [`interpolate`] finds a pixel, with the options of PyTorch's function of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Resize {
    mode: Mode,
    aligns_corners: bool,
    antialiases: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Nearest,
    NearestExact,
    Bilinear,
    Bicubic,
}

impl Resize {
    /// The pixel whose corner is at or before its own.
    pub fn nearest() -> Self {
        Self { mode: Mode::Nearest, aligns_corners: false, antialiases: false }
    }

    /// The pixel that its centre lies in, as in Pillow.
    pub fn nearest_exact() -> Self {
        Self { mode: Mode::NearestExact, ..Self::nearest() }
    }

    /// Between the nearest two along each axis.
    pub fn bilinear() -> Self {
        Self { mode: Mode::Bilinear, ..Self::nearest() }
    }

    /// Between the nearest four along each axis.
    pub fn bicubic() -> Self {
        Self { mode: Mode::Bicubic, ..Self::nearest() }
    }

    /// Lines up the centres of the corner pixels, in place of their corners. It is only for the two modes that interpolate.
    pub fn align_corners(self) -> Self {
        Self { aligns_corners: true, ..self }
    }

    /// Widens the filter when it shrinks an image, as Pillow does. It is only for the two modes that interpolate.
    pub fn antialias(self) -> Self {
        Self { antialiases: true, ..self }
    }

    fn stencil(self, input: usize, output: usize, place: usize) -> Vec<(usize, f64)> {
        let nearest = |offset: f32| {
            // PyTorch finds it in `f32`, which decides the ties.
            let source = (place as f32 + offset) * (input as f32 / output as f32);
            vec![((source as usize).min(input - 1), 1.0)]
        };
        let (reach, filter): (f64, fn(f64) -> f64) = match self.mode {
            Mode::Nearest => return nearest(0.0),
            Mode::NearestExact => return nearest(0.5),
            Mode::Bilinear => (1.0, |distance| (1.0 - distance.abs()).max(0.0)),
            Mode::Bicubic if self.antialiases => (2.0, |distance| cubic(distance, -0.5)),
            Mode::Bicubic => (2.0, |distance| cubic(distance, -0.75)),
        };
        let scale = match self.aligns_corners {
            true if output == 1 => 0.0,
            true => (input - 1) as f64 / (output - 1) as f64,
            false => input as f64 / output as f64,
        };
        let centre = scale * (place as f64 + 0.5);
        if self.antialiases {
            let width = scale.max(1.0);
            let sources =
                (centre - reach * width + 0.5) as usize..((centre + reach * width + 0.5) as usize).min(input);
            let weight = |source: usize| filter((source as f64 + 0.5 - centre) / width);
            let total: f64 = sources.clone().map(weight).sum();
            return sources.map(|source| (source, weight(source) / total)).collect();
        }
        let position = if self.aligns_corners { scale * place as f64 } else { centre - 0.5 };
        let first = (position.floor() - reach) as isize + 1;
        let clamped =
            |source: isize| (source.clamp(0, input as isize - 1) as usize, filter(source as f64 - position));
        (first..first + 2 * reach as isize).map(clamped).collect()
    }
}

/// Keys's cubic filter, whose derivative at a distance of 1 is `a`.
fn cubic(distance: f64, a: f64) -> f64 {
    match distance.abs() {
        x @ ..1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        x @ ..2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
        _ => 0.0,
    }
}

/// `x`, which is `[batch, channels, height, width]`, at another height and width.
#[track_caller]
pub fn interpolate<T: Real>(x: &Array<T>, size: impl Sides, options: Resize) -> Array<T> {
    let size = size.sides();
    Array::operation("interpolate", x, || {
        if matches!(options.mode, Mode::Nearest | Mode::NearestExact)
            && (options.aligns_corners || options.antialiases)
        {
            return Err("only `bilinear` and `bicubic` can align corners or antialias".into());
        }
        if x.rank() != 4 {
            return Err("the input must be `[batch, channels, height, width]`".into());
        }
        as_images(x, 2, |images, [batch, sides @ .., _]| {
            if sides.contains(&0) || size.contains(&0) {
                return Err(format!("its sides, and those of the size {size:?}, must be at least 1"));
            }
            validate_pixels(&[batch, size[0], size[1]])?;
            let stencils = |axis: usize| {
                Stencils::new(sides[axis], size[axis], |place| {
                    options.stencil(sides[axis], size[axis], place)
                })
            };
            Ok(resampled(images, [stencils(0), stencils(1)]))
        })
    })
}
