//! A transform along one axis.

use super::plan::{self, Pass};
use super::{Real, chirp, pass};
use crate::backend::Transform;
use crate::ops::rules::countable;
use crate::{Complex, Element, Number, Result, Slice};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Inverse,
}

/// What a kernel multiplies by: each imaginary part that it loads, and each real and imaginary part that it
/// stores. An inverse is the forward transform between two conjugations.
pub type Factors<T> = [T; 3];

impl Direction {
    /// For a step that is the `first` or the `last` of a transform of `len`.
    pub(super) fn factors<T: Real>(self, len: usize, first: bool, last: bool) -> Factors<T> {
        let (inverts, scale) = (self == Self::Inverse, 1.0 / len as f64);
        let [re, im] = if inverts && last { [scale, -scale] } else { [1.0; 2] };
        [if inverts && first { -1.0 } else { 1.0 }, re, im].map(Number::cast)
    }
}

/// Runs `count` steps to and fro between `out` and one copy, from `x` and into `out`.
pub fn in_turns<T: Element>(
    x: &Slice<T>,
    out: &mut Slice<T>,
    count: usize,
    mut step: impl FnMut(usize, &Slice<T>, &mut Slice<T>) -> Result<()>,
) -> Result<()> {
    let mut other = x.device().allocate(if count > 1 { x.len() } else { 0 })?;
    (0..count).try_for_each(|k| {
        let (from, to) = if (count - k) % 2 == 1 { (&*other, &mut *out) } else { (&*out, &mut *other) };
        step(k, if k == 0 { x } else { from }, to)
    })
}

/// The axis has `len` elements, which are `stride` apart.
pub fn transform<T: Real>(
    x: &Slice<Complex<T>>,
    axis @ [len, stride]: [usize; 2],
    direction: Direction,
    out: &mut Slice<Complex<T>>,
) -> Result<()> {
    let device = x.device();
    if countable(len)? == 1 {
        return out.copy_from(x);
    } else if device.info().native.fft {
        let inverse = direction == Direction::Inverse;
        return device.run_own("fft_cpu", &[x.touch(false)?, out.touch(true)?], move |backend, spans| {
            backend.transform::<T>(&Transform { spans: [spans[0], spans[1]], len, stride, inverse })
        });
    }
    let Some(passes) = plan::passes(axis, size_of::<Complex<T>>(), &device.limits()) else {
        return chirp::transform(x, axis, direction, out);
    };
    in_turns(x, out, passes.len(), |k, from, to| {
        let done = passes[..k].iter().map(|pass: &Pass| pass.len).product();
        let factors = direction.factors(len, k == 0, k + 1 == passes.len());
        pass::launch(from, &passes[k], axis, done, factors, to)
    })
}
