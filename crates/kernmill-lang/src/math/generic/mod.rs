//! The functions that are written once for both precisions.
//!
//! `single.rs` and `double.rs` each include this folder as a module, so it is compiled twice. Its files find `Real`,
//! `Bits` and the polynomials' coefficients in whichever of the two is their parent.
//!
//! Type parameters would not do. The code is full of literals such as `0.5`, and of constants that are computed from
//! `Real::EPSILON`, and Rust has neither for a generic float. A macro would do, but rustfmt does not look inside one.

pub mod exact;
pub mod exponential;
pub mod hyperbolic;
pub mod logarithm;
pub mod parts;
pub mod power;
pub mod trigonometric;
pub mod wide;

// The precision's types and constants, which the files above import from here.
use super::*;
