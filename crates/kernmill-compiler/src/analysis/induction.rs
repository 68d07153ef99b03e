//! How the values of a counted loop change from one iteration to the next.
//!
//! ```text
//! v0: U32 = for l0(0 U32, n)          affine
//!   v1: U32 = Mul(row, n)             invariant
//!   v2: U32 = Add(v1, v0)             affine
//!   v3: U32 = load m0 4(v2, true)     neither
//! ```
//!
//! An *affine* integer grows by the same invariant amount in each iteration, and wraps as its type does.

use crate::ir::*;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Change {
    Invariant,
    Affine,
    Irregular,
}

pub struct Induction {
    /// For each value that the loop defines.
    changes: IdMap<Value, Change>,
    /// For each that it reads from a variable.
    vars: IdMap<Value, Var>,
}

impl Induction {
    /// For a loop that calls no function.
    pub fn of(kernel: &Kernel, range: &For) -> Self {
        let assigned = assigned(&[&range.body]);
        let mut found = Self { changes: IdMap::default(), vars: IdMap::default() };
        found.changes.insert(range.index, Change::Affine);
        walk(&range.body, &mut |stmt| {
            let change = match *stmt {
                Stmt::Let(value) => found.of_operation(kernel, kernel[value], range.index),
                Stmt::Get(value, var) if !assigned.contains(&var) => {
                    found.vars.insert(value, var);
                    Change::Invariant
                }
                _ => Change::Irregular,
            };
            stmt.results().iter().for_each(|&value| found.changes.insert(value, change));
        });
        found
    }

    /// Whether it is the same in every iteration, and is safe to compute before the loop.
    pub fn is_invariant(&self, value: Value) -> bool {
        self.change(value) == Change::Invariant
    }

    /// An invariant value counts too.
    pub fn is_affine(&self, value: Value) -> bool {
        self.change(value) <= Change::Affine
    }

    pub fn is_defined_within(&self, value: Value) -> bool {
        self.changes.contains(value)
    }

    /// The variable from which the loop reads an invariant value, if it does.
    pub fn var_of(&self, value: Value) -> Option<Var> {
        self.vars.get(value).copied()
    }

    fn change(&self, value: Value) -> Change {
        self.changes.get(value).copied().unwrap_or(Change::Invariant)
    }

    fn of_operation(&self, kernel: &Kernel, Def { ty, op, .. }: Def, index: Value) -> Change {
        use BinOp::*;
        let operands = op.operands();
        let stays_affine = match op {
            // A divisor may be safe only within its branch.
            Op::Binary(Div | Rem, _, divisor) if kernel.constant(divisor).is_none() => {
                return Change::Irregular;
            }
            _ if operands.iter().all(|&operand| self.is_invariant(operand)) => return Change::Invariant,
            _ if !ty.is_integer() || !operands.iter().all(|&operand| self.is_affine(operand)) => false,
            Op::Binary(Add | Sub, ..) => true,
            Op::Binary(Mul, a, b) => self.is_invariant(a) || self.is_invariant(b),
            Op::Binary(Shl, _, by) => self.is_invariant(by),
            // A wider type would show where its operand wraps, which the index never does.
            Op::Unary(UnOp::Convert | UnOp::Bitcast, a) => {
                kernel[a].ty.is_integer() && (ty.bits() <= kernel[a].ty.bits() || a == index)
            }
            _ => false,
        };
        if stays_affine { Change::Affine } else { Change::Irregular }
    }
}
