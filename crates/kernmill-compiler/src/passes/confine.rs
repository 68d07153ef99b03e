//! Keeps a checked `usize` in bounds on its way round a loop, so that it can be [narrowed](super::narrow).
//!
//! ```text
//! v0 = get x0()                  v0 = get x0()
//! check(v0 < 64)                 check(v0 < 64)
//! set x0(v0 + 1)                 set x0((if v0 < 64 { v0 } else { 0 }) + 1)
//! ```
//!
//! Range analysis learns nothing from a check, since a thread may go on after a fault. But what a faulted thread computes
//! does not matter, and the select is something that it can learn from.

use crate::ir::*;

/// How many operations may lie between a checked index and the variable that it is written to.
const DEPTH: u32 = 3;

pub fn confine(kernel: Kernel) -> Kernel {
    if !contains(&kernel.body, &|stmt| {
        stmt.is_loop() && stmt.contains(&|inner| checked(&kernel, inner).is_some())
    }) {
        return kernel;
    }
    Confine { checked: vec![], carried: IdMap::default(), loops: 0 }.run(&kernel)
}

#[derive(Clone, Copy)]
struct CheckedIndex {
    index: Value,
    ok: Value,
}

/// The length must be fixed, or a variable that is the same in all threads might no longer be.
fn checked(kernel: &Kernel, stmt: &Stmt) -> Option<CheckedIndex> {
    let Stmt::Check(ok, ..) = *stmt else { return None };
    let Op::Binary(BinOp::Lt, index, len) = kernel[ok].op else { return None };
    (kernel[index].ty == Ty::U64 && kernel.is_fixed(len)).then_some(CheckedIndex { index, ok })
}

struct Confine {
    /// The checks within loops that every path to here has passed through.
    checked: Vec<CheckedIndex>,
    /// The values that are computed from a 64-bit variable, and so may grow with each iteration.
    carried: IdMap<Value, ()>,
    /// How many loops enclose this point.
    loops: usize,
}

impl Pass for Confine {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let kernel = r.old;
        match *stmt {
            Stmt::Get(value, _) if kernel[value].ty == Ty::U64 => self.carried.insert(value, ()),
            Stmt::Let(value) if kernel.uses(stmt).iter().any(|&operand| self.carried.contains(operand)) => {
                self.carried.insert(value, ())
            }
            Stmt::Set(var, value) if let Some(confined) = self.confined(r, value, DEPTH) => {
                return r.b.set(var, confined);
            }
            _ if self.loops > 0 => {
                self.checked.extend(checked(kernel, stmt).filter(|check| self.carried.contains(check.index)))
            }
            _ => {}
        }
        self.loops += usize::from(stmt.is_loop());
        self.copy(r, stmt);
        self.loops -= usize::from(stmt.is_loop());
    }

    fn stmts(&mut self, r: &mut Rewriter, stmts: &[Stmt]) {
        let outside = self.checked.len();
        stmts.iter().for_each(|stmt| self.rewrite(r, stmt));
        self.checked.truncate(outside);
    }
}

impl Confine {
    /// `old` again with its checked indices confined, if it has any.
    fn confined(&mut self, r: &mut Rewriter, old: Value, depth: u32) -> Option<Value> {
        if let Some(&CheckedIndex { index, ok }) = self.checked.iter().find(|check| check.index == old) {
            let [index, ok] = [index, ok].map(|value| self.value(r, value));
            return Some(r.b.select_or(ok, index, 0));
        }
        let Def { ty: Ty::U64, op: op @ (Op::Binary(BinOp::Add, ..) | Op::Select(..)), .. } = r.old[old]
        else {
            return None;
        };
        let depth = depth.checked_sub(1)?;
        let mut has_any = false;
        let op = op.map(|operand| {
            let confined = self.confined(r, operand, depth);
            has_any |= confined.is_some();
            confined.unwrap_or_else(|| self.value(r, operand))
        });
        has_any.then(|| r.b.op(Ty::U64, op))
    }
}
