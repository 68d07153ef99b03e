//! Sums and products.
//!
//! An integer total is exact or a fault. Its accumulator keeps enough to tell which at the end, so the order
//! in which a device combines the elements cannot matter, and an overflow that later cancels does no harm.

use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::device_fn::Erased;

use super::map::apply;
use super::reduce::Axes;
use super::reduce::sealed::Axes as _;
use super::renamed;
use crate::array::build::reduce::AxisSet;
use crate::array::graph::reduce::Algebra::{Add, Commutative};
use crate::ops::numbers::is_integer;
use crate::ops::overflow::{product_fits, sum_fits, wrapping_add, wrapping_mul};
use crate::{Array, Element, Integer, Number, Numeric, device, device_fn};

impl<T: Numeric> Array<T> {
    reductions! {
        /// The sum, which is the same from run to run. Narrow types accumulate in 32 bits. An integer sum is
        /// exact, or a fault if it does not fit its type: then [`cast`](Self::cast) to a wider one first.
        sum, sum_axis -> T::Total = |x, axes| x.checked_sum(axes);
        /// The product. Its types, and its fault, are those of [`sum`](Self::sum).
        product, product_axis -> T::Total = |x, axes| x.checked_product(axes);
    }

    fn checked_sum(&self, axes: AxisSet) -> Array<T::Total> {
        if sum_may_overflow::<T>(axes.count(self.shape())) {
            if_integer!(T::Wide, |W| renamed(exact_sum::<W>(&renamed(self.widened()), axes)));
        }
        self.total(axes)
    }

    fn checked_product(&self, axes: AxisSet) -> Array<T::Total> {
        if_integer!(T::Wide, |W| renamed(exact_product::<W>(&renamed(self.widened()), axes)));
        let times = device_fn!(|a: T::Wide, b: T::Wide| a * b);
        self.widened().combined(axes, T::UNITS.1[1], &times, Commutative).converted(T::totalling())
    }

    /// The sum by `+`, for floats and for integers whose sum is known to fit.
    pub(super) fn total(&self, axes: AxisSet) -> Array<T::Total> {
        let plus = device_fn!(|a: T::Wide, b: T::Wide| a + b);
        self.widened().combined(axes, T::UNITS.1[0], &plus, Add).converted(T::totalling())
    }

    /// A sum that overflows as `+` does: it wraps, as in NumPy's matrix products, unless the device reports
    /// that.
    pub(super) fn wrapping_sum(&self, axis: isize) -> Array<T::Total> {
        if self.checks_overflow() {
            return self.sum_axis(axis);
        }
        self.then("sum", || Ok(self.total(axis.among(self.rank())?)))
    }

    fn widened(&self) -> Array<T::Wide> {
        self.converted(T::widening())
    }
}

/// Whether `count` elements can add up to more than their accumulator holds.
pub(super) fn sum_may_overflow<T: Numeric>(count: usize) -> bool {
    let bits = if matches!(T::TYPE, Type::Scalar(Scalar::Bool)) { 1 } else { 8 * size_of::<T>() };
    is_integer::<T::Wide>() && count as u64 > 1 << (8 * size_of::<T::Wide>() - bits)
}

/// The number `wrapped + carries * 2^BITS`.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct PartialSum<T: Element> {
    wrapped: T,
    carries: T,
}

#[device]
fn add<T: Integer>(a: PartialSum<T>, b: PartialSum<T>) -> PartialSum<T> {
    let direction = if b.wrapped < T::ZERO { !T::ZERO } else { T::ONE };
    let carry = if sum_fits(a.wrapped, b.wrapped) { T::ZERO } else { direction };
    PartialSum {
        wrapped: wrapping_add(a.wrapped, b.wrapped),
        carries: wrapping_add(wrapping_add(a.carries, b.carries), carry),
    }
}

fn exact_sum<T: Integer>(x: &Array<T>, axes: AxisSet) -> Array<T> {
    /// `A` must be able to count the elements, or the carries could wrap too.
    fn accumulated_in<T: Integer, A: Integer>(x: &Array<T>, axes: AxisSet) -> Array<T> {
        let terms = x.map(device_fn!(|x: T| PartialSum { wrapped: x.cast::<A>(), carries: A::ZERO }));
        let zero = PartialSum { wrapped: A::ZERO, carries: A::ZERO };
        let sums = terms.combined(axes, zero, &device_fn!(self::add), Commutative);
        let checked = device_fn!(|sum: PartialSum<A>| {
            let result = sum.wrapped.cast::<T>();
            assert!(
                sum.carries == A::ZERO && result.cast::<A>() == sum.wrapped,
                "the sum does not fit its type, which holds {}..={}: `cast` the array to a wider one",
                T::MIN,
                T::MAX
            );
            result
        });
        apply("sum", &[&sums.node], Erased::new(&checked), true)
    }
    // A device that can index so many has 64-bit integers.
    if const { size_of::<T>() < 8 } && u32::try_from(axes.count(x.shape())).is_err() {
        accumulated_in::<T, i64>(x, axes)
    } else {
        accumulated_in::<T, T>(x, axes)
    }
}

/// A product as a sign and a magnitude, since that of the least integer fits only with its sign.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct PartialProduct<U: Element> {
    /// It is zero only if a factor was.
    magnitude: U,
    is_negative: bool,
    has_overflowed: bool,
}

#[device]
fn multiply<U: Number>(a: PartialProduct<U>, b: PartialProduct<U>) -> PartialProduct<U> {
    let fits = product_fits(a.magnitude, b.magnitude);
    PartialProduct {
        magnitude: if fits { wrapping_mul(a.magnitude, b.magnitude) } else { U::ONE },
        is_negative: a.is_negative != b.is_negative,
        has_overflowed: a.has_overflowed || b.has_overflowed || !fits,
    }
}

fn exact_product<T: Integer>(x: &Array<T>, axes: AxisSet) -> Array<T> {
    /// `U` is unsigned, and as wide as `T`.
    fn accumulated_in<T: Integer, U: Integer>(x: &Array<T>, axes: AxisSet) -> Array<T> {
        let factors = x.map(device_fn!(|x: T| {
            let is_negative = x < T::ZERO;
            PartialProduct {
                magnitude: signed(x, is_negative).cast::<U>(),
                is_negative,
                has_overflowed: false,
            }
        }));
        let one = PartialProduct { magnitude: U::ONE, is_negative: false, has_overflowed: false };
        let products = factors.combined(axes, one, &device_fn!(self::multiply), Commutative);
        let checked = device_fn!(|product: PartialProduct<U>| {
            let result = signed(product.magnitude.cast::<T>(), product.is_negative);
            assert!(
                result == T::ZERO || !product.has_overflowed && (result < T::ZERO) == product.is_negative,
                "the product does not fit its type, which holds {}..={}: `cast` the array to a wider one",
                T::MIN,
                T::MAX
            );
            result
        });
        apply("product", &[&products.node], Erased::new(&checked), true)
    }
    if const { size_of::<T>() == 8 } {
        accumulated_in::<T, u64>(x, axes)
    } else {
        accumulated_in::<T, u32>(x, axes)
    }
}

/// `x`, or its wrapping negation.
#[device]
fn signed<T: Integer>(x: T, negates: bool) -> T {
    if negates { wrapping_add(!x, T::ONE) } else { x }
}
