//! Turns checks and prints into ordinary code, so that no back end needs to know of them.
//!
//! ```text
//! check out of bounds(ok, len)
//! store m0(i, ok, x)             store m0(i, ok, x)
//!                                if !ok && first_fault == 0
//!                                  first_fault = 1, detail = len
//!                                if first_fault != 0
//!                                  if this thread is the first to claim the launch's slot
//!                                    write first_fault - 1, the thread's position and detail there
//! ```
//!
//! A thread keeps its first fault in variables, and reports it to the [`page`] at its end. [`AfterFault`] says how it
//! gets there.
//!
//! A branch at each check would keep the driver from overlapping the loads between them. So checks wait until something
//! asks whether the thread has faulted, and then share one branch.

use crate::analysis::uniformity::Uniformity;
use crate::arguments::{header, page};
use crate::ir::*;

/// No more checks wait than this, since their words stay in registers meanwhile.
const MOST_PENDING: usize = 8;

/// A load of so many scalars under one guard is better off after its check's branch, where it needs no guard.
const WIDE_LOAD: usize = 4;

/// What a thread does once it has had a fault.
#[derive(Clone, Copy, PartialEq)]
pub enum AfterFault {
    /// It runs on, since others may be waiting for it. It leaves each loop that a faulted value could keep running.
    RunOn,
    /// It goes straight to its end. Loops then need no test for faults, and code that follows a check needs no guard.
    Stop,
}

impl AfterFault {
    /// Threads stop wherever they may, unless there is no loop to gain by it.
    pub fn of(kernel: &Kernel) -> Self {
        let may_spin = |stmt: &Stmt| {
            matches!(stmt, Stmt::Loop { .. }) && stmt.contains(&|inner| matches!(inner, Stmt::Atomic(..)))
        };
        // A function has no way out of the kernel, and inline text may wait for other threads.
        let must_run_on = |stmt: &Stmt| may_spin(stmt) || matches!(stmt, Stmt::Define(_) | Stmt::Inline(_));
        let stops = kernel.cooperates.is_none()
            && contains(&kernel.body, &Stmt::is_loop)
            && contains(&kernel.body, &may_fault)
            && !contains(&kernel.body, &must_run_on);
        if stops { Self::Stop } else { Self::RunOn }
    }
}

/// `rank` is the number of the grid's axes.
pub fn lower(kernel: &Kernel, rank: usize, after_fault: AfterFault) -> Kernel {
    Faults {
        uniformity: contains(&kernel.body, &Stmt::is_collective).then(|| Uniformity::of(kernel)),
        can_fault: contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Check(..))),
        broadcasts: contains(&kernel.body, &|stmt| matches!(stmt, Stmt::LoadUniform(..))),
        rank,
        after_fault,
        exit: None,
        // These three are made once there is a builder.
        page: MemoryId(0),
        first_fault: Var(0),
        has_uniform_fault: Var(0),
        detail: vec![],
        pending: vec![],
    }
    .run(kernel)
}

/// The name of the variables that keep a fault, which no local of Rust's can have.
const FAULT: &str = "first fault";

fn fault_var(b: &mut IrBuilder) -> Var {
    let var = b.var(Ty::U32);
    b.kernel.var_names[var.index()] = Some(FAULT);
    var
}

/// Whether a body of a lowered kernel does nothing but note a fault, report one or print, and so hardly ever runs.
pub fn only_reports(kernel: &Kernel, body: &[Stmt]) -> bool {
    let reports = |stmt: &Stmt| match stmt {
        Stmt::Set(var, _) => Some(kernel.var_names[var.index()] == Some(FAULT)),
        _ => stmt.access().map(|access| kernel[access.memory].space == Space::Page),
    };
    !contains(body, &|stmt| reports(stmt) == Some(false))
        && contains(body, &|stmt| reports(stmt) == Some(true))
}

