//! The bounds of a float that has been clamped, which tell how large it can be once it is cast to an index.
//!
//! ```text
//! v0: F32 = Max(x, 0.0 F32)          0 or more, and not NaN
//! v1: F32 = Min(v0, 255.0 F32)       0 to 255
//! v2: U64 = Convert(v1)              0..=255
//! ```

use super::Interval;
use super::prover::Prover;
use crate::ir::*;

/// How many operations deep a float is followed.
const DEPTH: u32 = 6;

/// A float is in `low..=high`, unless it is NaN.
#[derive(Clone, Copy)]
struct FloatBounds {
    low: f64,
    high: f64,
    may_be_nan: bool,
}

impl FloatBounds {
    const ANY: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY, may_be_nan: true };
    const NAN: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY, may_be_nan: true };

    fn join(self, other: Self) -> Self {
        let may_be_nan = self.may_be_nan || other.may_be_nan;
        Self { low: self.low.min(other.low), high: self.high.max(other.high), may_be_nan }
    }

    fn negated(self) -> Self {
        Self { low: -self.high, high: -self.low, ..self }
    }

    /// What a comparison with it bounds another float by. A NaN bounds nothing.
    fn ceiling(self) -> f64 {
        if self.may_be_nan { f64::INFINITY } else { self.high }
    }

    fn min(self, other: Self) -> Self {
        let joined = self.join(other);
        let high = joined.high.min(self.ceiling()).min(other.ceiling());
        Self { high, may_be_nan: self.may_be_nan && other.may_be_nan, ..joined }
    }
}

/// Whether the bounds of its result depend on those of its operands.
pub fn carries_bounds(op: Op) -> bool {
    use UnOp::*;
    matches!(
        op,
        Op::Unary(Convert | Floor | Ceil | Trunc | RoundEven, _)
            | Op::Binary(BinOp::Min | BinOp::Max, ..)
            | Op::Select(..)
    )
}

impl Prover<'_> {
    /// The estimate of an integer or a `Bool` that is computed from floats.
    pub(super) fn of_floats(&mut self, ty: Ty, op: Op) -> Option<Interval> {
        match op {
            Op::Unary(UnOp::Convert, a) => {
                let FloatBounds { low, high, may_be_nan } = self.float_bounds(a, DEPTH);
                // Any other result is unspecified.
                Some(Interval::new(low as i128, high as i128))
                    .filter(|whole| !may_be_nan && !whole.is_empty() && whole.fits(ty))
            }
            // A saturating cast compares with its limit in this way.
            Op::Binary(BinOp::Le, limit, a) => {
                let limit = self.kernel[limit].ty.float(self.kernel.constant(limit)?);
                // A driver may take a subnormal for zero.
                (limit >= 1.0 && self.float_bounds(a, DEPTH).high < limit).then_some(Interval::ZERO)
            }
            _ => None,
        }
    }

    fn float_bounds(&mut self, value: Value, depth: u32) -> FloatBounds {
        let Def { ty, op, .. } = self.kernel[value];
        let Some(depth) = depth.checked_sub(1) else { return FloatBounds::ANY };
        match op {
            Op::Const(bits) if ty.float(bits).is_nan() => FloatBounds::NAN,
            Op::Const(bits) => FloatBounds { low: ty.float(bits), high: ty.float(bits), may_be_nan: false },
            Op::Unary(UnOp::Convert, a) if self.kernel[a].ty.is_integer() => {
                // A driver may round either way.
                let Interval { low, high } = self.range(a);
                let outwards = |end: i128, by: i128| (end + by * (end.abs() >> 22)) as f64;
                FloatBounds { low: outwards(low, -1), high: outwards(high, 1), may_be_nan: false }
            }
            Op::Unary(UnOp::Floor | UnOp::Ceil | UnOp::Trunc | UnOp::RoundEven, a) => {
                let bounds = self.float_bounds(a, depth);
                FloatBounds { low: bounds.low.floor(), high: bounds.high.ceil(), ..bounds }
            }
            Op::Binary(BinOp::Min, a, b) => self.float_bounds(a, depth).min(self.float_bounds(b, depth)),
            Op::Binary(BinOp::Max, a, b) => {
                self.float_bounds(a, depth).negated().min(self.float_bounds(b, depth).negated()).negated()
            }
            Op::Select(condition, a, b) => {
                self.side_bounds(a, condition, true, depth).join(self.side_bounds(b, condition, false, depth))
            }
            _ => FloatBounds::ANY,
        }
    }

    /// The bounds of the side that a select takes when `condition` is `truth`, as far as `clamp` needs them.
    fn side_bounds(&mut self, side: Value, condition: Value, truth: bool, depth: u32) -> FloatBounds {
        let bounds = self.float_bounds(side, depth);
        match (self.kernel[condition].op, truth) {
            (Op::Unary(UnOp::IsNan, tested), true) if tested == side => FloatBounds::NAN,
            (Op::Binary(BinOp::Lt, limit, tested), false) if tested == side => {
                FloatBounds { high: bounds.high.min(self.float_bounds(limit, depth).ceiling()), ..bounds }
            }
            _ => bounds,
        }
    }
}
