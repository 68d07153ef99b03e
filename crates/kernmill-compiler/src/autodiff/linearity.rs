//! Whether code is linear in its *seeds*. A user's own derivative must be, since both modes run it on unit seeds and scale what it gives.

use super::activity::converted_half;
use crate::ir::*;

/// The kinds of term that a value may be a sum of. Zero has none.
type Terms = u8;

const CONSTANT: Terms = 1;
const LINEAR: Terms = 2;
const NONLINEAR: Terms = 4;
/// Tells a variable or a memory that holds zero from one that has not been written.
const IS_WRITTEN: Terms = 8;

fn has_seed(terms: Terms) -> bool {
    terms & !CONSTANT != 0
}

fn product(first: Terms, second: Terms) -> Terms {
    match (first, second) {
        (0, _) | (_, 0) => 0,
        (CONSTANT, other) | (other, CONSTANT) => other,
        _ => NONLINEAR,
    }
}

/// `body` has no calls.
pub fn is_linear(kernel: &Kernel, body: &[Stmt], seeds: &[Value], outputs: &[Value]) -> bool {
    let is_zero = |def: &Def| matches!(def.op, Op::Const(bits) if bits == 0 || def.ty.is_float() && def.ty.float(bits) == 0.0);
    let mut walk = Linearity {
        kernel,
        values: kernel.values.iter().map(|def| if is_zero(def) { 0 } else { CONSTANT }).collect(),
        holders: vec![0; kernel.vars.len() + kernel.memories.len()],
        branches_on_seed: false,
    };
    seeds.iter().for_each(|seed| walk.values[seed.index()] = LINEAR);
    body.iter().for_each(|stmt| walk.stmt(stmt, true));
    !walk.branches_on_seed && outputs.iter().all(|output| walk.values[output.index()] & !LINEAR == 0)
}

struct Linearity<'a> {
    kernel: &'a Kernel,
    values: Vec<Terms>,
    /// What the body has put in each variable, and then each memory.
    holders: Vec<Terms>,
    branches_on_seed: bool,
}

impl Linearity<'_> {
    /// `is_certain` if it runs exactly once.
    fn stmt(&mut self, stmt: &Stmt, is_certain: bool) {
        let kernel = self.kernel;
        let of = |value: Value| self.values[value.index()];
        let uses_seed = kernel.uses(stmt).into_iter().any(|value| has_seed(of(value)));
        let holder = |access: &Access| kernel.vars.len() + access.memory.index();
        let found = match stmt {
            Stmt::Let(value) => self.of_operation(kernel[*value]),
            Stmt::Get(_, var) => self.held(var.index()),
            Stmt::Set(var, value) => {
                let kept = if is_certain { 0 } else { self.holders[var.index()] };
                self.holders[var.index()] = kept | of(*value) | IS_WRITTEN;
                return;
            }
            Stmt::Load(_, access) if !uses_seed => self.held(holder(access)),
            Stmt::Store(access, values) if !has_seed(of(access.at) | of(access.guard)) => {
                self.holders[holder(access)] |= of(values[0]) | IS_WRITTEN;
                return;
            }
            Stmt::Check(..) | Stmt::Print(..) => return,
            _ => {
                self.branches_on_seed |= uses_seed;
                CONSTANT
            }
        };
        stmt.results().iter().for_each(|result| self.values[result.index()] = found);
        while stmt.is_compound() {
            let before = self.holders.clone();
            stmt.bodies().flatten().for_each(|inner| self.stmt(inner, false));
            if self.holders == before {
                break;
            }
        }
    }

    /// What the body has not written was captured.
    fn held(&self, holder: usize) -> Terms {
        if self.holders[holder] == 0 { CONSTANT } else { self.holders[holder] & !IS_WRITTEN }
    }

    fn of_operation(&self, Def { ty, op, .. }: Def) -> Terms {
        let of = |value: Value| self.values[value.index()];
        match op {
            _ if let Some(source) = converted_half(self.kernel, op) => of(source),
            Op::Select(condition, x, y) if !has_seed(of(condition)) => of(x) | of(y),
            Op::Unary(UnOp::Neg | UnOp::FastMath | UnOp::Convert, x) if ty.is_float() => of(x),
            Op::Binary(BinOp::Add | BinOp::Sub, x, y) if ty.is_float() => of(x) | of(y),
            Op::Binary(BinOp::Mul, x, y) if ty.is_float() => product(of(x), of(y)),
            Op::Binary(BinOp::Div, x, y) if ty.is_float() && !has_seed(of(y)) => of(x),
            Op::Fma(x, y, z) => product(of(x), of(y)) | of(z),
            _ if op.operands().into_iter().any(|operand| has_seed(of(operand))) => NONLINEAR,
            _ => CONSTANT,
        }
    }
}
