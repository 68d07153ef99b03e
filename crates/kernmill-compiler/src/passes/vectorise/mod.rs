//! Rewrites a kernel so that one run of it does the work of many threads, with a thread in each lane of a CPU's vectors.
//!
//! ```text
//!                                for first in origin..origin + threads, by 16
//! v0 = load m0(Index)              active = Lane < threads - first
//! if(v0 < 0)                       v0 = load m0(first + Lane, if active)
//!   store m1(Index, v0)            negative = active & (v0 < 0)
//!                                  if ballot(negative) != 0
//!                                    store m1(first + Lane, if negative, v0)
//! ```
//!
//! The result is again IR, as for one subgroup whose lanes are the vector's. It keeps to these rules, which leave a target
//! little to do but choose instructions:
//!
//! - Every branch is uniform, and there is no `For`. Only what does no harm runs while no lane is active.
//! - The only built-ins are `SubgroupLane`, and `SubgroupIndex` for the vector's number in its workgroup. The rest are
//!   computed from the [words of the call](call).
//! - An access is a scalar one with no guard, or has an index of the form `first + Lane`, or is a load. A load with a
//!   guard is of 4 or 8 bytes, unless the unit [has masks](VectorUnit::has_masks) and it is contiguous.
//! - A local array has the elements of all lanes, interleaved.
//! - Atomics are scalar, and only swap, compare and swap, or add integers.
//! - A `Shuffle` takes its lane modulo the vector's, and a `Ballot` has only its first word.
//! - The unit [has](VectorUnit::has) every operation, and no integer is divided by zero.

mod arithmetic;
mod atomics;
mod by_lanes;
mod control;
mod memory;
mod subgroups;

use control::MaskScope;
pub use memory::LONGEST_STRIDE;
pub use subgroups::SUBGROUP_SIZE;
use subgroups::SubgroupExchange;

use crate::analysis::divergence::{Divergence, counts_lanes};
use crate::ir::*;

/// What the host tells each call of the code, in the words that follow the launch's own arguments.
pub mod call {
    /// Three indices. They are the workgroup's position if the kernel cooperates, and otherwise the first thread's.
    pub const ORIGIN: usize = 0;
    /// How many threads to run along x, if the kernel does not cooperate. It is not zero.
    pub const THREADS: usize = 6;
    pub const LEN: usize = 8;
}

/// A longer kernel has enough other work to hide the cost of masks, and would take twice as long to compile.
const LONGEST_COPIED: usize = 200;

/// What the pass must know of a processor's vectors.
pub trait VectorUnit {
    /// It is a power of two, up to 16. With one lane the result is plain scalar code.
    fn lanes(&self) -> u32;
    /// Whether it can load and store any lanes of any width, as quickly as all of them.
    fn has_masks(&self) -> bool;
    /// Whether it can do `op`, from operands of one type to a result of another.
    fn has(&self, op: Op, from: Ty, to: Ty, is_uniform: bool) -> bool;
}

pub struct Vectorised {
    pub kernel: Kernel,
    /// The conditions that hardly ever have the other value.
    pub expected: IdMap<Value, bool>,
    /// Its lanes go their own ways in loops or in memory, so that it may be quicker with one lane.
    pub is_irregular: bool,
    /// In some access, the lanes lie a whole row of a matrix apart.
    pub walks_columns: bool,
}

/// For a kernel with no functions. One that cooperates must have been [laid onto its workgroups](super::schedule).
pub fn vectorise(kernel: &Kernel, unit: &dyn VectorUnit) -> Vectorised {
    let mut pass = Vectoriser {
        unit,
        lanes: unit.lanes(),
        divergence: &Divergence::of(kernel, unit.lanes()),
        use_counts: kernel.use_counts(),
        firsts: IdMap::default(),
        scopes: vec![],
        exchange: None,
        expected: IdMap::default(),
        is_irregular: false,
        walks_columns: false,
        // These three are made once there is a builder.
        active: Value(0),
        first_thread: Value(0),
        staging: MemoryId(0),
    };
    let mut kernel = pass.run(kernel);
    super::dead_code::remove(&mut kernel);
    Vectorised {
        kernel,
        expected: pass.expected,
        is_irregular: pass.is_irregular,
        walks_columns: pass.walks_columns,
    }
}

