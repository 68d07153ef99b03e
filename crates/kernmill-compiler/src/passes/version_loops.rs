//! Loop versioning: an innermost counted loop gets a *fast* copy with no checks, and the loop as it was runs only in a
//! thread that may be about to fault.
//!
//! ```text
//! for k in start..end            if end <= a.len
//!   check(k < a.len)               for k in start..end
//!   j = load a(k)                    j = load a(k)
//!   check(j < b.len)                 passed &= j < b.len
//!   sum += load b(j)                 sum += load b(j, if j < b.len)
//!                                if !(end <= a.len && passed)
//!                                  sum = what it was
//!                                  the loop on the left
//! ```
//!
//! A check of an index that is affine in the loop's is *hoisted*: one test before the loop covers every iteration. Any
//! other check is *deferred* to a flag, if the loop writes no memory and so can be run again. Otherwise it stays.
//! A loop with no checks needs no exit for faults either, so it can be unrolled, and its loads can overlap.

use super::faults::AfterFault;
use super::preheader::Preheader;
use crate::analysis::induction::Induction;
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

/// A longer loop has enough other work to hide its checks.
const LONGEST_LOOP: usize = 200;
/// The most statements that are copied in one kernel, since each adds to the time of its first launch.
const MOST_COPIED: usize = 1000;
/// A thread that has failed a deferred check runs on to the loop's end, which must not be far off.
const MOST_BLIND_STEPS: u64 = 1 << 16;

pub fn version(kernel: Kernel, after_fault: AfterFault) -> Kernel {
    if !contains(&kernel.body, &|stmt| matches!(stmt, Stmt::For(range) if is_candidate(range))) {
        return kernel;
    }
    let uniformity = contains(&kernel.body, &Stmt::is_collective).then(|| Uniformity::of(&kernel));
    let mut pass = Versioning {
        kernel: &kernel,
        after_fault,
        uniformity: uniformity.as_ref(),
        budget: MOST_COPIED,
        fast: None,
    };
    let versioned = super::tidy(pass.run(&kernel));
    // Threads may take different copies, and then nothing that the loop computes counts as uniform.
    if uniformity.is_some() && Uniformity::of(&versioned).check().is_err() { kernel } else { versioned }
}

fn is_candidate(range: &For) -> bool {
    let forbids = |stmt: &Stmt| {
        stmt.is_loop()
            || stmt.is_collective()
            || matches!(stmt, Stmt::Inline(_) | Stmt::Call(_) | Stmt::Faulted(_) | Stmt::Print(..))
    };
    !contains(&range.body, &forbids) && contains(&range.body, &is_check) && size(&range.body) <= LONGEST_LOOP
}

fn is_check(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Check(..))
}

struct Versioning<'a> {
    kernel: &'a Kernel,
    after_fault: AfterFault,
    /// For a kernel with collective statements, whose loops must still hear of the faults that all threads take.
    uniformity: Option<&'a Uniformity>,
    budget: usize,
    /// While a fast copy is being written.
    fast: Option<FastCopy>,
}

struct FastCopy {
    label: Label,
    /// The labels within the loop, and its own.
    own_labels: Vec<Label>,
    /// The old conditions that hold in every iteration.
    hoisted: Vec<Value>,
    /// Whether every check so far has passed, if they are deferred.
    passed: Option<Var>,
}

