//! The walk over a kernel that gives each integer its [estimate](super::estimate), and then settles conditions.
//!
//! A variable or a local array has one estimate for all that is ever written to it. A write may make that grow after
//! it has been read, so the kernel is walked until none grows. One last walk then makes the proofs.

use super::every_thread::EveryThread;
use super::facts::Facts;
use super::{Interval, Proofs, Relevance, condition};
use crate::analysis::flow::{FlowNode, Transfer, transfer};
use crate::analysis::widths::Widths;
use crate::ir::*;

/// The [fuel](Prover::fuel) for a question about a condition.
const CONDITION_FUEL: u32 = 400;
/// The fuel for a `Select`, whose condition bears on its sides. Other operations look only at their operands.
const SELECT_FUEL: u32 = 32;

pub struct Prover<'a> {
    pub(super) kernel: &'a Kernel,
    relevance: &'a Relevance,
    /// The launch's arguments, if there is a launch.
    pub(super) words: Option<&'a [u32]>,
    /// For each [`FlowNode`]: a value's estimate where it is defined, or that of all that a holder is ever given.
    pub(super) estimates: Vec<Interval>,
    pub(super) facts: Facts,
    /// How many more values the current question may estimate afresh, with the facts that are known by now. It keeps
    /// the time linear in the kernel's size.
    pub(super) fuel: u32,
    /// A holder's estimate has grown during this walk, so what was found from it may be wrong.
    grew: bool,
    is_last_walk: bool,
    /// How many statements enclose this point.
    depth: usize,
    every_thread: EveryThread,
    proofs: Proofs,
}

impl<'a> Prover<'a> {
    pub fn new(kernel: &'a Kernel, relevance: &'a Relevance, words: Option<&'a [u32]>) -> Self {
        let mut estimates = Vec::from_iter(kernel.values.iter().map(|def| Interval::of(def.ty)));
        estimates.resize(FlowNode::count(kernel), Interval::ZERO);
        Self {
            kernel,
            relevance,
            words,
            estimates,
            facts: Facts::new(kernel),
            fuel: 0,
            grew: false,
            is_last_walk: false,
            depth: 0,
            every_thread: EveryThread::default(),
            proofs: Proofs::default(),
        }
    }

    pub fn run(mut self) -> Proofs {
        let kernel = self.kernel;
        self.estimate_globals();
        self.estimate_holders();
        while std::mem::take(&mut self.grew) {
            self.body(&kernel.body);
        }
        self.is_last_walk = true;
        self.body(&kernel.body);
        Proofs { widths: Widths::choose(kernel, &self.relevance.flow, &self.estimates), ..self.proofs }
    }

    fn estimate_globals(&mut self) {
        for value in self.kernel.value_ids() {
            // An argument that is not relevant may differ in another launch that shares these proofs.
            if self.relevance.has(value)
                && let Some(estimate) = self.global(&self.kernel[value])
            {
                self.estimates[value.index()] = estimate;
            }
        }
    }

    /// A relevant holder starts with zero, or a table with its entries. Any other may hold anything.
    fn estimate_holders(&mut self) {
        let kernel = self.kernel;
        let mut start = |holder: FlowNode, entries: &[u64]| {
            let is_relevant = self.relevance.has(holder);
            let entries = entries.iter().map(|&bits| Interval::with_bits(Ty::U64, bits));
            self.estimates[holder.index()] = if is_relevant {
                entries.fold(Interval::ZERO, Interval::join)
            } else {
                Interval::of(Ty::U64)
            };
            self.grew |= is_relevant;
        };
        kernel.var_ids().for_each(|var| start(FlowNode::of_var(kernel, var), &[]));
        for memory in kernel.memory_ids() {
            let entries = if let Space::Table(entries) = &kernel[memory].space { &entries[..] } else { &[] };
            start(FlowNode::of_memory(kernel, memory), entries);
        }
    }

