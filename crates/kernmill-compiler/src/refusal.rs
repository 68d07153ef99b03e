//! The compiler's one kind of error.

use std::fmt;

use kernmill_lang::abi::tree::Position;

/// Why a kernel cannot be compiled.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub message: String,
    pub position: &'static Position,
}

pub type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    pub fn new(position: &'static Position, message: impl Into<String>) -> Self {
        Self { message: message.into(), position }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  --> {}", self.message, self.position)
    }
}
