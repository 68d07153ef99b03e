//! Running a function on a device, with rustc on the host as its oracle.

use std::fmt::Debug;

use kernmill::prelude::*;
use kernmill::{DeviceFn, Result};

#[kernel]
fn apply<A: Element, R: Element>(inputs: &[A], outputs: &mut [R], function: impl Fn(A) -> R) {
    let i = thread::index();
    outputs[i] = function(inputs[i]);
}

/// A buffer whose every byte is 1, which shows what a kernel left unwritten.
pub fn sentinel<T: Element>(device: &Device, len: usize) -> Result<Buffer<T>> {
    let mut buffer = device.zeros::<T>(len)?;
    // A type with padding or a `bool` cannot be seen as bytes, and stays zero.
    _ = buffer.reinterpret_mut::<u8>().fill(1);
    Ok(buffer)
}

/// What `function` makes of each input on the device. The inputs come from a buffer, so that no
/// constant folding hides a fault.
pub async fn map<A: Element, R: Element>(
    device: &Device,
    inputs: &[A],
    function: DeviceFn<fn(A) -> R>,
) -> Result<Vec<R>> {
    let mut outputs = sentinel(device, inputs.len())?;
    apply(&device.upload(inputs)?, &mut outputs, function).launch_each()?;
    outputs.read_async().await
}

/// Asserts that a `#[device]` function or a closure gives on the device what rustc gives on the host.
/// Results are compared as `Debug` prints them, which tells the zeros apart and makes NaNs alike.
#[macro_export]
macro_rules! agree {
    ($device:expr, $inputs:expr, $($function:tt)*) => {{
        let inputs = $inputs;
        let actual = $crate::map(&$device, &inputs, kernmill::device_fn!($($function)*)).await?;
        $crate::compare(&inputs, &actual, $($function)*);
    }};
}

/// Asserts that `actual` has what `expected` makes of each input, as `Debug` prints them.
#[track_caller]
pub fn compare<A: Copy + Debug, R: Debug>(inputs: &[A], actual: &[R], expected: impl Fn(A) -> R) {
    assert_eq!(inputs.len(), actual.len());
    for (&input, actual) in inputs.iter().zip(actual) {
        assert_eq!(
            format!("{actual:?}"),
            format!("{:?}", expected(input)),
            "device (left) and host differ on {input:?}"
        );
    }
}

/// Every pair of `values`.
pub fn pairs<T: Copy>(values: &[T]) -> Vec<[T; 2]> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect()
}
