//! What the body of a `#[foreign]` function may need.

use crate::abi::built_in::{Labelled, intrinsics};

intrinsics! {
    /// Gives `value`, a struct, as a value of the type `T`, with the same fields.
    ///
    /// In a kernel, a struct is no more than its fields. So the device versions of a type whose fields are private can keep
    /// a struct of their own in its place: they relabel that to make a value, and relabel the value to read it. All of them
    /// must use the same struct. Its `Clone` and its comparisons then stand for those of `T`.
    Trait::Relabel:
    pub fn foreign::relabel[T, S](value: S) -> T => Labelled<T>;
}
