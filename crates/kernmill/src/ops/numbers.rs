//! What the operations need of generic numbers, beyond `Number`.

use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::number;
pub use kernmill_lang::number::multiply_add;

use crate::{DeviceFn, Element, Number, device};

/// A binary operator on elements.
pub type BinaryFn<T> = DeviceFn<fn(T, T) -> T>;

/// An integer of fixed width.
pub trait Integer: Number + number::Integer {}

impl<T: Number + number::Integer> Integer for T {}

/// Which of four types a generic operation computes in, where it must tell integers from floats.
#[derive(PartialEq)]
pub enum Class {
    /// Of at most 32 bits.
    Integer,
    WideInteger,
    /// Of at most 32 bits, or anything else.
    Float,
    WideFloat,
}

pub const fn class<T: Element>() -> Class {
    match T::TYPE {
        Type::Scalar(Scalar::U64 | Scalar::I64) => Class::WideInteger,
        Type::Scalar(Scalar::F64) => Class::WideFloat,
        Type::Scalar(Scalar::F16 | Scalar::Bf16 | Scalar::F32) => Class::Float,
        Type::Scalar(_) => Class::Integer,
        _ => Class::Float,
    }
}

pub const fn is_integer<T: Element>() -> bool {
    matches!(class::<T>(), Class::Integer | Class::WideInteger)
}

/// The host's side of the built-in `is_unordered`, which is `is_nan` for any number.
#[kernmill_macros::built_in]
pub trait Unordered: PartialOrd + Sized {
    #[allow(clippy::wrong_self_convention, reason = "as the built-in takes it")]
    fn is_unordered(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

impl<T: Number> Unordered for T {}

/// The host's side of the built-in `cast`, on an index.
pub trait CastIndex: Sized {
    fn cast<T: Number>(self) -> T;

    /// [`Number`] has the same method. A kernel looks for it, to be sure that the host's `cast` is this
    /// trait's.
    fn kernels_need_number_in_scope(self) {}
}

impl CastIndex for usize {
    fn cast<T: Number>(self) -> T {
        (self as u64).cast()
    }
}

/// The greater, or NaN if either is.
#[device]
pub fn maximum<T: Number>(a: T, b: T) -> T {
    if a > b || a.is_unordered() { a } else { b }
}

#[device]
pub fn minimum<T: Number>(a: T, b: T) -> T {
    if a < b || a.is_unordered() { a } else { b }
}
