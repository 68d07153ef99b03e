//! The table of reductions, over shapes that reach every way of laying them out.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::arrays::{Sample, close, random, viewed};
use kernmill_testkit::gradients::has_gradients;
use kernmill_testkit::{cases, has, sweep, takes_full_sweeps, unchecked};
use ndarray::{ArrayD, IxDyn};

cases![
    of_narrow_integers,
    of_integers,
    of_halves if takes_full_sweeps,
    of_f32,
    of_wide_types if |device| takes_full_sweeps(device) && has(Feature::F64)(device),
    of_bool_and_complex,
    every_layout_adds_each_element_once,
    softmax_and_its_kin,
    few_rows_and_many_have_one_softmax,
    an_operator_need_not_commute,
    a_long_sum_is_accurate_and_repeatable,
    no_function_sees_an_element_beyond_the_end,
];

const SHAPES: [(&[usize], &[isize]); 19] = [
    (&[], &[]),
    (&[1, 5], &[0]),
    (&[7], &[0]),
    (&[3, 0, 2], &[0]),
    (&[5, 1027], &[1]),
    (&[37, 64], &[-1]),
    (&[300, 3], &[1]),
    (&[3, 4096], &[1]),
    (&[2, 20_004], &[1]),
    (&[1027, 5], &[0]),
    (&[129, 264], &[0]),
    (&[3, 1200], &[0]),
    (&[5, 33, 12], &[1]),
    (&[6, 5, 36], &[0, 2]),
    (&[2, 3, 2, 3, 2, 3, 2, 4], &[1, 2, 4, 7]),
    (&[70_003], &[0]),
    (&[2, 66_004], &[1]),
    (&[2, 1101, 132], &[1]),
    (&[33_000, 2, 3], &[2, 0]),
];

/// `meaning` of each row of `host` along `axes`.
fn by_rows<T: Copy, U>(host: &ArrayD<T>, axes: &[isize], meaning: impl Fn(&[T]) -> U) -> ArrayD<U> {
    let is_reduced =
        |axis: &usize| axes.iter().any(|own| own.rem_euclid(host.ndim() as isize) as usize == *axis);
    let (reduced, kept): (Vec<_>, Vec<_>) = (0..host.ndim()).partition(is_reduced);
    let elements = Vec::from_iter(host.view().permuted_axes([&kept[..], &reduced].concat()).iter().copied());
    let (len, shape) = (
        reduced.iter().map(|&axis| host.shape()[axis]).product(),
        Vec::from_iter(kept.iter().map(|&axis| host.shape()[axis])),
    );
    ArrayD::from_shape_vec(IxDyn(&shape), elements.chunks(len).map(meaning).collect()).unwrap()
}

/// Each row takes the next few shapes, in the next layout.
macro_rules! rows {
    ($device:ident, $turn:ident, |$x:ident: $ty:ty, $axes:ident| $($operation:expr => $meaning:expr;)*) => {$(
        for _ in sweep($device, 0..2) {
            *$turn += 1;
            let (shape, $axes) = SHAPES[*$turn * 7 % SHAPES.len()];
            let host = random::<$ty>(shape, *$turn);
            let ($x, what) = (viewed($device, &host, *$turn), format!("{} along {:?} of {shape:?}", stringify!($operation), $axes));
            let expected = by_rows(&host, $axes, |$x: &[$ty]| $meaning);
            close(&what, &$operation, &expected, 8.0, (host.len() as f64 / expected.len() as f64).sqrt()).await?;
        }
        if <$ty as Sample>::STEP == f64::EPSILON {
            let (x, $axes) = (viewed($device, &random::<$ty>(&[3, 2, 3], 0), *$turn), [&[1][..], &[0, 2]][*$turn / 2 % 2]);
            has_gradients($device, stringify!($operation), &x, |$x| $operation).await;
        }
    )*};
}

fn wide<T: Number>(row: &[T]) -> impl Iterator<Item = f64> + Clone {
    row.iter().map(|x| x.cast())
}

/// Neumaier's compensated sum.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let add = |(sum, lost): (f64, f64), x: f64| {
        (sum + x, lost + if sum.abs() >= x.abs() { sum - (sum + x) + x } else { x - (sum + x) + sum })
    };
    let (sum, lost) = terms.fold((0.0, 0.0), add);
    sum + lost
}

fn first_best<T: Number>(row: &[T], sign: f64) -> usize {
    let best = wide(row).map(|x| sign * x).fold(f64::NEG_INFINITY, f64::max);
    wide(row).position(|x| sign * x == best).unwrap()
}

