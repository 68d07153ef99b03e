//! Arrays on every device, against ndarray and plain Rust.

mod bits;
mod causes;
mod elementwise;
mod errors;
mod everyday;
mod extremes;
mod fusion;
mod growth;
mod making;
mod matmul;
mod programs;
mod reductions;
mod totals;

fn main() -> std::process::ExitCode {
    kernmill_testkit::runner::run(&[
        bits::CASES,
        causes::CASES,
        elementwise::CASES,
        errors::CASES,
        everyday::CASES,
        extremes::CASES,
        fusion::CASES,
        growth::CASES,
        making::CASES,
        matmul::CASES,
        programs::CASES,
        reductions::CASES,
        totals::CASES,
    ])
}