struct Faults {
    /// Only in a kernel whose threads must keep together.
    uniformity: Option<Uniformity>,
    can_fault: bool,
    broadcasts: bool,
    rank: usize,
    after_fault: AfterFault,
    /// Where threads stop: the label of the block that ends where the report starts.
    exit: Option<Label>,
    page: MemoryId,
    /// One more than the [`ReportId`] of the thread's first fault, or zero while it has had none.
    first_fault: Var,
    /// Set by the faults that the whole workgroup takes together.
    has_uniform_fault: Var,
    /// The words of the first fault.
    detail: Vec<Var>,
    /// The checks that have not been given their branch yet, in order. They are those of the current body.
    pending: Vec<PendingCheck>,
}

struct PendingCheck {
    ok: Value,
    report: ReportId,
    words: Vec<Value>,
}

/// Whether the checks before it must have been noted by the time that it runs.
fn ends_waiting(stmt: &Stmt) -> bool {
    let asks_or_jumps = |stmt: &Stmt| {
        stmt.is_loop()
            || matches!(stmt, Stmt::Faulted(_) | Stmt::Print(..) | Stmt::Inline(_))
            || matches!(stmt, Stmt::Break(_) | Stmt::Call(_) | Stmt::Return(_))
    };
    stmt.contains(&asks_or_jumps) || stmt.bodies().any(|body| contains(body, &may_fault))
}

/// Whether `stmts` start with a load whose guard costs more than a branch would. Each guarded scalar must be zeroed first,
/// and a driver branches around a load from a local array anyway.
fn starts_with_costly_guard(kernel: &Kernel, stmts: &[Stmt]) -> bool {
    let guard = |stmt: &Stmt| if let Stmt::Load(_, access) = stmt { kernel.guard(access) } else { None };
    let (Some(first), Some(access)) = (guard(&stmts[0]), stmts[0].access()) else { return false };
    let next = stmts.iter().filter(|stmt| !matches!(stmt, Stmt::Let(_))).take(WIDE_LOAD);
    kernel[access.memory].space == Space::Private
        || next.filter(|stmt| guard(stmt) == Some(first)).count() == WIDE_LOAD
}

fn may_fault(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Check(..) | Stmt::Call(_))
}

impl Pass for Faults {
    fn kernel(&mut self, r: &mut Rewriter) {
        self.page = r.b.memory(Space::Page, 0);
        self.first_fault = fault_var(r.b);
        self.has_uniform_fault = r.b.var(Ty::Bool);
        if self.after_fault == AfterFault::Stop {
            return self.stopping_kernel(r);
        }
        self.stmts(r, &r.old.body);
        if self.can_fault {
            let faulted = self.faulted(r.b);
            r.b.when(faulted, |b| self.report_to_host(b));
        }
    }

