//! Turns checks and prints into ordinary code, so that no back end needs to know of them.
//!
//! ```text
//! check out of bounds(ok, len)   if !ok && first_fault == 0
//!                                  first_fault = 1, detail = len
//! store m0(i, ok, x)             store m0(i, ok, x)
//!                                if first_fault != 0
//!                                  if this thread is the first to claim the launch's slot
//!                                    write first_fault - 1, the thread's position and detail there
//! ```
//!
//! A thread keeps its first fault in variables and goes on, since it must still reach the barriers ahead. At its end it
//! reports to the [`page`]. Each loop that a faulted value could keep running is left on the fault.

use crate::analysis::uniformity::Uniformity;
use crate::arguments::{header, page};
use crate::ir::*;

/// `rank` is the number of the grid's axes.
pub fn lower(kernel: &Kernel, rank: usize) -> Kernel {
    Faults {
        uniformity: Uniformity::of(kernel),
        can_fault: contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Check(..))),
        broadcasts: contains(&kernel.body, &|stmt| matches!(stmt, Stmt::LoadUniform(..))),
        rank,
        // These three are made once there is a builder.
        page: MemoryId(0),
        first_fault: Var(0),
        has_uniform_fault: Var(0),
        detail: vec![],
    }
    .run(kernel)
}

struct Faults {
    uniformity: Uniformity,
    can_fault: bool,
    broadcasts: bool,
    rank: usize,
    page: MemoryId,
    /// One more than the [`ReportId`] of the thread's first fault, or zero while it has had none.
    first_fault: Var,
    /// Set by the faults that the whole workgroup takes together.
    has_uniform_fault: Var,
    /// The words of the first fault.
    detail: Vec<Var>,
}

