//! The oracle for Fourier transforms.
//!
//! These are not generic, so rustfft's megabytes of code are built here once. An unoptimised crate shares what its
//! dependencies have built, so no suite builds them again, even for the `cpu` device.

use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

/// The forward transform, in place.
pub fn transform_f32(line: &mut [Complex<f32>]) {
    FftPlanner::new().plan_fft_forward(line.len()).process(line);
}

/// The forward transform, in place.
pub fn transform_f64(line: &mut [Complex<f64>]) {
    FftPlanner::new().plan_fft_forward(line.len()).process(line);
}
