//! The intervals of single values, by what the prover knows at one point of a kernel.
//!
//! A value's *range* holds the value itself. Its *estimate* holds some number with the same bits, which need not be
//! within its type. For a `usize` `i` below 10, the range of `i - 1` is every `usize`, but its estimate is -1 to 8.
//! That shows that 32 bits and a sign are enough for it, and that adding 1 gives a small number again.

use super::interval::{Interval, binary};
use super::prover::Prover;
use crate::arguments::{MOST_INDIRECT_THREADS, double_word, header};
use crate::ir::*;

const MOST_SUBGROUP_LANES: u64 = 128;

fn describes_grid(op: Op) -> bool {
    matches!(op, Op::Builtin(Builtin::Index | Builtin::Position(_) | Builtin::Group(_)))
        || matches!(op, Op::Param(word) if word as usize <= header::GROUP_COUNT)
}

impl Prover<'_> {
    pub(super) fn range(&mut self, value: Value) -> Interval {
        let estimate = self.recomputed(value);
        self.within_facts(value, estimate)
    }

    pub(super) fn estimate(&mut self, value: Value) -> Interval {
        let estimate = self.recomputed(value);
        self.within_facts(value, estimate).shorter(estimate)
    }

    /// The range of a value with this estimate.
    fn within_facts(&self, value: Value, estimate: Interval) -> Interval {
        let computed = estimate.wrapped(self.kernel[value].ty);
        let both = self.facts.bound(value).map(|bound| computed.meet(bound));
        // They contradict each other only in code that no thread reaches.
        both.filter(|range| !range.is_empty()).unwrap_or(computed)
    }

    /// Estimates a value afresh while there is fuel, since more may have been learnt of its operands by now.
    fn recomputed(&mut self, value: Value) -> Interval {
        let Def { ty, op, .. } = self.kernel[value];
        let at_definition = self.estimates[value.index()];
        // A conversion is the same number in another type, so it takes no fuel.
        let cost = u32::from(!matches!(op, Op::Unary(UnOp::Convert, _)));
        if self.fuel < cost || op.is_global() || op == Op::Result {
            return at_definition;
        }
        self.fuel -= cost;
        self.compute(ty, op).map_or(at_definition, |now| at_definition.shorter(now))
    }

    /// The estimate of a constant, an argument or a built-in. `None` if it may be any, or is none of those.
    pub(super) fn global(&self, def: &Def) -> Option<Interval> {
        let bits = match def.op {
            _ if def.ty.is_float() => return None,
            op if self.kernel.indirect.is_some() && describes_grid(op) => {
                return Some(Interval::new(0, MOST_INDIRECT_THREADS.into()));
            }
            Op::Const(bits) => bits,
            Op::Param(word) if def.ty.bits() == 64 => double_word(self.words?, word as usize),
            Op::Param(word) => self.words?[word as usize].into(),
            Op::Builtin(builtin) => {
                return Some(Interval::new(0, i128::from(self.limit(builtin)?.max(1)) - 1));
            }
            _ => return None,
        };
        Some(Interval::with_bits(def.ty, bits))
    }

    /// What a built-in is always below.
    fn limit(&self, builtin: Builtin) -> Option<u64> {
        Some(match builtin {
            Builtin::Index => double_word(self.words?, header::THREADS),
            Builtin::Position(axis) => double_word(self.words?, header::EXTENT + 2 * usize::from(axis)),
            Builtin::Group(axis) => self.words?[header::GROUPS + usize::from(axis)].into(),
            Builtin::Local => self.kernel.workgroup_threads().into(),
            Builtin::SubgroupLane => MOST_SUBGROUP_LANES,
            Builtin::SubgroupSize => MOST_SUBGROUP_LANES + 1,
            Builtin::SubgroupIndex | Builtin::InTrial => return None,
        })
    }

    /// The estimate of an operation's result, or `None` if it may be any.
    pub(super) fn compute(&mut self, ty: Ty, op: Op) -> Option<Interval> {
        let kernel = self.kernel;
        if ty.is_float() {
            return None;
        }
        if op.operands().iter().any(|&operand| kernel[operand].ty.is_float()) {
            return self.of_floats(ty, op);
        }
        let estimate = match op {
            Op::Unary(op, a) => self.unary(op, ty, a)?,
            Op::Binary(op, a, b) => self.binary(op, ty, a, b)?,
            Op::Select(condition, a, b) => self.select(condition, a, b),
            Op::Fma(..) | Op::Math(..) | Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => {
                return None;
            }
        };
        (estimate.width() < ty.mask().into()).then_some(estimate)
    }

    fn unary(&mut self, op: UnOp, ty: Ty, a: Value) -> Option<Interval> {
        use UnOp::*;
        match op {
            Convert if self.kernel[a].ty.bits() < ty.bits() => Some(self.range(a)),
            Convert | Bitcast => Some(self.estimate(a)),
            Not => {
                let all_ones = Interval::point(if ty == Ty::Bool { 1 } else { -1 });
                binary(BinOp::Sub, ty, all_ones, self.estimate(a))
            }
            CountOnes | LeadingZeros => Some(Interval::new(0, 32)),
            ReverseBits | Neg | Abs | Sqrt | Floor | Ceil | Trunc | RoundEven | IsNan | FastMath => None,
        }
    }

    fn binary(&mut self, op: BinOp, ty: Ty, a: Value, b: Value) -> Option<Interval> {
        match op {
            BinOp::MulHigh if ty == Ty::U32 => None,
            BinOp::Lt if self.is_at_least(a, b) => Some(Interval::ZERO),
            BinOp::Sub if self.is_at_least(a, b) => {
                let difference = binary(op, ty, self.range(a), self.range(b))?;
                Some(Interval::new(difference.low.max(0), difference.high.max(0)))
            }
            // The low bits of these depend on no higher ones, so an operand may have wrapped.
            BinOp::Add | BinOp::Sub | BinOp::Mul => binary(op, ty, self.estimate(a), self.estimate(b)),
            _ => binary(op, ty, self.range(a), self.range(b)),
        }
    }

    fn select(&mut self, condition: Value, a: Value, b: Value) -> Interval {
        let known = self.range(condition).known_truth();
        let mut side =
            |truth| self.assuming(condition, truth, |prover| prover.estimate(if truth { a } else { b }));
        match known {
            Some(truth) => side(truth),
            None => side(true).join(side(false)),
        }
    }

    /// Whether `a >= b` for a reason that their ranges alone do not show.
    fn is_at_least(&mut self, a: Value, b: Value) -> bool {
        let Def { ty, op, .. } = self.kernel[a];
        match (op, self.kernel[b].op) {
            _ if self.facts.is_at_most(b, a) => true,
            (Op::Binary(BinOp::Max, x, y), _) if x == b || y == b => true,
            (_, Op::Binary(BinOp::Min, x, y)) if x == a || y == a => true,
            (Op::Binary(BinOp::Add, x, y), _) if x == b || y == b => {
                let [x, y] = [x, y].map(|term| self.range(term));
                x.low >= 0 && y.low >= 0 && x.high + y.high <= Interval::of(ty).high
            }
            _ => false,
        }
    }

    /// Runs `work` with `condition` taken to be `truth`.
    pub(super) fn assuming<T>(
        &mut self,
        condition: Value,
        truth: bool,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let facts = self.facts.count();
        self.assume(condition, truth);
        let result = work(self);
        self.facts.forget_since(facts);
        result
    }

    /// Learns what follows from `condition` being `truth`.
    pub(super) fn assume(&mut self, condition: Value, truth: bool) {
        let Some(fuel) = self.fuel.checked_sub(1) else { return };
        self.fuel = fuel;
        self.facts.learn_bound(self.kernel, condition, Interval::point(truth.into()));
        match (self.kernel[condition].op, truth) {
            (Op::Unary(UnOp::Not, inner), _) => self.assume(inner, !truth),
            (Op::Binary(BinOp::And, a, b), true) | (Op::Binary(BinOp::Or, a, b), false) => {
                self.assume(a, truth);
                self.assume(b, truth);
            }
            (Op::Binary(BinOp::Lt, a, b), _) if self.kernel[a].ty.is_integer() => {
                self.assume_less(a, b, truth)
            }
            (Op::Binary(BinOp::Eq, a, b), _) if self.kernel[a].ty.is_integer() => {
                self.assume_equal(a, b, truth)
            }
            _ => {}
        }
    }

    fn assume_less(&mut self, a: Value, b: Value, truth: bool) {
        if truth {
            self.facts.learn_at_most(a, b);
        } else {
            self.facts.learn_at_most(b, a);
        }
        let [x, y] = [a, b].map(|side| self.range(side));
        let [for_a, for_b] = if truth {
            [Interval::new(x.low, y.high - 1), Interval::new(x.low + 1, y.high)]
        } else {
            [Interval::new(y.low, x.high); 2]
        };
        self.facts.learn_bound(self.kernel, a, for_a);
        self.facts.learn_bound(self.kernel, b, for_b);
    }

    fn assume_equal(&mut self, a: Value, b: Value, truth: bool) {
        let [x, y] = [a, b].map(|side| self.range(side));
        let [for_a, for_b] = match truth {
            true => [y, x],
            false if y.low == y.high => [x.without(y.low), y],
            false => return,
        };
        self.facts.learn_bound(self.kernel, a, for_a);
        self.facts.learn_bound(self.kernel, b, for_b);
    }
}
