//! PyTorch in a process of its own, which answers a line of JSON for each line that it is sent.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::inputs::Problem;
use super::operations::{Outcome, SAMPLES};
use crate::Result;

pub struct PyTorch {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl PyTorch {
    /// `None` unless `python3` has it, and it has this `device`.
    pub fn start(device: &str) -> Option<Self> {
        let mut command = Command::new("python3");
        command
            .args(["-c", include_str!("pytorch.py"), device])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = command.spawn().ok()?;
        let mut pytorch = Self { answers: BufReader::new(process.stdout.take()?), process };
        pytorch.answer::<bool>().ok().map(|_| pytorch)
    }

    /// Makes the inputs in `T`, and gives what the `expression` makes of them in `f32`.
    pub fn prepare<T>(&mut self, expression: &str, problem: &Problem) -> Result<Outcome> {
        self.ask(&json!({ "expression": expression, "problem": problem, "bytes": size_of::<T>(), "samples": SAMPLES }))
    }

    /// The seconds that the prepared expression takes.
    pub fn time(&mut self) -> Result<f64> {
        self.ask(&Value::Null)
    }

    fn ask<R: DeserializeOwned>(&mut self, request: &Value) -> Result<R> {
        self.process
            .stdin
            .as_mut()
            .ok_or("PyTorch has no input")?
            .write_all(format!("{request}\n").as_bytes())?;
        self.answer()
    }

    fn answer<R: DeserializeOwned>(&mut self) -> Result<R> {
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        Ok(serde_json::from_str(&line).map_err(|_| format!("PyTorch says {line}"))?)
    }
}

impl Drop for PyTorch {
    fn drop(&mut self) {
        // This closes its input, at whose end it stops.
        _ = self.process.wait();
    }
}
