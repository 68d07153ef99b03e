//! The `kernmill` command.

mod bench;
mod cache;
mod devices;
mod matmul;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Lists and measures devices, and runs kernels on them.
#[derive(Parser)]
#[command(name = "kernmill", version)]
enum Command {
    /// List each device with its features and limits, and say why any back end is absent
    Devices {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run benchmarks, check their results, and compare them with plain Rust
    Bench(bench::Options),
    /// Run a WGSL or CUDA kernel on .npy files
    Run(run::Options),
    /// Multiply the matrices in two .npy files
    Matmul(matmul::Options),
    /// Show the disk cache of compiled kernels, or clear it
    Cache {
        #[command(subcommand)]
        action: Option<cache::Action>,
    },
    /// The second process of `bench raw`
    #[command(hide = true)]
    FirstBuild { device: String },
}

fn main() -> ExitCode {
    let text = match Command::parse() {
        Command::Devices { json } => devices::list(json),
        Command::Bench(options) => bench::run(&options),
        Command::Run(options) => run::run(&options),
        Command::Matmul(options) => matmul::run(&options),
        Command::Cache { action } => cache::run(action),
        Command::FirstBuild { device } => bench::raw::first_build(&device),
    };
    let printed = text.and_then(|text| match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    });
    match printed {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("kernmill: {}", without_own_line(&error.to_string()));
            ExitCode::FAILURE
        }
    }
}

/// The library ends an error with its caller's line. Here that is a line of this program, which tells the
/// user nothing.
fn without_own_line(message: &str) -> &str {
    let folder = file!().trim_end_matches("main.rs");
    message.split_once(&format!(" ({folder}")).map_or(message, |(rest, _)| rest)
}