impl Pass for Faults {
    fn kernel(&mut self, r: &mut Rewriter) {
        self.page = r.b.memory(Space::Page, 0);
        self.first_fault = r.b.var(Ty::U32);
        self.has_uniform_fault = r.b.var(Ty::Bool);
        self.stmts(r, &r.old.body);
        if self.can_fault {
            self.report_to_host(r.b);
        }
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            Stmt::Check(ok, report, words) => {
                let ok = self.value(r, *ok);
                let words: Vec<_> = self.values(r, words);
                let failed = r.b.not(ok);
                r.b.when(failed, |b| {
                    self.note_if_first(b, *report, &words);
                    if self.uniformity.is_uniform(stmt) {
                        let yes = b.bool(true);
                        b.set(self.has_uniform_fault, yes);
                    }
                });
            }
            Stmt::Faulted(value) => {
                let faulted = self.faulted(r.b);
                r.define(*value, faulted);
            }
            Stmt::Print(report, words) => {
                let words: Vec<_> = self.values(r, words);
                let faulted = self.faulted(r.b);
                let has_no_fault = r.b.not(faulted);
                r.b.when(has_no_fault, |b| self.print(b, *report, &words));
            }
            // No fault can change how long this one runs.
            Stmt::For(range) if r.old.is_fixed(range.start) && r.old.is_fixed(range.end) => {
                self.copy(r, stmt)
            }
            Stmt::For(_) | Stmt::Loop { .. } if self.can_fault => {
                self.copy_loop(r, stmt, |pass, r, label, body| {
                    let leave = if pass.uniformity.is_uniform(stmt) {
                        pass.faulted_together(r.b)
                    } else {
                        pass.faulted(r.b)
                    };
                    r.b.when(leave, |b| b.push(Stmt::Break(label)));
                    pass.stmts(r, body);
                })
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl Faults {
    fn faulted(&self, b: &mut IrBuilder) -> Value {
        let report = b.get(self.first_fault);
        b.nonzero(report)
    }

    /// Whether to leave a loop that the workgroup runs together, which it must also leave together.
    ///
    /// Only a uniform fault can have touched that loop's condition, unless one thread has broadcast a value. In that
    /// case the threads tell each other of their faults through shared memory.
    fn faulted_together(&self, b: &mut IrBuilder) -> Value {
        if !self.broadcasts {
            return b.get(self.has_uniform_fault);
        }
        let flag = b.memory(Space::Shared, 4);
        let zero = b.index(0);
        let one = b.u32(1);
        let faulted = self.faulted(b);
        let access = b.access(flag, 4, zero);
        let any = b.result(Ty::U32);
        b.store(Access { guard: faulted, ..access }, one);
        b.push(Stmt::Barrier(b.position));
        b.push(Stmt::LoadUniform(any, access));
        b.nonzero(any)
    }

    fn note_if_first(&mut self, b: &mut IrBuilder, report: ReportId, words: &[Value]) {
        self.detail.resize_with(words.len().max(self.detail.len()), || b.var(Ty::U32));
        let faulted = self.faulted(b);
        let is_first = b.not(faulted);
        b.when(is_first, |b| {
            let number = b.u32(report.0 + 1);
            b.set(self.first_fault, number);
            // Until the first fault, they are all still zero.
            for (&var, &word) in self.detail.iter().zip(words) {
                if b.kernel.constant(word) != Some(0) {
                    b.set(var, word);
                }
            }
        });
    }

    /// The page's word at `start + offset`.
    fn word(&self, b: &mut IrBuilder, start: Value, offset: usize) -> Access {
        let at = b.with(BinOp::Add, start, offset as u64);
        b.access(self.page, 4, at)
    }

    fn write(&self, b: &mut IrBuilder, start: Value, offset: usize, words: &[Value]) {
        for (k, &word) in words.iter().enumerate() {
            let access = self.word(b, start, offset + k);
            b.atomic(AtomicOp::Store, access, word);
        }
    }

    /// The first faulted thread to swap the launch's ticket into its slot writes the report there.
    fn report_to_host(&self, b: &mut IrBuilder) {
        let faulted = self.faulted(b);
        b.when(faulted, |b| {
            let slot = b.param(Ty::U32, header::SLOT);
            let ticket = b.param(Ty::U32, header::TICKET);
            let start = b.with(BinOp::Mul, slot, page::SLOT_WORDS as u64);
            let claim = self.word(b, start, 0);
            let previous = b.atomic(AtomicOp::Swap, claim, ticket);
            let is_first = b.ne(previous, ticket);
            b.when(is_first, |b| self.fill_slot(b, start));
        });
    }

    fn fill_slot(&self, b: &mut IrBuilder, start: Value) {
        let number = b.get(self.first_fault);
        let report = b.with(BinOp::Sub, number, 1);
        self.write(b, start, page::REPORT, &[report]);
        for axis in 0..self.rank {
            let builtin = if self.rank == 1 { Builtin::Index } else { Builtin::Position(axis as u8) };
            let position = b.builtin(builtin);
            let words = b.index_words(position);
            self.write(b, start, page::THREAD + 2 * axis, &words);
        }
        let detail: Vec<_> = self.detail.iter().map(|&var| b.get(var)).collect();
        self.write(b, start, page::DETAIL, &detail);
    }

    /// Appends an entry to the page's log of printed lines.
    fn print(&self, b: &mut IrBuilder, report: ReportId, words: &[Value]) {
        let entry = [&[b.u32(report.0), b.u32(words.len() as u32)], words].concat();
        let zero = b.u32(0);
        let len = b.u32(entry.len() as u32);
        let cursor = self.word(b, zero, page::PRINT_CURSOR);
        // Once the log is full the cursor stops, or it would wrap.
        let used = b.atomic(AtomicOp::Load, cursor, zero);
        let capacity = b.u32(page::PRINT_WORDS as u32);
        let has_room = b.le(used, capacity);
        b.when(has_room, |b| {
            let start = b.atomic(AtomicOp::Add, cursor, len);
            // An entry that runs off the end is written as far as it fits, so that its length shows.
            for (k, &word) in entry.iter().enumerate() {
                let room = b.u32(page::PRINT_WORDS.saturating_sub(k) as u32);
                let guard = b.lt(start, room);
                let access = self.word(b, start, page::PRINTED + k);
                b.atomic(AtomicOp::Store, Access { guard, ..access }, word);
            }
        });
    }
}