    fn stmts(&mut self, r: &mut Rewriter, stmts: &[Stmt]) {
        let outer = std::mem::take(&mut self.pending);
        for (k, stmt) in stmts.iter().enumerate() {
            if r.b.has_left() {
                break;
            }
            let have_waited_enough = || {
                self.pending.len() == MOST_PENDING
                    || ends_waiting(stmt)
                    || (self.after_fault == AfterFault::Stop && starts_with_costly_guard(r.old, &stmts[k..]))
            };
            if !self.pending.is_empty() && have_waited_enough() {
                self.note_pending(r.b);
            }
            self.rewrite(r, stmt);
        }
        self.note_pending(r.b);
        self.pending = outer;
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            Stmt::Check(ok, report, words) => {
                let ok = self.value(r, *ok);
                let words = self.values(r, words);
                self.pending.push(PendingCheck { ok, report: *report, words });
                if self.is_uniform(stmt) {
                    let failed = r.b.not(ok);
                    let earlier = r.b.get(self.has_uniform_fault);
                    let any = r.b.or(earlier, failed);
                    r.b.set(self.has_uniform_fault, any);
                }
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
            _ if self.after_fault == AfterFault::Stop => self.copy(r, stmt),
            // No fault can change how long this one runs.
            Stmt::For(range) if r.old.is_fixed(range.start) && r.old.is_fixed(range.end) => {
                self.copy(r, stmt)
            }
            Stmt::For(_) | Stmt::Loop { .. } if self.can_fault && stmt.contains(&may_fault) => self
                .copy_loop(r, stmt, |pass, r, label, body| {
                    let leave = pass.must_leave(r.b, stmt);
                    r.b.when(leave, |b| b.push(Stmt::Break(label)));
                    pass.stmts(r, body);
                }),
            // It has no fault of its own, so one test is enough.
            Stmt::For(_) | Stmt::Loop { .. } if self.can_fault => {
                let skip = self.must_leave(r.b, stmt);
                let whole = self.nested(r, |pass, r| pass.copy(r, stmt));
                r.b.push(Stmt::If(skip, vec![], whole));
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl Faults {
    /// The threads that have no fault jump over the report. As the two ways never meet again, a GPU need not keep track of
    /// where a faulted thread would rejoin the others.
    fn stopping_kernel(&mut self, r: &mut Rewriter) {
        let [exit, done] = [r.b.label(), r.b.label()];
        self.exit = Some(exit);
        let with_report = self.nested(r, |pass, r| {
            let body = pass.nested(r, |pass, r| {
                pass.stmts(r, &r.old.body);
                if !r.b.has_left() {
                    r.b.push(Stmt::Break(done));
                }
            });
            r.b.push(Stmt::Block(exit, body));
            pass.report_to_host(r.b);
        });
        r.b.push(Stmt::Block(done, with_report));
    }

    fn is_uniform(&self, stmt: &Stmt) -> bool {
        self.uniformity.as_ref().is_some_and(|uniformity| uniformity.is_uniform(stmt))
    }

    fn must_leave(&self, b: &mut IrBuilder, of_loop: &Stmt) -> Value {
        if self.is_uniform(of_loop) { self.faulted_together(b) } else { self.faulted(b) }
    }

    /// Whether the thread has had a fault, not counting the checks that are pending.
    fn faulted(&self, b: &mut IrBuilder) -> Value {
        if self.after_fault == AfterFault::Stop {
            return b.bool(false);
        }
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

    /// Notes the first of the pending checks that failed, unless the thread has had a fault before.
    fn note_pending(&mut self, b: &mut IrBuilder) {
        let pending = std::mem::take(&mut self.pending);
        let Some((last, earlier)) = pending.split_last() else { return };
        let words = pending.iter().map(|check| check.words.len()).fold(0, usize::max);
        self.detail.resize_with(words.max(self.detail.len()), || fault_var(b));
        // A field of the last check, unless an earlier one failed.
        let of_first_failure = |b: &mut IrBuilder, field: &dyn Fn(&mut IrBuilder, &PendingCheck) -> Value| {
            let of_last = field(b, last);
            earlier.iter().rfold(of_last, |later, check| {
                let own = field(b, check);
                b.select(check.ok, later, own)
            })
        };
        let all_pass = earlier.iter().fold(last.ok, |all, check| b.and(check.ok, all));
        let any_fails = b.not(all_pass);
        b.when(any_fails, |b| {
            let faulted = self.faulted(b);
            let is_first = b.not(faulted);
            b.when(is_first, |b| {
                let number = of_first_failure(b, &|b, check| b.u32(check.report.0 + 1));
                b.set(self.first_fault, number);
                for (k, &var) in self.detail[..words].iter().enumerate() {
                    let word =
                        of_first_failure(b, &|b, check| check.words.get(k).copied().unwrap_or(b.u32(0)));
                    // Until the first fault, they are all still zero.
                    if b.kernel.constant(word) != Some(0) {
                        b.set(var, word);
                    }
                }
            });
            if let Some(exit) = self.exit {
                b.push(Stmt::Break(exit));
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
        let slot = b.param(Ty::U32, header::SLOT);
        let ticket = b.param(Ty::U32, header::TICKET);
        let start = b.with(BinOp::Mul, slot, page::SLOT_WORDS as u64);
        let claim = self.word(b, start, 0);
        let previous = b.atomic(AtomicOp::Swap, claim, ticket);
        let is_first = b.ne(previous, ticket);
        b.when(is_first, |b| self.fill_slot(b, start));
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
