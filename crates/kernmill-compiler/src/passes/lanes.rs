//! Numbers a workgroup's threads by their subgroups and lanes.
//!
//! ```text
//! store m0(Local, x)             local = SubgroupIndex * SubgroupSize + SubgroupLane
//!                                store m0(local, x)
//! ```
//!
//! The language promises that thread `t` is lane `t % size` of subgroup `t / size`, and sorts and tiles count on
//! it. WGSL and Vulkan promise no such thing. But a thread's index is only a name, so a kernel that uses subgroups can
//! ignore the device's own and compute one that keeps the promise. All else that a thread knows of its position follows
//! from that. Where the device does not number its subgroups either, each claims a run of indices from a shared
//! counter.

use crate::analysis::needs::{Need, needs_any};
use crate::ir::*;

/// What a device promises about its subgroups' threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneOrder {
    /// All that the language promises.
    ByIndex,
    /// Each subgroup knows its number, and all are full if the workgroup's size is a multiple of `widest`.
    Numbered { widest: u32 },
    /// Only that a subgroup's lanes count up from zero.
    Unknown,
}

impl LaneOrder {
    /// The order that this kernel must allow for. One that uses no subgroups cannot tell any order from `ByIndex`.
    pub fn within(self, kernel: &Kernel) -> Self {
        let shows_lanes = |need| matches!(need, Need::Subgroups | Need::Cooperative);
        match self {
            _ if self == Self::ByIndex || !needs_any(kernel, shows_lanes) => Self::ByIndex,
            Self::Numbered { widest } if !kernel.workgroup_threads().is_multiple_of(widest) => Self::Unknown,
            _ => self,
        }
    }
}

/// No numbering keeps the promise if several subgroups of one workgroup are short of threads. This makes that a
/// fault, where the kernel first uses a lane.
pub fn require_full_subgroups(kernel: &Kernel) -> Kernel {
    RequireFull { is_checked: false }.run(kernel)
}

struct RequireFull {
    is_checked: bool,
}

impl Pass for RequireFull {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let is_lane = |value: &Value| r.old[*value].op == Op::Builtin(Builtin::SubgroupLane);
        let uses_lanes = matches!(stmt, Stmt::Shuffle(..) | Stmt::Ballot(..) | Stmt::Together(_))
            || r.old.uses(stmt).iter().any(is_lane);
        if uses_lanes && !self.is_checked {
            check_lane(r.b);
            self.is_checked = true;
        }
        // A check within a branch or a loop does not cover what follows it, so nested bodies get a copy of the pass.
        Self { ..*self }.copy(r, stmt);
    }
}

fn check_lane(b: &mut IrBuilder) {
    let [local, size, lane] =
        [Builtin::Local, Builtin::SubgroupSize, Builtin::SubgroupLane].map(|builtin| b.builtin(builtin));
    let last_lane = b.with(BinOp::Sub, size, 1);
    let promised = b.and(local, last_lane);
    let holds = b.binary(BinOp::Eq, lane, promised);
    let report = ReportId(b.kernel.reports.len() as u32);
    let title = "the device left more than one of a workgroup's subgroups short of threads";
    b.kernel.reports.push(Report { title, detail: None, position: b.position });
    b.push(Stmt::Check(holds, report, vec![]));
}

/// For a kernel that has been scheduled. The device has `shared_limit` bytes of shared memory.
pub fn renumber(kernel: Kernel, order: LaneOrder, shared_limit: u64) -> Kernel {
    match order {
        LaneOrder::ByIndex => kernel,
        _ => Renumber { order, shared_limit, local: None }.run(&kernel),
    }
}

struct Renumber {
    order: LaneOrder,
    shared_limit: u64,
    /// The thread's new index, once that has been computed.
    local: Option<Value>,
}

impl Pass for Renumber {
    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        match (def.op, self.local) {
            (Op::Builtin(Builtin::Local), Some(local)) => local,
            _ => r.b.op(def.ty, def.op),
        }
    }

    fn kernel(&mut self, r: &mut Rewriter) {
        let size = r.b.builtin(Builtin::SubgroupSize);
        let lane = r.b.builtin(Builtin::SubgroupLane);
        self.local = Some(if self.order == LaneOrder::Unknown {
            self.claimed_index(r, lane)
        } else {
            let subgroup = r.b.builtin(Builtin::SubgroupIndex);
            r.b.mul_add(subgroup, size, lane)
        });
        self.stmts(r, &r.old.body);
    }
}