struct Vectoriser<'a> {
    unit: &'a dyn VectorUnit,
    lanes: u32,
    divergence: &'a Divergence,
    use_counts: Vec<u32>,
    /// The mask of the active lanes, as a `Bool`.
    active: Value,
    /// Lane 0's position along x, or in its workgroup if the kernel cooperates.
    first_thread: Value,
    /// For each old value that is strided: the uniform value that lane 0 has, or would have if it were active.
    firsts: IdMap<Value, Value>,
    /// Outermost first.
    scopes: Vec<MaskScope>,
    /// The local array through which lanes are [taken one by one](by_lanes).
    staging: MemoryId,
    exchange: Option<SubgroupExchange>,
    expected: IdMap<Value, bool>,
    is_irregular: bool,
    walks_columns: bool,
}

impl Pass for Vectoriser<'_> {
    fn kernel(&mut self, r: &mut Rewriter) {
        r.b.kernel.argument_words += call::LEN;
        for array in r.b.kernel.memories.iter_mut().filter(|memory| memory.space == Space::Private) {
            array.bytes *= u64::from(self.lanes);
        }
        self.staging = by_lanes::staging(r.b, self.lanes);
        if r.old.cooperates.is_some() { self.vector_of_workgroup(r) } else { self.loop_over_vectors(r) }
    }

    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        let first = self.first_of_global(r, def);
        if counts_lanes(def.op) { self.strided(r.b, first, 1) } else { first }
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) => self.compute(r, *value),
            Stmt::Set(var, value) if self.divergence.blends(stmt) => {
                let new = self.value(r, *value);
                let old = r.b.get(*var);
                let blended = r.b.select(self.active, new, old);
                r.b.set(*var, blended);
            }
            Stmt::Get(..) | Stmt::Set(..) | Stmt::Barrier(_) => self.copy(r, stmt),
            Stmt::Load(values, access) => self.load(r, values, access),
            Stmt::LoadUniform(value, access) => {
                self.load(r, &[*value], access);
                r.b.push(Stmt::Barrier(access.position));
            }
            Stmt::Store(access, values) => self.store(r, access, values, self.divergence.blends(stmt)),
            Stmt::Atomic(previous, op, access, operand) => self.atomic(r, *previous, *op, access, *operand),
            Stmt::Shuffle(result, value, lane) => self.shuffle(r, *result, *value, *lane),
            Stmt::Ballot(words, vote) => self.subgroup_ballot(r, words, *vote),
            Stmt::If(..) | Stmt::Block(..) | Stmt::Loop { .. } | Stmt::For(_) | Stmt::Break(_) => {
                self.control(r, stmt)
            }
            Stmt::Define(_) | Stmt::Call(_) | Stmt::Return(_) => unreachable!("every call is inlined"),
            Stmt::Inline(_) => unreachable!("the CPU refuses inline text"),
            Stmt::Check(..) | Stmt::Faulted(_) | Stmt::Print(..) | Stmt::Reserve(..) | Stmt::Together(_) => {
                unreachable!("the passes remove these")
            }
        }
    }
}

