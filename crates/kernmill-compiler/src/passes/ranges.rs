//! Proves checks by the ranges of integers.
//!
//! It runs once when a kernel is compiled, and again on the host for each new shape of launch, with
//! the real lengths, scalars and grid. It learns from branches and loops, and never from a check,
//! since a thread goes on after a fault.

use rustc_hash::FxHashMap;

use crate::ir::*;
use crate::lang::arguments::{double_word, header};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Proofs {
    /// For each condition of a check, guard or branch, in order: its value, if that is certain.
    pub settled: Vec<Option<bool>>,
    /// The most bytes that each `Reserve` may ask for.
    pub reserved: Vec<(MemoryId, u64)>,
}

/// `words` are the launch's arguments, if there is a launch.
pub fn prove(kernel: &Kernel, words: Option<&[u32]>) -> Proofs {
    let mut prover = Prover {
        kernel,
        words,
        learnt: FxHashMap::default(),
        undo: vec![],
        fuel: 0,
        proofs: Proofs::default(),
    };
    prover.body(&kernel.body, true);
    prover.proofs
}

/// Replaces each settled condition by its constant. A settled check holds for what follows it too.
pub fn apply(kernel: &mut Kernel, settled: &[Option<bool>]) {
    fn visit(
        body: &mut Body,
        values: &mut [Def],
        outer: &FxHashMap<Value, Value>,
        settled: &mut dyn Iterator<Item = Option<Value>>,
    ) {
        let mut held = std::borrow::Cow::Borrowed(outer);
        for stmt in body {
            match stmt {
                Stmt::Let(value) => {
                    let op = &mut values[value.index()].op;
                    *op = op.map(|operand| held.get(&operand).copied().unwrap_or(operand));
                }
                Stmt::Check(condition, ..) if let Some(truth) = settled.next().flatten() => {
                    held.to_mut().insert(std::mem::replace(condition, truth), truth);
                }
                Stmt::If(condition, ..)
                | Stmt::Load(_, Access { guard: condition, .. })
                | Stmt::Store(Access { guard: condition, .. }, _)
                | Stmt::Atomic(_, _, Access { guard: condition, .. }, _) => {
                    *condition = settled.next().flatten().unwrap_or(*condition);
                }
                _ => {}
            }
            stmt.bodies_mut().for_each(|inner| visit(inner, values, &held, settled));
        }
    }
    let first = kernel.values.len() as u32;
    kernel.values.extend([0, 1].map(|bits| Def {
        ty: Ty::Bool,
        op: Op::Const(bits),
        position: kernel.position,
    }));
    let mut settled = settled.iter().map(|truth| truth.map(|truth| Value(first + u32::from(truth))));
    visit(&mut kernel.body, &mut kernel.values, &FxHashMap::default(), &mut settled);
}

fn condition(stmt: &Stmt) -> Option<Value> {
    match stmt {
        Stmt::Check(condition, ..) | Stmt::If(condition, ..) => Some(*condition),
        Stmt::Load(_, access) | Stmt::Store(access, _) | Stmt::Atomic(_, _, access, _) => Some(access.guard),
        _ => None,
    }
}

/// The argument words on which [`prove`] can depend, beside the grid.
pub fn relevant_words(kernel: &Kernel) -> Vec<usize> {
    let (mut open, mut seen, mut words) = (vec![], vec![false; kernel.values.len()], vec![]);
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::For(_) | Stmt::Reserve(..) => open.extend(kernel.uses(stmt)),
        _ => open.extend(condition(stmt)),
    });
    while let Some(value) = open.pop() {
        let Def { ty, op, .. } = kernel[value];
        match op {
            _ if ty.is_float() || std::mem::replace(&mut seen[value.index()], true) => {}
            Op::Param(word) => words.extend(word as usize..(word + ty.bits().div_ceil(32)) as usize),
            Op::Binary(BinOp::MulHigh, ..) | Op::Math(..) => {}
            _ => open.extend(op.operands()),
        }
    }
    words
}

/// Both ends are included. A `Bool` is 0 or 1.
#[derive(Clone, Copy, PartialEq)]
struct Range(i128, i128);

impl Range {
    fn of(ty: Ty) -> Self {
        let top = i128::from(ty.mask());
        if ty.is_signed() { Self(-(top / 2) - 1, top / 2) } else { Self(0, top) }
    }

