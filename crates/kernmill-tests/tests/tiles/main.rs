//! Tiles and attention on every path of every device, against loops in `f64`.

mod attention;
mod misuse;
mod operations;
mod products;
mod reference;
mod stored;

fn main() -> std::process::ExitCode {
    kernmill_testkit::runner::run(&[attention::CASES, misuse::CASES, operations::CASES, products::CASES])
}
