//! Cooperative matrices, which the IR takes for `U32`s.

use super::Writer;
use crate::ir::*;
use crate::target::put;
use crate::{Refusal, Result};

/// For each value and then each variable: its role, if it is such a matrix.
pub type Roles = Vec<Option<&'static str>>;

pub fn roles(kernel: &Kernel) -> Result<Roles> {
    let (first_var, mut stored) = (kernel.values.len(), None);
    let (mut roles, mut grew) = (vec![None; first_var + kernel.vars.len()], true);
    while std::mem::take(&mut grew) {
        walk(&kernel.body, &mut |stmt| {
            let passed = || kernel.uses(stmt).iter().find_map(|value| roles[value.index()]);
            let (to, role) = match stmt {
                Stmt::Inline(inline) if let InlineKind::Cooperative(Some(role)) = inline.kind => {
                    (inline.outputs[0].index(), Some(role))
                }
                Stmt::Let(value) => (value.index(), passed()),
                Stmt::Get(value, var) => (value.index(), roles[first_var + var.index()]),
                Stmt::Set(var, _) => (first_var + var.index(), passed()),
                Stmt::Store(access, _) => return stored = stored.or(passed().map(|_| access.position)),
                _ => return,
            };
            grew |= role.is_some() && std::mem::replace(&mut roles[to], role).is_none();
        });
    }
    stored.map_or(Ok(roles), |position| {
        let message =
            "on cooperative matrices, an array of fragments needs constant indices: add `#[unroll]`";
        Err(Refusal::new(position, message))
    })
}

impl Writer<'_> {
    /// The type of a value or variable, by its place in [`Roles`], if it is a matrix.
    pub(super) fn matrix_type(&self, place: usize) -> Option<String> {
        let side = self.kernel.units.cooperative;
        self.roles[place]
            .map(|role| format!("coop_mat{side}x{side}<{}, {role}>", if role == "C" { "f32" } else { "f16" }))
    }

    /// `value` as a matrix of `ty`. What is not a matrix is the zero with which variables start.
    pub(super) fn matrix(&self, value: Value, ty: &str) -> String {
        if self.roles[value.index()].is_some() { self.value(value) } else { format!("{ty}()") }
    }

    /// WGSL's `select` does not take matrices.
    pub(super) fn select_matrix(&mut self, value: Value, ty: &str) {
        if let Op::Select(condition, then, otherwise) = self.kernel[value].op {
            let (k, then, otherwise) = (self.value(value), self.matrix(then, ty), self.matrix(otherwise, ty));
            put!(self, "var {k} = {otherwise}; if ({}) {{ {k} = {then}; }}", self.value(condition));
        }
    }

    pub(super) fn inline(&mut self, Inline { text, inputs, outputs, access, .. }: &Inline) {
        let piece = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Operand(k) => match self.kernel.constant(inputs[*k]) {
                Some(number) => number.to_string(),
                None => self.value(inputs[*k]),
            },
            _ => access.map_or(String::new(), |access| format!("m{}", access.memory.0)),
        };
        let text: String = text.iter().map(piece).collect();
        match outputs.first() {
            Some(output) => put!(self, "let {} = {text};", self.value(*output)),
            None => put!(self, "{text};"),
        }
    }
}