impl Renumber {
    /// The counter gets shared memory of its own if there is room, and otherwise borrows the start of the kernel's.
    fn claimed_index(&self, r: &mut Rewriter, lane: Value) -> Value {
        let has_room = r.old.bytes_in(&Space::Shared) + 16 <= self.shared_limit;
        let borrowed = if has_room { None } else { lender(r.old) };
        let counter = borrowed.unwrap_or_else(|| r.b.memory(Space::Shared, 4));
        let first = claim(r.b, counter);
        if borrowed.is_some() {
            r.b.push(Stmt::Barrier(r.old.position));
        }
        let local = r.b.add(first, lane);
        // Checks have been removed on the strength of this bound, so it must not rest on the driver.
        r.b.with(BinOp::Min, local, u64::from(r.old.workgroup_threads()) - 1)
    }
}

/// The shared memory that can best lend its first word to the counter. WGSL then needs all of that memory to be
/// atomic, so the best is one that already is, and otherwise the smallest.
fn lender(kernel: &Kernel) -> Option<MemoryId> {
    let has = |memory: MemoryId, test: &dyn Fn(&Stmt) -> bool| {
        contains(&kernel.body, &|stmt| stmt.touches(memory) && test(stmt))
    };
    let needs_its_type = |stmt: &Stmt| match stmt {
        Stmt::Atomic(previous, ..) => kernel[*previous].ty != Ty::U32,
        _ => matches!(stmt, Stmt::Inline(_) | Stmt::LoadUniform(..)),
    };
    let can_lend =
        |&memory: &MemoryId| kernel[memory].space == Space::Shared && !has(memory, &needs_its_type);
    let cost = |&memory: &MemoryId| {
        if has(memory, &|stmt| matches!(stmt, Stmt::Atomic(..))) { 0 } else { kernel[memory].bytes }
    };
    kernel.accessed().into_iter().filter(can_lend).min_by_key(cost)
}

/// Takes a run of indices for the subgroup, and gives the first. Full subgroups take theirs from the workgroup's start,
/// and count in the counter's low half. Others take theirs from its end, and count in the high half.
fn claim(b: &mut IrBuilder, counter: MemoryId) -> Value {
    let zero = b.u32(0);
    let counter = b.access(counter, 4, zero);
    let own_index = b.builtin(Builtin::Local);
    let clears = b.with(BinOp::Eq, own_index, 0);
    b.atomic(AtomicOp::Store, Access { guard: clears, ..counter }, zero);
    b.push(Stmt::Barrier(b.position));

    let everyone = b.bool(true);
    let votes = [(); 4].map(|()| b.result(Ty::U32));
    b.push(Stmt::Ballot(votes, everyone));
    let present = votes.into_iter().fold(zero, |count, word| {
        let ones = b.unary(UnOp::CountOnes, word);
        b.add(count, ones)
    });
    let size = b.builtin(Builtin::SubgroupSize);
    let is_full = b.binary(BinOp::Eq, present, size);

    let in_high_half = b.with(BinOp::Mul, present, 1 << 16);
    let step = b.select(is_full, present, in_high_half);
    let lane = b.builtin(Builtin::SubgroupLane);
    let leads = b.with(BinOp::Eq, lane, 0);
    let found = b.atomic(AtomicOp::Add, Access { guard: leads, ..counter }, step);
    let taken = b.result(Ty::U32);
    b.push(Stmt::Shuffle(taken, found, zero));

    let from_start = b.with(BinOp::And, taken, 0xFFFF);
    let taken_at_end = b.with(BinOp::Shr, taken, 16);
    let needed_at_end = b.add(taken_at_end, present);
    let threads = b.u32(b.kernel.workgroup_threads());
    let from_end = b.binary(BinOp::Sub, threads, needed_at_end);
    b.select(is_full, from_start, from_end)
}
