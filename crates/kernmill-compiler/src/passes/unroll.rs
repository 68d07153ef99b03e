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
//!
//! A short loop gains in two more ways:
//!
//! - Where each thread reads along a row of its own, the first few iterations are *peeled*, up to an aligned address.
//!   The loads of each trip then [combine](super::combine) into a vec4, which makes a quarter as many requests.
//! - An index whose stride is known only at run time is computed from the copy's before, with one addition.

use super::preheader::Preheader;
use crate::analysis::induction::Induction;
use crate::analysis::rows::row_index;
use crate::ir::*;

/// A trip gets fewer copies than were asked for if it would have more statements than this.
const LONGEST_TRIP: usize = 50_000;

/// A short loop is unrolled by this, so that its loads overlap and share [their addresses](super::offsets).
const USUAL_COPIES: usize = 4;
const LONGEST_SHORT_LOOP: usize = 64;

/// A tiny loop gets more copies, if its count is the same in all threads. Otherwise they would wait for each other's
/// remainders.
const MOST_COPIES: usize = 16;
const LONGEST_TINY_LOOP: usize = 16;
/// The scalars of a vec4.
const VECTOR: u64 = 4;

/// Which loops are unrolled, beside those that ask for it.
#[derive(Clone, Copy, PartialEq)]
pub enum ShortLoops {
    Stay,
    /// Only those that read along a row. A CPU can then load four of its scalars at once.
    UnrollRows,
    Unroll,
    /// For a launch whose buffers all start on a multiple of 16 bytes.
    UnrollAndAlign,
}

/// `None` if no loop is to be unrolled.
pub fn partially(kernel: &Kernel, short_loops: ShortLoops) -> Option<Kernel> {
    let mut pass = PartialUnroll { kernel, short_loops, replaced: IdMap::default() };
    contains(&kernel.body, &|stmt| pass.copies_wanted(stmt) > 1).then(|| pass.run(kernel))
}

/// Whether a loop that has this statement would gain little by being unrolled.
pub fn is_slow(kernel: &Kernel, stmt: &Stmt) -> bool {
    match stmt {
        // Division is long, or has a branch within it.
        Stmt::Let(value) => {
            matches!(kernel[*value].op, Op::Binary(BinOp::Div | BinOp::Rem, ..) | Op::Unary(UnOp::Sqrt, _))
        }
        _ => {
            stmt.is_loop()
                || stmt.is_collective()
                || matches!(stmt, Stmt::Call(_) | Stmt::Inline(_) | Stmt::Print(..))
        }
    }
}

/// Whether it loads from memory and does little else. A loop whose count is known is left to the driver.
fn is_short(kernel: &Kernel, range: &For) -> bool {
    let waits = |stmt: &Stmt| match stmt {
        Stmt::Atomic(_, op, ..) => *op != AtomicOp::Store,
        _ => matches!(stmt, Stmt::Break(_)) || is_slow(kernel, stmt),
    };
    kernel.constant(range.end).is_none()
        && size(&range.body) <= LONGEST_SHORT_LOOP
        && !contains(&range.body, &waits)
        && range.body.iter().any(|stmt| matches!(stmt, Stmt::Load(..)))
}

struct PartialUnroll<'a> {
    kernel: &'a Kernel,
    short_loops: ShortLoops,
    /// The old indices that the current copy does not compute as they were written, and their new values.
    replaced: IdMap<Value, Value>,
}

/// An index that the unrolled loop computes from where it starts.
#[derive(Clone, Copy)]
struct MovingIndex {
    old: Value,
    /// Its value in the first iteration that is unrolled.
    first: Value,
    stride: Value,
}

