//! Operations: how a value is computed from others. None has a side effect.

use smallvec::{SmallVec, smallvec};

use super::parse::parsed_by_name;
use super::{Math, Position, Ty, Value};

/// The definition of a [`Value`].
#[derive(Clone, Copy, Debug)]
pub struct Def {
    pub ty: Ty,
    pub op: Op,
    /// The Rust that it came from.
    pub position: &'static Position,
    /// The local that it was first bound to. This only makes generated code easier to read.
    pub name: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A constant with these bits. The bits above its type's width are zero.
    Const(u64),
    /// The [argument](crate::arguments) that starts at this word. A 64-bit one takes two words, the low one first.
    Param(u32),
    Builtin(Builtin),
    Unary(UnOp, Value),
    Binary(BinOp, Value, Value),
    /// `Select(condition, a, b)` is `a` if the `Bool` is true, and otherwise `b`. Both have the result's type.
    Select(Value, Value, Value),
    /// `Fma(a, b, c)` is `a * b + c` on floats, rounded once.
    Fma(Value, Value, Value),
    /// A function of [`kernmill_lang::math`], whose code there defines it. The first operand's type picks the
    /// precision. A function of one parameter ignores the second operand.
    Math(Math, Value, Value),
    /// The result of a statement other than [`Stmt::Let`](super::Stmt::Let), such as a load.
    Result,
}

impl Op {
    /// Whether no statement defines it, so that it is in scope everywhere.
    pub fn is_global(self) -> bool {
        matches!(self, Self::Const(_) | Self::Param(_) | Self::Builtin(_))
    }

    pub fn operands(self) -> SmallVec<[Value; 3]> {
        match self {
            Self::Const(_) | Self::Param(_) | Self::Builtin(_) | Self::Result => smallvec![],
            Self::Unary(_, a) => SmallVec::from_slice(&[a]),
            Self::Binary(_, a, b) | Self::Math(_, a, b) => SmallVec::from_slice(&[a, b]),
            Self::Select(a, b, c) | Self::Fma(a, b, c) => SmallVec::from_buf([a, b, c]),
        }
    }

    /// The same operation on other operands. `replace` sees them from left to right.
    pub fn map(self, mut replace: impl FnMut(Value) -> Value) -> Self {
        match self {
            Self::Const(_) | Self::Param(_) | Self::Builtin(_) | Self::Result => self,
            Self::Unary(op, a) => Self::Unary(op, replace(a)),
            Self::Binary(op, a, b) => Self::Binary(op, replace(a), replace(b)),
            Self::Select(condition, a, b) => Self::Select(replace(condition), replace(a), replace(b)),
            Self::Fma(a, b, c) => Self::Fma(replace(a), replace(b), replace(c)),
            Self::Math(function, a, b) => Self::Math(function, replace(a), replace(b)),
        }
    }
}

parsed_by_name! {
    /// What a thread knows of its place in the launch. An axis is 0 for x, 1 for y or 2 for z, and x is the fastest.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum Builtin {
        /// The thread's position in the grid, flattened.
        Index,
        /// The thread's position in the grid along one axis.
        Position(u8),
        /// The workgroup's position in the grid along one axis.
        Group(u8),
        /// The thread's position in its workgroup, flattened.
        Local,
        /// The threads in a full subgroup: a power of two from 4 to 128.
        SubgroupSize,
        /// The thread's lane, which is its position in its subgroup.
        SubgroupLane,
        /// The device's own number for the subgroup. Only the pass [`lanes`](crate::passes::lanes) asks for it.
        SubgroupIndex,
        /// False, but that is not known until [`trials`](crate::passes::trials) has run. A branch on it is a *trial*, which
        /// exists only for the analysis of [`uniformity`](crate::analysis::uniformity).
        InTrial,
    }
}

impl Builtin {
    /// Its type, in a kernel with this [index type](super::Kernel::index_ty).
    pub fn ty(self, index_ty: Ty) -> Ty {
        match self {
            Self::Index | Self::Position(_) => index_ty,
            Self::InTrial => Ty::Bool,
            Self::Group(_) | Self::Local | Self::SubgroupSize | Self::SubgroupLane | Self::SubgroupIndex => {
                Ty::U32
            }
        }
    }
}

parsed_by_name! {
    /// The result has the operand's type, except where noted.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum UnOp {
        /// Flips every bit of an integer or a `Bool`.
        Not,
        /// Flips a float's sign. An integer is negated by subtracting it from zero.
        Neg,
        /// Clears a float's sign.
        Abs,
        /// A float's square root.
        Sqrt,
        /// Rounds a float down to a whole number.
        Floor,
        /// Rounds a float up to a whole number.
        Ceil,
        /// Rounds a float toward zero.
        Trunc,
        /// Rounds a float to the nearest whole number, with ties to even.
        RoundEven,
        /// Whether a float is NaN, as a `Bool`.
        IsNan,
        /// How many bits of a `U32` are set.
        CountOnes,
        /// How many zeros lie above a `U32`'s highest set bit. Zero has 32.
        LeadingZeros,
        /// A `U32`'s bits in the opposite order.
        ReverseBits,
        /// Converts a number to the result's type as Rust's `as` does, except that it does not saturate: a float
        /// must be within the integer's range. Neither type is `Bool`.
        Convert,
        /// The same bits, as the result's type, which has the same width.
        Bitcast,
        /// The operand itself, which is a float operation in a `fast_math` function. It may be fused or reordered
        /// with other operations that have this mark.
        FastMath,
    }
}

parsed_by_name! {
    /// Both operands and the result have one type, except where noted. It is a number, unless the operation says
    /// that it takes `Bool`s. That type decides whether integers are signed.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum BinOp {
        /// The sum. Integers wrap.
        Add,
        /// The difference. Integers wrap.
        Sub,
        /// The product. Integers wrap.
        Mul,
        /// The high half of the full product of two unsigned integers.
        MulHigh,
        /// The quotient. Integers round toward zero. Their divisor must not be zero, nor -1 if the dividend is `MIN`.
        Div,
        /// The remainder of integers, with the dividend's sign. It has the preconditions of `Div`.
        Rem,
        /// Bitwise and, of integers or `Bool`s.
        And,
        /// Bitwise or, of integers or `Bool`s.
        Or,
        /// Bitwise exclusive or, of integers or `Bool`s.
        Xor,
        /// Shifts an integer left. The amount is a `U32`, and must be below the integer's width.
        Shl,
        /// Shifts an integer right, by an amount as for `Shl`. A signed integer keeps its sign.
        Shr,
        /// The lesser. If one float is NaN, it gives the other.
        Min,
        /// The greater. If one float is NaN, it gives the other.
        Max,
        /// `a == b`, as a `Bool`. It is false if either is NaN.
        Eq,
        /// `a < b`, as a `Bool`. It is false if either is NaN.
        Lt,
        /// `a <= b` on floats, as a `Bool`. It is false if either is NaN. Integers use `Not` of `Lt`.
        Le,
    }
}

impl BinOp {
    /// Whether it gives a `Bool` from two numbers.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Lt | Self::Le)
    }
}
