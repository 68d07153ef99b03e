//! Integer sums and products are exact, or a fault on the caller's line. The expected values are worked out in `i128`.

use std::fmt::Debug;

use kernmill::ErrorKind::Fault;
use kernmill::ops::Scan;
use kernmill::prelude::*;
use kernmill::{Integer, Result};
use kernmill_testkit::{cases, fails, unchecked};

cases![
    at_the_ends_of_32_and_64_bits,
    narrow_integers_outgrow_32_bits,
    an_overflow_that_cancels_does_no_harm,
    an_exclusive_scan_needs_no_last_total,
    an_operator_of_your_own_may_wrap,
    matrix_products_wrap_as_in_numpy if unchecked,
];

fn wide<T: Number>(x: T) -> i128 {
    if x < T::ZERO { x.cast::<i64>().into() } else { x.cast::<u64>().into() }
}

/// `actual` has the `expected` elements if all of them fit, and otherwise a fault that names this file.
async fn exact_or_fault<T: Number + Debug>(actual: Array<T>, expected: &[i128]) -> Result<()> {
    let read = actual.to_vec_async().await;
    if expected.iter().all(|total| (wide(T::MIN)..=wide(T::MAX)).contains(total)) {
        assert_eq!(Vec::from_iter(read?.into_iter().map(wide)), expected);
    } else {
        fails(read, Fault, &["does not fit", file!()]);
    }
    Ok(())
}

fn running(row: &[i128], operator: fn(i128, i128) -> i128) -> Vec<i128> {
    Vec::from_iter((1..=row.len()).filter_map(|len| row[..len].iter().copied().reduce(operator)))
}

async fn at_the_ends<T: Integer<Total = T>>(device: &Device) -> Result<()> {
    let [least, most] = [T::MIN, T::MAX].map(wide);
    let rows = [
        [most, 1, 0],
        [most, 0, 1],
        [most - 2, 1, 1],
        [most, most, 0],
        [most, most, most],
        [most / 2, 2, 1],
        [most / 2 + 1, 2, 1],
        [most / 2 + 1, 2, -1],
        [most, 1, -1],
        [least, -1, -1],
        [least, -1, 1],
        [least, least, 0],
        [least, most, 1],
    ];
    for row in rows.into_iter().filter(|row| row.iter().all(|&x| x >= least)) {
        let x = device.array(&row.map(|x| (x as u64).cast::<T>()), [3]);
        let sums = running(&row, i128::saturating_add);
        let products = running(&row, i128::saturating_mul);
        exact_or_fault(x.sum(), &sums[2..]).await?;
        exact_or_fault(x.product(), &products[2..]).await?;
        exact_or_fault(x.cumsum(0), &sums).await?;
        exact_or_fault(x.cumprod(0), &products).await?;
        exact_or_fault(x.reshape([3, 1]).broadcast_to([3, 2]).cumsum(0).slice((.., 1)), &sums).await?;
    }
    Ok(())
}

async fn at_the_ends_of_32_and_64_bits(device: Device) -> Result<()> {
    at_the_ends::<u32>(&device).await?;
    at_the_ends::<i32>(&device).await?;
    at_the_ends::<u64>(&device).await?;
    at_the_ends::<i64>(&device).await
}

async fn narrow_integers_outgrow_32_bits(device: Device) -> Result<()> {
    for len in [65_537, 65_538, 131_075] {
        let x = Array::full(&device, [len], u16::MAX);
        exact_or_fault(x.sum(), &[len as i128 * 65_535]).await?;
        exact_or_fault(x.cumsum(0).slice(len - 1), &[len as i128 * 65_535]).await?;
    }
    exact_or_fault(Array::full(&device, [2, 65_537], i16::MIN).sum_axis(1), &[-32_768 * 65_537; 2]).await?;
    exact_or_fault(Array::full(&device, [31], -2i8).product(), &[-1 << 31]).await?;
    exact_or_fault(Array::full(&device, [32], 2u8).product(), &[1 << 32]).await
}

async fn an_overflow_that_cancels_does_no_harm(device: Device) -> Result<()> {
    let halves = device.array(&[i32::MAX, -i32::MAX], [2, 1]).broadcast_to([2, 40_000]);
    exact_or_fault(halves.sum(), &[0]).await?;
    exact_or_fault(halves.sum_axis(1), &[1 << 40; 2]).await?;
    // Each result fits, though the sum of two neighbours may not.
    let swings = [i32::MIN, i32::MAX, i32::MAX, -i32::MAX, -i32::MAX, i32::MAX, 1].repeat(3000);
    let sums = Vec::from_iter(swings.iter().scan(0, |sum, &x| {
        *sum += i128::from(x);
        Some(*sum)
    }));
    exact_or_fault(device.array(&swings, [swings.len()]).cumsum(0), &sums).await
}

async fn an_exclusive_scan_needs_no_last_total(device: Device) -> Result<()> {
    let scan = Scan::<u8>::sum().exclusive();
    let x = device.array(&[200u8, 55, 9, 1, 2, 255], [2, 3]);
    exact_or_fault(x.scan(1, scan.clone()), &[0, 200, 255, 0, 1, 3]).await?;
    exact_or_fault(x.scan(0, scan.clone()), &[0, 0, 0, 200, 55, 9]).await?;
    let mut flat = x.into_buffer()?;
    scan.launch_in_place(&mut flat)?;
    fails(flat.read_async().await, Fault, &["does not fit", file!()]);
    Ok(())
}

async fn an_operator_of_your_own_may_wrap(device: Device) -> Result<()> {
    let x = device.array(&[u32::MAX, 2], [2]);
    exact_or_fault(x.reduce(0, device_fn!(u32::wrapping_add)), &[1]).await?;
    exact_or_fault(x.scan(0, Scan::new(0, device_fn!(u32::wrapping_add))), &[u32::MAX.into(), 1]).await
}

async fn matrix_products_wrap_as_in_numpy(device: Device) -> Result<()> {
    let x = device.array(&[u32::MAX, u32::MAX / 2, u32::MAX / 2], [3]);
    assert_eq!(x.matmul(&Array::ones(&device, [3])).item_async().await?, u32::MAX - 2);
    Ok(())
}
