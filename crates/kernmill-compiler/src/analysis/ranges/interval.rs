//! Interval arithmetic, on numbers that never overflow.

use crate::ir::{BinOp, Ty};

/// The integers in `low..=high`. A `Bool` is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    pub const ZERO: Self = Self::point(0);

    pub const fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub const fn point(number: i128) -> Self {
        Self::new(number, number)
    }

    /// Every value of a type.
    pub fn of(ty: Ty) -> Self {
        let top = i128::from(ty.mask());
        if ty.is_signed() { Self::new(-(top / 2) - 1, top / 2) } else { Self::new(0, top) }
    }

    /// One number with these bits. In 64 bits it is the one nearest to zero, so that `usize::MAX` counts as -1.
    pub fn with_bits(ty: Ty, bits: u64) -> Self {
        let read_as = if ty == Ty::U64 { Ty::I64 } else { ty };
        Self::point(read_as.integer(bits & ty.mask()))
    }

    /// The values of a `Bool` that is `certainly` true, or only `possibly`, or neither.
    pub fn truth(certainly: bool, possibly: bool) -> Self {
        Self::new(certainly.into(), possibly.into())
    }

    /// The value of a `Bool` in this interval, if it can have only one.
    pub fn known_truth(self) -> Option<bool> {
        match self {
            Self { low: 1, .. } => Some(true),
            Self { high: 0, .. } => Some(false),
            _ => None,
        }
    }

    /// The distance between its ends.
    pub fn width(self) -> u128 {
        self.high.abs_diff(self.low)
    }

    pub fn is_empty(self) -> bool {
        self.high < self.low
    }

    pub fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// Whether all its numbers are values of `ty`.
    pub fn fits(self, ty: Ty) -> bool {
        Self::of(ty).contains(self)
    }

    /// The least interval that contains both.
    pub fn join(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// What both contain, which may be [nothing](Self::is_empty).
    pub fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    /// Leaves `number` out, which is possible only if it is at an end.
    pub fn without(self, number: i128) -> Self {
        Self::new(self.low + i128::from(self.low == number), self.high - i128::from(self.high == number))
    }

    /// Whichever has fewer numbers, and `other` if they are level.
    pub fn shorter(self, other: Self) -> Self {
        if self.width() < other.width() { self } else { other }
    }

    /// The values that these numbers have once they are wrapped to a type.
    pub fn wrapped(self, ty: Ty) -> Self {
        let wrap = |number: i128| ty.integer(number as u64 & ty.mask());
        let ends = Self::new(wrap(self.low), wrap(self.high));
        let stays_in_one_piece = self.high.checked_sub(self.low) == Some(ends.high - ends.low);
        if stays_in_one_piece { ends } else { Self::of(ty) }
    }

    /// Moves each end outwards to the next of a few fixed bounds, so that an interval which grows with each iteration
    /// of a loop soon stops. `None` if it is beyond them all.
    pub fn widened(self) -> Option<Self> {
        const BOUNDS: [i128; 5] = [0, 1 << 16, 1 << 24, 1 << 31, 1 << 32];
        let below = BOUNDS.into_iter().find(|bound| -bound <= self.low)?;
        let above = BOUNDS.into_iter().find(|&bound| self.high < bound)?;
        Some(Self::new(-below, above - 1))
    }
}

/// The results of `op` before they wrap, or `None` if they may be any.
pub fn binary(op: BinOp, ty: Ty, x: Interval, y: Interval) -> Option<Interval> {
    use BinOp::*;
    let neither_is_negative = x.low >= 0 && y.low >= 0;
    let monotonic = |function| at_corners(function, x, y);
    match op {
        Add => monotonic(i128::checked_add),
        Sub => monotonic(i128::checked_sub),
        Mul => monotonic(i128::checked_mul),
        MulHigh if ty == Ty::U64 => monotonic(|a, b| Some(a.checked_mul(b)? >> 64)),
        Div if y.low > 0 => monotonic(i128::checked_div),
        Rem if neither_is_negative && y.low > 0 => Some(Interval::new(0, x.high.min(y.high - 1))),
        Rem if y.low > 0 => Some(Interval::new(1 - y.high, y.high - 1)),
        Shl if y.high < 64 => monotonic(|a, b| a.checked_mul(1 << b)),
        Shr if y.high < 64 => monotonic(|a, b| Some(a >> b)),
        Min => monotonic(|a, b| Some(a.min(b))),
        Max => monotonic(|a, b| Some(a.max(b))),
        And if ty == Ty::Bool => monotonic(|a, b| Some(a & b)),
        Or if ty == Ty::Bool => monotonic(|a, b| Some(a | b)),
        // A mask that takes nothing away, as that of a shift's amount seldom does.
        And if neither_is_negative && y.low == y.high && (y.low + 1).count_ones() == 1 && x.high <= y.low => {
            Some(x)
        }
        And if neither_is_negative => Some(Interval::new(0, x.high.min(y.high))),
        And if y.low >= 0 => Some(Interval::new(0, y.high)),
        Or | Xor if neither_is_negative => {
            let next_bit = ((x.high.max(y.high) + 1) as u128).next_power_of_two();
            Some(Interval::new(0, next_bit as i128 - 1))
        }
        Lt => Some(Interval::truth(x.high < y.low, x.low < y.high)),
        Eq => Some(Interval::truth(x == y && x.low == x.high, x.low <= y.high && y.low <= x.high)),
        MulHigh | Div | Rem | Shl | Shr | And | Or | Xor | Le => None,
    }
}

/// The results of a function that is monotonic in each operand, and so has its extremes at their ends.
fn at_corners(function: fn(i128, i128) -> Option<i128>, x: Interval, y: Interval) -> Option<Interval> {
    let corner = |a, b| function(a, b).map(Interval::point);
    let at_low = corner(x.low, y.low)?.join(corner(x.low, y.high)?);
    let at_high = corner(x.high, y.low)?.join(corner(x.high, y.high)?);
    Some(at_low.join(at_high))
}
