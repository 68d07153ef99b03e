//! Each operation on floats is rounded as it is written, unless its function is marked `fast_math`.

use std::hint::black_box;

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{agree, cases, has, map, pairs};

cases!(
    products_do_not_fuse,
    doubles_do_not_fuse if has(Feature::F64),
    sums_are_not_reordered,
    a_compensated_sum_keeps_what_a_plain_one_loses,
    zeros_infinities_and_nan_are_not_simplified_away,
    a_constant_zero_divides_as_any_other,
    a_double_becomes_a_bf16_as_on_the_host if has(Feature::F64),
    fast_math_rounds_once_or_twice,
    fast_math_does_not_reach_other_functions,
    mul_add_rounds_once if has(Feature::FusedMulAdd),
    division_rounds_correctly if has(Feature::ExactDivision),
    subnormals_are_kept if has(Feature::Subnormals),
);

const INEXACT: [f32; 6] = [0.1, 0.7, -1.3, 3.3e5, 1.0e-3, 16_777_215.0];

async fn products_do_not_fuse(device: Device) -> Result<()> {
    let twice = pairs(&INEXACT).into_iter().map(|[a, b]| [a, b, b, a]);
    agree!(device, Vec::from_iter(twice), |[a, b, c, d]: [f32; 4]| {
        [a * b - c * d, a * b + c, d - a * b, -(a * b) + c * d, (a * b).fract(), a * c + a * d]
    });
    Ok(())
}

async fn doubles_do_not_fuse(device: Device) -> Result<()> {
    agree!(device, [[0.1, 0.7, 0.7, 0.1]], |[a, b, c, d]: [f64; 4]| [
        a * b - c * d,
        (a * b) as f32 as f64 - c * d
    ]);
    Ok(())
}

async fn sums_are_not_reordered(device: Device) -> Result<()> {
    agree!(device, pairs(&INEXACT), |[a, b]: [f32; 2]| {
        let rounded = (a + 12_582_912.0) - 12_582_912.0;
        [
            (a + b) - a,
            rounded,
            (a + 0.1) + 0.2,
            (a * 0.1) * 0.3,
            (a + 0.1) * 3.0,
            ((a + b) == a) as u32 as f32,
        ]
    });
    Ok(())
}

#[kernel]
fn kahan_sum(x: &[f32], out: &mut [f32]) {
    let (mut sum, mut lost) = (0.0, 0.0);
    for term in x {
        let corrected = term - lost;
        let next = sum + corrected;
        (sum, lost) = (next, (next - sum) - corrected);
    }
    out[0] = sum;
}

async fn a_compensated_sum_keeps_what_a_plain_one_loses(device: Device) -> Result<()> {
    let (terms, mut out) = ([&[1e9], &[1.0; 640][..]].concat(), device.zeros(1)?);
    kahan_sum(&device.upload(&terms)?, &mut out).launch(1)?;
    assert_eq!(out.read_async().await?, [1_000_000_640.0]);
    Ok(())
}

#[expect(clippy::eq_op, clippy::neg_cmp_op_on_partial_ord, reason = "these are what a driver would simplify")]
async fn zeros_infinities_and_nan_are_not_simplified_away(device: Device) -> Result<()> {
    agree!(device, [0.0, -0.0, -2.0, f32::INFINITY, f32::NAN], |x: f32| {
        let tests = [x == x, !(x < 1.0), !(x >= 1.0), x != 3.0];
        [
            x * 0.0,
            x + 0.0,
            0.0 - x,
            -x,
            x - x,
            tests.iter().fold(0, |all, &test| 2 * all + test as u32) as f32,
        ]
    });
    Ok(())
}

async fn a_constant_zero_divides_as_any_other(device: Device) -> Result<()> {
    agree!(device, [0.0, 3.0, -3.0], |x: f32| [x / 0.0, 0.0 / x]);
    Ok(())
}

async fn a_double_becomes_a_bf16_as_on_the_host(device: Device) -> Result<()> {
    let beside_a_tie = [0.0, 1e-9, 5e-7, 2e-6, -5e-7].map(|offset| 1.00390625 + offset);
    agree!(device, beside_a_tie, |x: f64| bf16::from_f64(x).to_bits());
    Ok(())
}

#[device(fast_math)]
fn fast_difference([a, b, c]: [f32; 3]) -> [f32; 3] {
    [a * b - c, c - a * b, -(a * b) + c]
}

async fn fast_math_rounds_once_or_twice(device: Device) -> Result<()> {
    let (a, b) = (0.1f32, 0.7f32);
    let error = black_box(a).mul_add(b, -(a * b));
    let results = map(&device, &[[a, b, a * b]], device_fn!(fast_difference)).await?[0];
    for (result, fused) in results.into_iter().zip([error, -error, -error]) {
        assert!(result == fused || result == 0.0, "{results:?}");
    }
    Ok(())
}

#[device]
fn strict_product(a: f32, b: f32) -> f32 {
    a * b
}

#[device(fast_math)]
fn fast_product(a: f32, b: f32) -> f32 {
    a * b
}

#[device(fast_math)]
fn less_a_strict_product(c: f32, a: f32, b: f32) -> f32 {
    c - strict_product(a, b)
}

async fn fast_math_does_not_reach_other_functions(device: Device) -> Result<()> {
    agree!(device, [[0.1, 0.7, 0.1 * 0.7]], |[a, b, c]: [f32; 3]| {
        [less_a_strict_product(c, a, b), c - fast_product(b, a)]
    });
    Ok(())
}

async fn mul_add_rounds_once(device: Device) -> Result<()> {
    agree!(device, pairs(&INEXACT), |[a, b]: [f32; 2]| a.mul_add(b, -(a * b)));
    Ok(())
}

async fn division_rounds_correctly(device: Device) -> Result<()> {
    agree!(device, pairs(&INEXACT), |[a, b]: [f32; 2]| [a / b, a / 3.0, 1.0 / a.abs().sqrt()]);
    Ok(())
}

#[kernel]
fn add_atomically(terms: &[f32], sums: &[Atomic<f32>]) {
    sums[thread::index() % sums.len()].fetch_add(terms[thread::index()]);
}

async fn subnormals_are_kept(device: Device) -> Result<()> {
    let least = f32::from_bits(1);
    agree!(device, [[3.0 * least, 2.0], [f32::MIN_POSITIVE, 0.25]], |[a, b]: [f32; 2]| [a * b, a + a]);
    let mut sums = device.upload(&[least, 5.0 * least, f32::MIN_POSITIVE])?;
    let terms = [least, 0.0, -1.5 * f32::MIN_POSITIVE, 2.0 * least, 0.0, 0.0];
    add_atomically(&device.upload(&terms)?, &mut sums).launch(terms.len())?;
    assert_eq!(sums.read_async().await?, [4.0 * least, 5.0 * least, -0.5 * f32::MIN_POSITIVE]);
    Ok(())
}
