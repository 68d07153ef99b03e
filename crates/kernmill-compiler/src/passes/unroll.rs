//! Partial unrolling, for a loop with `#[unroll(n)]` and for a GPU's short inner loops. It follows the proofs, which
//! would lose sight of the index.
//!
//! ```text
//! for k in start..end, by 2      for trip in 0..(end - start) / 2
//!   store m0(k, x)                 store m0(start + 2 * trip, x)
//!                                  store m0(start + 2 * trip + 1, x)
//!                                for k in start + (end - start) / 2 * 2..end
//!                                  store m0(k, x)
//! ```
//!
//! A loop that asked for its count is marked, so that no driver unrolls it further. [`simplify`](super::simplify)
//! does the unrolling in full.

use crate::ir::*;

/// A trip gets fewer copies than were asked for if it would have more statements than this.
const LONGEST_TRIP: usize = 50_000;

/// A short loop is unrolled by this, so that its loads overlap and share [their addresses](super::offsets).
const USUAL_COPIES: usize = 4;
const LONGEST_SHORT_LOOP: usize = 64;

/// `None` if no loop is to be unrolled. Those that do not ask for it are unrolled only `by_size`.
pub fn partially(kernel: &Kernel, by_size: bool) -> Option<Kernel> {
    let mut pass = PartialUnroll { kernel, by_size };
    contains(&kernel.body, &|stmt| pass.copies_wanted(stmt) > 1).then(|| pass.run(kernel))
}

/// Whether it loads from memory and does little else. A loop whose count is known is left to the driver.
fn is_short(kernel: &Kernel, range: &For) -> bool {
    let is_plain = |stmt: &Stmt| match stmt {
        // Division is long, or has a branch within it.
        Stmt::Let(value) => {
            !matches!(kernel[*value].op, Op::Binary(BinOp::Div | BinOp::Rem, ..) | Op::Unary(UnOp::Sqrt, _))
        }
        _ => matches!(stmt, Stmt::Get(..) | Stmt::Set(..) | Stmt::Load(..) | Stmt::Store(..)),
    };
    kernel.constant(range.end).is_none()
        && range.body.len() <= LONGEST_SHORT_LOOP
        && range.body.iter().all(is_plain)
        && range.body.iter().any(|stmt| matches!(stmt, Stmt::Load(..)))
}

struct PartialUnroll<'a> {
    kernel: &'a Kernel,
    by_size: bool,
}

impl Pass for PartialUnroll<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let copies = if self.copies_wanted(stmt) > 1 { self.copies_and_size(stmt).0 } else { 1 };
        match stmt {
            Stmt::For(range) if copies > 1 => {
                // A break leaves both of the new loops.
                let label = r.label(range.label);
                let body = self.nested(r, |pass, r| pass.counted_loop(r, range, copies as u64));
                r.b.push(Stmt::Block(label, body));
            }
            Stmt::Loop { label, body, .. } if copies > 1 => {
                let label = r.label(*label);
                let body = self.nested(r, |pass, r| (0..copies).for_each(|_| pass.stmts(r, body)));
                r.b.push(Stmt::Loop { label, body, unroll: Unroll::By(1) });
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl PartialUnroll<'_> {
    fn copies_wanted(&self, stmt: &Stmt) -> usize {
        match stmt {
            Stmt::Loop { unroll: Unroll::By(copies), .. } => *copies as usize,
            Stmt::For(range) if let Unroll::By(copies) = range.unroll => copies as usize,
            Stmt::For(range) if self.by_size && is_short(self.kernel, range) => USUAL_COPIES,
            _ => 1,
        }
    }

    /// How many times a trip has the body of `stmt`, and the size of that body once its own loops are unrolled.
    fn copies_and_size(&self, stmt: &Stmt) -> (usize, usize) {
        let unrolled_size = |inner| match self.copies_and_size(inner) {
            (1, size) => size,
            (copies, size) => (copies + 1) * size,
        };
        let size = 1 + stmt.bodies().flatten().map(unrolled_size).sum::<usize>();
        (self.copies_wanted(stmt).min(LONGEST_TRIP / size).max(1), size)
    }

    fn counted_loop(&mut self, r: &mut Rewriter, range: &For, copies: u64) {
        let start = self.value(r, range.start);
        let end = self.value(r, range.end);
        let ty = r.b.ty(start);
        let count = r.b.trip_count(start, end);
        let trips = r.b.with(BinOp::Div, count, copies);
        let index_at = |b: &mut IrBuilder, trip| {
            let done = b.with(BinOp::Mul, trip, copies);
            let done = b.bitcast(ty, done);
            b.add(start, done)
        };
        let zero = r.b.constant(ty.unsigned(), 0);
        let further = if let Unroll::By(_) = range.unroll { Unroll::By(1) } else { Unroll::BySize };
        self.repeat(r, [zero, trips], further, |pass, r, trip| {
            let first = index_at(r.b, trip);
            for offset in 0..copies {
                let index = r.b.with(BinOp::Add, first, offset);
                r.define(range.index, index);
                pass.stmts(r, &range.body);
                if r.b.has_left() {
                    break;
                }
            }
        });
        if r.b.kernel.constant(count).is_none_or(|count| count % copies != 0) {
            let rest = index_at(r.b, trips);
            self.repeat(r, [rest, end], Unroll::By(1), |pass, r, index| {
                r.define(range.index, index);
                pass.stmts(r, &range.body);
            });
        }
    }

    fn repeat(
        &mut self,
        r: &mut Rewriter,
        [start, end]: [Value; 2],
        unroll: Unroll,
        write: impl FnOnce(&mut Self, &mut Rewriter, Value),
    ) {
        let mark = r.b.begin();
        let label = r.b.label();
        let index = r.b.result(r.b.ty(start));
        write(self, r, index);
        let body = r.b.end(mark);
        r.b.push(Stmt::For(Box::new(For { label, index, start, end, body, unroll })));
    }
}
