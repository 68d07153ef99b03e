//! Layers and models, on every device.

mod convolutions;
mod errors;
mod launches;
mod layers;
mod models;
mod reference;
mod training;

fn main() -> std::process::ExitCode {
    kernmill_testkit::runner::run(&[
        convolutions::CASES,
        errors::CASES,
        launches::CASES,
        layers::CASES,
        models::CASES,
        training::CASES,
    ])
}