    fn around(ends: [Option<i128>; 4]) -> Option<Self> {
        ends.into_iter()
            .try_fold(Self(i128::MAX, i128::MIN), |all, end| Some(Self(all.0.min(end?), all.1.max(end?))))
    }

    fn truth(certainly: bool, possibly: bool) -> Self {
        Self(certainly.into(), possibly.into())
    }
}

/// How many values one question may visit. Beyond that the answer is "anything".
const FUEL: u32 = 400;

struct Prover<'a> {
    kernel: &'a Kernel,
    words: Option<&'a [u32]>,
    learnt: FxHashMap<Value, Range>,
    undo: Vec<(Value, Option<Range>)>,
    fuel: u32,
    proofs: Proofs,
}

impl Prover<'_> {
    fn body(&mut self, body: &[Stmt], outermost: bool) {
        let depth = self.undo.len();
        for stmt in body {
            self.fuel = FUEL;
            if let Some(condition) = condition(stmt) {
                let settled = self.settle(stmt, condition, outermost);
                self.proofs.settled.push(settled);
            }
            match stmt {
                Stmt::If(condition, then, otherwise) => {
                    for (side, truth) in [(then, true), (otherwise, false)] {
                        self.fuel = FUEL;
                        self.assuming(*condition, truth, |prover| prover.body(side, false));
                    }
                    if leaves(then) != leaves(otherwise) {
                        self.fuel = FUEL;
                        self.assume(*condition, leaves(otherwise));
                    }
                }
                Stmt::For(range) => {
                    let (start, end) = (self.range(range.start).0, self.range(range.end).1);
                    self.learn(range.index, Range(start, start.max(end - 1)));
                    self.body(&range.body, false);
                }
                Stmt::Load(values, access) if access.size < 4 => {
                    values
                        .iter()
                        .for_each(|&value| self.learn(value, Range(0, (1 << (8 * access.size)) - 1)));
                }
                Stmt::Reserve(memory, len, size) => {
                    let bytes = (self.range(*len).1 as u64).saturating_mul((*size).into());
                    self.proofs.reserved.push((*memory, bytes));
                }
                _ => stmt.bodies().for_each(|inner| self.body(inner, false)),
            }
        }
        self.forget(depth);
    }

    fn settle(&mut self, stmt: &Stmt, condition: Value, outermost: bool) -> Option<bool> {
        let branch = matches!(stmt, Stmt::If(..));
        // For a launch, the only branch worth another compilation is a guard such as `if i < n`.
        let wanted = self.words.is_none() || !branch || (outermost && !self.kernel.is_fixed(condition));
        if !wanted || self.kernel.constant(condition).is_some() {
            return None;
        }
        match self.range(condition) {
            Range(1, _) => Some(true),
            Range(_, 0) if branch => Some(false),
            _ => None,
        }
    }

    fn learn(&mut self, value: Value, range: Range) {
        let old = self.learnt.get(&value).copied();
        let new = old.map_or(range, |old| Range(old.0.max(range.0), old.1.min(range.1)));
        self.undo.push((value, old));
        self.learnt.insert(value, new);
    }

    fn forget(&mut self, depth: usize) {
        for (value, old) in self.undo.drain(depth..).rev() {
            match old {
                Some(range) => self.learnt.insert(value, range),
                None => self.learnt.remove(&value),
            };
        }
    }

    fn assuming<T>(&mut self, condition: Value, truth: bool, then: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.undo.len();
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

    fn range(&mut self, value: Value) -> Range {
        let Def { ty, op, .. } = self.kernel[value];
        let any = Range::of(ty);
        // A result that does not fit has wrapped, and could be anything.
        let computed =
            self.compute(ty, op).filter(|range| any.0 <= range.0 && range.1 <= any.1).unwrap_or(any);
        let both =
            self.learnt.get(&value).map(|learnt| Range(computed.0.max(learnt.0), computed.1.min(learnt.1)));
        // They contradict each other only in code that no thread reaches.
        both.filter(|range| range.0 <= range.1).unwrap_or(computed)
    }

    fn compute(&mut self, ty: Ty, op: Op) -> Option<Range> {
        let exactly = |bits: u64| Range(ty.integer(bits & ty.mask()), ty.integer(bits & ty.mask()));
        self.fuel = self.fuel.checked_sub(1).filter(|_| !ty.is_float())?;
        match op {
            Op::Const(bits) => Some(exactly(bits)),
            Op::Param(word) if ty.bits() == 64 => Some(exactly(double_word(self.words?, word as usize))),
            Op::Param(word) => Some(exactly(self.words?[word as usize].into())),
            Op::Builtin(builtin) => self.count(builtin).map(|count| Range(0, i128::from(count.max(1)) - 1)),
            Op::Unary(UnOp::Convert | UnOp::Bitcast, a) if self.kernel[a].ty.is_integer() => {
                Some(self.range(a))
            }
            Op::Unary(UnOp::Not, a) if ty == Ty::Bool => Some(self.range(a)).map(|x| Range(1 - x.1, 1 - x.0)),
            Op::Unary(UnOp::CountOnes | UnOp::LeadingZeros, _) => Some(Range(0, 32)),
            // Ranges alone cannot see that `i + n` is no less than `i`.
            Op::Binary(BinOp::Lt, a, b) if self.is_above(a, b) => Some(Range(0, 0)),
            Op::Binary(op, a, b) if !self.kernel[a].ty.is_float() && op != BinOp::MulHigh => {
                binary(op, self.range(a), self.range(b), ty == Ty::Bool)
            }
            Op::Select(condition, a, b) => {
                let Range(certainly, possibly) = self.range(condition);
                let mut side = |value, truth| self.assuming(condition, truth, |prover| prover.range(value));
                let (x, y) = (side(a, true), side(b, false));
                Some(if certainly == 1 {
                    x
                } else if possibly == 0 {
                    y
                } else {
                    Range(x.0.min(y.0), x.1.max(y.1))
                })
            }
            _ => None,
        }
    }

    /// Whether `sum` is `part` plus something that is not negative, and does not wrap.
    fn is_above(&mut self, sum: Value, part: Value) -> bool {
        let Def { ty, op: Op::Binary(BinOp::Add, a, b), .. } = self.kernel[sum] else { return false };
        ty.is_integer() && (a == part || b == part) && {
            let (x, y) = (self.range(a), self.range(b));
            x.0 >= 0 && y.0 >= 0 && x.1 + y.1 <= Range::of(ty).1
        }
    }

    /// One more than the greatest value of `builtin`.
    fn count(&self, builtin: Builtin) -> Option<u64> {
        Some(match builtin {
            Builtin::Index => double_word(self.words?, header::THREADS),
            Builtin::Position(axis) => double_word(self.words?, header::EXTENT + 2 * usize::from(axis)),
            Builtin::Group(axis) => self.words?[header::GROUPS + usize::from(axis)].into(),
            Builtin::Local => self.kernel.workgroup_threads().into(),
            Builtin::SubgroupLane => 128,
            Builtin::SubgroupSize => 129,
        })
    }
}

