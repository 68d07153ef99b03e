//! The kernel language and compiler behind `kernmill`. Use them through that crate: nothing here is
//! stable by itself.
//!
//! No driver is in sight:
//!
//! ```text
//! tree and notes ──lower──▶ IR ──passes──▶ IR ──emit──▶ PTX or WGSL
//!                                             └──────────▶ interpreter
//! ```
#![allow(missing_docs, reason = "only what `kernmill` re-exports is an interface")]

// The macros name `::kernmill`, and the library's own device functions use them.
extern crate self as kernmill;

pub mod analysis;
pub mod autodiff;
pub mod ir;
pub mod lang;
pub mod lower;
pub mod math;
pub mod passes;
pub mod pipeline;
mod refusal;
pub mod sorting;
pub mod target;

#[doc(hidden)]
pub use lang::for_macros as __private;
pub use lang::thread;
pub use refusal::{Refusal, Result};

/// This file, by which a line of the compiler is told from a user's.
pub const FILE: &str = file!();
