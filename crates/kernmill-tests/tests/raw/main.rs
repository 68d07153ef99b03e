//! Raw kernels and interop, where a test needs another process, NVRTC alone, or another library.

mod dlpack;
mod nvrtc;
mod nvrtc_sources;
mod spans;
mod wgpu;

use kernmill::Result;

#[track_caller]
fn fails<T>(result: Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("expected an error with {parts:?}") };
    parts.iter().for_each(|part| assert!(error.to_string().contains(part), "`{part}` is not in: {error}"));
}
