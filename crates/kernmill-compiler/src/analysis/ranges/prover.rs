//! The walk that gives each integer its range.
//!
//! An *estimate* is a range that holds a number with the value's bits, which need not be within its type. For a
//! `usize` `i` below 10, the estimate of `i - 1` is -1 to 8. That tells nothing of its size, but it does tell that
//! 32 bits and a sign are enough for it, and that adding 1 gives a small number again.

use super::interval::{Range, binary};
use super::{Proofs, Relevance, condition};
use crate::analysis::flow::{Node, Transfer, memory_node, transfer, var_node};
use crate::arguments::{double_word, header};
use crate::ir::*;

/// How many values the question about a condition may compute again, with all that is known by then.
const CONDITION_FUEL: u32 = 400;
/// The same for a `Select`, whose condition bears on its sides. Other operations look only at their operands.
const SELECT_FUEL: u32 = 32;

pub struct Prover<'a> {
    kernel: &'a Kernel,
    relevance: &'a Relevance,
    words: Option<&'a [u32]>,
    /// For each [`Node`]: a value's estimate where it is defined, or that of all that a holder is ever given.
    estimates: Vec<Range>,
    /// A holder's estimate has grown during this walk, so what was found from it may be wrong.
    grew: bool,
    /// Conditions are settled in this walk, which is the last.
    settles: bool,
    /// What the enclosing branches say of each value.
    learnt: Vec<Option<Range>>,
    /// The same of pairs of values, of which the first is at most the second.
    ordered: Vec<[Value; 2]>,
    undo: Vec<(Value, Option<Range>)>,
    fuel: u32,
    proofs: Proofs,
}

/// How much had been learnt at some point.
struct Depth {
    undo: usize,
    ordered: usize,
}

impl<'a> Prover<'a> {
    pub fn new(kernel: &'a Kernel, relevance: &'a Relevance, words: Option<&'a [u32]>) -> Self {
        let values = kernel.values.iter().map(|def| Range::of(def.ty));
        let zeros = std::iter::repeat(Range(0, 0));
        Self {
            kernel,
            relevance,
            words,
            estimates: values.chain(zeros).take(relevance.flow.node_count()).collect(),
            grew: false,
            settles: false,
            learnt: vec![None; kernel.values.len()],
            ordered: vec![],
            undo: vec![],
            fuel: 0,
            proofs: Proofs::default(),
        }
    }

    /// Gives what it has proved, and the estimate of each node.
    pub fn run(mut self) -> (Proofs, Vec<Range>) {
        let kernel = self.kernel;
        for (k, def) in kernel.values.iter().enumerate().filter(|(_, def)| def.op.is_global()) {
            // An argument that is not relevant may differ in a launch that shares these proofs.
            if self.relevance.has(Node(k)) {
                self.estimates[k] = self.global(def).unwrap_or(Range::of(def.ty));
            }
        }
        let vars = (0..kernel.vars.len() as u32).map(|var| var_node(kernel, Var(var)));
        let memories = (0..kernel.memories.len() as u32).map(|memory| memory_node(kernel, MemoryId(memory)));
        for (memory, node) in kernel.memories.iter().zip(memories.clone()) {
            if let Space::Table(table) = &memory.space
                && self.relevance.has(node)
            {
                let entries = table.iter().map(|&bits| Range::with_bits(Ty::U64, bits));
                self.estimates[node.0] = entries.fold(Range(0, 0), Range::join);
            }
        }
        for holder in vars.chain(memories) {
            match self.relevance.has(holder) {
                true => self.grew = true,
                false => self.estimates[holder.0] = Range::of(Ty::U64),
            }
        }
        while std::mem::take(&mut self.grew) {
            self.body(&kernel.body, true);
        }
        self.settles = true;
        self.body(&kernel.body, true);
        (self.proofs, self.estimates)
    }

