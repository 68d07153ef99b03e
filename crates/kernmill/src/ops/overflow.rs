//! Wrapping and checked arithmetic on any integer type.
//!
//! Generic code cannot call std's methods for these. Nothing here needs a wider type, which a device may
//! lack.

use crate::{Number, device};

#[device]
pub fn wrapping_add<T: Number>(a: T, b: T) -> T {
    if const { size_of::<T>() == 8 } {
        a.cast::<u64>().wrapping_add(b.cast::<u64>()).cast::<T>()
    } else {
        a.cast::<u32>().wrapping_add(b.cast::<u32>()).cast::<T>()
    }
}

#[device]
pub fn wrapping_mul<T: Number>(a: T, b: T) -> T {
    if const { size_of::<T>() == 8 } {
        a.cast::<u64>().wrapping_mul(b.cast::<u64>()).cast::<T>()
    } else {
        a.cast::<u32>().wrapping_mul(b.cast::<u32>()).cast::<T>()
    }
}

#[device]
pub fn is_minus_one<T: Number>(x: T) -> bool {
    x < T::ZERO && wrapping_add(x, T::ONE) == T::ZERO
}

/// A sum that has wrapped lies on the wrong side of `a`.
#[device]
pub fn sum_fits<T: Number>(a: T, b: T) -> bool {
    (wrapping_add(a, b) < a) == (b < T::ZERO)
}

#[device]
pub fn product_fits<T: Number>(a: T, b: T) -> bool {
    if is_minus_one(b) { a != T::MIN } else { b == T::ZERO || wrapping_mul(a, b) / b == a }
}

/// A step of a running sum.
#[device]
pub fn checked_add<T: Number>(total: T, term: T) -> T {
    assert!(sum_fits(total, term), "the running sum {total} + {term} does not fit its type: use a wider one");
    wrapping_add(total, term)
}

/// A step of a running product.
#[device]
pub fn checked_mul<T: Number>(total: T, factor: T) -> T {
    assert!(
        product_fits(total, factor),
        "the running product {total} * {factor} does not fit its type: use a wider one"
    );
    wrapping_mul(total, factor)
}
