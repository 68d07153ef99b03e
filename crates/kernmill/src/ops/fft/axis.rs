//! A transform along one axis of complex numbers.

use super::{Real, bluestein, pass, plan};
use crate::backend::Transform;
use crate::ops::validation::countable;
use crate::{Complex, Element, Number, Result, Slice};

/// An axis of `len` points, which are `stride` elements apart.
#[derive(Clone, Copy)]
pub struct FftAxis {
    pub len: usize,
    pub stride: usize,
}

impl FftAxis {
    pub fn contiguous(len: usize) -> Self {
        Self { len, stride: 1 }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum FftDirection {
    Forward,
    Inverse,
}

/// What a kernel multiplies by as it loads and stores. Kernels compute only the forward transform: the
/// inverse is that between two conjugations, and then divided by the length.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Scaling<T: Element> {
    pub load_im: T,
    pub store_re: T,
    pub store_im: T,
}

impl FftDirection {
    /// For one of the kernels of a transform of `len` points.
    pub(super) fn scaling<T: Real>(self, len: usize, is_first: bool, is_last: bool) -> Scaling<T> {
        let inverts = self == Self::Inverse;
        let scale = 1.0 / len as f64;
        let load_im = if inverts && is_first { -1.0f64 } else { 1.0 };
        let [store_re, store_im] = if inverts && is_last { [scale, -scale] } else { [1.0; 2] };
        Scaling { load_im: load_im.cast(), store_re: store_re.cast(), store_im: store_im.cast() }
    }
}

/// Runs `count` steps, of which the first reads `x` and the last writes `out`. They alternate between `out`
/// and one scratch buffer.
pub fn ping_pong<T: Element>(
    x: &Slice<T>,
    out: &mut Slice<T>,
    count: usize,
    mut step: impl FnMut(usize, &Slice<T>, &mut Slice<T>) -> Result<()>,
) -> Result<()> {
    let mut scratch = x.device().allocate(if count > 1 { x.len() } else { 0 })?;
    (0..count).try_for_each(|k| {
        let (from, to) = if (count - k) % 2 == 1 { (&*scratch, &mut *out) } else { (&*out, &mut *scratch) };
        step(k, if k == 0 { x } else { from }, to)
    })
}

pub fn transform<T: Real>(
    x: &Slice<Complex<T>>,
    axis: FftAxis,
    direction: FftDirection,
    out: &mut Slice<Complex<T>>,
) -> Result<()> {
    let FftAxis { len, stride } = axis;
    let device = x.device();
    if countable(len)? == 1 {
        return out.copy_from(x);
    } else if device.info().native.fft {
        let inverse = direction == FftDirection::Inverse;
        return device.run_own("fft_cpu", &[x.touch(false)?, out.touch(true)?], move |backend, spans| {
            backend.transform::<T>(&Transform { spans: [spans[0], spans[1]], len, stride, inverse })
        });
    }
    let Some(passes) = plan::passes(axis, size_of::<Complex<T>>(), &device.limits()) else {
        return bluestein::transform(x, axis, direction, out);
    };
    ping_pong(x, out, passes.len(), |k, from, to| {
        let done = passes[..k].iter().map(|pass| pass.len).product();
        let scaling = direction.scaling(len, k == 0, k + 1 == passes.len());
        pass::launch(from, &passes[k], axis, done, scaling, to)
    })
}
