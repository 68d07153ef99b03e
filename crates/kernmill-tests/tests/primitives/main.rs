//! Scans, sorts, transforms and what is built on them, on every device, against std, rustfft and plain loops.

mod bins;
mod convolve;
mod errors;
mod fourier;
mod scan;
mod sort;

fn main() -> std::process::ExitCode {
    kernmill_testkit::runner::run(&[
        bins::CASES,
        convolve::CASES,
        errors::CASES,
        fourier::CASES,
        scan::CASES,
        sort::CASES,
    ])
}
