//! What is left out gets exactly zero, and no other zero hides an infinite derivative.

use kernmill::Result;
use kernmill::array::map;
use kernmill::ops::Mode;
use kernmill::prelude::*;
use kernmill_testkit::cases;

cases![
    a_zero_derivative_hides_no_infinite_one,
    nor_does_it_within_a_function,
    what_is_left_out_gets_zero,
    a_product_leaves_out_rows_and_columns,
    second_derivatives_keep_both_rules,
];

type Floats = Array<f32>;
type Function = fn(&Floats) -> Floats;

async fn gradient(device: &Device, at: &[f32], function: impl Fn(&Floats) -> Floats) -> Result<Vec<f32>> {
    grad(&device.array(at, [at.len()]), |x| function(x).sum()).to_vec_async().await
}

/// Each row has a point, a function, and its true derivative there.
async fn are_right_or_nan(device: &Device, rows: &[(f32, Function, f32)]) -> Result<()> {
    for (row, &(at, function, right)) in rows.iter().enumerate() {
        let found = gradient(device, &[at; 4], function).await?[1];
        assert!(found.is_nan() || (found - right).abs() < 1e-3, "row {row}: {found}");
    }
    Ok(())
}

async fn a_zero_derivative_hides_no_infinite_one(device: Device) -> Result<()> {
    let rows: [(f32, Function, f32); 11] = [
        (0.0, |x| x.sqrt().square(), 1.0),
        (1.0, |x| x.acos().square(), -2.0),
        (100.0, |x| x.exp().ln_1p(), 1.0),
        (1e20, |x| x.square().sqrt(), 1.0),
        (1e20, |x| x.square().ln() * 1e20, 2.0),
        // The zero here is a negative one, beside an element that is left out.
        (0.0, |x| (-x.sqrt().square()).slice(1..), -1.0),
        (0.0, |x| -x.sqrt().slice(1..).square(), -1.0),
        (0.0, |x| -x.sqrt().take(&x.device().array(&[1u32], [1]), 0).square(), -1.0),
        (0.0, |x| x.sqrt().cumsum(0).square().slice(..2), 1.0),
        (0.0, |x| x.sqrt().reshape([2, 2]).matmul(&Array::eye(x.device(), 2)).square().slice(0), 1.0),
        (0.0, |x| -x.cast::<f16>().sqrt().square().slice(1..).cast::<f32>(), -1.0),
    ];
    are_right_or_nan(&device, &rows).await
}

#[device]
fn through_memory(x: f32, place: u32) -> f32 {
    let mut cubes = [0.0; 3];
    cubes[place as usize] = x * x * x;
    cubes[0].cbrt() + cubes[1].cbrt()
}

async fn nor_does_it_within_a_function(device: Device) -> Result<()> {
    let rows: [(f32, Function, f32); 4] = [
        (0.0, |x| x.map(device_fn!(|x: f32| (x * x * x).cbrt())), 1.0),
        (200.0, |x| x.map(device_fn!(|x: f32| (-x).exp().ln())), -1.0),
        (100.0, |x| x.map(device_fn!(|x: f32| x.exp().ln_1p())), 1.0),
        (0.0, |x| map((x, &x.device().scalar(1)), device_fn!(through_memory)), 1.0),
    ];
    are_right_or_nan(&device, &rows).await
}

#[device]
fn repeated(x: f32, times: u32) -> f32 {
    let mut total = 0.0;
    for _ in 0..times {
        total += x;
    }
    total.sqrt()
}

/// The first element's own derivative is infinite in each.
async fn what_is_left_out_gets_zero(device: Device) -> Result<()> {
    fn counts(x: &Floats, values: [u32; 2]) -> Array<u32> {
        x.device().array(&values, [2])
    }
    let rows: [(Function, f32); 19] = [
        (|x| x.greater(0.0).select(x.ln().square() + x.ln(), 0.0), 1.0),
        (|x| (x.ln() * 3.0).flip(0).slice(0), 3.0),
        (|x| x.ln().take(&counts(x, [1, 1]), 0), 2.0),
        (|x| x.ln().slice_update(0, 5.0), 1.0),
        (|x| x.ln().pad([(1, 1)], 0.0).slice(2..), 1.0),
        (|x| x.ln().max(), 1.0),
        (|x| x.ln().top_k(1, 0).0, 1.0),
        (|x| (x.ln() + 1.0).relu(), 1.0),
        (|x| x.ln().maximum(-1.0), 1.0),
        (|x| x.ln().broadcast_to([3, 2]).sum_axis(0).slice(1), 3.0),
        (|x| x.ln().flip(0).cumsum(0).slice(0), 1.0),
        (|x| x.ln().convolve(&Array::ones(x.device(), [2]), 0, Mode::Full).slice(2), 1.0),
        (|x| x.sqrt().reshape([2, 1]).broadcast_to([2, 4]).rfft(1).re().slice((1, 0)), 2.0),
        (|x| Array::from_parts(x, x.ln()).re().slice(1), 1.0),
        (|x| (x.cast::<bf16>().ln() * bf16::from_f32(2.0)).slice(1).cast(), 2.0),
        (|x| x.ln().map(device_fn!(|y: f32| if y.is_finite() { y } else { 0.0 })), 1.0),
        (|x| x.map(device_fn!(|x: f32| if x > 0.0 { x } else { 0.0 }.sqrt())), 0.5),
        (|x| map((x, &counts(x, [0, 4])), device_fn!(repeated)), 1.0),
        (|x| map((x, &counts(x, [2, 0])), device_fn!(through_memory)), 1.0),
    ];
    for (row, (function, second)) in rows.into_iter().enumerate() {
        let found = gradient(&device, &[0.0, 1.0], function).await?;
        assert!(found[0].to_bits() == 0 && (found[1] - second).abs() < 1e-5, "row {row}: {found:?}");
    }
    Ok(())
}

async fn a_product_leaves_out_rows_and_columns(device: Device) -> Result<()> {
    let nan = f32::NAN;
    let sides =
        (device.array(&[0.0f32, 0.0, 1.0, 1.0], [2, 2]), device.array(&[0.0f32, 4.0, 0.0, 4.0], [2, 2]));
    let (left, right) = grad(&sides, |(a, b)| a.sqrt().matmul(&b.sqrt()).slice((1, 1)));
    assert_eq!(left.to_vec_async().await?, [0.0, 0.0, 1.0, 1.0]);
    assert_eq!(right.to_vec_async().await?, [0.0, 0.25, 0.0, 0.25]);

    let spoilt = device.array(&[nan, 1.0, nan, 1.0], [2, 2]);
    let left = grad(&sides.0, |a| a.matmul(&spoilt).slice((1, 1)));
    assert_eq!(left.slice(0).to_vec_async().await?, [0.0, 0.0]);
    Ok(())
}

async fn second_derivatives_keep_both_rules(device: Device) -> Result<()> {
    let masked = |x: &Floats| grad(x, |x| x.greater(0.0).select(x.ln(), 0.0).sum());
    assert_eq!(gradient(&device, &[0.0, 2.0], masked).await?, [0.0, -0.25]);
    // The inner cotangent is a zero that has a derivative of its own.
    let level = |x: &Floats| grad(x, |x| (x * 3.0).slice(1..).square().sum());
    assert_eq!(gradient(&device, &[0.0, 0.0], level).await?, [0.0, 18.0]);
    are_right_or_nan(&device, &[(0.0, |x| grad(x, |x| x.sqrt().powi(4).sum()), 2.0)]).await
}
