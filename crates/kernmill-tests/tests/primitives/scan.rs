//! Scans, against a loop.

use std::fmt::Debug;

use kernmill::Result;
use kernmill::array::assert_allclose;
use kernmill::ops::Scan;
use kernmill::prelude::*;
use kernmill_testkit::draw::{along, assert_same, drawn, for_any, rows_and_len};
use kernmill_testkit::gradients::{can_check, has_gradients};
use kernmill_testkit::{cases, fails, has, is_gpu, marked, sentinel, share, sweep, takes_full_sweeps};
use proptest::prelude::any;

cases![
    lengths_on_both_sides_of_every_tile if takes_full_sweeps,
    any_rows_with_an_operator_that_does_not_commute,
    more_tiles_than_one_group_of_the_chain,
    large_elements if takes_full_sweeps,
    wide_numbers if has(Feature::Int64),
    a_float_sum_is_accurate_and_repeatable,
    the_named_operators_along_each_axis,
    gradients if can_check,
    narrow_types_accumulate_as_in_sums,
    a_fault_in_the_operator_names_its_line,
];

fn on_host<T: Copy>(x: &[T], identity: T, operator: impl Fn(T, T) -> T, exclusive: bool) -> Vec<T> {
    let mut total = identity;
    let step = |&x: &T| {
        let before = total;
        total = operator(total, x);
        if exclusive { before } else { total }
    };
    x.iter().map(step).collect()
}

type Operator<T> = fn(T, T) -> T;

/// The output is a range that starts `offset` into its buffer, whose other elements must stay.
async fn agrees<T: Element + PartialEq + Debug>(
    device: &Device,
    (scan, identity, operator): (Scan<T>, T, Operator<T>),
    x: &[T],
    case @ (len, exclusive, offset): (usize, bool, usize),
) -> Result<()> {
    let scan = if exclusive { scan.exclusive() } else { scan }.row_len(len);
    let mut out = sentinel(device, offset + x.len() + 1)?;
    let mut expected = out.read_async().await?;
    scan.launch(&device.upload(x)?, &mut out.slice_mut(offset..offset + x.len()))?;
    let rows = x.chunks(len.max(1)).flat_map(|row| on_host(row, identity, operator, exclusive));
    expected.splice(offset..offset + x.len(), rows);
    assert_same(&out.read_async().await?, &expected, (x.len(), case));
    Ok(())
}

async fn lengths_on_both_sides_of_every_tile(device: Device) -> Result<()> {
    let lens = [0, 1, 2, 3, 4, 5, 31, 33, 1023, 1024, 1025, 4096, 4097, 8191, 8192, 8193, 16_384, 16_388];
    for len in sweep(&device, lens) {
        for rows in [1, 3] {
            let x = drawn(rows * len, |rng| (rng.next_u32() % 2000) as i32 - 1000);
            agrees(&device, (Scan::sum(), 0, |a, b| a + b), &x, (len, len % 2 == 1, 0)).await?;
        }
    }
    Ok(())
}

/// `x -> times * x + plus`, with padding and a `bool` among its words.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Affine {
    times: u32,
    plus: i16,
    flipped: bool,
}

#[device]
fn then(a: Affine, b: Affine) -> Affine {
    let plus = a.plus.wrapping_mul(b.times as i16).wrapping_add(b.plus);
    Affine { times: a.times.wrapping_mul(b.times), plus, flipped: a.flipped ^ b.flipped }
}

async fn any_rows_with_an_operator_that_does_not_commute(device: Device) -> Result<()> {
    let (identity, most) =
        (Affine { times: 1, plus: 0, flipped: false }, if is_gpu(&device) { 3 << 20 } else { 40_000 });
    for_any(
        share(&device, 12),
        (rows_and_len(most), any::<bool>(), 0..2usize),
        async |((rows, len), exclusive, offset)| {
            let x = drawn(rows * len, |rng| Affine {
                times: rng.next_u32() | 1,
                plus: rng.next_u32() as i16,
                flipped: rng.next_u32() < 1 << 31,
            });
            agrees(
                &device,
                (Scan::new(identity, device_fn!(then)), identity, then),
                &x,
                (len, exclusive, offset),
            )
            .await
        },
    )
}

async fn more_tiles_than_one_group_of_the_chain(device: Device) -> Result<()> {
    let len = if is_gpu(&device) { 70_000_003 } else { 257 * 8192 + 5 };
    let (x, scan) = (drawn(len, Rng::next_u32), Scan::new(0, device_fn!(|a: u32, b: u32| a.wrapping_add(b))));
    agrees(&device, (scan, 0, u32::wrapping_add), &x, (len, false, 0)).await
}

#[device]
fn product(a: [[u32; 3]; 3], b: [[u32; 3]; 3]) -> [[u32; 3]; 3] {
    a.map(|row| {
        std::array::from_fn(|j| {
            (0..3).fold(0u32, |sum, k| sum.wrapping_add(row[k].wrapping_mul(b[k][j.min(2)])))
        })
    })
}

async fn large_elements(device: Device) -> Result<()> {
    let identity = [[1, 0, 0], [0, 1, 0], [0, 0, 1]];
    // Their determinants are odd, so no product falls to zero.
    let x = drawn(2500, |rng| [[1, rng.next_u32(), 3], [2 * (rng.next_u32() / 2), 1, 5], [0, 4, 1]]);
    agrees(&device, (Scan::new(identity, device_fn!(product)), identity, product), &x, (2500, true, 0)).await
}

async fn wide_numbers(device: Device) -> Result<()> {
    let x = drawn(10_000, |rng| i64::from(rng.next_u32() as i32) << 16);
    agrees(&device, (Scan::sum(), 0, |a, b| a + b), &x, (10_000, false, 0)).await
}

