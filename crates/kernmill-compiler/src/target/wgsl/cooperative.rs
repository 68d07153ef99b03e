//! Cooperative matrices, which are WGSL's way to the matrix units.
//!
//! The IR types such a matrix as a `U32`. Its real type follows from its *role* in a product, "A", "B" or "C", which
//! the inline text that makes it states. This file follows the roles from there, through selects and variables.

use super::WgslWriter;
use crate::ir::*;
use crate::target::put;
use crate::{Refusal, Result};

/// The role of each value and variable that is a matrix.
#[derive(Default)]
pub struct Roles {
    values: IdMap<Value, &'static str>,
    vars: IdMap<Var, &'static str>,
}

impl Roles {
    pub fn of(kernel: &Kernel) -> Self {
        let mut roles = Self::default();
        let mut grew = true;
        while std::mem::take(&mut grew) {
            walk(&kernel.body, &mut |stmt| grew |= roles.follow(kernel, stmt));
        }
        roles
    }

    pub fn of_value(&self, value: Value) -> Option<&'static str> {
        self.values.get(value).copied()
    }

    pub fn of_var(&self, var: Var) -> Option<&'static str> {
        self.vars.get(var).copied()
    }

    /// The role of the first matrix that a statement reads.
    fn read_by(&self, kernel: &Kernel, stmt: &Stmt) -> Option<&'static str> {
        kernel.uses(stmt).into_iter().find_map(|value| self.of_value(value))
    }

    /// Gives a role to what one statement defines or sets, and says whether that is news.
    fn follow(&mut self, kernel: &Kernel, stmt: &Stmt) -> bool {
        let role = match stmt {
            Stmt::Inline(inline) if let InlineKind::Cooperative(role) = inline.kind => role,
            Stmt::Let(_) | Stmt::Set(..) => self.read_by(kernel, stmt),
            Stmt::Get(_, var) => self.of_var(*var),
            _ => None,
        };
        let Some(role) = role else { return false };
        match *stmt {
            Stmt::Set(var, _) => self.vars.replace(var, role).is_none(),
            _ => self.values.replace(stmt.results()[0], role).is_none(),
        }
    }
}

/// Refuses a kernel that keeps a matrix in a local array, which WGSL cannot do.
pub fn validate_matrices(kernel: &Kernel) -> Result<()> {
    let roles = Roles::of(kernel);
    let mut first_store = None;
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Store(access, _) = stmt
            && roles.read_by(kernel, stmt).is_some()
        {
            first_store.get_or_insert(access.position);
        }
    });
    let message = "on cooperative matrices, an array of tiles needs constant indices: add `#[unroll]`";
    first_store.map_or(Ok(()), |position| Err(Refusal::new(position, message)))
}

impl WgslWriter<'_> {
    /// The type of a matrix with this role. The accumulator is in `f32`, and the factors in `f16`.
    pub(super) fn matrix_type(&self, role: Option<&str>) -> Option<String> {
        let role = role?;
        let side = self.kernel.units.cooperative;
        let element = if role == "C" { "f32" } else { "f16" };
        Some(format!("coop_mat{side}x{side}<{element}, {role}>"))
    }

    /// `value` as a matrix of `ty`. What is not a matrix is the zero with which variables start.
    pub(super) fn matrix(&self, value: Value, ty: &str) -> String {
        if self.roles.of_value(value).is_some() { self.value(value) } else { format!("{ty}()") }
    }

    /// WGSL's `select` does not take matrices.
    pub(super) fn select_matrix(&mut self, value: Value, ty: &str) {
        if let Op::Select(condition, then, otherwise) = self.kernel[value].op {
            let [result, condition] = [value, condition].map(|value| self.value(value));
            let [then, otherwise] = [then, otherwise].map(|side| self.matrix(side, ty));
            put!(self, "var {result} = {otherwise}; if ({condition}) {{ {result} = {then}; }}");
        }
    }

    /// An output in the text stands for its seed.
    pub(super) fn inline(&mut self, Inline { text, inputs, seeds, outputs, access, .. }: &Inline) {
        let piece = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Operand(k) => match self.kernel.constant(inputs[*k]) {
                Some(number) => number.to_string(),
                None => self.value(inputs[*k]),
            },
            Piece::Register(k) => self.value(inputs[*k]),
            Piece::Output(k) => {
                let ty = self.matrix_type(self.roles.of_value(outputs[*k]));
                self.matrix(seeds[*k], &ty.unwrap_or_default())
            }
            Piece::Memory => access.map_or(String::new(), |access| format!("m{}", access.memory.0)),
            Piece::Argument(_) => unreachable!("only PTX takes an argument's address"),
        };
        let text: String = text.iter().map(piece).collect();
        match outputs.first() {
            Some(output) => put!(self, "let {} = {text};", self.value(*output)),
            None => put!(self, "{text};"),
        }
    }
}
