//! Twins for the methods and functions of std, `half` and `num-complex`, which cannot be marked `#[device]` themselves.
//!
//! Each `#[twins(Type)]` trait reads like an `impl Type` block. A method with a body says in the kernel language what
//! the original does, and one without is an intrinsic of the compiler. The macros' `library.rs` explains the
//! attributes.
//!
//! One that is implemented for users' types too, as on `T: Ord`, needs `#[of_trait]`. Without that it would silently stand
//! in for a user's unmarked `max`.

mod comparison;
mod complex;
mod conversion;
pub mod functions;
mod heap;
mod integer;
mod iterator;
mod number;
mod option;
mod result;
mod slice;
mod value;
mod wrapping;

#[cfg(feature = "glam")]
pub(crate) use iterator::totals;
pub use number::LibraryMethods;

/// The traits that a copy needs in scope.
pub mod methods {
    pub use super::comparison::{
        ExtremeMethods as _, OrdMethods as _, OrderingMethods as _, PartialOrdMethods as _,
    };
    pub use super::complex::ComplexMethods as _;
    pub use super::heap::{BoxMethods as _, VecMethods as _};
    pub use super::integer::{
        IntegerMethods as _, SignedMethods as _, U16Methods as _, U32Methods as _, U64Methods as _,
        UnsignedMethods as _,
    };
    pub use super::iterator::{InclusiveRangeMethods as _, IteratorMethods as _, RangeMethods as _};
    pub use super::number::{
        BoolMethods as _, FloatMethods as _, HalfMethods as _, NumberMethods as _, OwnMethods as _,
    };
    pub use super::option::OptionMethods as _;
    pub use super::result::ResultMethods as _;
    pub use super::slice::{ArrayMethods as _, IntoIterMethods as _, SliceMethods as _};
    pub use super::value::CloneMethods as _;
    pub use crate::abi::operators::{Default as _, From as _, TryFrom as _};
    pub use crate::atomic::AtomicMethods as _;
    #[cfg(feature = "glam")]
    pub use crate::crates::glam::methods::*;
    pub use crate::float::FloatFunctions as _;
    pub use crate::view::{ViewMethods as _, ViewMutMethods as _};
}

/// The decoys of those traits, against which a copy checks that the host calls std's method.
pub mod decoys {
    pub use super::comparison::OrdMethodsDecoys::*;
    pub use super::comparison::OrderingMethodsDecoys::*;
    pub use super::comparison::PartialOrdMethodsDecoys::*;
    pub use super::complex::ComplexMethodsDecoys::*;
    pub use super::integer::IntegerMethodsDecoys::*;
    pub use super::integer::SignedMethodsDecoys::*;
    pub use super::integer::U16MethodsDecoys::*;
    pub use super::integer::U32MethodsDecoys::*;
    pub use super::integer::U64MethodsDecoys::*;
    pub use super::integer::UnsignedMethodsDecoys::*;
    pub use super::iterator::InclusiveRangeMethodsDecoys::*;
    pub use super::iterator::IteratorMethodsDecoys::*;
    pub use super::iterator::RangeMethodsDecoys::*;
    pub use super::number::BoolMethodsDecoys::*;
    pub use super::number::FloatMethodsDecoys::*;
    pub use super::number::HalfMethodsDecoys::*;
    pub use super::number::NumberMethodsDecoys::*;
    pub use super::number::OwnMethodsDecoys::*;
    pub use super::option::OptionMethodsDecoys::*;
    pub use super::result::ResultMethodsDecoys::*;
    pub use super::slice::ArrayMethodsDecoys::*;
    pub use super::slice::IntoIterMethodsDecoys::*;
    pub use super::slice::SliceMethodsDecoys::*;
    pub use super::value::CloneMethodsDecoys::*;
    pub use crate::atomic::AtomicMethodsDecoys::*;
    #[cfg(feature = "glam")]
    pub use crate::crates::glam::decoys::*;
    pub use crate::float::FloatFunctionsDecoys::*;
    pub use crate::view::ViewMethodsDecoys::*;
    pub use crate::view::ViewMutMethodsDecoys::*;
}
