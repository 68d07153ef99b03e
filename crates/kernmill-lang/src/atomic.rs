//! Numbers that many threads may update at once.

use std::convert::Infallible;
use std::marker::PhantomData;

use kernmill_macros::twins;

use crate::abi::types::{Scalar, Type};
use crate::data::Element;
use crate::number::{Integer, Number};

/// A `u32`, `i32`, `u64`, `i64` or `f32` that many threads may update at once.
///
/// A kernel takes `&[Atomic<T>]`, for which the host passes `&mut buffer`, or declares atomics in
/// shared memory. Every operation is relaxed, and those named `fetch_` return the previous value.
/// Integers wrap.
///
/// ```
/// # use kernmill::prelude::*;
/// #[kernel]
/// fn tally(x: &[u32], bins: &[Atomic<u32>]) {
///     bins[x[thread::index()] as usize].fetch_add(1);
/// }
///
/// let device = Device::best()?;
/// let x = device.upload(&[2u32, 0, 2, 2])?;
/// let mut bins = device.zeros::<u32>(3)?;
/// tally(&x, &mut bins).launch(x.len())?;
/// assert_eq!(bins.read()?, [1, 0, 3]);
/// # Ok::<(), kernmill::Error>(())
/// ```
pub struct Atomic<T>(Infallible, PhantomData<T>);

/// What an [`Atomic`] can hold: `u32`, `i32`, `u64`, `i64` or `f32`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be atomic",
    label = "not `u32`, `i32`, `u64`, `i64` or `f32`"
)]
pub trait AtomicNumber: Number + Element {
    #[doc(hidden)]
    const SCALAR: Scalar;
}

macro_rules! atomic_numbers {
    ($($ty:ty: $scalar:ident),*) => {$(
        #[diagnostic::do_not_recommend]
        impl AtomicNumber for $ty {
            const SCALAR: Scalar = Scalar::$scalar;
        }
    )*};
}

atomic_numbers!(u32: U32, i32: I32, u64: U64, i64: I64, f32: F32, f64: F64);

/// What shared memory can hold: elements, atomics, and arrays of either.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be in shared memory",
    label = "not an `Element`, an `Atomic` or an array of them"
)]
pub trait Shareable: 'static {
    const SHARED_TYPE: Type;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Shareable for T {
    const SHARED_TYPE: Type = T::TYPE;
}

#[diagnostic::do_not_recommend]
impl<T: AtomicNumber> Shareable for Atomic<T> {
    const SHARED_TYPE: Type = Type::Atomic(T::SCALAR);
}

#[diagnostic::do_not_recommend]
impl<T: AtomicNumber, const N: usize> Shareable for [Atomic<T>; N] {
    const SHARED_TYPE: Type = Type::Array(&Atomic::<T>::SHARED_TYPE, N);
}

#[diagnostic::do_not_recommend]
impl<T: AtomicNumber, const N: usize, const M: usize> Shareable for [[Atomic<T>; N]; M] {
    const SHARED_TYPE: Type = Type::Array(&<[Atomic<T>; N]>::SHARED_TYPE, M);
}

macro_rules! methods {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident),*) -> $result:ty $(where T: $bound:ident)?;)*) => {
        #[allow(unused_variables, clippy::unused_unit)]
        impl<T: AtomicNumber> Atomic<T> {
            $($(#[$doc])* pub fn $name(&self, $($argument: T),*) -> $result $(where T: $bound)? {
                match self.0 {}
            })*
        }

        #[twins(Atomic<T>)]
        #[built_in(Atomic)]
        pub trait AtomicMethods<T: AtomicNumber> {
            $(fn $name(&self, $($argument: T),*) -> $result;)*
        }
    };
}

methods! {
    /// Reads the value.
    fn load() -> T;
    /// Writes the value.
    fn store(value) -> ();
    /// Writes the value and returns the previous one.
    fn swap(value) -> T;
    /// Writes `new` if the value has the bits of `current`. Returns the previous value either way.
    fn compare_and_swap(current, new) -> T;
    /// Adds.
    fn fetch_add(value) -> T;
    /// Subtracts.
    fn fetch_sub(value) -> T;
    /// Keeps the lesser.
    fn fetch_min(value) -> T;
    /// Keeps the greater.
    fn fetch_max(value) -> T;
    /// Bitwise and.
    fn fetch_and(value) -> T where T: Integer;
    /// Bitwise or.
    fn fetch_or(value) -> T where T: Integer;
    /// Bitwise exclusive or.
    fn fetch_xor(value) -> T where T: Integer;
}
