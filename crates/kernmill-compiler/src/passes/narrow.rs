//! Computes 64-bit integers in 32 bits wherever that gives the same results.
//!
//! ```text
//! v0: U64 = Convert(Index)
//! v1: U64 = Mul(v0, 3 U64)       v1: U32 = Mul(Index, 3 U32)
//! v2: U32 = Convert(v1)
//! store m0(v2, x)                store m0(v1, x)
//! ```
//!
//! A `usize` has the host's 64 bits, but a GPU's registers have 32, and few indices need more. Two facts help:
//!
//! - The low half of a sum or a product depends only on the low halves of its operands. So in
//!   `*x.get_unchecked(row * width + column)` no high half is ever needed, and nothing has to be proved.
//! - A comparison or a division does read high halves, unless [`ranges`](crate::analysis::ranges) show that both operands
//!   fit in 32 bits. In `(i * 73856093) % 1021` the product fits for `i` up to 58, and otherwise stays wide.
//!
//! [`widths`](crate::analysis::widths) makes the choices, and this pass carries them out.

use crate::analysis::flow::{FlowNode, transfer};
use crate::analysis::widths::{Width, Widths};
use crate::ir::*;

/// The kernel must be the one for which the widths were chosen.
pub fn narrow(kernel: &Kernel, widths: &Widths) -> Kernel {
    Narrow { widths, holders: IdMap::default() }.run(kernel)
}

struct Narrow<'a> {
    widths: &'a Widths,
    /// The memories that take the place of narrowed arrays and tables.
    holders: IdMap<MemoryId, MemoryId>,
}

impl Pass for Narrow<'_> {
    fn kernel(&mut self, r: &mut Rewriter) {
        for var in r.old.var_ids().filter(|&var| self.is_narrow(FlowNode::of_var(r.old, var))) {
            r.b.kernel.vars[var.index()] = r.old.vars[var.index()].narrow();
        }
        self.stmts(r, &r.old.body);
    }

    /// The whole value, for a statement that stays as it is.
    fn value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        let mut new = self.in_any_width(r, old);
        if r.b.ty(new) != r.old[old].ty {
            let is_signed = self.widths.of(old) == Width::SignExtended;
            new = r.b.bitcast(if is_signed { Ty::I32 } else { Ty::U32 }, new);
        }
        r.b.convert(r.old[old].ty, new)
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) if self.is_narrow(*value) => {
                let Def { ty, op, .. } = r.old[*value];
                let new = match op.map(|operand| self.low(r, operand)) {
                    Op::Binary(op @ (BinOp::Shl | BinOp::Shr), a, by) => shift(r.b, op, a, by),
                    op => r.b.op(ty.narrow(), op),
                };
                r.define(*value, new);
            }
            Stmt::Get(value, var) => {
                let new = r.b.get(*var);
                r.define(*value, new);
            }
            Stmt::Set(var, value) if self.is_narrow(FlowNode::of_var(r.old, *var)) => {
                let low = self.low(r, *value);
                r.b.set(*var, low);
            }
            Stmt::Load(values, access) if self.holds_narrow(r.old, stmt) => {
                let access = self.narrow_access(r, access);
                let new = r.b.load(r.old[values[0]].ty.narrow(), access);
                r.define(values[0], new);
            }
            Stmt::Store(access, values) if self.holds_narrow(r.old, stmt) => {
                let access = self.narrow_access(r, access);
                let low = self.low(r, values[0]);
                r.b.store(access, low);
            }
            Stmt::For(old) if self.is_narrow(old.index) => {
                let start = self.low(r, old.start);
                let end = self.low(r, old.end);
                let mark = r.b.begin();
                let label = r.label(old.label);
                let index = r.b.result(r.b.ty(start));
                r.define(old.index, index);
                self.stmts(r, &old.body);
                let body = r.b.end(mark);
                r.b.push(Stmt::For(Box::new(For { label, index, start, end, body, unroll: old.unroll })));
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl Narrow<'_> {
    fn is_narrow(&self, node: impl Into<FlowNode>) -> bool {
        self.widths.of(node) != Width::AsWritten
    }

    /// A table of `f64`s may share its memory with one of integers, so it is the statement that tells.
    fn holds_narrow(&self, kernel: &Kernel, stmt: &Stmt) -> bool {
        transfer(kernel, stmt).is_some()
            && stmt.access().is_some_and(|access| self.is_narrow(FlowNode::of_memory(kernel, access.memory)))
    }

    /// What `old` has become, in whichever width.
    fn in_any_width(&mut self, r: &mut Rewriter, old: Value) -> Value {
        r.values[old.index()].unwrap_or_else(|| self.global(r, r.old[old]))
    }

    /// The low half of `old`, or all of it if it is no 64-bit integer.
    fn low(&mut self, r: &mut Rewriter, old: Value) -> Value {
        let new = self.in_any_width(r, old);
        r.b.convert(r.old[old].ty.narrow(), new)
    }

    fn narrow_access(&mut self, r: &mut Rewriter, old: &Access) -> Access {
        let memory = *self.holders.get_or_insert_with(old.memory, || {
            let Memory { space, bytes, .. } = &r.old[old.memory];
            let space = match space {
                Space::Table(table) => Space::Table(table.iter().map(|bits| bits & Ty::U32.mask()).collect()),
                other => other.clone(),
            };
            r.b.kernel.memories.push(Memory { space, bytes: bytes / 2, ..r.old[old.memory] });
            MemoryId(r.b.kernel.memories.len() as u32 - 1)
        });
        Access { memory, size: 4, ..self.access(r, old) }
    }
}

/// Shifts 32 bits by an amount that may be up to 63, whereas the IR's own shift needs one below 32.
fn shift(b: &mut IrBuilder, op: BinOp, a: Value, by: Value) -> Value {
    let within = b.with(BinOp::Min, by, 31);
    let shifted = b.binary(op, a, within);
    if op == BinOp::Shr && b.ty(a).is_signed() {
        return shifted;
    }
    let keeps_some = b.with(BinOp::Lt, by, 32);
    b.select_or(keeps_some, shifted, 0)
}