    fn body(&mut self, body: &[Stmt]) {
        let facts = self.facts.count();
        for stmt in body {
            if let Some(condition) = condition(stmt).filter(|_| self.is_last_walk) {
                let settled = self.settle(stmt, condition);
                self.proofs.settled.push(settled);
            }
            self.fuel = CONDITION_FUEL;
            self.depth += 1;
            self.stmt(stmt);
            self.depth -= 1;
        }
        self.facts.forget_since(facts);
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) if self.relevance.has(*value) => {
                let Def { ty, op, .. } = self.kernel[*value];
                self.fuel = if let Op::Select(..) = op { SELECT_FUEL } else { 0 };
                self.estimates[value.index()] = self.compute(ty, op).unwrap_or(Interval::of(ty));
            }
            Stmt::If(condition, then, otherwise) => self.branch(*condition, then, otherwise),
            Stmt::For(range) => self.counted_loop(range),
            Stmt::Load(values, access) if access.size < 4 => {
                let any_of_its_size = Interval::new(0, (1 << (8 * access.size)) - 1);
                values.iter().for_each(|value| self.estimates[value.index()] = any_of_its_size);
            }
            Stmt::Reserve(memory, len, element_bytes) if self.is_last_walk => {
                let bytes = (self.range(*len).high as u64).saturating_mul((*element_bytes).into());
                self.proofs.reserved.push((*memory, bytes));
            }
            _ => match transfer(self.kernel, stmt) {
                Some(Transfer::Read { value, holder }) => {
                    self.estimates[value.index()] = self.read(stmt, holder)
                }
                Some(Transfer::Write { holder, value }) => self.write(holder, value),
                None => stmt.bodies().for_each(|inner| self.body(inner)),
            },
        }
    }

    fn branch(&mut self, condition: Value, then: &[Stmt], otherwise: &[Stmt]) {
        for (side, truth) in [(then, true), (otherwise, false)] {
            self.fuel = CONDITION_FUEL;
            self.assuming(condition, truth, |prover| prover.body(side));
        }
        // If one side always breaks, what follows is reached only through the other.
        if leaves(then) != leaves(otherwise) {
            self.fuel = CONDITION_FUEL;
            self.assume(condition, leaves(otherwise));
        }
    }

    fn counted_loop(&mut self, range: &For) {
        let first = self.range(range.start).low;
        let last = self.range(range.end).high - 1;
        self.estimates[range.index.index()] = Interval::new(first, first.max(last));
        let facts = self.facts.count();
        self.facts.learn_at_most(range.start, range.index);
        self.facts.learn_at_most(range.index, range.end);
        self.body(&range.body);
        self.facts.forget_since(facts);
    }

    /// After a fault a thread may read an element of a local array that was never written, such as the payload of a
    /// `None`. So all that is known of such an element is the width in which the array is kept.
    fn read(&self, stmt: &Stmt, holder: FlowNode) -> Interval {
        let written = self.estimates[holder.index()];
        if stmt.access().is_none_or(|access| self.kernel[access.memory].space != Space::Private) {
            return written;
        }
        Interval::of([Ty::U32, Ty::I32].into_iter().find(|&ty| written.fits(ty)).unwrap_or(Ty::U64))
    }

    fn write(&mut self, holder: FlowNode, value: Value) {
        let anything = Interval::of(Ty::U64);
        let before = self.estimates[holder.index()];
        if before == anything || self.is_last_walk {
            return;
        }
        self.fuel = 0;
        let written = self.estimate(value);
        if !before.contains(written) {
            self.estimates[holder.index()] = before.join(written).widened().unwrap_or(anything);
            self.grew = true;
        }
    }

    /// The value of a statement's condition, if it is certain and worth compiling in.
    fn settle(&mut self, stmt: &Stmt, condition: Value) -> Option<bool> {
        let is_branch = matches!(stmt, Stmt::If(..));
        // For one launch, the only branch worth another compilation is an outermost guard such as `if i < n`.
        let is_wanted =
            self.words.is_none() || !is_branch || (self.depth == 0 && !self.kernel.is_fixed(condition));
        if !is_wanted || self.kernel.constant(condition).is_some() {
            return None;
        }
        self.fuel = CONDITION_FUEL;
        // A check that is certain to fail stays as it is.
        let settled = self.range(condition).known_truth().filter(|&truth| truth || is_branch);
        // That depends on no launch, so it is not tried again for each.
        let tries_threads = !is_branch && self.words.is_none() && self.kernel.workgroup_threads() > 1;
        settled.or_else(|| (tries_threads && self.every_thread.holds(self.kernel, condition)).then_some(true))
    }
}