impl Pass for Versioning<'_> {
    fn value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        if self.fast.as_ref().is_some_and(|fast| fast.hoisted.contains(&old)) {
            return r.b.bool(true);
        }
        r.values[old.index()].unwrap_or_else(|| self.global(r, r.old[old]))
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match (stmt, &self.fast) {
            (Stmt::For(range), _) if self.suits(range) => self.version(r, stmt, range),
            (Stmt::Check(ok, ..), &Some(FastCopy { passed, .. })) => {
                let ok = self.value(r, *ok);
                match passed {
                    _ if r.b.kernel.constant(ok) == Some(1) => {}
                    Some(passed) => {
                        let so_far = r.b.get(passed);
                        let still = r.b.and(so_far, ok);
                        r.b.set(passed, still);
                    }
                    None => self.copy(r, stmt),
                }
            }
            // A thread that has failed a check must not get past the slow copy.
            (Stmt::Break(target), Some(FastCopy { passed: Some(passed), label, own_labels, .. }))
                if !own_labels.contains(target) =>
            {
                let passed = r.b.get(*passed);
                let [out, to_slow] = [target, label].map(|old| vec![Stmt::Break(r.labels[old.index()])]);
                r.b.push(Stmt::If(passed, out, to_slow));
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl Versioning<'_> {
    fn suits(&self, range: &For) -> bool {
        let is_uniform_check =
            |stmt: &Stmt| is_check(stmt) && self.uniformity.is_some_and(|found| found.is_uniform(stmt));
        is_candidate(range)
            && size(&range.body) <= self.budget
            && !contains(&range.body, &is_uniform_check)
            && self.pays(range)
    }

    /// Where threads stop at a fault, a check is only a comparison and a branch. Those are lost in a loop that is slow
    /// anyway, and the test before it costs more than they do if it has few iterations.
    fn pays(&self, range: &For) -> bool {
        let kernel = self.kernel;
        self.after_fault == AfterFault::RunOn
            || (kernel.is_fixed(range.start) && kernel.is_fixed(range.end))
            || !contains(&range.body, &|stmt| super::unroll::is_slow(kernel, stmt))
    }

    fn version(&mut self, r: &mut Rewriter, stmt: &Stmt, range: &For) {
        let induction = Induction::of(r.old, range);
        let (hoisted, has_other_checks) = hoistable(r.old, range, &induction);
        let writes_memory = contains(&range.body, &|stmt| matches!(stmt, Stmt::Store(..) | Stmt::Atomic(..)));
        let defers = has_other_checks && !writes_memory;
        if hoisted.is_empty() && !defers {
            return self.copy(r, stmt);
        }
        self.budget -= size(&range.body);
        let is_fixed = r.old.is_fixed(range.start) && r.old.is_fixed(range.end);
        let is_fast = Preheader::new(r, range, &induction).test(&hoisted, defers && !is_fixed);

        let passed = defers.then(|| r.b.var(Ty::Bool));
        let mut saved = vec![];
        if let Some(passed) = passed {
            r.b.set(passed, is_fast);
            saved.extend(assigned(&[&range.body]).into_iter().map(|var| (var, r.b.get(var))));
        }
        let mut own_labels = vec![range.label];
        walk(&range.body, &mut |stmt| own_labels.extend(stmt.label()));
        self.fast = Some(FastCopy { label: range.label, own_labels, hoisted, passed });
        let fast = self.nested(r, |pass, r| pass.copy(r, stmt));
        self.fast = None;

        let mut slow = self.nested(r, |pass, r| {
            saved.iter().for_each(|&(var, value)| r.b.set(var, value));
            pass.copy(r, stmt);
        });
        if let Some(Stmt::For(copy)) = slow.last_mut() {
            copy.unroll = Unroll::By(1);
        }
        let Some(passed) = passed else { return r.b.push(Stmt::If(is_fast, fast, slow)) };
        r.b.push(Stmt::If(is_fast, fast, vec![]));
        let passed = r.b.get(passed);
        r.b.push(Stmt::If(passed, vec![], slow));
    }
}

/// The conditions to hoist, and whether the checks have others.
///
/// A branch or a break may be what keeps an index in bounds, and then the test would always fail. So a check that an
/// iteration may skip is hoisted only if one that it cannot skip has the same index.
fn hoistable(kernel: &Kernel, range: &For, induction: &Induction) -> (Vec<Value>, bool) {
    let index_of = |condition: Value| match kernel[condition].op {
        Op::Binary(BinOp::Lt, index, len) if induction.is_invariant(len) && induction.is_affine(index) => {
            let ty = kernel[index].ty;
            (ty == ty.unsigned() && ty.bits() >= kernel[range.index].ty.bits()).then_some(index)
        }
        _ => None,
    };
    let mut hoisted = vec![];
    let mut has_others = false;
    let mut may_have_left = false;
    for outer in &range.body {
        let is_certain = is_check(outer) && !may_have_left;
        walk(std::slice::from_ref(outer), &mut |stmt| {
            may_have_left |= matches!(stmt, Stmt::Break(_));
            let Stmt::Check(ok, ..) = stmt else { return };
            for condition in conjuncts(kernel, *ok) {
                let is_hoisted = match index_of(condition) {
                    Some(index) => is_certain || hoisted.iter().any(|&other| index_of(other) == Some(index)),
                    None => is_certain && induction.is_invariant(condition),
                };
                has_others |= !is_hoisted;
                hoisted.extend(is_hoisted.then_some(condition));
            }
        });
    }
    (hoisted, has_others)
}

fn conjuncts(kernel: &Kernel, condition: Value) -> Vec<Value> {
    match kernel[condition].op {
        Op::Binary(BinOp::And, a, b) => [conjuncts(kernel, a), conjuncts(kernel, b)].concat(),
        _ => vec![condition],
    }
}

impl Preheader<'_, '_> {
    /// Whether all of `conditions` hold in every iteration. An empty loop may go either way.
    fn test(mut self, conditions: &[Value], mut must_be_short: bool) -> Value {
        let [start, end] = [self.range.start, self.range.end].map(|bound| self.first(bound));
        let b = &mut *self.r.b;
        let count = b.binary(BinOp::Sub, end, start);
        let count = b.bitcast(b.ty(count).unsigned(), count);
        let steps = b.with(BinOp::Sub, count, 1);
        let mut all_hold = b.bool(true);
        for &condition in conditions {
            let mut holds = self.first(condition);
            if let Op::Binary(BinOp::Lt, index, len) = self.r.old[condition].op
                && !self.induction.is_invariant(index)
            {
                let [first, len] = [index, len].map(|operand| self.first(operand));
                let stride = self.stride(index);
                // An index that moves and stays in bounds cannot take more steps than there are elements.
                must_be_short &= self.r.b.kernel.constant(stride).is_none_or(|stride| stride == 0);
                let stays = stays_below(self.r.b, first, stride, steps, len);
                holds = self.r.b.and(holds, stays);
            }
            all_hold = self.r.b.and(all_hold, holds);
        }
        if must_be_short {
            let is_short = self.r.b.with(BinOp::Lt, steps, MOST_BLIND_STEPS);
            all_hold = self.r.b.and(all_hold, is_short);
        }
        all_hold
    }
}

/// Whether an index that starts at `first`, below `len`, stays in `0..len` for `steps` steps of `stride`.
fn stays_below(b: &mut IrBuilder, first: Value, stride: Value, steps: Value, len: Value) -> Value {
    let ty = b.ty(first);
    let steps = b.convert(ty, steps);
    let descent = b.kernel.constant(stride).filter(|&bits| bits > ty.mask() / 2).map(u64::wrapping_neg);
    let step = descent.map_or(stride, |bits| b.constant(ty, bits));
    let distance = b.binary(BinOp::Mul, steps, step);
    let is_within = if descent.is_some() {
        b.le(distance, first)
    } else {
        let room = b.binary(BinOp::Sub, len, first);
        b.lt(distance, room)
    };
    if b.kernel.constant(step) == Some(1) {
        return is_within;
    }
    let overflow = b.binary(BinOp::MulHigh, steps, step);
    let is_exact = b.with(BinOp::Eq, overflow, 0);
    b.and(is_within, is_exact)
}
