//! Checks a kernel's scopes and types. Debug builds run it after each pass.

use super::*;

/// The error names the first statement that breaks a rule.
pub fn verify(kernel: &Kernel) -> Result<(), String> {
    let defined = kernel.values.iter().map(|def| def.op.is_global()).collect();
    Verifier { kernel, defined, labels: vec![], functions: vec![] }.body(&kernel.body)
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    /// For each value: whether it is in scope.
    defined: Vec<bool>,
    /// The labels of the enclosing statements.
    labels: Vec<Label>,
    /// The functions that have been defined so far.
    functions: Vec<&'a Function>,
}

impl<'a> Verifier<'a> {
    fn body(&mut self, body: &'a [Stmt]) -> Result<(), String> {
        for (k, stmt) in body.iter().enumerate() {
            let fail = |problem: &str| Err(format!("{problem}: {stmt:?}"));
            if self.kernel.uses(stmt).iter().any(|value| !self.defined[value.index()]) {
                return fail("a value is out of scope");
            }
            if stmt.results().iter().any(|value| std::mem::replace(&mut self.defined[value.index()], true)) {
                return fail("a value is defined twice");
            }
            if !self.is_well_typed(stmt) {
                return fail("wrong types");
            }
            if matches!(stmt, Stmt::Break(label) if !self.labels.contains(label) || k + 1 < body.len()) {
                return fail("a break is out of place");
            }
            let depth = self.labels.len();
            self.labels.extend(stmt.label());
            stmt.bodies().try_for_each(|inner| self.body(inner))?;
            self.labels.truncate(depth);
            if let Stmt::For(_) | Stmt::Define(_) = stmt {
                stmt.results().iter().for_each(|value| self.defined[value.index()] = false);
            }
            if let Stmt::Define(function) = stmt {
                self.functions.push(function);
            }
        }
        body.iter().flat_map(Stmt::results).for_each(|value| self.defined[value.index()] = false);
        Ok(())
    }

    fn is_well_typed(&self, stmt: &Stmt) -> bool {
        let ty = |value: &Value| self.kernel[*value].ty;
        let fits = |access: &Access, value: &Value| {
            let has_its_width = if access.size < 4 {
                ty(value) == Ty::U32
            } else {
                ty(value).bits() == u32::from(access.size) * 8
            };
            has_its_width && ty(&access.at) == self.kernel.index_ty && ty(&access.guard) == Ty::Bool
        };
        let writable = |access: &Access| !self.kernel[access.memory].is_read_only();
        match stmt {
            Stmt::Let(value) => self.is_well_typed_op(self.kernel[*value]),
            Stmt::Get(value, var) | Stmt::Set(var, value) => ty(value) == self.kernel.vars[var.index()],
            Stmt::Load(values, access) => values.iter().all(|value| fits(access, value)),
            Stmt::Store(access, values) => writable(access) && values.iter().all(|value| fits(access, value)),
            Stmt::Atomic(previous, _, access, operand) => {
                writable(access) && fits(access, operand) && ty(previous) == ty(operand)
            }
            Stmt::LoadUniform(value, access) => {
                fits(access, value) && self.kernel[access.memory].space == Space::Shared
            }
            Stmt::If(condition, ..) | Stmt::Ballot(_, condition) | Stmt::Faulted(condition) => {
                ty(condition) == Ty::Bool
            }
            Stmt::For(range) => {
                ty(&range.index).is_integer()
                    && [range.start, range.end].iter().all(|end| ty(end) == ty(&range.index))
            }
            Stmt::Shuffle(result, value, lane) => ty(result) == ty(value) && ty(lane) == Ty::U32,
            Stmt::Check(ok, _, words) => ty(ok) == Ty::Bool && words.iter().all(|word| ty(word) == Ty::U32),
            Stmt::Print(_, words) => words.iter().all(|word| ty(word) == Ty::U32),
            Stmt::Inline(inline) => inline.seeds.iter().map(ty).eq(inline.outputs.iter().map(ty)),
            Stmt::Define(function) => {
                matches!(function.body.last(), Some(Stmt::Return(_))) && self.labels.is_empty()
            }
            Stmt::Call(call) => self.functions.iter().any(|function| {
                function.id == call.function
                    && call.arguments.iter().map(ty).eq(function.parameters.iter().map(ty))
                    && call.results.iter().map(ty).eq(function.split_at_return().1.iter().map(ty))
            }),
            Stmt::Return(_)
            | Stmt::Block(..)
            | Stmt::Loop { .. }
            | Stmt::Break(_)
            | Stmt::Barrier(_)
            | Stmt::Together(_)
            | Stmt::Reserve(..) => true,
        }
    }

    fn is_well_typed_op(&self, Def { ty: result, op, .. }: Def) -> bool {
        use {BinOp::*, UnOp::*};
        let ty = |value: Value| self.kernel[value].ty;
        match op {
            Op::Unary(Convert, a) => ty(a) != Ty::Bool && result != Ty::Bool,
            Op::Unary(Bitcast, a) => ty(a).bits() == result.bits(),
            Op::Unary(IsNan, a) => ty(a).is_float() && result == Ty::Bool,
            Op::Unary(Not, a) => ty(a) == result && !result.is_float(),
            Op::Unary(CountOnes | LeadingZeros | ReverseBits, a) => ty(a) == result && result == Ty::U32,
            Op::Unary(Neg | Abs | Sqrt | Floor | Ceil | Trunc | RoundEven | FastMath, a) => {
                ty(a) == result && result.is_float()
            }
            Op::Binary(op, a, b) => {
                let is_allowed = match op {
                    Add | Sub | Mul | Div | Min | Max | Eq | Lt => ty(a) != Ty::Bool,
                    And | Or | Xor => !ty(a).is_float(),
                    Rem | Shl | Shr => ty(a).is_integer(),
                    MulHigh => ty(a) == ty(a).unsigned(),
                    Le => ty(a).is_float(),
                };
                let right = if matches!(op, Shl | Shr) { Ty::U32 } else { ty(a) };
                is_allowed && ty(b) == right && result == if op.is_comparison() { Ty::Bool } else { ty(a) }
            }
            Op::Select(condition, a, b) => ty(condition) == Ty::Bool && ty(a) == result && ty(b) == result,
            Op::Fma(a, b, c) => result.is_float() && [a, b, c].into_iter().all(|value| ty(value) == result),
            Op::Math(..) => true,
            Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => false,
        }
    }
}
