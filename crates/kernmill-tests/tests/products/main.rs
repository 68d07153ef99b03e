//! `Gemm` on every path of every device, against a loop in `f64`.

mod accuracy;
mod choices;
mod epilogues;
mod problem;
mod ragged;

fn main() -> std::process::ExitCode {
    kernmill_testkit::runner::run(&[accuracy::CASES, choices::CASES, epilogues::CASES, ragged::CASES])
}
