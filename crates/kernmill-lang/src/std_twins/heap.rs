//! Twins that cannot be called, so that the usual ways to allocate get a plain error.

use kernmill_macros::twins;

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used in a kernel, which has no heap",
    label = "use an array, or a buffer"
)]
pub trait Allocates {}

#[twins(Box<T>)]
#[built_in(Std::Allocate)]
pub trait BoxMethods<T> {
    fn new(value: impl Sized) -> Box<T>
    where
        Box<T>: Allocates;
}

#[twins(Vec<T>)]
#[built_in(Std::Allocate)]
pub trait VecMethods<T> {
    fn new() -> Vec<T>
    where
        Vec<T>: Allocates;
    fn with_capacity(capacity: usize) -> Vec<T>
    where
        Vec<T>: Allocates;
}
