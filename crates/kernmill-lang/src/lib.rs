//! What kernmill's kernels are written with. Use it through `kernmill`: nothing here is stable by itself.
//!
//! | Where | What |
//! |---|---|
//! | The files at the top | The library that a kernel's author sees, such as `thread` and `Atomic` |
//! | `std_twins/` | std's methods, written again in the kernel language |
//! | `crates/` | The same for glam, libm and num-traits, each behind a feature |
//! | `math/` | `exp`, `sin` and the rest, in the kernel language |
//! | `abi/` | What the macros' output is made of, and so what the compiler reads |
#![allow(missing_docs, reason = "only what `kernmill` re-exports is an interface")]

// The macros name `::kernmill`, and the library's own device functions use them.
extern crate self as kernmill;

pub mod abi;
pub mod atomic;
pub mod convert;
mod crates;
pub mod data;
pub mod derivative;
pub mod device_fn;
pub mod fast;
pub mod float;
pub mod foreign;
pub mod math;
pub mod number;
pub mod ptx;
pub mod rng;
mod std_twins;
pub mod subgroup;
pub mod thread;
pub mod tile;
pub mod uninitialised;
pub mod view;
pub mod words;
pub mod workgroup;

/// This file, by which a line of this crate is told from a user's.
pub const FILE: &str = file!();

/// All that generated code names.
#[doc(hidden)]
pub mod __private {
    pub use crate::abi::built_in::{BuiltIn, Typed};
    pub use crate::abi::description::{Called, Describe, Description, Unmarked};
    pub use crate::abi::impls::{Derived, Derives, Impls};
    pub use crate::abi::probe::{InKernel, LocalVariable, Probe, id, name, never};
    pub use crate::abi::resolution::{MarkedDevice, kernels_need_the_one_from_std};
    pub use crate::abi::tree::Tree;
    pub use crate::abi::types::{Enum, Field, Struct, Type};
    pub use crate::abi::{enums, intrinsic, note, note::fallbacks, operators, trait_methods};
    pub use crate::crates::functions as functions_of_crates;
    #[cfg(feature = "glam")]
    pub use crate::crates::glam::swizzles_in_scope;
    #[cfg(feature = "num-traits")]
    pub use crate::crates::num_traits::NumFloat;
    pub use crate::data::{Data, Layout, Reader, Words, element_type, printed_type, printed_value};
    pub use crate::device_fn::constructors::*;
    pub use crate::std_twins::{LibraryMethods, decoys, functions, methods};
}
