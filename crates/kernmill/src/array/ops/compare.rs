//! Whether two arrays are close. It is worked out on the host, in `f64`, so that it means the same on every
//! device.

use super::map::Operand;
use crate::array::build::view::broadcast;
use crate::array::graph::value::{Value, values};
use crate::{Array, Numeric, Result};

/// Their difference over the most that is allowed. Up to 1 they are close.
fn excess(actual: Value, expected: Value, relative: f64, absolute: f64) -> f64 {
    let (re, im) = actual.parts();
    let (expected_re, expected_im) = expected.parts();
    let distance = match (actual, expected) {
        _ if actual == expected => return 0.0,
        (Value::Integer(a), Value::Integer(b)) => a.abs_diff(b) as f64,
        _ => (re - expected_re).hypot(im - expected_im),
    };
    let ratio = distance / (absolute + relative * expected_re.hypot(expected_im));
    if ratio >= 0.0 { ratio } else { f64::INFINITY }
}

impl<T: Numeric> Array<T> {
    /// Waits for both, and tells whether each element is within `absolute + relative * |expected|` of the
    /// expected one, as NumPy's `allclose`. A NaN is close to nothing.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn allclose(&self, expected: impl Operand<T>, relative: f64, absolute: f64) -> Result<bool> {
        pollster::block_on(self.allclose_async(expected, relative, absolute))
    }

    /// As `allclose`.
    #[track_caller]
    pub fn allclose_async<E: Operand<T>>(
        &self,
        expected: E,
        relative: f64,
        absolute: f64,
    ) -> impl Future<Output = Result<bool>> + Send + use<T, E> {
        let expected = self.operand(expected);
        let [actual, wanted] = [self, &expected].map(|own| {
            || Ok(own.stop_gradient().stretched(&broadcast(self.node.shape.clone(), expected.shape())?)?)
        });
        let actual =
            Self::attempt("allclose", self.device(), &[&self.node, &expected.node], actual).to_vec_async();
        let expected =
            Self::attempt("allclose", self.device(), &[&self.node, &expected.node], wanted).to_vec_async();
        async move {
            let actual = actual.await?;
            let expected = expected.await?;
            Ok(pairs(&actual, &expected).all(|(a, e)| excess(a, e, relative, absolute) <= 1.0))
        }
    }
}

fn pairs<T: Numeric>(actual: &[T], expected: &[T]) -> impl Iterator<Item = (Value, Value)> {
    const CHUNK: usize = 1 << 12;
    actual.chunks(CHUNK).zip(expected.chunks(CHUNK)).flat_map(|(a, e)| values(a).into_iter().zip(values(e)))
}

/// For tests: as [`Array::allclose`], except that the shapes must be the same, the devices need not be, and a
/// NaN matches a NaN.
///
/// # Panics
/// If they are not close, with the worst element, or if either carries an error.
#[cfg(not(target_family = "wasm"))]
#[track_caller]
pub fn assert_allclose<T: Numeric + std::fmt::Debug>(
    actual: &Array<T>,
    expected: &Array<T>,
    relative: f64,
    absolute: f64,
) {
    let (found, wanted) = match (actual.stop_gradient().to_vec(), expected.stop_gradient().to_vec()) {
        (Ok(found), Ok(wanted)) => (found, wanted),
        (Err(error), _) | (_, Err(error)) => panic!("assert_allclose: {error}"),
    };
    assert!(
        actual.shape() == expected.shape(),
        "assert_allclose: the shape is {:?}, and {:?} was expected",
        actual.shape(),
        expected.shape()
    );
    let is_nan = |value: Value| value.parts().0.is_nan() || value.parts().1.is_nan();
    let measure = |(a, e)| if is_nan(a) && is_nan(e) { 0.0 } else { excess(a, e, relative, absolute) };
    let wrong: Vec<_> =
        pairs(&found, &wanted).map(measure).enumerate().filter(|&(_, excess)| excess > 1.0).collect();
    let Some(&(flat, _)) = wrong.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)) else { return };
    let shape = actual.shape();
    let place: Vec<_> = (0..shape.len())
        .map(|axis| flat / shape[axis + 1..].iter().product::<usize>() % shape[axis])
        .collect();
    panic!(
        "assert_allclose: {} of {} elements are not within {absolute:e} + {relative:e} * |expected|. \
         The worst, at {place:?}, is {:?} where {:?} was expected",
        wrong.len(),
        found.len(),
        found[flat],
        wanted[flat]
    );
}
