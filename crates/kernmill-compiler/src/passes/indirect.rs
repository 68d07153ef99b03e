//! Runs a kernel on a grid whose size is in a buffer.
//!
//! ```text
//! store m0(Index, x)             threads = load m1(0)
//!                                groups = ceil(threads / 256)
//!                                share = ceil(groups / GROUP_COUNT)
//!                                for group in Group0 * share..min((Group0 + 1) * share, groups)
//!                                  index = group * 256 + Local
//!                                  if index < threads
//!                                    store m0(index, x)
//! ```
//!
//! The host launches enough workgroups to fill the GPU, and those are *persistent*: each runs its share of the *logical*
//! workgroups that the counts ask for. A share is contiguous, so an earlier logical workgroup is either finished or
//! belongs to an earlier persistent one, and a kernel that waits for it still makes progress.
//!
//! A device that runs each launch as it is asked needs no loop, since the host can read the counts and ask [`extent`].

use kernmill_lang::data::Reader;

use super::{inline, merge_calls};
use crate::arguments::{MOST_INDIRECT_THREADS as MOST_THREADS, header};
use crate::ir::*;

/// The threads along each axis, for counts that are rounded up to multiples of `unit`.
///
/// A grid that is too large gets just one unit, which then fails [`check_counts`].
pub fn extent(counts: &[u32], unit: [u32; 3]) -> [u64; 3] {
    let count = |axis: usize| u64::from(counts.get(axis).copied().unwrap_or(1));
    let extent = [0, 1, 2].map(|axis| count(axis).next_multiple_of(unit[axis].into()));
    let threads: u128 = extent.into_iter().map(u128::from).product();
    if threads <= MOST_THREADS.into() { extent } else { unit.map(u64::from) }
}

/// What [`extent`] does, as a kernel computes it. All are `U32`s but `fits`.
struct LogicalGrid {
    counts: Vec<Value>,
    fits: Value,
    /// The units along each axis. A unit is a workgroup if the kernel cooperates, and otherwise a thread.
    units: [Value; 3],
    /// Their product.
    total: Value,
}

impl LogicalGrid {
    fn load(b: &mut IrBuilder, IndirectCounts { memory, len }: IndirectCounts) -> Self {
        let unit = unit(&b.kernel);
        let counts = Vec::from_iter((0..len).map(|axis| {
            let at = b.index(axis);
            let access = b.access(memory, 4, at);
            b.load(Ty::U32, access)
        }));
        let mut units = [b.u32(1); 3];
        let mut product = b.u32(1);
        let mut is_exact = b.bool(true);
        let mut is_empty = b.bool(false);
        for (axis, &count) in counts.iter().enumerate() {
            let size = b.u32(unit[axis]);
            units[axis] = divide_up(b, count, size);
            if axis > 0 {
                let carried = b.binary(BinOp::MulHigh, product, units[axis]);
                let has_no_carry = b.with(BinOp::Eq, carried, 0);
                is_exact = b.and(is_exact, has_no_carry);
            }
            product = b.binary(BinOp::Mul, product, units[axis]);
            let is_zero = b.with(BinOp::Eq, count, 0);
            is_empty = b.or(is_empty, is_zero);
        }
        let most = b.u32(MOST_THREADS / unit.iter().product::<u32>());
        let is_small = b.le(product, most);
        let is_small = b.and(is_exact, is_small);
        let fits = b.or(is_small, is_empty);
        let units = units.map(|units| b.select_or(fits, units, 1));
        Self { counts, fits, units, total: b.select_or(fits, product, 1) }
    }
}

/// What the kernel's counts are rounded up to.
pub fn unit(kernel: &Kernel) -> [u32; 3] {
    if kernel.cooperates.is_some() { kernel.workgroup } else { [1; 3] }
}

/// It cannot overflow, as adding `divisor - 1` could.
fn divide_up(b: &mut IrBuilder, dividend: Value, divisor: Value) -> Value {
    let quotient = b.binary(BinOp::Div, dividend, divisor);
    let remainder = b.binary(BinOp::Rem, dividend, divisor);
    let carry = b.with(BinOp::Min, remainder, 1);
    b.add(quotient, carry)
}

/// Makes a grid of more than [`MOST_THREADS`] a fault.
pub fn check_counts(kernel: &Kernel, counts: IndirectCounts) -> Kernel {
    CheckCounts(counts).run(kernel)
}

struct CheckCounts(IndirectCounts);

impl Pass for CheckCounts {
    fn kernel(&mut self, r: &mut Rewriter) {
        let LogicalGrid { mut counts, fits, .. } = LogicalGrid::load(r.b, self.0);
        let report = ReportId(r.b.kernel.reports.len() as u32);
        let position = r.old.position;
        r.b.kernel.reports.push(Report {
            title: "too many threads",
            detail: Some(describe_counts),
            position,
        });
        counts.insert(0, r.b.u32(self.0.len as u32));
        r.b.push(Stmt::Check(fits, report, counts));
        self.stmts(r, &r.old.body);
    }
}