async fn a_float_sum_is_accurate_and_repeatable(device: Device) -> Result<()> {
    let ones = Array::<f32>::ones(&device, [1_000_003]).cumsum(0).to_vec_async().await?;
    assert!(ones.iter().zip(1..).all(|(&sum, count)| sum == count as f32) && ones.len() == 1_000_003);

    let x = drawn(if is_gpu(&device) { 1 << 25 } else { 100_000 }, Rng::next_f32);
    let (array, exact) = (device.array(&x, [x.len()]), Vec::from_iter(x.iter().map(|&x| f64::from(x))));
    let sums = array.cumsum(0).to_vec_async().await?;
    let mut pairs = sums.iter().zip(on_host(&exact, 0.0, |a, b| a + b, false));
    assert!(pairs.all(|(&sum, exact)| (f64::from(sum) - exact).abs() <= 1e-6 * exact));
    assert!(sums == array.cumsum(0).to_vec_async().await?);
    Ok(())
}

fn named<T: Number<Total = T>>(x: &Array<T>, factors: &Array<T>, axis: isize) -> [Array<T>; 4] {
    [x.cumsum(axis), factors.cumprod(axis), x.cummin(axis - 3), x.scan(axis, Scan::max().exclusive())]
}

async fn gradients(device: Device) -> Result<()> {
    let x = device.array(&drawn(42, |rng| rng.next_f64() + 0.5), [2, 7, 3]);
    for k in 0..4 {
        has_gradients(&device, k, &x, |x| named(x, x, 1)[k].maximum(0.0)).await;
    }
    has_gradients(&device, "exclusive sum", &x, |x| x.scan(-1, Scan::sum().exclusive())).await;
    let compose = device_fn!(|a: [f64; 2], b: [f64; 2]| [a[0] * b[0], a[1] * b[0] + b[1]]);
    let maps = device.array(&drawn(6, |rng| [rng.next_f64(), rng.next_f64()]), [6]);
    let composed = |x: &Array<_>| {
        (x.scan(0, Scan::new([1.0, 0.0], compose.clone())), x.reduce([1.0, 0.0], compose.clone()))
    };
    has_gradients(&device, "an operator that does not commute", &maps, composed).await;

    // Under a gradient the values come by another way.
    let all = |x: &Array<f64>| named(x, x, 1);
    let (tracked, plain) = (vjp(&x, &all(&x), all).0, all(&x));
    tracked.iter().zip(&plain).for_each(|(tracked, plain)| assert_allclose(tracked, plain, 1e-14, 0.0));
    let ((scanned, total), parts) =
        (vjp(&maps, &composed(&maps), composed).0, device_fn!(|x: [f64; 2]| x[1]));
    assert_allclose(&scanned.map(parts.clone()), &composed(&maps).0.map(parts.clone()), 1e-14, 0.0);
    assert_allclose(&total.map(parts.clone()), &composed(&maps).1.map(parts), 1e-14, 0.0);
    Ok(())
}

async fn the_named_operators_along_each_axis(device: Device) -> Result<()> {
    for shape in [[3, 70, 5], [2, 0, 3]] {
        let x = drawn(shape.iter().product(), |rng| (rng.next_u32() % 19) as i32 - 9);
        let (array, signs) = (device.array(&x, shape), Vec::from_iter(x.iter().map(|x| (x | 1).signum())));
        for axis in 0..3 {
            let scanned = |x: &[i32], identity, operator: fn(i32, i32) -> i32, exclusive| {
                along(x, &shape, (axis, shape[axis]), |line| on_host(&line, identity, operator, exclusive))
            };
            let axis = axis as isize;
            let expected = [
                scanned(&x, 0, |a, b| a + b, false),
                scanned(&signs, 1, |a, b| a * b, false),
                scanned(&x, i32::MAX, Ord::min, false),
                scanned(&x, i32::MIN, Ord::max, true),
            ];
            for (actual, expected) in
                named(&array, &device.array(&signs, shape), axis).into_iter().zip(expected)
            {
                assert_eq!(actual.shape(), shape);
                assert_same(&actual.to_vec_async().await?, &expected, (shape, axis));
            }
        }
    }
    let greatest = device.array(&[f32::NEG_INFINITY, 2.0, 1.0, f32::NAN, 7.0], [5]).cummax(0);
    assert_eq!(format!("{:?}", greatest.to_vec_async().await?), "[-inf, 2.0, 2.0, NaN, NaN]");
    Ok(())
}

async fn narrow_types_accumulate_as_in_sums(device: Device) -> Result<()> {
    assert_eq!(device.array(&[200u8, 200, 200], [3]).cumsum(0).to_vec_async().await?, [200u32, 400, 600]);
    assert_eq!(device.array(&[true, false, true], [3]).cumsum(0).to_vec_async().await?, [1u32, 1, 2]);
    let sums = Array::<f16>::ones(&device, [3000]).cumsum(0).to_vec_async().await?;
    assert_same(&sums, &Vec::from_iter((1..=3000).map(|k| f16::from_f32(k as f32))), "f16");
    Ok(())
}

#[device]
fn small_sum(a: u32, b: u32) -> u32 {
    assert!(a < 30_000, "{a} is too much"); // here: small
    a + b
}

async fn a_fault_in_the_operator_names_its_line(device: Device) -> Result<()> {
    let sums = Array::ones(&device, [50_000]).scan(0, Scan::new(0, device_fn!(small_sum)));
    let line = marked("scan.rs", include_str!("scan.rs"), "small");
    fails(sums.to_vec_async().await, kernmill::ErrorKind::Fault, &["is too much", &line]);
    Ok(())
}
