//! The sum, the least and the greatest of a slice.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, unchecked};

cases!(
    any_range_is_reduced,
    an_integer_sum_is_exact_or_a_fault,
    a_nan_is_the_least_and_the_greatest,
    an_empty_slice_has_a_sum_and_no_extremes,
    a_result_is_of_the_elements_at_its_call,
);

async fn any_range_is_reduced(device: Device) -> Result<()> {
    let len = if unchecked(&device) { 200_003 } else { 1003 };
    let host = Vec::from_iter((0..len as i32).map(|i| (i * 7919 % 60_001 - 30_000) as i16));
    let x = device.upload(&host)?;
    for range in [0..len, 1..len - 2, 3..259, 5..6] {
        let (slice, host) = (x.slice(range.clone()), &host[range.clone()]);
        assert_eq!(slice.sum_async().await?, host.iter().map(|&x| i32::from(x)).sum::<i32>(), "{range:?}");
        assert_eq!(Some(&slice.min_async().await?), host.iter().min(), "{range:?}");
        assert_eq!(Some(&slice.max_async().await?), host.iter().max(), "{range:?}");
    }
    let floats = device.upload(&Vec::from_iter((0..1001).map(|i| i as f32)))?;
    assert_eq!(floats.slice(1..).sum_async().await?, 500_500.0);
    assert_eq!(device.upload(&[true, false, true])?.sum_async().await?, 2);
    Ok(())
}

async fn an_integer_sum_is_exact_or_a_fault(device: Device) -> Result<()> {
    let x = device.upload(&[i32::MAX, 5, -7])?;
    assert_eq!(x.sum_async().await?, i32::MAX - 2);
    let line = format!("slice_reductions.rs:{}:", line!() + 1);
    let sum = x.slice(..2).sum_async().await;
    fails(sum, ErrorKind::Fault, &["the sum does not fit", &line]);
    // The fault is the sum's, and has not spoiled the slice.
    assert_eq!(x.read_async().await?, [i32::MAX, 5, -7]);
    Ok(())
}

async fn a_nan_is_the_least_and_the_greatest(device: Device) -> Result<()> {
    let x = device.upload(&[1.0, f32::NAN, -2.0])?;
    assert!(x.min_async().await?.is_nan() && x.max_async().await?.is_nan());
    Ok(())
}

async fn an_empty_slice_has_a_sum_and_no_extremes(device: Device) -> Result<()> {
    let invalid = ErrorKind::InvalidArgument;
    let x = device.upload(&[4u32])?;
    assert_eq!(x.slice(1..).sum_async().await?, 0);
    fails(x.slice(1..).min_async().await, invalid, &["min", "no elements", "slice_reductions.rs:"]);
    fails(x.slice(1..).max_async().await, invalid, &["max", "no elements"]);
    fails(x.slice(..2).sum_async().await, invalid, &["the range 0..2"]);
    Ok(())
}

async fn a_result_is_of_the_elements_at_its_call(device: Device) -> Result<()> {
    let mut x = device.upload(&[1u32, 2, 3])?;
    let sum = x.sum_async();
    let only = x.slice(..1).max_async();
    x.fill(10)?;
    assert_eq!([sum.await?, only.await?, x.sum_async().await?], [6, 1, 30]);
    Ok(())
}
