//! The methods of integers. A few are intrinsics, and the rest are written with those.

use kernmill_macros::twins;

use crate::abi::probe::InKernel;
use crate::abi::resolution::Concrete;
use crate::number::{Arithmetic, Integer};

#[twins(T)]
#[on_host(T: Concrete)]
#[built_in(Number)]
pub trait IntegerMethods<T: Integer> {
    fn overflowing_add(self, other: T) -> (T, bool);
    fn overflowing_sub(self, other: T) -> (T, bool);
    fn overflowing_mul(self, other: T) -> (T, bool);
    fn count_ones(self) -> u32;
    fn leading_zeros(self) -> u32;
    fn reverse_bits(self) -> T;

    fn wrapping_add(self, other: T) -> T {
        self.overflowing_add(other).0
    }

    fn wrapping_sub(self, other: T) -> T {
        self.overflowing_sub(other).0
    }

    fn wrapping_mul(self, other: T) -> T {
        self.overflowing_mul(other).0
    }

    fn wrapping_neg(self) -> T {
        T::ZERO.overflowing_sub(self).0
    }

    fn wrapping_div(self, other: T) -> T {
        if T::SIGNED && other == !T::ZERO { self.wrapping_neg() } else { self / other }
    }

    fn wrapping_rem(self, other: T) -> T {
        if T::SIGNED && other == !T::ZERO { T::ZERO } else { self % other }
    }

    fn wrapping_shl(self, by: u32) -> T {
        self << (by & (self.type_bits() - 1))
    }

    fn wrapping_shr(self, by: u32) -> T {
        self >> (by & (self.type_bits() - 1))
    }

    fn wrapping_pow(self, exponent: u32) -> T {
        self.overflowing_pow(exponent).0
    }

    fn overflowing_neg(self) -> (T, bool) {
        T::ZERO.overflowing_sub(self)
    }

    fn overflowing_pow(self, exponent: u32) -> (T, bool) {
        let mut result = T::ONE;
        let mut overflowed = false;
        for bit in (0..32 - exponent.leading_zeros()).rev() {
            let (square, first) = result.overflowing_mul(result);
            let (next, second) =
                if exponent >> bit & 1 == 1 { square.overflowing_mul(self) } else { (square, false) };
            (result, overflowed) = (next, overflowed | first | second);
        }
        (result, overflowed)
    }

    fn checked_add(self, other: T) -> Option<T> {
        let (value, overflowed) = self.overflowing_add(other);
        (!overflowed).then_some(value)
    }

    fn checked_sub(self, other: T) -> Option<T> {
        let (value, overflowed) = self.overflowing_sub(other);
        (!overflowed).then_some(value)
    }

    fn checked_mul(self, other: T) -> Option<T> {
        let (value, overflowed) = self.overflowing_mul(other);
        (!overflowed).then_some(value)
    }

    fn checked_pow(self, exponent: u32) -> Option<T> {
        let (value, overflowed) = self.overflowing_pow(exponent);
        (!overflowed).then_some(value)
    }

    fn checked_neg(self) -> Option<T> {
        T::ZERO.checked_sub(self)
    }

    fn checked_div(self, other: T) -> Option<T> {
        if other == T::ZERO || T::SIGNED && self == T::MIN && other == !T::ZERO {
            None
        } else {
            Some(self / other)
        }
    }

    fn checked_rem(self, other: T) -> Option<T> {
        self.checked_div(other).map(|_| self % other)
    }

    fn checked_shl(self, by: u32) -> Option<T> {
        (by < self.type_bits()).then(|| self << by)
    }

    fn checked_shr(self, by: u32) -> Option<T> {
        (by < self.type_bits()).then(|| self >> by)
    }

    fn saturating_add(self, other: T) -> T {
        self.checked_add(other).unwrap_or(if other < T::ZERO { T::MIN } else { T::MAX })
    }

