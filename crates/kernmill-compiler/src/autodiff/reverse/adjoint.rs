//! Adjoints, and where they are kept while a body is written backwards.

use rustc_hash::FxHashMap;

use crate::autodiff::rules::ChainRule;
use crate::autodiff::{Tangent, derivative_ty};
use crate::ir::*;

/// As a [`Tangent`], but its value may be anything where it is not live. So a chain of products needs only one select, at its end.
#[derive(Clone, Copy, PartialEq)]
pub struct Adjoint {
    value: Value,
    is_live: Value,
    /// Its value is zero where it is not live.
    is_clean: bool,
}

impl From<Tangent> for Adjoint {
    fn from(Tangent { value, is_live }: Tangent) -> Self {
        Self { value, is_live, is_clean: true }
    }
}

/// The order of a derivative's own operations is free.
pub fn relaxed(b: &mut IrBuilder, op: BinOp, x: Value, y: Value) -> Value {
    let result = b.binary(op, x, y);
    b.unary(UnOp::FastMath, result)
}

impl Adjoint {
    pub fn cleaned(self, b: &mut IrBuilder) -> Tangent {
        let value = if self.is_clean { self.value } else { b.select_or(self.is_live, self.value, 0) };
        Tangent { value, is_live: self.is_live }
    }

    /// Its value, and where that counts.
    pub fn parts(self) -> [Value; 2] {
        [self.value, self.is_live]
    }

    pub fn only_if(self, b: &mut IrBuilder, condition: Value) -> Self {
        let is_live = b.and(self.is_live, condition);
        Self { is_live, is_clean: self.is_clean && is_live == self.is_live, ..self }
    }

    fn plus(self, b: &mut IrBuilder, other: Self) -> Self {
        if self.is_live == other.is_live {
            let value = relaxed(b, BinOp::Add, self.value, other.value);
            return Self { value, is_clean: self.is_clean && other.is_clean, ..self };
        }
        let [first, second] = [self.cleaned(b), other.cleaned(b)];
        let value = relaxed(b, BinOp::Add, first.value, second.value);
        Self { value, is_live: b.or(first.is_live, second.is_live), is_clean: true }
    }

    /// `None` if the derivative is the constant zero, which belongs to a flat function.
    fn times(self, b: &mut IrBuilder, derivative: Value) -> Option<Self> {
        match b.kernel.constant(derivative).map(|bits| b.ty(derivative).float(bits)) {
            Some(0.0) => None,
            Some(1.0) => Some(self),
            Some(-1.0) => Some(Self { value: b.unary(UnOp::Neg, self.value), ..self }),
            _ => {
                Some(Self { value: relaxed(b, BinOp::Mul, self.value, derivative), is_clean: false, ..self })
            }
        }
    }

    /// From the adjoint of an operation's result, its share for one operand, which is a `ty`.
    pub fn of_operand(self, b: &mut IrBuilder, rule: &ChainRule, operand: usize, ty: Ty) -> Option<Self> {
        match *rule {
            ChainRule::Partials(ref partials) => self.times(b, partials[operand]),
            ChainRule::Convert => Some(Self { value: b.convert(derivative_ty(ty), self.value), ..self }),
            ChainRule::Select(condition) => {
                let is_chosen = if operand == 1 { condition } else { b.not(condition) };
                Some(self.only_if(b, is_chosen))
            }
            ChainRule::Extreme { first_wins, is_tie } => {
                let [half, one] = [0.5, 1.0].map(|number| b.float(ty, number));
                let share = b.select(is_tie, half, one);
                let has_share = if operand == 0 { b.or(first_wins, is_tie) } else { b.not(first_wins) };
                self.only_if(b, has_share).times(b, share)
            }
        }
    }
}

/// The variables that hold an adjoint across a branch or a loop. They start as none.
#[derive(Clone, Copy)]
pub struct AdjointVar {
    value: Var,
    is_live: Var,
}

impl AdjointVar {
    pub fn new(b: &mut IrBuilder, ty: Ty) -> Self {
        Self { value: b.var(derivative_ty(ty)), is_live: b.var(Ty::Bool) }
    }

    pub fn get(self, b: &mut IrBuilder) -> Adjoint {
        Tangent { value: b.get(self.value), is_live: b.get(self.is_live) }.into()
    }

    pub fn set(self, b: &mut IrBuilder, adjoint: Option<Adjoint>) {
        let none = |b: &mut IrBuilder| Tangent::none(b, b.kernel.vars[self.value.index()]);
        let Tangent { value, is_live } = adjoint.map(|adjoint| adjoint.cleaned(b)).unwrap_or_else(|| none(b));
        b.set(self.value, value);
        b.set(self.is_live, is_live);
    }

    pub fn add(self, b: &mut IrBuilder, term: Adjoint) {
        let sum = self.get(b).plus(b, term);
        self.set(b, Some(sum));
    }
}

/// The adjoints within one body. Something that has no entry, or `None`, does not affect the outputs.
#[derive(Default)]
pub struct Adjoints {
    pub values: FxHashMap<Value, Adjoint>,
    /// Those of the primal's variables that this body has touched since its last branch or loop.
    pub vars: FxHashMap<Var, HeldAdjoint>,
}

pub struct HeldAdjoint {
    pub current: Option<Adjoint>,
    /// What its [`AdjointVar`] holds, if that was read.
    pub stored: Option<Adjoint>,
}

pub fn sum(b: &mut IrBuilder, first: Option<Adjoint>, second: Adjoint) -> Adjoint {
    first.map_or(second, |first| first.plus(b, second))
}

impl Adjoints {
    pub fn add(&mut self, b: &mut IrBuilder, value: Value, term: Adjoint) {
        if b.kernel.constant(term.is_live) != Some(0) {
            let total = sum(b, self.values.get(&value).copied(), term);
            self.values.insert(value, total);
        }
    }
}
