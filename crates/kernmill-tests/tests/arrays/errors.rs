//! A mistake gives an error with the operation, the shapes and the caller's line.

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::array::assert_allclose;
use kernmill::prelude::*;
use kernmill_testkit::{cases, fails};

cases![
    bad_shapes_and_axes,
    an_error_passes_through_all_that_follows,
    bad_indices_and_divisors_are_faults_on_the_callers_line,
    what_is_too_large_loses_nothing,
    closeness_names_the_worst_element,
];

/// Asserts that each array carries an error that starts so, and ends with the line of its own expression.
macro_rules! refused {
    ($($array:expr => $start:literal;)*) => {$(
        let message = $array.to_vec_async().await.unwrap_err().to_string();
        let line = include_str!("errors.rs").lines().enumerate().filter(|(_, line)| line.contains(&format!("=> {}", stringify!($start))));
        let lines = Vec::from_iter(line.map(|(k, _)| format!("errors.rs:{}:", k + 1)));
        assert!(message.contains($start) && lines.iter().any(|line| message.contains(line)), "{message}");
    )*};
}

async fn bad_shapes_and_axes(device: Device) -> Result<()> {
    let (x, y) = (Array::<f32>::ones(&device, [3, 4]), Array::<f32>::ones(&device, [5]));
    let (far, indices) =
        (Array::<f32>::ones(&Device::open_async("cpu").await?, [4]), Array::<i32>::zeros(&device, [2, 2]));
    refused! {
        &x + &y => "`+`: [3, 4] and [5]: the lengths 4 and 5 do not broadcast";
        x.powf(&y) => "powf: [3, 4] and [5]";
        x.less(1.0).select(&y, 0.0) => "select: [3, 4] and [5]";
        x.maximum(&far) => "another device";
        { let mut row = x.slice(0); row += &x; row } => "`+=`: [4] and [3, 4]: the result would have the shape [3, 4]";
        x.reshape([5, 2]) => "reshape: [3, 4]: it has 12 elements, and the shape [5, 2] has 10";
        x.reshape([1; 9]) => "more than 8 axes";
        x.broadcast_to([usize::MAX, 3, 4]) => "too many elements";
        x.broadcast_to([4]) => "broadcast_to: [3, 4]: [3, 4] does not broadcast to [4]";
        x.sum_axis(2) => "sum: [3, 4]: there is no axis 2 among 2";
        x.mean_axis([1, -1]) => "mean: [3, 4]: the axes [1, -1] name one twice";
        x.softmax(isize::MIN) => "softmax: [3, 4]: there is no axis";
        x.flip(Keep(0)) => "flip: [3, 4]: only a reduction takes `Keep`";
        x.permute([0, 0]) => "must name each axis once";
        x.squeeze_axis(0) => "axis 0 must have length 1";
        x.expand_dims(3) => "expand_dims: [3, 4]: there is no axis 3";
        x.slice((.., 2..5)) => "slice: [3, 4]: the range 2..5 is not within the 4 elements of axis 1";
        x.slice(usize::MAX) => "the index 18446744073709551615 is not within";
        x.slice((0, 0, 0)) => "reaches 3 axes";
        x.slice(Step(.., 0)) => "the step along axis 0 is zero";
        x.slice_update(0, &y) => "slice_update: [3, 4] and [5]: [5] does not broadcast to [4]";
        x.pad([(1, 1)], 0.0) => "one pair for each axis";
        y.pad([(usize::MAX, 1)], 0.0) => "pad: [5]: the shape";
        Array::concatenate(&device, [&x, &y], 0) => "concatenate: [3, 4] and [5]: piece 1";
        Array::<u8>::stack(&device, Vec::<Array<u8>>::new(), 0) => "at least one piece";
        x.gather(&indices, 1) => "gather: [3, 4] and [2, 2]: the lengths 3 and 2";
        x.slice(..0).take(&indices, 0) => "axis 0 has no elements to index";
        y.scatter_add(&indices, 1.0, 0) => "as many axes";
        device.array(&[1, 2], [3]) => "array: the shape [3] has 3 elements, but there are 2";
        Array::arange(&device, 0, 1, 0) => "the step must not be zero";
        Array::arange(&device, 0.0, f32::INFINITY, 1.0) => "arange: the shape";
        Array::<u8>::eye(&device, 1 << 40) => "eye: the shape";
        Array::integers(&device, [1], 3..3, RandomKey::new(0)) => "the range 3..3 is empty";
        Array::<u8>::custom("mine", &x, [1], |x, _| x.slice(99..).read().map(drop)) => "mine: slice: the range 99..12";
    }
    fails(
        x.item_async().await,
        InvalidArgument,
        &["item: [3, 4]: it must have exactly one element", "errors.rs"],
    );
    fails(x.allclose_async(&y, 0.0, 0.0).await, InvalidArgument, &["allclose: [3, 4] and [5]", "errors.rs"]);
    assert_eq!(x.slice(Step(.., isize::MIN)).shape(), [1, 4]);
    Ok(())
}