async fn numbers<T: Number<Total: Number + Sample> + Sample>(
    device: &Device,
    turn: &mut usize,
) -> Result<()> {
    rows! { device, turn, |x: T, axes|
        x.sum_axis(axes) => sum(wide(x)).cast::<T::Total>();
        x.max_axis(axes) => x[first_best(x, 1.0)];
        x.min_axis(axes) => x[first_best(x, -1.0)];
        x.argmax_axis(axes) => first_best(x, 1.0) as u32;
        x.argmin_axis(axes) => first_best(x, -1.0) as u32;
    }
    let factors = device.array(&[7, 1, 5, 9].map(Number::cast::<T>), [2, 2]);
    assert_eq!(factors.product().item_async().await?, 315.cast());
    Ok(())
}

async fn floats<T: Float + Sample>(device: &Device, turn: &mut usize) -> Result<()> {
    let mean = |row: &[T]| sum(wide(row)) / row.len() as f64;
    let squares = |row: &[T]| Some(mean(row)).map(|mean| sum(wide(row).map(|x| (x - mean).powi(2)))).unwrap();
    rows! { device, turn, |x: T, axes|
        x.mean_axis(axes) => mean(x).cast::<T>();
        x.variance_axis(axes) => (squares(x) / x.len() as f64).cast::<T>();
        x.sample_std_axis(axes) => (squares(x) / (x.len() - 1) as f64).sqrt().cast::<T>();
        x.logsumexp_axis(axes) => sum(wide(x).map(f64::exp)).ln().cast::<T>();
    }
    if T::STEP == f64::EPSILON {
        let x = viewed(device, &random::<T>(&[7, 3], 0), 1);
        has_gradients(device, "products", &x, |x| (x.product_axis(0), x.product())).await;
        has_gradients(device, "softmax", &x, |x| (x.softmax(0), x.log_softmax(1))).await;
    }
    numbers::<T>(device, turn).await
}

macro_rules! per_type {
    ($($case:ident: $($table:ident $ty:ty),*;)*) => {$(
        async fn $case(device: Device) -> Result<()> {
            let turn = &mut stringify!($case).len();
            $($table::<$ty>(&device, turn).await?;)*
            Ok(())
        }
    )*};
}

per_type! {
    of_narrow_integers: numbers u8, numbers i8, numbers u16, numbers i16;
    of_integers: numbers u32, numbers i32;
    of_halves: floats f16, floats bf16;
    of_f32: floats f32, floats f32;
    of_wide_types: numbers u64, numbers i64, floats f64;
}

async fn of_bool_and_complex(device: Device) -> Result<()> {
    let (device, turn) = (&device, &mut 0);
    rows! { device, turn, |x: bool, axes| x.sum_axis(axes) => x.iter().filter(|&&x| x).count() as u32; }
    rows! { device, turn, |x: f32, axes|
        x.greater(2.99).any_axis(axes) => x.iter().any(|&x| x > 2.99);
        x.less(2.99).all_axis(axes) => x.iter().all(|&x| x < 2.99);
    }
    rows! { device, turn, |x: Complex<f32>, axes|
        x.sum_axis(axes) => Complex::new(x.iter().map(|z| f64::from(z.re)).sum::<f64>() as f32, x.iter().map(|z| f64::from(z.im)).sum::<f64>() as f32);
    }
    assert_eq!(
        Array::full(device, [3], Complex::new(0.0f32, 2.0)).product().item_async().await?,
        Complex::new(0.0, -8.0)
    );
    Ok(())
}

async fn every_layout_adds_each_element_once(device: Device) -> Result<()> {
    for (turn, (shape, axes)) in sweep(&device, SHAPES.into_iter().enumerate()) {
        let host = random::<i32>(shape, turn);
        let sums = by_rows(&host, axes, |row| row.iter().sum::<i32>());
        for layout in [0, 1, 2 + turn % 3] {
            let (x, what) =
                (viewed(&device, &host, layout), format!("{axes:?} of {shape:?} in layout {layout}"));
            let kept = x.sum_axis(Keep(axes));
            let spread = sums.to_shape(kept.shape()).unwrap();
            close(&what, &(&x - x.sum_axis(Keep(axes))), &(&host - &spread), 0.0, 0.0).await?;
            close(&what, &x.sum_axis(axes), &sums, 0.0, 0.0).await?;
        }
    }
    Ok(())
}

