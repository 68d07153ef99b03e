//! Twice the precision from pairs of floats, after Dekker, "A floating-point technique for extending
//! the available precision" (1971). Nothing here may overflow.

use kernmill_macros::device;

use super::parts::FRACTION;
use super::{Bits, Real, from_bits, multiply_add};

/// The sum of two floats, of which `low` is within a few of the last places of `high`.
#[derive(Clone, Copy)]
pub struct WideFloat {
    pub high: Real,
    pub low: Real,
}

#[device]
impl WideFloat {
    #[inline(always)]
    pub fn new(x: Real) -> WideFloat {
        WideFloat { high: x, low: 0.0 }
    }

    /// Constants are kept as arrays, which kernels can see into.
    #[inline(always)]
    pub fn of(parts: [Real; 2]) -> WideFloat {
        WideFloat { high: parts[0], low: parts[1] }
    }

    /// The exact sum, if `large` is a multiple of the last place of `small`, as any larger number is.
    #[inline(always)]
    pub fn sum(large: Real, small: Real) -> WideFloat {
        let high = large + small;
        WideFloat { high, low: (large - high) + small }
    }

    /// Products of halves are exact, so it makes no difference whether they are fused.
    #[inline(always)]
    pub fn product(a: Real, b: Real) -> WideFloat {
        let (a_high, a_low) = halves(a);
        let (b_high, b_low) = halves(b);
        let high = a * b;
        let low = multiply_add(a_high, b_low, multiply_add(a_high, b_high, -high));
        WideFloat { high, low: multiply_add(a_low, b_low, multiply_add(a_low, b_high, low)) }
    }

    /// On the terms of [`WideFloat::sum`].
    #[inline(always)]
    pub fn plus(self, small: WideFloat) -> WideFloat {
        let sum = WideFloat::sum(self.high, small.high);
        WideFloat::sum(sum.high, sum.low + self.low + small.low)
    }

    #[inline(always)]
    pub fn times(self, other: WideFloat) -> WideFloat {
        let product = WideFloat::product(self.high, other.high);
        let low = multiply_add(self.high, other.low, product.low);
        WideFloat { high: product.high, low: multiply_add(self.low, other.high, low) }
    }

    /// The remainder makes up for a device's loose division too.
    #[inline(always)]
    pub fn over(self, divisor: WideFloat) -> WideFloat {
        let inverse = 1.0 / divisor.high;
        let high = self.high * inverse;
        let back = WideFloat::product(high, divisor.high);
        let remainder = multiply_add(-high, divisor.low, (self.high - back.high) - back.low + self.low);
        WideFloat { high, low: remainder * inverse }
    }

    #[inline(always)]
    pub fn rounded(self) -> Real {
        self.high + self.low
    }
}

#[device]
#[inline(always)]
fn halves(x: Real) -> (Real, Real) {
    const UPPER: Bits = Bits::MAX << (FRACTION / 2 + 1);
    let high = from_bits(x.to_bits() & UPPER);
    (high, x - high)
}
