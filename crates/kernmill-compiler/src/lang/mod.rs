//! What kernels are written with, and what the macros' output is made of.

pub mod arguments;
pub mod atomic;
pub mod built_in;
pub mod convert;
pub mod data;
pub mod description;
pub mod device_fn;
pub mod enums;
pub mod fast;
pub mod float;
pub mod fragment;
pub mod intrinsic;
pub mod note;
pub mod number;
pub mod operators;
pub mod probe;
pub mod ptx;
pub mod resolution;
pub mod rng;
mod std_twins;
pub mod subgroup;
pub mod thread;
pub mod tree;
pub mod types;
pub mod uninitialised;
pub mod view;
pub mod words;
pub mod workgroup;

/// All that generated code names.
pub mod for_macros {
    pub use super::built_in::{BuiltIn, Typed};
    pub use super::data::{Data, Layout, Reader, Words, element_type, printed_type, printed_value};
    pub use super::description::{Called, Describe, Description, Unmarked};
    pub use super::device_fn::constructors::*;
    pub use super::probe::{InKernel, LocalVariable, Probe, id, name, never};
    pub use super::resolution::{Derived, kernels_need_the_one_from_std};
    pub use super::std_twins::{LibraryMethods, decoys, functions, methods};
    pub use super::types::{Enum, Field, Struct, Type};
    pub use super::{enums, intrinsic, note, note::fallbacks, operators, tree};
}