    fn saturating_sub(self, other: T) -> T {
        if T::SIGNED {
            self.checked_sub(other).unwrap_or(if other < T::ZERO { T::MAX } else { T::MIN })
        } else {
            self.max(other) - other
        }
    }

    fn saturating_mul(self, other: T) -> T {
        self.checked_mul(other).unwrap_or(if (self < T::ZERO) == (other < T::ZERO) { T::MAX } else { T::MIN })
    }

    fn saturating_pow(self, exponent: u32) -> T {
        self.checked_pow(exponent).unwrap_or(if self < T::ZERO && exponent & 1 == 1 {
            T::MIN
        } else {
            T::MAX
        })
    }

    fn pow(self, exponent: u32) -> T {
        let (value, overflowed) = self.overflowing_pow(exponent);
        debug_assert!(!overflowed, "attempt to multiply with overflow");
        value
    }

    fn abs_diff(self, other: T) -> T::Unsigned {
        self.max(other).overflowing_sub(self.min(other)).0.cast()
    }

    fn rem_euclid(self, divisor: T) -> T {
        let remainder = self % divisor;
        if remainder < T::ZERO {
            remainder.overflowing_add(divisor.abs_diff(T::ZERO).cast()).0
        } else {
            remainder
        }
    }

    fn div_euclid(self, divisor: T) -> T {
        let quotient = self / divisor;
        if self % divisor >= T::ZERO {
            quotient
        } else if divisor > T::ZERO {
            quotient - T::ONE
        } else {
            quotient + T::ONE
        }
    }

    fn midpoint(self, other: T) -> T {
        let floor = ((self ^ other) >> 1) + (self & other);
        if floor < T::ZERO { floor + ((self ^ other) & T::ONE) } else { floor }
    }

    fn ilog2(self) -> u32 {
        assert!(self > T::ZERO, "argument of integer logarithm must be positive");
        self.type_bits() - 1 - self.leading_zeros()
    }

    fn ilog(self, base: T) -> u32 {
        assert!(base > T::ONE, "base of integer logarithm must be at least 2");
        assert!(self > T::ZERO, "argument of integer logarithm must be positive");
        let mut rest = self;
        let mut digits = 0;
        while rest >= base {
            (rest, digits) = (rest / base, digits + 1);
        }
        digits
    }

    fn ilog10(self) -> u32 {
        self.ilog(10u8.cast())
    }

    fn isqrt(self) -> T {
        assert!(self >= T::ZERO, "argument of integer square root cannot be negative");
        let mut root = T::ZERO;
        for bit in (0..self.type_bits() / 2).rev() {
            let guess = root | T::ONE << bit;
            if guess.checked_mul(guess).is_some_and(|square| square <= self) {
                root = guess;
            }
        }
        root
    }

    fn count_zeros(self) -> u32 {
        (!self).count_ones()
    }

    fn trailing_zeros(self) -> u32 {
        self.reverse_bits().leading_zeros()
    }

    fn leading_ones(self) -> u32 {
        (!self).leading_zeros()
    }

    fn trailing_ones(self) -> u32 {
        (!self).trailing_zeros()
    }

    fn rotate_left(self, by: u32) -> T {
        let bits: T::Unsigned = self.cast();
        (bits.wrapping_shl(by) | bits.wrapping_shr(by.wrapping_neg())).cast()
    }

    fn rotate_right(self, by: u32) -> T {
        self.rotate_left(by.wrapping_neg())
    }

    fn swap_bytes(self) -> T {
        let mut swapped = T::ZERO;
        for byte in 0..self.type_bits() / 8 {
            swapped = swapped.wrapping_shl(8) | (self >> (8 * byte)).cast::<u8>().cast();
        }
        swapped
    }
}

impl<T: Integer> IntegerMethods<T> for InKernel<T> {}

/// Where std has no such method, a call means some other trait's, and must not find these twins.
pub trait Signed: Integer {}
pub trait Unsigned: Integer {}