impl Pass for PartialUnroll<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let copies = if self.copies_wanted(stmt) > 1 { self.copies_and_size(stmt).0 } else { 1 };
        match stmt {
            Stmt::Let(value) if let Some(&new) = self.replaced.get(*value) => r.define(*value, new),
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
            Stmt::For(range) if self.short_loops == ShortLoops::UnrollRows => {
                // With a count of its own, a thread would mispredict the ends of two loops.
                let reads_row = self.kernel.is_fixed(range.start)
                    && self.kernel.is_fixed(range.end)
                    && size(&range.body) <= LONGEST_SHORT_LOOP
                    && row_index(self.kernel, range, &Induction::of(self.kernel, range)).is_some();
                if reads_row { USUAL_COPIES } else { 1 }
            }
            Stmt::For(range) if self.short_loops != ShortLoops::Stay && is_short(self.kernel, range) => {
                let is_fixed = self.kernel.is_fixed(range.start) && self.kernel.is_fixed(range.end);
                if is_fixed && size(&range.body) <= LONGEST_TINY_LOOP { MOST_COPIES } else { USUAL_COPIES }
            }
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
        let mut start = self.value(r, range.start);
        let end = self.value(r, range.end);
        let mut moving = vec![];
        let is_short = range.unroll == Unroll::BySize;
        if is_short {
            (start, moving) = self.prepare_short_loop(r, range, [start, end]);
        }
        start = self.whole_trips(r, range, [start, end], copies, &mut moving);
        if is_short && copies == MOST_COPIES as u64 {
            start = self.whole_trips(r, range, [start, end], USUAL_COPIES as u64, &mut moving);
        }
        let is_known_to_end = r.b.kernel.constant(start).is_some() && start == end;
        if !is_known_to_end {
            self.single_iterations(r, range, [start, end]);
        }
    }

    /// Peels the loop if it reads along a row. It gives where the loop goes on, and the indices to compute from there.
    fn prepare_short_loop(
        &mut self,
        r: &mut Rewriter,
        range: &For,
        [start, end]: [Value; 2],
    ) -> (Value, Vec<MovingIndex>) {
        let kernel = self.kernel;
        let induction = Induction::of(kernel, range);
        let may_align = self.short_loops == ShortLoops::UnrollAndAlign && kernel.cooperates.is_none();
        let row = row_index(kernel, range, &induction).filter(|_| may_align);
        let mut preheader = Preheader::new(r, range, &induction);
        let mut moving = vec![];
        for old in range.body.iter().filter_map(Stmt::access).map(|access| access.at) {
            if induction.is_affine(old) && moving.iter().all(|index: &MovingIndex| index.old != old) {
                let stride = preheader.stride(old);
                if preheader.r.b.kernel.constant(stride).is_none() {
                    moving.push(MovingIndex { old, first: preheader.first(old), stride });
                }
            }
        }
        let Some(row) = row else { return (start, moving) };

        let first = preheader.first(row);
        let last_of_vector = r.b.with(BinOp::Add, first, VECTOR - 1);
        let vectors = r.b.with(BinOp::Div, last_of_vector, VECTOR);
        let aligned = r.b.with(BinOp::Mul, vectors, VECTOR);
        let gap = r.b.binary(BinOp::Sub, aligned, first);
        let count = r.b.trip_count(start, end);
        let gap = r.b.convert(r.b.ty(count), gap);
        let peeled = r.b.binary(BinOp::Min, gap, count);
        let rest = advanced(r.b, start, peeled, None);
        self.single_iterations(r, range, [start, rest]);
        moving
            .iter_mut()
            .for_each(|index| index.first = advanced(r.b, index.first, peeled, Some(index.stride)));
        // If the loop ends before the aligned address, no trip is left to use it.
        moving.push(MovingIndex { old: row, first: aligned, stride: r.b.index(1) });
        (rest, moving)
    }

    /// Writes a loop of as many whole trips as fit in `start..end`, and gives where they end.
    fn whole_trips(
        &mut self,
        r: &mut Rewriter,
        range: &For,
        [start, end]: [Value; 2],
        copies: u64,
        moving: &mut [MovingIndex],
    ) -> Value {
        let count = r.b.trip_count(start, end);
        let trips = r.b.with(BinOp::Div, count, copies);
        let zero = r.b.constant(r.b.ty(count), 0);
        let further = if let Unroll::By(_) = range.unroll { Unroll::By(1) } else { Unroll::BySize };
        self.repeat(r, [zero, trips], further, |pass, r, trip| {
            let done = r.b.with(BinOp::Mul, trip, copies);
            let first = advanced(r.b, start, done, None);
            for offset in 0..copies {
                for &MovingIndex { old, first, stride } in &*moving {
                    let new = match pass.replaced.get(old) {
                        Some(&previous) => r.b.add(previous, stride),
                        None => advanced(r.b, first, done, Some(stride)),
                    };
                    pass.replaced.insert(old, new);
                }
                let index = r.b.with(BinOp::Add, first, offset);
                r.define(range.index, pass.replaced.get(range.index).copied().unwrap_or(index));
                pass.stmts(r, &range.body);
                if r.b.has_left() {
                    break;
                }
            }
            pass.replaced = IdMap::default();
        });
        let done = r.b.with(BinOp::Mul, trips, copies);
        moving
            .iter_mut()
            .for_each(|index| index.first = advanced(r.b, index.first, done, Some(index.stride)));
        advanced(r.b, start, done, None)
    }

    fn single_iterations(&mut self, r: &mut Rewriter, range: &For, bounds: [Value; 2]) {
        self.repeat(r, bounds, Unroll::By(1), |pass, r, index| {
            r.define(range.index, index);
            pass.stmts(r, &range.body);
        });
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

/// `first + steps * stride`, in the type of `first`. No stride is a stride of one.
fn advanced(b: &mut IrBuilder, first: Value, steps: Value, stride: Option<Value>) -> Value {
    let steps = b.convert(b.ty(first), steps);
    let distance = stride.map_or(steps, |stride| b.binary(BinOp::Mul, steps, stride));
    b.add(first, distance)
}
