//! Gathers an adjoint kernel's atomic additions into fewer.
//!
//! ```text
//! for k in 0..n                          x0 = none
//!   if(c)                                for k in 0..n
//!     atomic Add m2(j, v0)                 if(c)
//!     atomic Add m2(j, v1)                   x0 += v0 + v1
//!                                        atomic Add m2(j, x0)
//! ```
//!
//! An addition waits in variables, in the outermost body that can compute its index, until that body ends or something depends on it.
//! Where the workgroup is then together, the [lanes](super::lanes) that have the same index sum their terms first.
//!
//! A small buffer that all threads read would still have them all add to the same few elements. So the host may pass several *replicas* of
//! its shadow, and add those up afterwards. That also keeps the sums short, and so accurate.

use super::lanes::{self, ALL_BITS, LANES, LaneBits, Term};
use super::{add_plainly, unmarked};
use crate::analysis::uniformity::Uniformity;
use crate::arguments::header;
use crate::autodiff::Tangent;
use crate::autodiff::replay::are_equal;
use crate::autodiff::reverse::{Adjoint, AdjointVar};
use crate::autodiff::slice::is_barrier;
use crate::ir::*;

/// No more additions wait in one body, since each takes registers.
const MOST_WAITING: usize = 64;

/// The words of the arguments that describe a shadow's replicas.
#[derive(Clone, Copy)]
pub struct Replicas {
    /// One less than their number, which is a power of two.
    pub mask: usize,
    /// The stride between them, in vectors of four scalars, so that later passes can prove each one aligned.
    pub quads: usize,
}

pub struct Gathered {
    pub kernel: Kernel,
    /// The shadows for which lanes sum their terms.
    pub summed_by_lanes: Vec<MemoryId>,
    /// The loops whose iterations have them sum only a few terms at a time, each with the most that it has.
    pub sparse_loops: IdMap<Label, usize>,
}

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// The number of the grid's axes.
    pub rank: usize,
    /// Lanes sum their terms only if the device has subgroups, and the kernel runs in whole ones.
    pub has_subgroups: bool,
    /// The shadows that need no atomics.
    pub owned: &'a [MemoryId],
    pub replicas: &'a IdMap<MemoryId, Replicas>,
}

pub fn gather(kernel: &Kernel, setting: &Setting) -> Gathered {
    let Setting { rank, has_subgroups, .. } = *setting;
    let uniformity = Uniformity::of(kernel);
    let mut is_read = vec![false; kernel.memories.len()];
    walk(&kernel.body, &mut |stmt| {
        stmt.access().into_iter().for_each(|access| is_read[access.memory.index()] |= !is_addition(stmt));
    });
    let mut pass = Gather {
        lane_bits: lanes::dependence(kernel, &uniformity, rank),
        uniformity,
        is_read,
        setting: *setting,
        depths: vec![0; kernel.values.len()],
        bodies: vec![],
        is_together: has_subgroups
            && kernel.cooperates.is_some()
            && kernel.workgroup_threads().is_multiple_of(LANES),
        summed_by_lanes: vec![],
        sparse_loops: IdMap::default(),
    };
    Gathered {
        kernel: pass.run(kernel),
        summed_by_lanes: pass.summed_by_lanes,
        sparse_loops: pass.sparse_loops,
    }
}

fn is_addition(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Atomic(_, AtomicOp::Add, ..))
}

/// Whether it may jump past what follows it.
fn may_jump(stmt: &Stmt) -> bool {
    let mut inner_labels = vec![];
    walk(std::slice::from_ref(stmt), &mut |inner| inner_labels.extend(inner.label()));
    stmt.contains(&|inner| matches!(inner, Stmt::Break(label) if !inner_labels.contains(label)))
}

struct Gather<'a> {
    uniformity: Uniformity,
    lane_bits: Vec<LaneBits>,
    /// For each memory: whether the kernel does more with it than add.
    is_read: Vec<bool>,
    setting: Setting<'a>,
    /// For each value: the outermost of `bodies` that can compute it.
    depths: Vec<usize>,
    bodies: Vec<OpenBody>,
    /// The whole workgroup enters the body that is written next.
    is_together: bool,
    summed_by_lanes: Vec<MemoryId>,
    sparse_loops: IdMap<Label, usize>,
}

