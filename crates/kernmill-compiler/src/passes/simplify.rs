//! One forward walk that carries variables' values to their reads, settles branches, turns small
//! branches into selects and unrolls loops. The builder folds and shares what that exposes.

use rustc_hash::FxHashMap;

use crate::ir::*;
use crate::sorting::sort;

/// How far a loop is unrolled: in turns, and in statements written.
#[derive(Clone, Copy)]
struct Budget {
    turns: usize,
    work: usize,
}

const UNASKED: Budget = Budget { turns: 32, work: 1200 };
const ASKED: Budget = Budget { turns: 4096, work: 200_000 };
/// Both sides of a branch are computed if together they have no more operations than this.
const SPECULATED: usize = 8;

/// Each variable's value, where it is known.
type Known = Vec<Option<Value>>;

#[derive(Default)]
pub struct Simplify {
    known: Known,
    /// What is known at the breaks to each label so far.
    exits: FxHashMap<Label, Known>,
    /// Earlier loads from read-only memory.
    loads: FxHashMap<(MemoryId, Value, Value, u8, Ty), Value>,
    /// Conditions already checked, each with a value that leaves scope when the check does.
    checked: FxHashMap<Value, Value>,
    /// The variables that some function assigns to.
    clobbered: Vec<Var>,
    /// Small branches may become selects.
    selects: bool,
    /// Inside a branch that is becoming a select, where `Set` only changes `known`.
    speculating: bool,
    work: usize,
}

