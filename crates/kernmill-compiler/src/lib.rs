//! The compiler behind `kernmill`. Use it through that crate: nothing here is stable by itself.
//!
//! No driver is in sight:
//!
//! ```text
//! tree and notes ──resolve──▶ HIR ──lower──▶ IR ──passes──▶ IR ──emit──▶ PTX or WGSL
//!                                                            └──────────▶ interpreter
//! ```
#![allow(missing_docs, reason = "nothing here is an interface")]

pub mod analysis;
pub mod arguments;
pub mod autodiff;
pub mod derivatives;
pub mod hir;
pub mod ir;
pub mod lower;
pub mod passes;
pub mod pipeline;
mod refusal;
pub mod resolve;
pub mod sorting;
pub mod target;

pub use refusal::{Refusal, Result};

/// This file, by which a line of the compiler is told from a user's.
pub const FILE: &str = file!();
