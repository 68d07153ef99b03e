//! What cases are made of.

use std::fmt::Debug;
use std::pin::Pin;

use kernmill::prelude::*;
use kernmill::{DeviceFn, ErrorKind, Result};

pub type Outcome = Pin<Box<dyn Future<Output = Result<()>>>>;

pub struct Case {
    pub name: &'static str,
    pub applies: fn(&Device) -> bool,
    pub run: fn(Device) -> Outcome,
}

/// Lists a module's cases. One followed by `if test` is skipped on the devices that fail the test.
macro_rules! cases {
    ($($name:ident $(if $applies:expr)?),* $(,)?) => {
        pub const CASES: &[$crate::support::Case] = &[$($crate::support::Case {
            name: concat!(module_path!(), "::", stringify!($name)),
            applies: |_device| true $(&& $applies(_device))?,
            run: |device| Box::pin($name(device)),
        }),*];
    };
}

pub fn has(feature: Feature) -> impl Fn(&Device) -> bool {
    move |device| device.supports(feature)
}

/// For raw kernels, whose language only one back end runs.
pub fn runs(backend: &str) -> impl Fn(&Device) -> bool {
    move |device| device.name().starts_with(backend)
}

/// For cases that overflow or race on purpose, or are too large to shadow.
pub fn unchecked(device: &Device) -> bool {
    !device.name().starts_with("check")
}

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
macro_rules! agree {
    ($device:expr, $inputs:expr, $($function:tt)*) => {{
        let inputs = $inputs;
        let actual = $crate::support::map(&$device, &inputs, kernmill::device_fn!($($function)*)).await?;
        $crate::support::compare(&inputs, &actual, $($function)*);
    }};
}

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

/// Asserts that `result` is an error of this kind whose message has all of `parts`.
#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let Err(error) = result else { panic!("expected an error with {parts:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    parts.iter().for_each(|part| assert!(error.to_string().contains(part), "`{part}` is not in: {error}"));
}

/// `file.rs:line:` for the line of `source` that ends with the comment `// here: mark`.
pub fn marked(file: &str, source: &str, mark: &str) -> String {
    let line =
        source.lines().position(|line| line.ends_with(&format!("// here: {mark}"))).expect("a marked line");
    format!("{file}:{}:", line + 1)
}
