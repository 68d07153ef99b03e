//! The device versions of glam, libm and num-traits, against the real crates on the host, on random inputs.
//!
//! `KERNMILL_SAMPLES` sets how many inputs each function gets, and `KERNMILL_SEED` which.

/// Asserts that a closure gives the same on the device as on the host, `Exactly` or `Nearly`.
macro_rules! check {
    ($device:ident, $how:ident, $($function:tt)*) => {
        crate::oracle::check(&$device, crate::oracle::Agreement::$how, kernmill::device_fn!($($function)*), $($function)*).await?
    };
}

mod generic_floats;
mod libm_functions;
mod matrices;
mod oracle;
mod vectors;

use kernmill_testkit::runner::{self, Arguments};

fn main() -> std::process::ExitCode {
    let trials =
        runner::trials(&[generic_floats::CASES, libm_functions::CASES, matrices::CASES, vectors::CASES]);
    runner::run_trials(&Arguments::from_args(), trials)
}