#[derive(Default)]
struct OpenBody {
    waiting: Vec<Waiting>,
    /// The memories whose additions cannot be put off beyond the statement that is being written.
    ordered: Vec<bool>,
    /// The label of that statement, if it is a loop.
    open_loop: Option<Label>,
    is_together: bool,
}

struct Waiting {
    /// Its index is an old value.
    access: Access,
    total: AdjointVar,
}

impl Gather<'_> {
    fn ordered_by(&self, kernel: &Kernel, stmt: &Stmt) -> Vec<bool> {
        let mut ordered = vec![may_jump(stmt); kernel.memories.len()];
        walk(std::slice::from_ref(stmt), &mut |inner| {
            if is_barrier(inner) {
                ordered.iter_mut().zip(&self.is_read).for_each(|(own, is_read)| *own |= is_read);
            } else if let Some(access) = inner.access().filter(|_| !is_addition(inner)) {
                ordered[access.memory.index()] = true;
            }
        });
        ordered
    }

    fn put_off(&mut self, r: &mut Rewriter, access: &Access, term: Value) {
        let [value, guard, always] = [self.value(r, term), self.value(r, access.guard), r.b.bool(true)];
        let term = Adjoint::from(Tangent { value, is_live: always }).only_if(r.b, guard);
        let mut depth = self.bodies.len() - 1;
        while depth > self.depths[access.at.index()] && !self.bodies[depth - 1].ordered[access.memory.index()]
        {
            depth -= 1;
        }
        let is_repeated = self.bodies[depth..].iter().any(|body| body.open_loop.is_some());
        let waiting = &mut self.bodies[depth].waiting;
        let is_same = |other: &&Waiting| {
            (other.access.memory, other.access.size) == (access.memory, access.size)
                && are_equal(r.old, other.access.at, access.at)
        };
        if let Some(earlier) = waiting.iter().find(is_same) {
            return earlier.total.add(r.b, term);
        }
        let total = AdjointVar::new(r.b, r.b.ty(value));
        if is_repeated {
            total.add(r.b, term)
        } else {
            total.set(r.b, Some(term))
        }
        waiting.push(Waiting { access: *access, total });
    }

    /// Makes those additions of the innermost body whose memories pass `is_due`.
    fn flush(&mut self, r: &mut Rewriter, is_due: &dyn Fn(MemoryId) -> bool) {
        let body = self.bodies.last_mut().expect("a body is open");
        let is_together = body.is_together;
        let mut due = Vec::from_iter(body.waiting.extract_if(.., |waiting| is_due(waiting.access.memory)));
        while let Some(&Waiting { access: first, .. }) = due.first() {
            let shared_bits =
                |access: &Access| if is_together { ALL_BITS & !self.lane_bits[access.at.index()] } else { 0 };
            let kind = |access: &Access| (access.memory, access.size, shared_bits(access));
            let alike = Vec::from_iter(due.extract_if(.., |waiting| kind(&waiting.access) == kind(&first)));
            let shared = shared_bits(&first);
            let term = |Waiting { access, total }| {
                let [value, is_live] = total.get(r.b).parts();
                let [value, mark] = [unmarked(r.b, value), r.b.float(r.b.ty(value), -0.0)];
                let value = r.b.select(is_live, value, mark);
                Term { at: self.value(r, access.at), value }
            };
            let terms = Vec::from_iter(alike.into_iter().map(term));
            self.add_all(r.b, first, terms, shared);
        }
    }

    fn add_all(&mut self, b: &mut IrBuilder, access: Access, terms: Vec<Term>, shared: LaneBits) {
        b.position = access.position;
        if self.setting.owned.contains(&access.memory) {
            for Term { at, value } in terms {
                let guard = Tangent::from_marked(b, value).is_live;
                add_plainly(b, Access { at, guard, ..access }, value);
            }
            return;
        }
        let replicas = self.setting.replicas.get(access.memory).copied();
        if shared == 0 {
            return add_to_memory(b, access, &terms, replicas, false);
        }
        self.summed_by_lanes.push(access.memory);
        if let Some(label) = self.bodies.iter().rev().nth(1).and_then(|outer| outer.open_loop)
            && terms.len() < 1 << shared.count_ones()
        {
            let most = self.sparse_loops.get_or_insert_with(label, || 0);
            *most = terms.len().max(*most);
        }
        let one_by_one = b.body(|b| add_to_memory(b, access, &terms, replicas, false));
        let summed = b.body(|b| {
            let totals = lanes::reduce_scatter(b, terms, shared);
            add_to_memory(b, access, &totals, replicas, true);
        });
        let size = b.builtin(Builtin::SubgroupSize);
        let is_narrow = b.with(BinOp::Lt, size, LANES.into());
        b.push(Stmt::If(is_narrow, one_by_one, summed));
    }

    /// Writes a branch or a loop, after clearing the totals that it starts.
    fn compound(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let depth = self.bodies.len() - 1;
        let earlier = self.bodies[depth].waiting.len();
        let is_uniform = match stmt {
            Stmt::If(condition, ..) => !self.uniformity.varies(*condition),
            _ => self.uniformity.is_uniform(stmt),
        };
        let keeps_together = stmt.is_loop() || !stmt.bodies().flatten().any(may_jump);
        let is_together = self.bodies[depth].is_together && is_uniform && keeps_together;
        let outer = std::mem::replace(&mut self.is_together, is_together);
        stmt.results().iter().for_each(|index| self.depths[index.index()] = depth + 1);

        self.bodies[depth].open_loop = stmt.label().filter(|_| stmt.is_loop());
        let written = self.nested(r, |pass, r| pass.copy(r, stmt));
        self.bodies[depth].open_loop = None;
        self.is_together = outer;
        self.bodies[depth].waiting[earlier..].iter().for_each(|waiting| waiting.total.set(r.b, None));
        written.into_iter().for_each(|stmt| r.b.push(stmt));
    }
}

