//! Division in a kernel by a number that the host knows, in two instructions where a GPU would take twenty.

use crate::{Element, device};

/// A dividend is below this, and so is a divisor.
pub const DIVIDEND_LIMIT: usize = 1 << 31;

/// A number that kernels divide by quickly, since the host has found its reciprocal. Pass it as any other value.
///
/// The reciprocal is rounded up as in Granlund and Montgomery's method, which is exact for numbers below 2³¹.
#[derive(Clone, Copy, Debug, Element)]
#[repr(C)]
pub struct Divisor {
    value: u32,
    reciprocal: u32,
    /// How many of the reciprocal's bits are a fraction.
    shift: u32,
}

impl Divisor {
    /// `None` unless `value` is at least 1 and less than 2³¹.
    pub fn checked(value: usize) -> Option<Self> {
        (1..DIVIDEND_LIMIT).contains(&value).then(|| Self::new(value))
    }

    /// Zero counts as one.
    pub(crate) fn new(value: usize) -> Self {
        let value = value.max(1) as u64;
        let shift = DIVIDEND_LIMIT.ilog2() + value.next_power_of_two().ilog2();
        Self { value: value as u32, reciprocal: (1u64 << shift).div_ceil(value) as u32, shift }
    }
}

#[device]
impl Divisor {
    /// The number itself.
    pub fn get(self) -> usize {
        self.value as usize
    }

    /// The quotient and the remainder of the dividend's low 31 bits.
    #[inline(always)]
    pub fn divide(self, dividend: usize) -> [usize; 2] {
        let dividend = dividend as u32 & (DIVIDEND_LIMIT - 1) as u32;
        let quotient = ((u64::from(dividend) * u64::from(self.reciprocal)) >> self.shift) as u32;
        // The minimum changes nothing, but shows the range to the compiler.
        let remainder = dividend.wrapping_sub(quotient * self.value).min(self.value - 1);
        [quotient as usize, remainder as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_division_beside_each_multiple_at_the_ends_of_the_range() {
        let near_powers = (1..31).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        for value in (1..2000).chain(near_powers).chain([DIVIDEND_LIMIT - 1]) {
            let last_multiple = (DIVIDEND_LIMIT - 1) / value * value;
            for dividend in [0, value - 1, value, last_multiple - 1, last_multiple, DIVIDEND_LIMIT - 1] {
                assert_eq!(Divisor::new(value).divide(dividend), [dividend / value, dividend % value]);
            }
        }
    }
}