fn describe_counts(words: &mut Reader) -> String {
    let counts = Vec::from_iter((0..words.word().min(3)).map(|_| words.word()));
    format!("an indirect grid of {counts:?} is beyond the limit of {MOST_THREADS} threads")
}

/// For a kernel whose faults have been lowered, and which already uses the grid's
/// [`Coordinates`](super::schedule::Coordinates). Those must be the flat index, unless it cooperates.
pub fn persist(kernel: Kernel, counts: IndirectCounts) -> Kernel {
    // A function is defined outside every loop, where the logical thread is not known.
    let kernel = inline::all(merge_calls::merge(kernel));
    Persist { counts, logical: vec![] }.run(&kernel)
}

struct Persist {
    counts: IndirectCounts,
    /// What each built-in and each word of the header has become.
    logical: Vec<(Op, Value)>,
}

impl Pass for Persist {
    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        match self.logical.iter().find(|(op, _)| *op == def.op) {
            Some(&(_, value)) => r.b.convert(def.ty, value),
            None => r.b.op(def.ty, def.op),
        }
    }

    fn kernel(&mut self, r: &mut Rewriter) {
        let grid = LogicalGrid::load(r.b, self.counts);
        self.describe_grid(r.b, &grid);
        let threads = r.b.u32(r.old.workgroup_threads());
        let cooperates = r.old.cooperates.is_some();
        let groups = if cooperates { grid.total } else { divide_up(r.b, grid.total, threads) };
        let [start, end] = share_of(r.b, groups);

        let mark = r.b.begin();
        let label = r.b.label();
        let group = r.b.result(Ty::U32);
        let local = r.b.builtin(Builtin::Local);
        let index = r.b.mul_add(group, threads, local);
        self.logical.push((Op::Builtin(Builtin::Index), index));
        if cooperates {
            self.locate_in_workgroups(r.b, &grid, group);
            self.afresh(r);
            // The next workgroup zeroes the shared memory that this one may still be reading.
            r.b.push(Stmt::Barrier(r.old.position));
        } else {
            let is_in_grid = r.b.lt(index, grid.total);
            let body = self.nested(r, Self::afresh);
            r.b.push(Stmt::If(is_in_grid, body, vec![]));
        }
        let body = r.b.end(mark);
        r.b.push(Stmt::For(Box::new(For { label, index: group, start, end, body, unroll: Unroll::By(1) })));
    }
}

/// The start and end of this workgroup's run of the logical ones.
fn share_of(b: &mut IrBuilder, groups: Value) -> [Value; 2] {
    let persistent = b.param(Ty::U32, header::GROUP_COUNT);
    let share = divide_up(b, groups, persistent);
    let own = b.builtin(Builtin::Group(0));
    let start = b.binary(BinOp::Mul, own, share);
    let end = b.add(start, share);
    [start, b.binary(BinOp::Min, end, groups)]
}

impl Persist {
    fn describe_grid(&mut self, b: &mut IrBuilder, grid: &LogicalGrid) {
        let unit = unit(&b.kernel);
        let zero = b.u32(0);
        let mut set = |word: usize, value| self.logical.push((Op::Param(word as u32), value));
        for (axis, &units) in grid.units.iter().enumerate() {
            set(header::EXTENT + 2 * axis, b.with(BinOp::Mul, units, unit[axis].into()));
            set(header::EXTENT + 2 * axis + 1, zero);
            set(header::GROUPS + axis, units);
        }
        set(header::THREADS, b.with(BinOp::Mul, grid.total, unit.iter().product::<u32>().into()));
        set(header::THREADS + 1, zero);
    }

    fn locate_in_workgroups(&mut self, b: &mut IrBuilder, grid: &LogicalGrid, group: Value) {
        let zero = b.u32(0);
        let groups = match self.counts.len {
            1 => [group, zero, zero],
            _ => b.unflatten(group, [grid.units[0], grid.units[1]]),
        };
        for (axis, group) in groups.into_iter().enumerate() {
            let size = b.u32(b.kernel.workgroup[axis]);
            let local = b.local_position(axis);
            self.logical.push((Op::Builtin(Builtin::Group(axis as u8)), group));
            self.logical.push((Op::Builtin(Builtin::Position(axis as u8)), b.mul_add(group, size, local)));
        }
    }

    /// Writes the kernel's body, with its variables zeroed as a new thread's are.
    fn afresh(&mut self, r: &mut Rewriter) {
        for (&var, &ty) in r.vars.iter().zip(&r.old.vars) {
            let zero = r.b.constant(ty, 0);
            r.b.set(var, zero);
        }
        self.stmts(r, &r.old.body);
    }
}
