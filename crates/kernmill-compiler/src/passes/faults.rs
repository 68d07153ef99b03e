//! Turns checks and prints into ordinary code, so that no back end needs to know of them.
//!
//! A thread keeps its first fault in variables and goes on. At its end it tries to claim the
//! launch's slot in the [`page`]. Loops that a faulted value could keep alive leave on the fault.

use crate::analysis::uniformity::Uniformity;
use crate::arguments::{header, page};
use crate::ir::*;

/// `rank` is the number of the grid's axes.
pub fn lower(kernel: &Kernel, rank: usize) -> Kernel {
    let has = |test: fn(&Stmt) -> bool| contains(&kernel.body, &test);
    Faults {
        uniformity: Uniformity::of(kernel),
        can_fault: has(|stmt| matches!(stmt, Stmt::Check(..))),
        broadcasts: has(|stmt| matches!(stmt, Stmt::LoadUniform(..))),
        rank,
        page: MemoryId(0),
        report: Var(0),
        together: Var(0),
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
    /// One more than the number of the thread's first fault.
    report: Var,
    /// Set by the faults that the whole workgroup takes together.
    together: Var,
    detail: Vec<Var>,
}

impl Pass for Faults {
    fn kernel(&mut self, r: &mut Rewriter) {
        (self.page, self.report, self.together) =
            (r.b.memory(Space::Page, 0), r.b.var(Ty::U32), r.b.var(Ty::Bool));
        self.inline(r, &r.old.body);
        if self.can_fault {
            self.record(r.b);
        }
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            Stmt::Check(ok, report, words) => {
                let (ok, words): (_, Vec<_>) = (self.value(r, *ok), self.values(r, words));
                let failed = r.b.not(ok);
                self.note(r.b, failed, *report, &words, self.uniformity.is_uniform(stmt));
            }
            Stmt::Faulted(value) => {
                let faulted = self.faulted(r.b);
                r.define(*value, faulted);
            }
            Stmt::Print(report, words) => {
                let (words, faulted): (Vec<_>, _) = (self.values(r, words), self.faulted(r.b));
                let sound = r.b.not(faulted);
                r.b.when(sound, |b| self.print(b, *report, &words));
            }
            Stmt::For(range) if r.old.is_fixed(range.start) && r.old.is_fixed(range.end) => {
                self.copy(r, stmt)
            }
            Stmt::For(_) | Stmt::Loop(..) if self.can_fault => {
                self.copy_loop(r, stmt, |pass, r, label, body| {
                    let leave = if pass.uniformity.is_uniform(stmt) {
                        pass.faulted_together(r.b)
                    } else {
                        pass.faulted(r.b)
                    };
                    r.b.when(leave, |b| b.push(Stmt::Break(label)));
                    pass.inline(r, body);
                })
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl Faults {
    fn faulted(&self, b: &mut Builder) -> Value {
        let report = b.get(self.report);
        b.nonzero(report)
    }

    /// A loop that the workgroup runs together must be left together. Only faults that it took
    /// together can have touched the loop's condition, unless one thread broadcast a value.
    fn faulted_together(&self, b: &mut Builder) -> Value {
        if !self.broadcasts {
            return b.get(self.together);
        }
        let (flag, zero, one, faulted) = (b.memory(Space::Shared, 4), b.index(0), b.u32(1), self.faulted(b));
        let (access, any) = (b.access(flag, 4, zero), b.result(Ty::U32));
        b.store(Access { guard: faulted, ..access }, one);
        b.push(Stmt::Barrier(b.position));
        b.push(Stmt::LoadUniform(any, access));
        b.nonzero(any)
    }

    fn note(&mut self, b: &mut Builder, failed: Value, report: ReportId, words: &[Value], together: bool) {
        self.detail.resize_with(words.len().max(self.detail.len()), || b.var(Ty::U32));
        b.when(failed, |b| {
            let faulted = self.faulted(b);
            let first = b.not(faulted);
            b.when(first, |b| {
                let number = b.u32(report.0 + 1);
                b.set(self.report, number);
                // Until the first fault, they are all still zero.
                for (&var, &word) in self.detail.iter().zip(words) {
                    if b.kernel.constant(word) != Some(0) {
                        b.set(var, word);
                    }
                }
            });
            if together {
                let yes = b.bool(true);
                b.set(self.together, yes);
            }
        });
    }

    fn word(&self, b: &mut Builder, start: Value, offset: usize) -> Access {
        let at = b.with(BinOp::Add, start, offset as u64);
        b.access(self.page, 4, at)
    }

    fn write(&self, b: &mut Builder, start: Value, offset: usize, words: &[Value]) {
        for (k, &word) in words.iter().enumerate() {
            let access = self.word(b, start, offset + k);
            b.atomic(AtomicOp::Store, access, word);
        }
    }

    fn record(&self, b: &mut Builder) {
        let faulted = self.faulted(b);
        b.when(faulted, |b| {
            let (slot, ticket) = (b.param(Ty::U32, header::SLOT), b.param(Ty::U32, header::TICKET));
            let start = b.with(BinOp::Mul, slot, page::SLOT_WORDS as u64);
            let claim = self.word(b, start, 0);
            let previous = b.atomic(AtomicOp::Swap, claim, ticket);
            let first = b.ne(previous, ticket);
            b.when(first, |b| {
                let number = b.get(self.report);
                let report = b.with(BinOp::Sub, number, 1);
                self.write(b, start, page::REPORT, &[report]);
                for axis in 0..self.rank {
                    let position = b.builtin(if self.rank == 1 {
                        Builtin::Index
                    } else {
                        Builtin::Position(axis as u8)
                    });
                    let words = b.index_words(position);
                    self.write(b, start, page::THREAD + 2 * axis, &words);
                }
                let detail: Vec<_> = self.detail.iter().map(|&var| b.get(var)).collect();
                self.write(b, start, page::DETAIL, &detail);
            });
        });
    }

    fn print(&self, b: &mut Builder, report: ReportId, words: &[Value]) {
        let entry = [&[b.u32(report.0), b.u32(words.len() as u32)], words].concat();
        let (zero, len) = (b.u32(0), b.u32(entry.len() as u32));
        let cursor = self.word(b, zero, page::PRINT_CURSOR);
        // Once the log is full the cursor stops, or it would wrap.
        let (used, capacity) = (b.atomic(AtomicOp::Load, cursor, zero), b.u32(page::PRINT_WORDS as u32));
        let open = b.le(used, capacity);
        b.when(open, |b| {
            let start = b.atomic(AtomicOp::Add, cursor, len);
            // An entry that runs off the end is written as far as it fits, so that its length shows.
            for (k, &word) in entry.iter().enumerate() {
                let room = b.u32(page::PRINT_WORDS.saturating_sub(k) as u32);
                let (guard, access) = (b.lt(start, room), self.word(b, start, page::PRINTED + k));
                b.atomic(AtomicOp::Store, Access { guard, ..access }, word);
            }
        });
    }
}
