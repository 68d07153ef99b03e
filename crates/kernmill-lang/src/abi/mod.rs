//! What passes between the macros and the compiler.
//!
//! A macro sees no types. So beside each device function it writes a *twin*, which holds the body's [`tree`] and an
//! unreachable copy of the body that is strewn with [`probe`]s. rustc infers the probes' types, and at run time they are
//! read as [`note`]s. The tree and its notes together are a [`description`] of one instance of the function.
//!
//! ```text
//! x * 2.0     tree:  Binary(Local(0), Number("2.0", note 0), note 1)
//!             notes: [Type(f32), Callee(the intrinsic `Mul`)]
//! ```

pub mod built_in;
pub mod constant;
pub mod description;
pub mod enums;
pub mod impls;
pub mod intrinsic;
pub mod note;
pub mod operators;
pub mod probe;
pub mod resolution;
pub mod trait_methods;
pub mod tree;
pub mod type_name;
pub mod types;
