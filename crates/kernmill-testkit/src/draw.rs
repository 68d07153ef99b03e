//! Random inputs, and arrays' lines on the host.

use std::fmt::Debug;

use kernmill::Result;
use kernmill::prelude::*;
use ndarray::{ArrayD, Axis};
use proptest::prelude::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::seeds;

/// So many values, which depend on `len` alone.
pub fn drawn<T>(len: usize, mut draw: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    let mut rng = Rng::new(len as u64, 7);
    (0..len).map(|_| draw(&mut rng)).collect()
}

/// proptest's settings for so many cases from this seed. The variable `count_variable` asks for a
/// [longer run](seeds), and `PROPTEST_RNG_SEED` for other cases.
pub fn config(cases: u32, seed: u64, count_variable: &str) -> Config {
    let seeds = seeds(seed..seed + u64::from(cases), count_variable, "PROPTEST_RNG_SEED");
    Config {
        cases: (seeds.end - seeds.start).try_into().expect("too many cases"),
        rng_seed: RngSeed::Fixed(seeds.start),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    }
}

/// Runs `check` on so many cases, or as many as `PRIMITIVES` says.
pub fn for_any<S: Strategy>(
    cases: u32,
    strategy: S,
    check: impl AsyncFn(S::Value) -> Result<()>,
) -> Result<()> {
    let config = config(cases, 7, "PRIMITIVES");
    let outcome = TestRunner::new(config).run(&strategy, |case| Ok(pollster::block_on(check(case))?));
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    Ok(())
}

/// Up to so many elements, in rows of every order of magnitude.
pub fn rows_and_len(most: usize) -> impl Strategy<Value = (usize, usize)> {
    (0.0..1.0, 0.0..1.0).prop_map(move |(long, many): (f64, f64)| {
        let len = (most as f64).powf(long) as usize;
        (((most / len) as f64).powf(many) as usize, len)
    })
}

/// What `function` makes of each line along `axis`, which has `len` elements after it.
pub fn along<T: Copy, U: Copy + Default>(
    x: &[T],
    shape: &[usize],
    (axis, len): (usize, usize),
    function: impl Fn(Vec<T>) -> Vec<U>,
) -> Vec<U> {
    let (x, mut shape) = (ArrayD::from_shape_vec(shape, x.to_vec()).unwrap(), shape.to_vec());
    shape[axis] = len;
    let mut out = ArrayD::default(shape);
    for (line, mut result) in x.lanes(Axis(axis)).into_iter().zip(out.lanes_mut(Axis(axis))) {
        result.assign(&ndarray::Array::from(function(line.to_vec())));
    }
    out.into_iter().collect()
}

/// Names the first difference, where `assert_eq!` would print them all.
#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(actual: &[T], expected: &[T], case: impl Debug) {
    assert_eq!(actual.len(), expected.len(), "{case:?}");
    if let Some(k) = (0..actual.len()).find(|&k| actual[k] != expected[k]) {
        panic!("element {k} is {:?} and not {:?}: {case:?}", actual[k], expected[k]);
    }
}

/// The same numbers in `f64`.
pub fn widened<T: Float>(x: &[Complex<T>]) -> Vec<Complex<f64>> {
    x.iter().map(|z| Complex::new(z.re.cast(), z.im.cast())).collect()
}

/// The norm of the difference, over that of `expected`.
pub fn relative_error(actual: &[Complex<f64>], expected: &[Complex<f64>]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let error: f64 = actual.iter().zip(expected).map(|(own, known)| (own - known).norm_sqr()).sum();
    (error / expected.iter().map(Complex::norm_sqr).sum::<f64>().max(1e-300)).sqrt()
}
