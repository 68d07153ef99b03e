//! Differentiates the kernels that the build script generated.

#[allow(warnings, clippy::all, reason = "random code")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/derivatives.rs"));
}

#[test]
fn reverse_mode_agrees_with_forward_mode_and_with_differences() {
    assert!(kernmill_fuzz::derivatives::run_derivatives(generated::CASES), "see the report above");
}
