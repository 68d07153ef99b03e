//! The arithmetic of the chain rule, which has two kinds of zero.
//!
//! A value that does not depend on the input, such as one from the other side of a branch, has *no* tangent, and keeps
//! none whatever it is multiplied by. A tangent that only comes out as zero is a number like any other. Times an
//! infinity it is NaN, since the true product could be anything: `(x * x * x).cbrt()` has the derivative 1 at 0.

use crate::ir::{BinOp, IrBuilder, Math, Op, Ty, Value};

/// A tangent, or a cotangent.
#[derive(Clone, Copy)]
pub struct Tangent {
    /// It is zero where there is no tangent.
    pub value: Value,
    /// Whether there is one. In code without branches this is a constant, and costs nothing.
    pub is_live: Value,
}

/// The number that a float is, if it is a constant.
fn constant(b: &IrBuilder, value: Value) -> Option<f64> {
    b.kernel.constant(value).map(|bits| b.ty(value).float(bits))
}

impl Tangent {
    pub fn none(b: &mut IrBuilder, ty: Ty) -> Self {
        Self { value: b.constant(ty, 0), is_live: b.bool(false) }
    }

    pub fn live(b: &mut IrBuilder, value: Value) -> Self {
        Self { value, is_live: b.bool(true) }
    }

    /// Whether it is known before the kernel runs that there is no tangent.
    pub fn is_none(self, b: &IrBuilder) -> bool {
        b.kernel.constant(self.is_live) == Some(0)
    }

    pub fn is_one(self, b: &IrBuilder) -> bool {
        constant(b, self.value) == Some(1.0)
    }

    pub fn select(b: &mut IrBuilder, condition: Value, then: Self, otherwise: Self) -> Self {
        Self {
            value: b.select(condition, then.value, otherwise.value),
            is_live: b.select(condition, then.is_live, otherwise.is_live),
        }
    }

    pub fn converted(self, b: &mut IrBuilder, ty: Ty) -> Self {
        Self { value: b.convert(ty, self.value), ..self }
    }

    pub fn plus(self, b: &mut IrBuilder, other: Self) -> Self {
        let value = match (constant(b, self.value), constant(b, other.value)) {
            // It comes first, since an integer operand's missing tangent may have another type.
            (_, Some(0.0)) => self.value,
            (Some(0.0), _) => other.value,
            _ => b.add(self.value, other.value),
        };
        Self { value, is_live: b.or(self.is_live, other.is_live) }
    }

    /// A derivative that is the constant zero belongs to a flat function, such as `floor`, and so leaves no tangent.
    pub fn times(self, b: &mut IrBuilder, derivative: Value) -> Self {
        let known = constant(b, derivative);
        if self.is_none(b) || known == Some(0.0) {
            return Self::none(b, b.ty(self.value));
        }
        let product = match known {
            Some(1.0) => self.value,
            _ if self.is_one(b) => derivative,
            _ => b.binary(BinOp::Mul, self.value, derivative),
        };
        let value =
            if known.is_some_and(f64::is_finite) { product } else { b.select_or(self.is_live, product, 0) };
        Self { value, ..self }
    }

    /// Both parts in one float, where -0 marks that there is no tangent.
    pub fn marked(self, b: &mut IrBuilder) -> Value {
        let ty = b.ty(self.value);
        let unsigned = b.op(ty, Op::Math(Math::UnsignedZero, self.value, self.value));
        let mark = b.float(ty, -0.0);
        b.select(self.is_live, unsigned, mark)
    }

    /// The reverse of [`Self::marked`].
    pub fn from_marked(b: &mut IrBuilder, value: Value) -> Self {
        let ty = b.ty(value);
        let bits = b.bitcast(ty.unsigned(), value);
        let is_mark = b.with(BinOp::Eq, bits, ty.float_bits(-0.0));
        Self { value, is_live: b.not(is_mark) }
    }
}
