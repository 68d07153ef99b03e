//! A case is an async function of a device, so that a browser can run it too.

use std::pin::Pin;

use kernmill::{Device, Result};

/// A running case.
pub type Outcome = Pin<Box<dyn Future<Output = Result<()>>>>;

/// A test that each device is given.
pub struct Case {
    /// The function's whole path.
    pub path: &'static str,
    /// A device that fails this skips the case.
    pub applies: fn(&Device) -> bool,
    /// Starts the case.
    pub run: fn(Device) -> Outcome,
}

impl Case {
    /// As in `module::function`.
    pub fn name(&self) -> &'static str {
        self.path.split_once("::").expect("a path starts with its crate").1
    }
}

/// Lists a module's cases as `CASES`. One followed by `if test` is skipped on the devices that fail the test.
#[macro_export]
macro_rules! cases {
    ($($name:ident $(if $applies:expr)?),* $(,)?) => {
        pub const CASES: &[$crate::Case] = &[$($crate::Case {
            path: concat!(module_path!(), "::", stringify!($name)),
            applies: |_device| true $(&& $applies(_device))?,
            run: |device| Box::pin($name(device)),
        }),*];
    };
}