/// Threads that have summed their terms use one replica for each subgroup, and others one for each lane. A CPU may have one for each core.
fn add_to_memory(
    b: &mut IrBuilder,
    access: Access,
    terms: &[Term],
    replicas: Option<Replicas>,
    are_summed: bool,
) {
    let start = match replicas {
        None => b.index(0),
        Some(Replicas { mask, quads }) => {
            let index = b.builtin(Builtin::Index);
            let index = b.convert(Ty::U32, index);
            let subgroup = b.with(BinOp::Div, index, LANES.into());
            let choice = if are_summed { subgroup } else { b.add(index, subgroup) };
            let [mask, quads] = [mask, quads].map(|word| b.param(Ty::U32, word));
            let choice = if b.kernel[access.memory].is_summed_by_one_core {
                b.param(Ty::U32, header::CORE)
            } else {
                choice
            };
            let replica = b.and(choice, mask);
            let start = b.binary(BinOp::Mul, replica, quads);
            let start = b.to_index(start);
            b.with(BinOp::Mul, start, 4)
        }
    };
    for &Term { at, value } in terms {
        let access = Access { at: b.add(start, at), guard: Tangent::from_marked(b, value).is_live, ..access };
        b.atomic(AtomicOp::Add, access, value);
    }
}

impl Pass for Gather<'_> {
    fn stmts(&mut self, r: &mut Rewriter, stmts: &[Stmt]) {
        let depth = self.bodies.len();
        self.bodies.push(OpenBody { is_together: self.is_together, ..OpenBody::default() });
        for stmt in stmts {
            let has_operands_only = matches!(stmt, Stmt::Let(_) | Stmt::Get(..) | Stmt::Set(..));
            if !has_operands_only {
                let ordered = self.ordered_by(r.old, stmt);
                let is_full = self.bodies[depth].waiting.len() >= MOST_WAITING;
                self.flush(r, &|memory| is_full || ordered[memory.index()]);
                self.bodies[depth].ordered = ordered;
            }
            for result in stmt.results() {
                let of_operands = r.old.uses(stmt).iter().map(|operand| self.depths[operand.index()]).max();
                self.depths[result.index()] =
                    if let Stmt::Let(_) = stmt { of_operands.unwrap_or(0) } else { depth };
            }
            match stmt {
                Stmt::Atomic(_, AtomicOp::Add, access, term) => self.put_off(r, access, *term),
                _ if stmt.is_compound() => self.compound(r, stmt),
                _ => self.rewrite(r, stmt),
            }
        }
        self.flush(r, &|_| true);
        self.bodies.pop();
    }

    /// An index from within a branch or a loop is computed again where its addition is made.
    fn value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        r.values[old.index()].filter(|&new| r.b.in_scope(new)).unwrap_or_else(|| {
            let op = r.old[old].op.map(|operand| self.value(r, operand));
            r.b.op(r.old[old].ty, op)
        })
    }
}
