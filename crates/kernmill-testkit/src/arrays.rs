//! Random arrays, and comparing with ndarray's answer.

use std::fmt::Debug;

use kernmill::prelude::*;
use kernmill::{Numeric, Result};
use ndarray::{ArrayD, Axis, IxDyn, Slice};

/// An element that tests can draw and compare.
pub trait Sample: Numeric + Debug + PartialEq {
    /// The distance from one to the next, or zero if it is exact.
    const STEP: f64;

    /// From a number in `-1.0..1.0`.
    fn from_unit(unit: f64) -> Self;

    /// The real and the imaginary part.
    fn parts(self) -> [f64; 2];
}

macro_rules! samples {
    ($($($ty:ty),*: $step:expr, |$unit:ident| $from:expr, |$own:ident| $parts:expr;)*) => {$($(
        impl Sample for $ty {
            const STEP: f64 = $step;

            fn from_unit($unit: f64) -> Self {
                $from
            }

            fn parts(self) -> [f64; 2] {
                let $own = self;
                $parts
            }
        }
    )*)*};
}

samples! {
    bool: 0.0, |unit| unit > 0.0, |x| [u8::from(x).into(), 0.0];
    u8, u16, u32, u64: 0.0, |unit| (7.5 * (unit + 1.0)).cast(), |x| [x.cast(), 0.0];
    i8, i16, i32, i64: 0.0, |unit| (11.9 * unit).cast(), |x| [x.cast(), 0.0];
    f16: 1.0 / 1024.0, |unit| (3.0 * unit).cast(), |x| [x.cast(), 0.0];
    bf16: 1.0 / 128.0, |unit| (3.0 * unit).cast(), |x| [x.cast(), 0.0];
    f32: f32::EPSILON as f64, |unit| (3.0 * unit).cast(), |x| [x.cast(), 0.0];
    f64: f64::EPSILON, |unit| 3.0 * unit, |x| [x, 0.0];
    Complex<f32>: f32::EPSILON as f64, |unit| Complex::new(unit as f32, (9.0 * unit).sin() as f32), |z| [z.re.into(), z.im.into()];
    Complex<f64>: f64::EPSILON, |unit| Complex::new(unit, (9.0 * unit).sin()), |z| [z.re, z.im];
}

/// The same array for the same shape and seed.
pub fn random<T: Sample>(shape: &[usize], seed: usize) -> ArrayD<T> {
    let mut rng = Rng::new(seed as u64, 0);
    ArrayD::from_shape_simple_fn(shape, || T::from_unit(2.0 * rng.next_f64() - 1.0))
}

/// How many views [`viewed`] knows.
pub const LAYOUTS: usize = 5;

/// `host` on the device, as one of several views of elements that lie otherwise.
pub fn viewed<T: Element>(device: &Device, host: &ArrayD<T>, layout: usize) -> Array<T> {
    let (last, whole) = (host.ndim().wrapping_sub(1), host.shape());
    match layout % LAYOUTS {
        _ if host.ndim() == 0 || host.is_empty() => Array::from_ndarray(device, host),
        1 => Array::from_ndarray(device, &host.t()).transpose(),
        2 => Array::from_ndarray(device, &host.slice_each_axis(|_| Slice::new(0, None, -1))).flip(..),
        3 => {
            let spread = Vec::from_iter((0..=2 * whole[last]).map(|k| k.saturating_sub(1) / 2));
            Array::from_ndarray(device, &host.select(Axis(last), &spread)).slice_axis(-1, Step(1.., 2))
        }
        // No strides describe this one.
        4 if host.len().is_multiple_of(3) => {
            let thirds = host.to_shape(IxDyn(&[3, host.len() / 3])).unwrap();
            Array::from_ndarray(device, &thirds.t()).transpose().reshape(whole)
        }
        _ => Array::from_ndarray(device, host),
    }
}

/// Asserts that each element is within `steps` of its type's precision of the expected one, or of `scale`.
pub async fn close<T: Sample>(
    what: &str,
    actual: &Array<T>,
    expected: &ArrayD<T>,
    steps: f64,
    scale: f64,
) -> Result<()> {
    let found = actual.to_vec_async().await?;
    assert_eq!(actual.shape(), expected.shape(), "{what}");
    for (k, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let ([a, b], [c, d]) = (found.parts(), expected.parts());
        let near =
            T::STEP > 0.0 && c.is_finite() && (a - c).hypot(b - d) <= steps * T::STEP * c.hypot(d).max(scale);
        assert!(
            found == expected || near || a.is_nan() && c.is_nan(),
            "{what} of {actual:?}: element {k} is {found:?}, and not {expected:?}"
        );
    }
    Ok(())
}

/// How many kernels it takes to evaluate `array`.
pub fn kernels<T: Element>(array: &Array<T>) -> u64 {
    let before = array.device().statistics().launches();
    eval(array).unwrap();
    array.device().statistics().launches() - before
}
