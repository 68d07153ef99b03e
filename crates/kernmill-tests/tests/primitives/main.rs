//! Scans, sorts, transforms and what is built on them, on every device, against std, rustfft and plain loops.

#[macro_use]
#[allow(dead_code, unused_macros, reason = "the kernels' suite uses the rest")]
#[path = "../conformance/support.rs"]
mod support;

mod bins;
mod convolve;
mod draw;
mod errors;
mod fourier;
#[path = "../conformance/runner.rs"]
mod runner;
mod scan;
#[path = "../gradients/smooth.rs"]
mod smooth;
mod sort;

fn main() -> std::process::ExitCode {
    runner::run(&[bins::CASES, convolve::CASES, errors::CASES, fourier::CASES, scan::CASES, sort::CASES])
}
