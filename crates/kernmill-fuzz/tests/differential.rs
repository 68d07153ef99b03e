//! Runs the functions that the build script generated.

#[allow(
    warnings,
    clippy::all,
    arithmetic_overflow,
    overflowing_literals,
    unconditional_panic,
    reason = "random code"
)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/cases.rs"));
}

#[test]
fn every_device_agrees_with_rustc() {
    assert!(kernmill_fuzz::run(&Vec::from_iter(generated::CASES)), "see the report above");
}

#[test]
fn cooperating_threads_agree_with_the_host() {
    assert!(kernmill_fuzz::run_workgroups(generated::WORKGROUP_CASES), "see the report above");
}