impl Pass for Simplify {
    fn kernel(&mut self, r: &mut Rewriter) {
        self.known = r.old.vars.iter().map(|&ty| Some(r.b.constant(ty, 0))).collect();
        self.inline(r, &r.old.body);
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        self.work += 1;
        match stmt {
            Stmt::Get(value, var) => {
                let current = self.get(r, *var);
                r.define(*value, current);
            }
            Stmt::Set(var, value) => {
                let value = self.value(r, *value);
                self.set(r, *var, value);
            }
            Stmt::Load(values, access) if values.len() == 1 => {
                let loaded = self.load(r, r.old[values[0]].ty, access);
                r.define(values[0], loaded);
            }
            Stmt::Store(access, _) if self.truth(r, access.guard) == Some(false) => {}
            Stmt::Check(ok, ..) => {
                let ok = self.value(r, *ok);
                // A second check of one condition can never be a thread's first fault.
                let repeated = self.checked.get(&ok).is_some_and(|&token| r.b.in_scope(token));
                if r.b.kernel.constant(ok) != Some(1) && !repeated {
                    self.checked.insert(ok, r.b.result(Ty::Bool));
                    self.copy(r, stmt);
                }
            }
            Stmt::If(condition, then, otherwise) => self.branch(r, *condition, [then, otherwise]),
            Stmt::Block(label, body) => {
                let (mark, label) = (r.b.begin(), r.label(*label));
                self.inline(r, body);
                self.close_block(r, mark, label);
            }
            Stmt::Loop(..) | Stmt::For(_) => {
                if !self.unroll(r, stmt) {
                    self.keep_loop(r, stmt);
                }
            }
            Stmt::Define(function) => {
                let nothing = vec![None; self.known.len()];
                let outside = std::mem::replace(&mut self.known, nothing);
                self.copy(r, stmt);
                self.known = outside;
                self.clobbered.extend(assigned([&function.body]));
            }
            Stmt::Call(_) => {
                self.forget_clobbered();
                self.copy(r, stmt);
            }
            Stmt::Break(label) => {
                let exit = self.exits.entry(r.labels[label.index()]).or_insert_with(|| self.known.clone());
                agree(exit, &self.known);
                self.copy(r, stmt);
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl Simplify {
    pub fn new(selects: bool) -> Self {
        Self { selects, ..Self::default() }
    }

    fn forget_clobbered(&mut self) {
        self.clobbered.iter().for_each(|var| self.known[var.index()] = None);
    }

    fn truth(&mut self, r: &mut Rewriter, condition: Value) -> Option<bool> {
        let condition = self.value(r, condition);
        r.b.kernel.constant(condition).map(|bits| bits == 1)
    }

    fn get(&mut self, r: &mut Rewriter, var: Var) -> Value {
        let known = &mut self.known[var.index()];
        *known.insert(known.filter(|&value| r.b.in_scope(value)).unwrap_or_else(|| r.b.get(var)))
    }

    fn set(&mut self, r: &mut Rewriter, var: Var, value: Value) {
        if self.known[var.index()].replace(value) != Some(value) && !self.speculating {
            r.b.set(var, value);
        }
    }

    fn load(&mut self, r: &mut Rewriter, ty: Ty, old: &Access) -> Value {
        let access = self.access(r, old);
        let memory = &r.old[old.memory];
        if r.b.kernel.constant(access.guard) == Some(0) {
            return r.b.constant(ty, 0);
        }
        if let (Space::Table(table), Some(at)) = (&memory.space, r.b.kernel.constant(access.at)) {
            let entry = r.b.constant(ty, table.get(at as usize).copied().unwrap_or(0));
            return r.b.select_or(access.guard, entry, 0);
        }
        if !memory.is_read_only() {
            return r.b.load(ty, access);
        }
        let key = (access.memory, access.at, access.guard, access.size, ty);
        let earlier = self.loads.get(&key).copied().filter(|&value| r.b.in_scope(value));
        let value = earlier.unwrap_or_else(|| r.b.load(ty, access));
        self.loads.insert(key, value);
        value
    }

    fn branch(&mut self, r: &mut Rewriter, old: Value, sides: [&Body; 2]) {
        if let Some(truth) = self.truth(r, old) {
            return self.inline(r, sides[usize::from(!truth)]);
        }
        if let Op::Unary(UnOp::Not, opposite) = r.old[old].op {
            return self.branch(r, opposite, [sides[1], sides[0]]);
        }
        let condition = self.value(r, old);
        if self.selects && sides.iter().map(|side| cost(r.old, side)).sum::<usize>() <= SPECULATED
            || self.speculating
        {
            return self.speculate(r, condition, sides);
        }
        let before = self.known.clone();
        let [(then, after_then), (otherwise, after_otherwise)] = [true, false].map(|truth| {
            let mark = r.b.begin();
            r.b.assume(condition, truth);
            self.inline(r, sides[usize::from(!truth)]);
            (r.b.end(mark), std::mem::replace(&mut self.known, before.clone()))
        });
        self.known = after_then;
        match (leaves(&then), leaves(&otherwise)) {
            (true, false) => {
                self.known = after_otherwise;
                r.b.assume(condition, false);
            }
            (false, true) => r.b.assume(condition, true),
            _ => agree(&mut self.known, &after_otherwise),
        }
        r.b.push(Stmt::If(condition, then, otherwise));
    }

    fn speculate(&mut self, r: &mut Rewriter, condition: Value, sides: [&Body; 2]) {
        let vars = assigned(sides);
        let before: Vec<_> = vars.iter().map(|&var| self.get(r, var)).collect();
        let outer = std::mem::replace(&mut self.speculating, true);
        let [then, otherwise] = sides.map(|side| {
            self.inline(r, side);
            let after = vars
                .iter()
                .zip(&before)
                .map(|(var, &old)| self.known[var.index()].replace(old).unwrap_or(old));
            after.collect::<Vec<_>>()
        });
        self.speculating = outer;
        for (k, &var) in vars.iter().enumerate() {
            let value = r.b.select(condition, then[k], otherwise[k]);
            self.set(r, var, value);
        }
    }

    /// Wraps what was written since `mark` in a block, if anything breaks out of it.
    fn close_block(&mut self, r: &mut Rewriter, mark: Mark, label: Label) {
        let Some(mut known) = self.exits.remove(&label) else { return };
        if !r.b.has_left() {
            agree(&mut known, &self.known);
        }
        self.known = known;
        let body = r.b.end(mark);
        r.b.push(Stmt::Block(label, body));
    }

    fn keep_loop(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        assigned(stmt.bodies()).iter().for_each(|var| self.known[var.index()] = None);
        self.forget_clobbered();
        let invariant = self.known.clone();
        let bounds = if let Stmt::For(range) = stmt { Some([range.index, range.end]) } else { None };
        self.copy_loop(r, stmt, |pass, r, label, body| {
            if let Some(bounds) = bounds {
                let [index, end] = bounds.map(|value| pass.value(r, value));
                let inside = r.b.lt(index, end);
                r.b.assume(inside, true);
            }
            pass.inline(r, body);
            pass.exits.remove(&label);
        });
        self.known = invariant;
    }

    /// Writes turn after turn, and takes it all back unless the loop ends within the budget.
    fn unroll(&mut self, r: &mut Rewriter, stmt: &Stmt) -> bool {
        let (label, body, asked, range) = match stmt {
            Stmt::Loop(label, body, asked) => (*label, body, *asked, None),
            Stmt::For(range) => {
                let ends = [range.start, range.end].map(|end| self.value(r, end));
                let ty = r.old[range.index].ty;
                let [Some(start), Some(end)] = ends.map(|end| r.b.kernel.constant(end)) else { return false };
                (
                    range.label,
                    &range.body,
                    range.unroll,
                    Some((range.index, ty.integer(start)..ty.integer(end))),
                )
            }
            _ => return false,
        };
        // Unrolling may let an array live in registers, which is worth more code.
        let indexes_array =
            |stmt: &Stmt| stmt.access().is_some_and(|access| r.old[access.memory].space == Space::Private);
        let budget = match asked {
            true => ASKED,
            // A call is short, but stands for much code if the driver inlines it.
            false if !count_calls(body).is_empty() => return false,
            false if contains(body, &indexes_array) => {
                Budget { turns: 2 * UNASKED.turns, work: 4 * UNASKED.work }
            }
            false => UNASKED,
        };
        if range.as_ref().is_some_and(|(_, range)| range.end - range.start > budget.turns as i128) {
            return false;
        }

        let (mark, label) = (r.b.begin(), r.label(label));
        let (known, exits, start) = (self.known.clone(), self.exits.clone(), self.work);
        for turn in 0..=budget.turns {
            let position =
                range.as_ref().map(|(index, range)| (*index, range.start + turn as i128, range.end));
            if r.b.has_left() || position.is_some_and(|(_, at, end)| at >= end) {
                self.close_block(r, mark, label);
                return true;
            }
            // A `loop` that may or may not have ended here is not counting.
            if self.work - start > budget.work || (range.is_none() && self.exits.contains_key(&label)) {
                break;
            }
            if let Some((index, at, _)) = position {
                let at = r.b.constant(r.old[index].ty, at as u64);
                r.define(index, at);
            }
            self.inline(r, body);
        }
        r.b.end(mark);
        (self.known, self.exits) = (known, exits);
        false
    }
}

fn agree(known: &mut Known, other: &Known) {
    known.iter_mut().zip(other).filter(|(a, b)| *a != *b).for_each(|(value, _)| *value = None);
}

fn assigned<'a>(bodies: impl IntoIterator<Item = &'a Body>) -> Vec<Var> {
    let mut vars = vec![];
    for body in bodies {
        walk(body, &mut |stmt| vars.extend(if let Stmt::Set(var, _) = stmt { Some(*var) } else { None }));
    }
    sort(&mut vars);
    vars.dedup();
    vars
}

/// What it costs to run `body` whether or not it is wanted.
fn cost(kernel: &Kernel, body: &Body) -> usize {
    const FORBIDDEN: usize = SPECULATED + 1;
    let mut total = 0;
    for stmt in body {
        total += match stmt {
            Stmt::Get(..) | Stmt::Set(..) => 0,
            // A divisor may be safe only inside its branch.
            Stmt::Let(value) => match kernel[*value].op {
                Op::Binary(BinOp::Div | BinOp::Rem, ..) | Op::Unary(UnOp::Sqrt, _) | Op::Math(..) => {
                    FORBIDDEN
                }
                Op::Unary(UnOp::FastMath, _) => 0,
                // It becomes nothing once a `usize` is narrowed.
                Op::Unary(UnOp::Convert, a)
                    if kernel[a].ty.is_integer() && kernel[*value].ty.is_integer() =>
                {
                    0
                }
                _ => 1,
            },
            Stmt::If(_, then, otherwise) => 1 + cost(kernel, then) + cost(kernel, otherwise),
            _ => FORBIDDEN,
        };
        if total >= FORBIDDEN {
            break;
        }
    }
    total
}
