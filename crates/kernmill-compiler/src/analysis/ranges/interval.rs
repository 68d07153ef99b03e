//! Interval arithmetic, on numbers that never overflow.

use crate::ir::{BinOp, Ty};

/// The integers from the first to the second, both included. A `Bool` is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range(pub i128, pub i128);

impl Range {
    /// Every value of a type.
    pub fn of(ty: Ty) -> Self {
        let top = i128::from(ty.mask());
        if ty.is_signed() { Self(-(top / 2) - 1, top / 2) } else { Self(0, top) }
    }

    /// One number with these bits. In 64 bits it is the one nearest to zero, so that `usize::MAX` counts as -1.
    pub fn with_bits(ty: Ty, bits: u64) -> Self {
        let number = if ty == Ty::U64 { Ty::I64 } else { ty }.integer(bits & ty.mask());
        Self(number, number)
    }

    pub fn truth(certainly: bool, possibly: bool) -> Self {
        Self(certainly.into(), possibly.into())
    }

    pub fn contains(self, other: Self) -> bool {
        self.0 <= other.0 && other.1 <= self.1
    }

    /// The least range that contains both.
    pub fn join(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    /// What both contain. Its ends are crossed if that is nothing.
    pub fn meet(self, other: Self) -> Self {
        Self(self.0.max(other.0), self.1.min(other.1))
    }

    pub fn shorter(self, other: Self) -> Self {
        if self.1.abs_diff(self.0) < other.1.abs_diff(other.0) { self } else { other }
    }

    /// The values that these numbers have once they are wrapped to a type.
    pub fn wrapped(self, ty: Ty) -> Self {
        let ends = Self(ty.integer(self.0 as u64 & ty.mask()), ty.integer(self.1 as u64 & ty.mask()));
        let stays_whole = self.1.checked_sub(self.0) == Some(ends.1 - ends.0);
        if stays_whole { ends } else { Self::of(ty) }
    }

    /// A range around this one whose ends are among a few, so that one which keeps growing soon stops.
    pub fn widened(self) -> Option<Self> {
        const SIZES: [i128; 5] = [0, 1 << 16, 1 << 24, 1 << 31, 1 << 32];
        let below = SIZES.into_iter().find(|size| -size <= self.0)?;
        let above = SIZES.into_iter().find(|&size| self.1 < size)?;
        Some(Self(-below, above - 1))
    }
}

/// The results of `op` before they wrap, or `None` if they may be any.
pub fn binary(op: BinOp, ty: Ty, x: Range, y: Range) -> Option<Range> {
    let corners = |f: fn(i128, i128) -> Option<i128>| {
        let ends = [f(x.0, y.0)?, f(x.0, y.1)?, f(x.1, y.0)?, f(x.1, y.1)?];
        ends.map(|end| Range(end, end)).into_iter().reduce(Range::join)
    };
    let natural = x.0 >= 0 && y.0 >= 0;
    match op {
        BinOp::Add => corners(i128::checked_add),
        BinOp::Sub => corners(i128::checked_sub),
        BinOp::Mul => corners(i128::checked_mul),
        BinOp::MulHigh if ty == Ty::U64 => corners(|a, b| Some(a.checked_mul(b)? >> 64)),
        BinOp::Div if y.0 > 0 => corners(i128::checked_div),
        BinOp::Rem if natural && y.0 > 0 => Some(Range(0, x.1.min(y.1 - 1))),
        BinOp::Rem if y.0 > 0 => Some(Range(1 - y.1, y.1 - 1)),
        BinOp::Shl if y.1 < 64 => corners(|a, b| a.checked_mul(1 << b)),
        BinOp::Shr if y.1 < 64 => corners(|a, b| Some(a >> b)),
        BinOp::Min => corners(|a, b| Some(a.min(b))),
        BinOp::Max => corners(|a, b| Some(a.max(b))),
        BinOp::And if ty == Ty::Bool => corners(|a, b| Some(a & b)),
        BinOp::Or if ty == Ty::Bool => corners(|a, b| Some(a | b)),
        BinOp::And if natural => Some(Range(0, x.1.min(y.1))),
        BinOp::And if y.0 >= 0 => Some(Range(0, y.1)),
        BinOp::Or | BinOp::Xor if natural => {
            Some(Range(0, ((x.1.max(y.1) + 1) as u128).next_power_of_two() as i128 - 1))
        }
        BinOp::Lt => Some(Range::truth(x.1 < y.0, x.0 < y.1)),
        BinOp::Eq => Some(Range::truth(x == y && x.0 == x.1, x.0 <= y.1 && y.0 <= x.1)),
        _ => None,
    }
}