fn binary(op: BinOp, x: Range, y: Range, logical: bool) -> Option<Range> {
    let corners = |f: fn(i128, i128) -> Option<i128>| {
        Range::around([f(x.0, y.0), f(x.0, y.1), f(x.1, y.0), f(x.1, y.1)])
    };
    let natural = x.0 >= 0 && y.0 >= 0;
    match op {
        BinOp::Add => corners(i128::checked_add),
        BinOp::Sub => corners(i128::checked_sub),
        BinOp::Mul => corners(i128::checked_mul),
        BinOp::Div if y.0 > 0 => corners(i128::checked_div),
        BinOp::Rem if natural && y.0 > 0 => Some(Range(0, x.1.min(y.1 - 1))),
        BinOp::Shl if y.1 < 64 => corners(|a, b| a.checked_mul(1 << b)),
        BinOp::Shr if y.1 < 64 => corners(|a, b| Some(a >> b)),
        BinOp::Min => corners(|a, b| Some(a.min(b))),
        BinOp::Max => corners(|a, b| Some(a.max(b))),
        BinOp::And if logical => corners(|a, b| Some(a & b)),
        BinOp::Or if logical => corners(|a, b| Some(a | b)),
        BinOp::And if natural => Some(Range(0, x.1.min(y.1))),
        BinOp::And if y.0 >= 0 => Some(Range(0, y.1)),
        BinOp::Or | BinOp::Xor if natural => {
            Some(Range(0, ((x.1.max(y.1) + 1) as u128).next_power_of_two() as i128 - 1))
        }
        BinOp::Lt => Some(Range::truth(x.1 < y.0, x.0 < y.1)),
        BinOp::Eq => Some(Range::truth(x == y && x.0 == x.1, x.0 <= y.1 && y.0 <= x.1)),
        _ => None,
    }
}
