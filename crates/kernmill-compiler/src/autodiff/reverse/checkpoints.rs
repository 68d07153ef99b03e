//! Gives a loop's variables back their values at the start of each iteration, from the last to the first.
//!
//! A thread has a small stack of *checkpoints* in local arrays. A short loop fills it as it runs, and is then simply read back. For a longer
//! one, the iterations from the nearest checkpoint are run again, and leave new checkpoints on the way, closer together near the end. This is
//! close to Griewank's binomial schedule: a loop of any length fits, and a million iterations are each run about six times.

use super::slots::{Slots, repeat};
use crate::ir::*;

/// The local memory that one loop's checkpoints aim to stay within.
const BYTES: u32 = 1024;
const FEWEST_SLOTS: u32 = 6;
const MOST_SLOTS: u32 = 32;

pub struct Checkpoints {
    stack: Slots,
    slots: u32,
    /// The loop is known to need no more slots than there are.
    always_fits: bool,
    /// How many iterations the loop ran.
    count: Var,
}

/// Writes one iteration of this number. If the flag is set, that is only the primal.
pub type WriteIteration<'a> = &'a mut dyn FnMut(&mut Rewriter, Value, bool);

/// The variables of a loop that does not fit.
struct Schedule {
    /// The iteration that each slot in use is the start of.
    iterations: MemoryId,
    /// The last slot in use.
    top: Var,
    /// The iteration that is to get the next checkpoint.
    next: Var,
}

impl Checkpoints {
    /// For just before the loop, which changes these `vars`.
    pub fn new(b: &mut IrBuilder, vars: Vec<Var>, most_iterations: Option<u64>) -> Self {
        let bytes = Slots::bytes(&b.kernel, &vars);
        let room = (BYTES / bytes.max(1)).clamp(FEWEST_SLOTS, MOST_SLOTS);
        let slots = most_iterations.map_or(room, |most| most.clamp(1, room.into()) as u32);
        let count = b.var(Ty::U32);
        let zero = b.u32(0);
        b.set(count, zero);
        let always_fits = vars.is_empty() || most_iterations.is_some_and(|most| most <= slots.into());
        Self { stack: Slots::new(b, &vars, slots), slots, always_fits, count }
    }

    /// For the start of each of the primal's iterations.
    pub fn count_iteration(&self, b: &mut IrBuilder) {
        let count = b.get(self.count);
        let has_slot = b.with(BinOp::Lt, count, self.slots.into());
        b.when(has_slot, |b| self.stack.save(b, count));
        let count = b.with(BinOp::Add, count, 1);
        b.set(self.count, count);
    }

    pub fn each_last_first(&self, r: &mut Rewriter, write: WriteIteration) {
        let count = r.b.get(self.count);
        let fits = r.b.with(BinOp::Lt, count, u64::from(self.slots) + 1);
        let schedule = (!self.always_fits).then(|| self.start_schedule(r.b));
        let zero = r.b.u32(0);
        repeat(r, [zero, count], &mut |r, done| {
            let last = r.b.with(BinOp::Sub, count, 1);
            let iteration = r.b.binary(BinOp::Sub, last, done);
            if let Some(schedule) = &schedule {
                let directly = r.b.body(|b| self.stack.restore(b, iteration));
                let mark = r.b.begin();
                self.advance(r, schedule, iteration, write);
                let by_running = r.b.end(mark);
                r.b.push(Stmt::If(fits, directly, by_running));
            } else {
                self.stack.restore(r.b, iteration);
            }
            write(r, iteration, false);
        });
    }

    /// Only the first slot is kept.
    fn start_schedule(&self, b: &mut IrBuilder) -> Schedule {
        let iterations = b.memory(Space::Private, 4 * u64::from(self.slots));
        let schedule = Schedule { iterations, top: b.var(Ty::U32), next: b.var(Ty::U32) };
        let zero = b.u32(0);
        let first = b.access(iterations, 4, zero);
        b.store(first, zero);
        b.set(schedule.top, zero);
        schedule
    }

    /// Brings the variables to the start of the iteration `target`.
    fn advance(&self, r: &mut Rewriter, schedule: &Schedule, target: Value, write: WriteIteration) {
        let b = &mut *r.b;
        let iteration_of = |b: &mut IrBuilder, slot| {
            let access = b.access(schedule.iterations, 4, slot);
            b.load(Ty::U32, access)
        };
        let top = b.get(schedule.top);
        let latest = iteration_of(b, top);
        let is_spent = b.lt(target, latest);
        let spent = b.convert(Ty::U32, is_spent);
        let top = b.binary(BinOp::Sub, top, spent);
        b.set(schedule.top, top);
        self.stack.restore(b, top);
        let start = iteration_of(b, top);
        self.plan_next(b, schedule, start, target);

        repeat(r, [start, target], &mut |r, iteration| {
            write(r, iteration, true);
            let reached = r.b.with(BinOp::Add, iteration, 1);
            let next = r.b.get(schedule.next);
            let is_due = r.b.binary(BinOp::Eq, reached, next);
            r.b.when(is_due, |b| {
                let top = b.get(schedule.top);
                let top = b.with(BinOp::Add, top, 1);
                b.set(schedule.top, top);
                self.stack.save(b, top);
                let access = b.access(schedule.iterations, 4, top);
                b.store(access, reached);
                self.plan_next(b, schedule, reached, target);
            });
        });
    }

    /// With `free` slots, and `repeats` runs of each iteration, the binomial schedule goes `repeats / (free + repeats)` of the way.
    fn plan_next(&self, b: &mut IrBuilder, schedule: &Schedule, from: Value, target: Value) {
        let top = b.get(schedule.top);
        let last_slot = b.u32(self.slots - 1);
        let free = b.binary(BinOp::Sub, last_slot, top);
        let distance = b.binary(BinOp::Sub, target, from);
        let unused_bits = b.unary(UnOp::LeadingZeros, distance);
        let all_bits = b.u32(32);
        let bits = b.binary(BinOp::Sub, all_bits, unused_bits);
        let repeats = b.with(BinOp::Div, bits, 4);
        let repeats = b.with(BinOp::Add, repeats, 1);
        let parts = b.add(free, repeats);
        let part = b.binary(BinOp::Div, distance, parts);
        let step = b.binary(BinOp::Mul, part, repeats);
        let step = b.with(BinOp::Max, step, 1);
        let next = b.add(from, step);
        let has_room = b.nonzero(free);
        // No iteration ends at zero.
        let next = b.select_or(has_room, next, 0);
        b.set(schedule.next, next);
    }
}