macro_rules! signs {
    ($($signed:ty, $unsigned:ty);*) => {$(
        impl Signed for $signed {}
        impl Unsigned for $unsigned {}
    )*};
}

signs!(i8, u8; i16, u16; i32, u32; i64, u64; isize, usize);

#[twins(T)]
#[on_host(T: Concrete)]
pub trait SignedMethods<T: Signed> {
    fn wrapping_abs(self) -> T {
        if self < T::ZERO { T::ZERO.overflowing_sub(self).0 } else { self }
    }

    fn checked_abs(self) -> Option<T> {
        if self < T::ZERO { self.checked_neg() } else { Some(self) }
    }

    fn saturating_neg(self) -> T {
        T::ZERO.saturating_sub(self)
    }

    fn saturating_abs(self) -> T {
        self.checked_abs().unwrap_or(T::MAX)
    }

    fn abs(self) -> T {
        if self < T::ZERO { T::ZERO - self } else { self }
    }

    fn unsigned_abs(self) -> T::Unsigned {
        self.abs_diff(T::ZERO)
    }

    fn signum(self) -> T {
        if self < T::ZERO { !T::ZERO } else { self.min(T::ONE) }
    }

    fn is_positive(self) -> bool {
        self > T::ZERO
    }

    fn is_negative(self) -> bool {
        self < T::ZERO
    }

    fn cast_unsigned(self) -> T::Unsigned {
        self.cast()
    }
}

impl<T: Signed> SignedMethods<T> for InKernel<T> {}

#[twins(T)]
#[on_host(T: Concrete)]
pub trait UnsignedMethods<T: Unsigned> {
    fn wrapping_add_signed(self, other: T::Signed) -> T {
        self.wrapping_add(other.cast())
    }

    fn checked_add_signed(self, other: T::Signed) -> Option<T> {
        let (value, carried) = self.overflowing_add(other.cast());
        (carried == (other < T::Signed::ZERO)).then_some(value)
    }

    fn saturating_add_signed(self, other: T::Signed) -> T {
        self.checked_add_signed(other).unwrap_or(if other < T::Signed::ZERO { T::MIN } else { T::MAX })
    }

    fn div_ceil(self, divisor: T) -> T {
        self / divisor + (self % divisor).min(T::ONE)
    }

    fn next_multiple_of(self, step: T) -> T {
        self.div_ceil(step) * step
    }

    fn is_multiple_of(self, divisor: T) -> bool {
        if divisor == T::ZERO { self == T::ZERO } else { self % divisor == T::ZERO }
    }

    fn is_power_of_two(self) -> bool {
        self.count_ones() == 1
    }

    fn next_power_of_two(self) -> T {
        if self <= T::ONE { T::ONE } else { (T::MAX >> (self - T::ONE).leading_zeros()) + T::ONE }
    }

    fn cast_signed(self) -> T::Signed {
        self.cast()
    }
}

impl<T: Unsigned> UnsignedMethods<T> for InKernel<T> {}

macro_rules! bytes {
    ($($methods:ident: $ty:ident $len:literal),*) => {$(
        #[twins($ty)]
        pub trait $methods {
            fn to_le_bytes(self) -> [u8; $len] {
                std::array::from_fn(|k| (self >> (8 * k)) as u8)
            }

            fn to_be_bytes(self) -> [u8; $len] {
                self.swap_bytes().to_le_bytes()
            }

            fn from_be_bytes(bytes: [u8; $len]) -> $ty {
                $ty::from_le_bytes(bytes).swap_bytes()
            }

            fn from_le_bytes(bytes: [u8; $len]) -> $ty {
                let mut value: $ty = 0;
                #[unroll]
                for k in 0..$len {
                    value |= (bytes[k] as $ty) << (8 * k);
                }
                value
            }
        }
    )*};
}

bytes!(U16Methods: u16 2, U32Methods: u32 4, U64Methods: u64 8);