    fn body(&mut self, body: &[Stmt], outermost: bool) {
        let depth = self.depth();
        for stmt in body {
            if let Some(condition) = condition(stmt).filter(|_| self.settles) {
                let settled = self.settle(stmt, condition, outermost);
                self.proofs.settled.push(settled);
            }
            self.fuel = CONDITION_FUEL;
            self.stmt(stmt);
        }
        self.forget(depth);
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) if self.relevance.has(*value) => {
                let Def { ty, op, .. } = self.kernel[*value];
                self.fuel = if let Op::Select(..) = op { SELECT_FUEL } else { 0 };
                self.estimates[value.index()] = self.compute(ty, op).unwrap_or(Range::of(ty));
            }
            Stmt::If(condition, then, otherwise) => {
                for (side, truth) in [(then, true), (otherwise, false)] {
                    self.fuel = CONDITION_FUEL;
                    self.assuming(*condition, truth, |prover| prover.body(side, false));
                }
                if leaves(then) != leaves(otherwise) {
                    self.fuel = CONDITION_FUEL;
                    self.assume(*condition, leaves(otherwise));
                }
            }
            Stmt::For(range) => {
                let (start, end) = (self.range(range.start).0, self.range(range.end).1);
                self.estimates[range.index.index()] = Range(start, start.max(end - 1));
                let depth = self.depth();
                self.ordered.extend([[range.start, range.index], [range.index, range.end]]);
                self.body(&range.body, false);
                self.forget(depth);
            }
            Stmt::Load(values, access) if access.size < 4 => {
                let all = Range(0, (1 << (8 * access.size)) - 1);
                values.iter().for_each(|value| self.estimates[value.index()] = all);
            }
            Stmt::Reserve(memory, len, size) if self.settles => {
                let bytes = (self.range(*len).1 as u64).saturating_mul((*size).into());
                self.proofs.reserved.push((*memory, bytes));
            }
            _ => match transfer(self.kernel, stmt) {
                Some(Transfer::Read(value, holder)) => {
                    self.estimates[value.index()] = self.read(stmt, holder)
                }
                Some(Transfer::Write(holder, value)) => self.write(holder, value),
                None => stmt.bodies().for_each(|inner| self.body(inner, false)),
            },
        }
    }

    /// After a fault a thread may read an element of its own array that was never written, such as the payload of a
    /// `None`. So all that is known of such an element is the width in which the array is kept.
    fn read(&self, stmt: &Stmt, holder: Node) -> Range {
        let written = self.estimates[holder.0];
        if stmt.access().is_none_or(|access| self.kernel[access.memory].space != Space::Private) {
            return written;
        }
        let kept = [Ty::U32, Ty::I32].map(Range::of).into_iter().find(|kept| kept.contains(written));
        kept.unwrap_or(Range::of(Ty::U64))
    }

    fn write(&mut self, holder: Node, value: Value) {
        let (before, any) = (self.estimates[holder.0], Range::of(Ty::U64));
        if before == any || self.settles {
            return;
        }
        self.fuel = 0;
        let written = self.estimate(value);
        if !before.contains(written) {
            self.estimates[holder.0] = before.join(written).widened().unwrap_or(any);
            self.grew = true;
        }
    }

    fn settle(&mut self, stmt: &Stmt, condition: Value, outermost: bool) -> Option<bool> {
        let branch = matches!(stmt, Stmt::If(..));
        // For a launch, the only branch worth another compilation is a guard such as `if i < n`.
        let wanted = self.words.is_none() || !branch || (outermost && !self.kernel.is_fixed(condition));
        if !wanted || self.kernel.constant(condition).is_some() {
            return None;
        }
        self.fuel = CONDITION_FUEL;
        match self.range(condition) {
            Range(1, _) => Some(true),
            Range(_, 0) if branch => Some(false),
            _ => None,
        }
    }

    fn depth(&self) -> Depth {
        Depth { undo: self.undo.len(), ordered: self.ordered.len() }
    }

    fn forget(&mut self, depth: Depth) {
        self.ordered.truncate(depth.ordered);
        for (value, before) in self.undo.drain(depth.undo..).rev() {
            self.learnt[value.index()] = before;
        }
    }

    fn learn(&mut self, value: Value, range: Range) {
        let before = self.learnt[value.index()];
        self.undo.push((value, before));
        self.learnt[value.index()] = Some(before.map_or(range, |before| before.meet(range)));
        if let Def { ty, op: Op::Unary(UnOp::Convert, source), .. } = self.kernel[value]
            && self.kernel[source].ty.is_integer()
            && Range::of(ty).contains(Range::of(self.kernel[source].ty))
        {
            self.learn(source, range);
        }
    }

    fn assuming<T>(&mut self, condition: Value, truth: bool, then: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.depth();
        self.assume(condition, truth);
        let result = then(self);
        self.forget(depth);
        result
    }

    fn assume(&mut self, condition: Value, truth: bool) {
        let Some(fuel) = self.fuel.checked_sub(1) else { return };
        self.fuel = fuel;
        self.learn(condition, Range::truth(truth, truth));
        match self.kernel[condition].op {
            Op::Unary(UnOp::Not, inner) => self.assume(inner, !truth),
            Op::Binary(op @ (BinOp::And | BinOp::Or), a, b) if (op == BinOp::And) == truth => {
                self.assume(a, truth);
                self.assume(b, truth);
            }
            Op::Binary(op @ (BinOp::Lt | BinOp::Eq), a, b) if self.kernel[a].ty.is_integer() => {
                if op == BinOp::Lt {
                    self.ordered.push(if truth { [a, b] } else { [b, a] });
                }
                let (x, y) = (self.range(a), self.range(b));
                let (x, y) = match (op, truth) {
                    (BinOp::Lt, true) => (Range(x.0, y.1 - 1), Range(x.0 + 1, y.1)),
                    (BinOp::Lt, false) => (Range(y.0, x.1), Range(y.0, x.1)),
                    (_, true) => (y, x),
                    _ if y.0 == y.1 => (Range(x.0 + i128::from(x.0 == y.0), x.1 - i128::from(x.1 == y.0)), y),
                    _ => return,
                };
                self.learn(a, x);
                self.learn(b, y);
            }
            _ => {}
        }
    }

    /// The values that `value` may have here.
    fn range(&mut self, value: Value) -> Range {
        let estimate = self.recomputed(value);
        self.with_learnt(value, estimate)
    }

    fn estimate(&mut self, value: Value) -> Range {
        let estimate = self.recomputed(value);
        self.with_learnt(value, estimate).shorter(estimate)
    }

    fn with_learnt(&self, value: Value, estimate: Range) -> Range {
        let computed = estimate.wrapped(self.kernel[value].ty);
        let both = self.learnt[value.index()].map(|learnt| computed.meet(learnt));
        // They contradict each other only in code that no thread reaches.
        both.filter(|range| range.0 <= range.1).unwrap_or(computed)
    }

    /// More may have been learnt of a value's operands since it was defined.
    fn recomputed(&mut self, value: Value) -> Range {
        let (Def { ty, op, .. }, at_definition) = (self.kernel[value], self.estimates[value.index()]);
        // A conversion is the same number in another type, so it takes no fuel.
        let cost = u32::from(!matches!(op, Op::Unary(UnOp::Convert, _)));
        if self.fuel < cost || op.is_global() || op == Op::Result {
            return at_definition;
        }
        self.fuel -= cost;
        self.compute(ty, op).map_or(at_definition, |now| at_definition.shorter(now))
    }

    fn global(&self, def: &Def) -> Option<Range> {
        let below = |count: u64| Range(0, i128::from(count.max(1)) - 1);
        let double = |word| Some(double_word(self.words?, word));
        Some(match def.op {
            _ if def.ty.is_float() => return None,
            Op::Const(bits) => Range::with_bits(def.ty, bits),
            Op::Param(word) if def.ty.bits() == 64 => Range::with_bits(def.ty, double(word as usize)?),
            Op::Param(word) => Range::with_bits(def.ty, self.words?[word as usize].into()),
            Op::Builtin(Builtin::Index) => below(double(header::THREADS)?),
            Op::Builtin(Builtin::Position(axis)) => below(double(header::EXTENT + 2 * usize::from(axis))?),
            Op::Builtin(Builtin::Group(axis)) => {
                below(self.words?[header::GROUPS + usize::from(axis)].into())
            }
            Op::Builtin(Builtin::Local) => below(self.kernel.workgroup_threads().into()),
            Op::Builtin(Builtin::SubgroupLane) => below(128),
            Op::Builtin(Builtin::SubgroupSize) => below(129),
            _ => return None,
        })
    }

    /// The estimate of an operation's result, or `None` if it may be any.
    fn compute(&mut self, ty: Ty, op: Op) -> Option<Range> {
        let kernel = self.kernel;
        if ty.is_float() || op.operands().iter().any(|&operand| kernel[operand].ty.is_float()) {
            return None;
        }
        let estimate = match op {
            Op::Unary(UnOp::Convert, a) if kernel[a].ty.bits() < ty.bits() => self.range(a),
            Op::Unary(UnOp::Convert | UnOp::Bitcast, a) => self.estimate(a),
            Op::Unary(UnOp::Not, a) => {
                let ones = if ty == Ty::Bool { 1 } else { -1 };
                binary(BinOp::Sub, ty, Range(ones, ones), self.estimate(a))?
            }
            Op::Unary(UnOp::CountOnes | UnOp::LeadingZeros, _) => Range(0, 32),
            Op::Binary(BinOp::MulHigh, ..) if ty == Ty::U32 => return None,
            Op::Binary(BinOp::Lt, a, b) if self.is_at_least(a, b) => Range(0, 0),
            Op::Binary(BinOp::Sub, a, b) if self.is_at_least(a, b) => {
                let difference = binary(BinOp::Sub, ty, self.range(a), self.range(b))?;
                Range(difference.0.max(0), difference.1.max(0))
            }
            // The low bits of these depend on no higher ones, so an operand may have wrapped.
            Op::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b) => {
                binary(op, ty, self.estimate(a), self.estimate(b))?
            }
            Op::Binary(op, a, b) => binary(op, ty, self.range(a), self.range(b))?,
            Op::Select(condition, a, b) => {
                let Range(certainly, possibly) = self.range(condition);
                let mut side =
                    |value, truth| self.assuming(condition, truth, |prover| prover.estimate(value));
                match (certainly, possibly) {
                    (1, _) => side(a, true),
                    (_, 0) => side(b, false),
                    _ => side(a, true).join(side(b, false)),
                }
            }
            _ => return None,
        };
        (estimate.1.abs_diff(estimate.0) < ty.mask().into()).then_some(estimate)
    }

    /// Whether `a >= b` for a reason that their ranges alone do not show.
    fn is_at_least(&mut self, a: Value, b: Value) -> bool {
        let Def { ty, op, .. } = self.kernel[a];
        match (op, self.kernel[b].op) {
            _ if self.ordered.contains(&[b, a]) => true,
            (Op::Binary(BinOp::Max, x, y), _) if x == b || y == b => true,
            (_, Op::Binary(BinOp::Min, x, y)) if x == a || y == a => true,
            (Op::Binary(BinOp::Add, x, y), _) if x == b || y == b => {
                let (x, y) = (self.range(x), self.range(y));
                x.0 >= 0 && y.0 >= 0 && x.1 + y.1 <= Range::of(ty).1
            }
            _ => false,
        }
    }
}
