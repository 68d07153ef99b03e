//! Twins for the traits of std that `#[device]` can mark an impl of. Each is a subtrait of the same name, which the
//! macro implements beside the user's impl.
//!
//! Many have a last parameter `Via`, which rustc infers. It is `()` for a marked impl. An impl for another crate's type
//! puts a type of its own there, which is what lets it past the orphan rule.
#![allow(non_snake_case, refining_impl_trait)]

mod arithmetic;
mod conversion;
mod dynamic;
mod indexing;

pub use arithmetic::*;
pub use conversion::*;
pub use dynamic::*;
pub use indexing::*;

use super::description::{Called, Callee, Describe};
use super::intrinsic::{Intrinsic, Std};
use super::note::Note;

/// What stands for a comparison that the compiler makes by itself, and for the conversion of an error to its own type.
const NO_CALL: Note = Note::Callee(Callee::Intrinsic(Intrinsic::Std(Std::Identity), None));

/// The twin that `call` would call.
fn callee<R, D: Describe>(_call: impl FnOnce() -> Called<R, D>) -> Callee {
    D::callee()
}

fn read<R, D: Describe>(call: impl FnOnce() -> Called<R, D>) -> Note {
    Note::Callee(callee(call))
}