async fn an_error_passes_through_all_that_follows(device: Device) -> Result<()> {
    let (x, indices) = (Array::<f32>::ones(&device, [3]), Array::<u32>::zeros(&device, [1]));
    let (bad, first) = (x.reshape([2]), "reshape: [3]");
    for later in [
        (&x + bad.exp()).softmax(0).sum(),
        bad.flatten().transpose().squeeze(),
        bad.variance(),
        bad.take(&indices, 5),
        bad.to_device_async(&device).await,
    ] {
        fails(later.to_vec_async().await, InvalidArgument, &[first]);
        assert!(
            later.to_string().starts_with("<error: reshape: [3]") && format!("{later:?}").contains(first)
        );
    }
    fails(eval((&x, &bad)), InvalidArgument, &[first]);
    assert_eq!(x.to_vec_async().await?, [1.0; 3]);
    Ok(())
}

async fn bad_indices_and_divisors_are_faults_on_the_callers_line(device: Device) -> Result<()> {
    let (x, of) = (Array::<i32>::ones(&device, [3, 4]), |index: i32| device.array(&[0, index, 1], [3, 1]));
    refused! {
        x.take(&of(4), 1).sum() => "take: [3, 4]: axis 1 has no index 4";
        x.gather(&of(-5), 1) => "gather: [3, 4]: axis 1 has no index -5";
        x.scatter_add(&of(i32::MIN), 1, 0) + 1 => "scatter_add: [3, 4]: axis 0 has no index -2147483648";
        &x / of(1) => "attempt to divide by zero";
        x.remainder(of(1)).max() => "divisor of zero";
    }
    assert_eq!(x.sum().item_async().await?, 12);
    device.sync_async().await
}

async fn what_is_too_large_loses_nothing(device: Device) -> Result<()> {
    let x = device.array(&[2u8], [1]) + 1;
    fails(x.broadcast_to([1 << 46]).to_vec_async().await, Limit, &["beyond the limit"]);
    assert_eq!(x.item_async().await?, 3);
    Ok(())
}

async fn closeness_names_the_worst_element(device: Device) -> Result<()> {
    let (nan, inf) = (f32::NAN, f32::INFINITY);
    let [x, y] = [[1.0, 2.1, 3.0, 4.5, nan, inf], [1.0, 2.0, 3.0, 4.0, nan, inf]]
        .map(|elements| device.array(&elements, [2, 3]));
    assert_allclose(&x, &y, 0.2, 0.0);
    let failure =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| assert_allclose(&x, &y, 0.0, 0.01)))
            .unwrap_err();
    let message: &String = failure.downcast_ref().unwrap();
    assert!(
        message.contains("2 of 6") && message.contains("at [1, 0], is 4.5 where 4.0 was expected"),
        "{message}"
    );
    assert!(!x.allclose_async(&x, 1.0, 1.0).await? && x.slice(0).allclose_async(2.0, 0.5, 0.0).await?);
    assert!(
        !x.slice((0, 0)).allclose_async(inf, 1.0, 0.0).await?
            && x.slice((1, 2)).allclose_async(inf, 0.0, 0.0).await?
    );
    Ok(())
}