impl Vectoriser<'_> {
    /// Each vector of a workgroup runs this, and lets the others run at a barrier.
    fn vector_of_workgroup(&mut self, r: &mut Rewriter) {
        let threads = r.old.workgroup_threads();
        let number = r.b.builtin(Builtin::SubgroupIndex);
        self.first_thread = r.b.with(BinOp::Mul, number, self.lanes.into());
        self.active = r.b.bool(true);
        if !threads.is_multiple_of(self.lanes) {
            let local = self.strided(r.b, self.first_thread, 1);
            self.active = r.b.with(BinOp::Lt, local, threads.into());
        }
        self.stmts(r, &r.old.body);
    }

    /// A short kernel gets a copy for whole vectors, whose accesses need no masks.
    fn loop_over_vectors(&mut self, r: &mut Rewriter) {
        let threads = r.b.param(Ty::I32, r.old.argument_words + call::THREADS);
        let progress = r.b.var(Ty::I32);
        let has_copy = self.lanes == 1 || size(&r.old.body) <= LONGEST_COPIED;
        if has_copy {
            let in_whole_vectors = r.b.with(BinOp::And, threads, u64::from(self.lanes).wrapping_neg());
            self.vectors_up_to(r, progress, in_whole_vectors, true);
        }
        if self.lanes > 1 {
            self.vectors_up_to(r, progress, threads, false);
        }
    }

    /// A loop that runs the threads from `progress` up to `end`.
    fn vectors_up_to(&mut self, r: &mut Rewriter, progress: Var, end: Value, are_whole: bool) {
        let origin = r.b.param(r.old.index_ty, r.old.argument_words + call::ORIGIN);
        let label = r.b.label();
        let body = self.nested(r, |pass, r| {
            let done = r.b.get(progress);
            let offset = r.b.bitcast(Ty::U32, done);
            let offset = r.b.to_index(offset);
            pass.first_thread = r.b.add(origin, offset);
            let lane = pass.lane(r.b, Ty::I32);
            let left = r.b.binary(BinOp::Sub, end, done);
            pass.active = if are_whole { r.b.bool(true) } else { r.b.lt(lane, left) };
            zero(r.b, r.old.var_ids());
            pass.stmts(r, &r.old.body);
            let next = r.b.with(BinOp::Add, done, pass.lanes.into());
            r.b.set(progress, next);
            let goes_on = r.b.lt(next, end);
            r.b.push(Stmt::If(goes_on, vec![], vec![Stmt::Break(label)]));
        });
        let done = r.b.get(progress);
        let has_threads = r.b.lt(done, end);
        r.b.push(Stmt::If(has_threads, vec![Stmt::Loop { label, body, unroll: Unroll::BySize }], vec![]));
    }

    /// A strided value is computed twice, as a vector and for lane 0. Mostly only one of them is then used.
    fn compute(&mut self, r: &mut Rewriter, old: Value) {
        let Def { ty, op, .. } = r.old[old];
        if self.divergence.shape(old).is_exact() {
            let op = op.map(|operand| self.first(r, operand));
            let first = self.operation(r.b, ty, op, true);
            self.firsts.insert(old, first);
            if self.divergence.is_uniform(old) {
                return r.define(old, first);
            }
        }
        let op = op.map(|operand| self.value(r, operand));
        let new = self.operation(r.b, ty, op, false);
        r.define(old, new);
    }

    /// What lane 0 has of an old value whose shape is exact.
    fn first(&mut self, r: &mut Rewriter, old: Value) -> Value {
        match r.old[old] {
            def if def.op.is_global() => self.first_of_global(r, def),
            _ if self.divergence.is_uniform(old) => self.value(r, old),
            _ => self.firsts[old],
        }
    }

    fn first_of_global(&self, r: &mut Rewriter, Def { ty, op, .. }: Def) -> Value {
        let Op::Builtin(builtin) = op else { return r.b.op(ty, op) };
        match builtin {
            Builtin::Index | Builtin::Position(0) | Builtin::Local => self.first_thread,
            Builtin::Position(axis) | Builtin::Group(axis) => {
                r.b.param(ty, r.old.argument_words + call::ORIGIN + 2 * usize::from(axis))
            }
            Builtin::SubgroupSize => r.b.u32(SUBGROUP_SIZE),
            Builtin::SubgroupLane => r.b.with(BinOp::Rem, self.first_thread, SUBGROUP_SIZE.into()),
            Builtin::SubgroupIndex => r.b.with(BinOp::Div, self.first_thread, SUBGROUP_SIZE.into()),
            Builtin::InTrial => unreachable!("trials have been removed"),
        }
    }

    /// Each lane's own number.
    fn lane(&self, b: &mut IrBuilder, ty: Ty) -> Value {
        let lane = if self.lanes == 1 { b.u32(0) } else { b.builtin(Builtin::SubgroupLane) };
        b.convert(ty, lane)
    }

    /// `first + Lane * stride`
    fn strided(&self, b: &mut IrBuilder, first: Value, stride: u64) -> Value {
        let lane = self.lane(b, b.ty(first));
        let offset = b.with(BinOp::Mul, lane, stride);
        b.add(offset, first)
    }
}

fn zero(b: &mut IrBuilder, vars: impl Iterator<Item = Var>) {
    for var in vars {
        let zero = b.constant(b.kernel.vars[var.index()], 0);
        b.set(var, zero);
    }
}
