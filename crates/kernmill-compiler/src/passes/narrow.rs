//! Computes 64-bit integers in 32 bits wherever that gives the same results.
//!
//! A `usize` has the host's 64 bits, but a GPU's registers have 32, and few indices need more. Two facts help:
//!
//! - The low half of a sum or a product depends only on the low halves of its operands. So in
//!   `*x.get_unchecked(row * width + column)` no high half is ever needed, and nothing has to be proved.
//! - A comparison or a division does read high halves, unless [`ranges`](crate::analysis::ranges) show that both operands
//!   fit in 32 bits. In `(i * 73856093) % 1021` the product fits for `i` up to 58, and otherwise stays wide.

use rustc_hash::FxHashMap;

use crate::analysis::flow::{Node, memory_node, transfer, var_node};
use crate::analysis::widths::{Width, Widths};
use crate::ir::*;

/// The kernel must be the one for which the widths were chosen.
pub fn narrow(kernel: &Kernel, widths: &Widths) -> Kernel {
    Narrow { widths: &widths.0, holders: FxHashMap::default() }.run(kernel)
}

struct Narrow<'a> {
    widths: &'a [Width],
    /// The memories that take the place of narrowed arrays and tables.
    holders: FxHashMap<MemoryId, MemoryId>,
}

impl Pass for Narrow<'_> {
    fn kernel(&mut self, r: &mut Rewriter) {
        for (k, ty) in r.b.kernel.vars.iter_mut().enumerate() {
            if self.is_narrow(var_node(r.old, Var(k as u32))) {
                *ty = ty.narrow();
            }
        }
        self.inline(r, &r.old.body);
    }

    /// The whole value, for a statement that stays as it is.
    fn value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        let mut new = self.stored(r, old);
        if r.b.ty(new) != r.old[old].ty {
            let is_signed = self.widths[old.index()] == Width::SignExtended;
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
            Stmt::Set(var, value) if self.is_narrow(var_node(r.old, *var)) => {
                let low = self.low(r, *value);
                r.b.set(*var, low);
            }
            Stmt::Load(values, access) if self.holds_narrow(r.old, stmt) => {
                let access = self.narrow_access(r, access);
                let new = r.b.load(r.old[values[0]].ty.narrow(), access);
                r.define(values[0], new);
            }
            Stmt::Store(access, values) if self.holds_narrow(r.old, stmt) => {
                let (access, low) = (self.narrow_access(r, access), self.low(r, values[0]));
                r.b.store(access, low);
            }
            Stmt::For(old) if self.is_narrow(old.index) => {
                let (start, end) = (self.low(r, old.start), self.low(r, old.end));
                let (mark, label) = (r.b.begin(), r.label(old.label));
                let index = r.b.result(r.b.ty(start));
                r.define(old.index, index);
                self.inline(r, &old.body);
                let body = r.b.end(mark);
                r.b.push(Stmt::For(Box::new(For { label, index, start, end, body, unroll: old.unroll })));
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl Narrow<'_> {
    fn is_narrow(&self, node: impl Into<Node>) -> bool {
        self.widths[node.into().0] != Width::AsWritten
    }

    /// A table of `f64`s may share its memory with one of integers, so it is the statement that tells.
    fn holds_narrow(&self, kernel: &Kernel, stmt: &Stmt) -> bool {
        transfer(kernel, stmt).is_some()
            && stmt.access().is_some_and(|access| self.is_narrow(memory_node(kernel, access.memory)))
    }

    /// What `old` has become, in whichever width.
    fn stored(&mut self, r: &mut Rewriter, old: Value) -> Value {
        r.values[old.index()].unwrap_or_else(|| self.global(r, r.old[old]))
    }

    fn low(&mut self, r: &mut Rewriter, old: Value) -> Value {
        let new = self.stored(r, old);
        r.b.convert(r.old[old].ty.narrow(), new)
    }

    fn narrow_access(&mut self, r: &mut Rewriter, old: &Access) -> Access {
        let memory = *self.holders.entry(old.memory).or_insert_with(|| {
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

/// Shifts 32 bits by an amount that is below 64.
fn shift(b: &mut Builder, op: BinOp, a: Value, by: Value) -> Value {
    let within = b.with(BinOp::Min, by, 31);
    let shifted = b.binary(op, a, within);
    if op == BinOp::Shr && b.ty(a).is_signed() {
        return shifted;
    }
    let keeps_some = b.with(BinOp::Lt, by, 32);
    b.select_or(keeps_some, shifted, 0)
}