async fn softmax_and_its_kin(device: Device) -> Result<()> {
    let along_one = SHAPES.into_iter().enumerate().filter(|(_, (_, axes))| axes.len() == 1);
    for (turn, (shape, axes)) in sweep(&device, along_one) {
        let host = random::<f32>(shape, turn).mapv(|x| 4.0 * x + 500.0);
        let x = viewed(&device, &host, turn % 2 * turn);
        let logs = by_rows(&host, axes, |row| wide(row).map(|x| (x - 500.0).exp()).sum::<f64>().ln() + 500.0);
        let logs = host.mapv(f64::from) - logs.to_shape(x.sum_axis(Keep(axes)).shape()).unwrap();
        close("softmax", &x.softmax(axes[0]), &logs.mapv(|x| x.exp() as f32), 16.0, 0.0).await?;
        close("log_softmax", &x.log_softmax(axes[0]), &logs.mapv(|x| x as f32), 8.0, 1.0).await?;
    }
    let (low, high) = (f32::NEG_INFINITY, f32::INFINITY);
    let edges = device.array(&[low, 3.0, low, low, high, 1.0], [3, 2]);
    assert_eq!(edges.logsumexp_axis(1).to_vec_async().await?, [3.0, low, high]);
    assert_eq!(edges.softmax(1).slice(0).to_vec_async().await?, [0.0, 1.0]);
    Ok(())
}

/// One affine map after another.
#[device]
fn compose(first: [u32; 2], second: [u32; 2]) -> [u32; 2] {
    [first[0].wrapping_mul(second[0]), first[1].wrapping_mul(second[0]).wrapping_add(second[1])]
}

async fn an_operator_need_not_commute(device: Device) -> Result<()> {
    for (turn, (shape, axes)) in sweep(&device, SHAPES.into_iter().enumerate()) {
        let host = random::<u32>(shape, turn).mapv(|x| [2 * x + 1, x * x + 3]);
        let actual = viewed(&device, &host, turn).reduce_axis(axes, [1, 0], device_fn!(compose));
        assert_eq!(
            actual.to_ndarray_async().await?,
            by_rows(&host, axes, |row| row.iter().copied().fold([1, 0], compose)),
            "{shape:?}"
        );
    }
    Ok(())
}

async fn a_long_sum_is_accurate_and_repeatable(device: Device) -> Result<()> {
    let len = if unchecked(&device) { 1 << 25 } else { 1 << 20 };
    for (shape, axis) in [([1, len], 1), ([len / 128, 128], 0)] {
        let sums = Array::full(&device, shape, 0.1f32).sum_axis(axis).to_vec_async().await?;
        let expected = f64::from(0.1f32) * shape[axis as usize] as f64;
        assert!(
            sums.iter().all(|&sum| (sum as f64 / expected - 1.0).abs() < 1e-6),
            "{} is not {expected}",
            sums[0]
        );
    }
    let x = Array::from_ndarray(&device, &random::<f32>(&[300_001], 1));
    let first = x.sum().item_async().await?;
    for _ in 0..5 {
        assert_eq!(x.sum().item_async().await?.to_bits(), first.to_bits());
    }
    let far = device.array(&[1e4f32 + 1.0, 1e4 + 2.0, 1e4 + 3.0], [3]);
    assert_eq!(far.sample_variance().item_async().await?, 1.0);
    Ok(())
}

/// A masked load's zero would be a zero divisor.
async fn no_function_sees_an_element_beyond_the_end(device: Device) -> Result<()> {
    for (shape, axis) in [([3, 1027], 1), ([37, 33], 0), ([5, 260], 1)] {
        let x = device.array(&vec![2i32; shape[0] * shape[1]], shape);
        let halves = 8 / &x;
        let shares = (&halves * 10_000 / halves.sum_axis(Keep(axis))).to_vec_async().await?;
        assert!(shares.iter().all(|&share| share == 10_000 / shape[axis as usize] as i32));
    }
    Ok(())
}

/// On a GPU, a thread has one element of a row while the rows are few, and several once they are many.
async fn few_rows_and_many_have_one_softmax(device: Device) -> Result<()> {
    for shape @ [rows, columns] in [[1024, 10], [1025, 10], [30, 36]] {
        let elements = Vec::from_iter((0..rows * columns).map(|k| (k * 7 % 23) as f32 / 4.0));
        let of_row = |row: &[f32]| {
            let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
            Vec::from_iter(row.iter().map(|&x| (f64::from(x).exp() / total) as f32))
        };
        let expected =
            ArrayD::from_shape_vec(IxDyn(&shape), elements.chunks(columns).flat_map(of_row).collect());
        close("softmax", &device.array(&elements, shape).softmax(1), &expected.unwrap(), 16.0, 0.0).await?;
    }
    Ok(())
}
