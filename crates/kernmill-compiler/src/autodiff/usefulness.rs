//! Which of the things that depend on the inputs also reach an output. Only those are differentiated.

use std::mem::replace;

use super::activity::{Activity, Dependence, Transfer, converted_half};
use crate::ir::*;

pub struct Usefulness {
    pub activity: Activity,
    values: Vec<bool>,
    vars: Vec<bool>,
    memories: Vec<bool>,
}

impl Usefulness {
    /// The outputs are some values, and every buffer that may be written.
    pub fn of(kernel: &Kernel, activity: Activity, outputs: &[Value]) -> Self {
        let is_output = |memory: &Memory| matches!(memory.space, Space::Buffer { writable: true, .. });
        let mut found = Self {
            activity,
            values: vec![false; kernel.values.len()],
            vars: vec![false; kernel.vars.len()],
            memories: kernel.memories.iter().map(is_output).collect(),
        };
        outputs.iter().for_each(|&output| found.mark(output));
        while found.spread(kernel, &kernel.body) {}
        found
    }

    /// Whether it depends on the inputs, in any way, and an output depends on it.
    pub fn is_useful(&self, value: Value) -> bool {
        self.values[value.index()]
    }

    pub fn has_derivative(&self, value: Value) -> bool {
        self.is_useful(value) && self.activity.of_value(value) == Dependence::Smooth
    }

    pub fn var_has_derivative(&self, var: Var) -> bool {
        self.vars[var.index()] && self.activity.of_var(var) == Dependence::Smooth
    }

    /// Whether a derivative passes through the statement itself, or is overwritten by it.
    pub fn is_differentiated(&self, kernel: &Kernel, stmt: &Stmt) -> bool {
        match (stmt, Transfer::of(kernel, stmt)) {
            (_, Some((Transfer::Read(value), _))) => self.has_derivative(value),
            (_, Some((Transfer::Write(value), access))) => {
                self.memories[access.memory.index()]
                    && self.activity.of_scalar(kernel, access, kernel[value].ty) == Dependence::Smooth
            }
            (_, Some((Transfer::Add(value), access))) => {
                self.memories[access.memory.index()] && self.has_derivative(value)
            }
            (&(Stmt::Let(value) | Stmt::Get(value, _) | Stmt::Shuffle(value, ..)), _) => {
                self.has_derivative(value)
            }
            (&Stmt::Set(var, _), _) => self.var_has_derivative(var),
            _ => false,
        }
    }

    fn mark(&mut self, value: Value) {
        self.values[value.index()] |= self.activity.of_value(value) != Dependence::None;
    }

    /// Walks `body` from its end, and says whether a variable or a memory has become useful.
    fn spread(&mut self, kernel: &Kernel, body: &[Stmt]) -> bool {
        let mut grew = false;
        for stmt in body.iter().rev() {
            stmt.bodies().for_each(|inner| grew |= self.spread(kernel, inner));
            match (stmt, Transfer::of(kernel, stmt)) {
                (_, Some((Transfer::Read(value), access))) if self.is_useful(value) => {
                    grew |= !replace(&mut self.memories[access.memory.index()], true);
                }
                (_, Some((Transfer::Write(value) | Transfer::Add(value), access)))
                    if self.memories[access.memory.index()] =>
                {
                    self.mark(value);
                }
                (&Stmt::Get(value, var), _) if self.is_useful(value) => {
                    grew |= !replace(&mut self.vars[var.index()], true);
                }
                (&Stmt::Set(var, value), _) if self.vars[var.index()] => self.mark(value),
                (&Stmt::Shuffle(result, value, _), _) if self.is_useful(result) => self.mark(value),
                (&Stmt::Let(value), _) if self.is_useful(value) => self.mark_operands(kernel, value),
                _ => {}
            }
        }
        grew
    }

    fn mark_operands(&mut self, kernel: &Kernel, value: Value) {
        let op = kernel[value].op;
        let own = self.activity.of_value(value);
        if let Some(source) = converted_half(kernel, op).filter(|_| own == Dependence::Smooth) {
            return self.mark(source);
        }
        if let Op::Math(Math::Linear, x, _) = op {
            return self.mark(x);
        }
        // No derivative goes back from bits to the float that they came from.
        for operand in op.operands() {
            self.values[operand.index()] |= self.activity.of_value(operand) == own;
        }
    }
}
