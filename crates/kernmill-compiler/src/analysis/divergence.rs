//! How values and control flow differ between the *lanes* of a vector, which are neighbouring threads.
//!
//! ```text
//! v0 = Mul(Position1, width)     uniform
//! v1 = Add(v0, Position0)        strided by 1, so a load at v1 is one vector load
//! v2 = Min(v1, last)             likely strided by 1, which is tested at run time
//! v3 = load m0(v2)               scattered
//! if(v3 < 0)                     divergent
//!   set x0(1)                    blended, if the lanes that skip it may read x0 later
//! ```
//!
//! A lane is *active* if its thread would be running the current statement. The others *wait* at the start of an `else`,
//! or at the end of an enclosing statement. A shape describes only the active lanes.

use rustc_hash::FxHashSet;

use super::liveness::{LiveSet, Liveness, Storage};
use crate::ir::*;

/// How a value differs from lane to lane.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LaneShape {
    /// Each lane has this much more than the lane before, wrapping as its type does.
    Strided(i64),
    /// The same, as a guess.
    LikelyStrided(i64),
    Scattered,
}

use LaneShape::*;

impl LaneShape {
    pub const UNIFORM: Self = Strided(0);

    pub fn is_exact(self) -> bool {
        matches!(self, Strided(_))
    }

    pub fn stride(self) -> Option<i64> {
        if let Strided(stride) | LikelyStrided(stride) = self { Some(stride) } else { None }
    }

    fn as_guess(self) -> Self {
        self.stride().map_or(Scattered, LikelyStrided)
    }

    /// The shape of what has one of two shapes in each lane. A uniform bound seldom changes the other.
    fn either(self, other: Self) -> Self {
        match (self.stride(), other.stride()) {
            (Some(0), Some(stride)) | (Some(stride), Some(0)) => LikelyStrided(stride),
            (Some(stride), Some(same)) if stride == same => LikelyStrided(stride),
            _ => Scattered,
        }
    }

    /// The shape of a linear function of two integers, which has this type.
    fn linear(self, other: Self, ty: Ty, function: impl Fn(i64, i64) -> i64) -> Self {
        let (Some(a), Some(b)) = (self.stride(), other.stride()) else { return Scattered };
        let stride = if ty.bits() == 32 { (function(a, b) as i32).into() } else { function(a, b) };
        if self.is_exact() && other.is_exact() { Strided(stride) } else { LikelyStrided(stride) }
    }
}

/// For a kernel that has no functions.
pub struct Divergence {
    lanes: u32,
    values: Vec<LaneShape>,
    vars: Vec<LaneShape>,
    /// For each label: whether some lanes may leave its statement while others stay.
    is_divergent: Vec<bool>,
    /// The addresses of the statements that [blend](Self::blends).
    blending: FxHashSet<*const Stmt>,
    /// For each loop: the varying variables that it sets, and whose old values no lane needs when an iteration starts.
    pub stale_vars: IdMap<Label, Vec<Var>>,
}

impl Divergence {
    pub fn of(kernel: &Kernel, lanes: u32) -> Self {
        let of_global =
            |def: &Def| if lanes > 1 && counts_lanes(def.op) { Strided(1) } else { LaneShape::UNIFORM };
        let found = Self {
            lanes,
            values: kernel.values.iter().map(of_global).collect(),
            vars: vec![LaneShape::UNIFORM; kernel.vars.len()],
            is_divergent: vec![false; kernel.labels as usize],
            blending: FxHashSet::default(),
            stale_vars: IdMap::default(),
        };
        if lanes == 1 {
            return found;
        }
        let mut search = DivergenceSearch {
            kernel,
            liveness: &Liveness::of(kernel),
            found,
            enclosing: vec![],
            grew: true,
        };
        while std::mem::take(&mut search.grew) {
            search.body(&kernel.body, &LiveSet::default());
        }
        search.found
    }

    pub fn shape(&self, value: Value) -> LaneShape {
        self.values[value.index()]
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.shape(value) == LaneShape::UNIFORM
    }

    pub fn is_divergent(&self, label: Label) -> bool {
        self.is_divergent[label.index()]
    }

    /// Whether a write to a variable or a local array must leave the waiting lanes' values as they are.
    pub fn blends(&self, write: &Stmt) -> bool {
        self.blending.contains(&std::ptr::from_ref(write))
    }

    fn of_operation(&self, kernel: &Kernel, Def { ty, op, .. }: Def) -> LaneShape {
        use BinOp::*;
        let shape = |value| self.shape(value);
        match op {
            _ if op.operands().iter().all(|&operand| self.is_uniform(operand)) => LaneShape::UNIFORM,
            _ if !ty.is_integer() => Scattered,
            Op::Binary(op, a, b)
                if counts_lanes(kernel[a].op) && self.keeps_vectors_whole(op, kernel.constant(b)) =>
            {
                Strided(matches!(op, Rem | And).into())
            }
            Op::Binary(Add, a, b) => shape(a).linear(shape(b), ty, i64::wrapping_add),
            Op::Binary(Sub, a, b) => shape(a).linear(shape(b), ty, i64::wrapping_sub),
            Op::Binary(op @ (Mul | Shl), a, b) if let Some(bits) = kernel.constant(b) => {
                let factor = if op == Mul { bits as i64 } else { 1 << (bits & 63) };
                shape(a).linear(shape(b), ty, |stride, _| stride.wrapping_mul(factor))
            }
            Op::Binary(Mul, a, b) if [a, b].iter().all(|&factor| shape(factor).stride() == Some(0)) => {
                LikelyStrided(0)
            }
            Op::Binary(Div | Shr, a, b) if shape(a).stride().is_some() && self.is_uniform(b) => {
                LikelyStrided(0)
            }
            Op::Binary(Rem | And | Or | Xor | Min | Max, a, b) | Op::Select(_, a, b) => {
                shape(a).either(shape(b))
            }
            // A wider type would show where its operand wraps.
            Op::Unary(UnOp::Convert, a) if ty.bits() > kernel[a].ty.bits() && !counts_lanes(kernel[a].op) => {
                shape(a).as_guess()
            }
            Op::Unary(UnOp::Convert | UnOp::Bitcast, a) => {
                shape(a).linear(LaneShape::UNIFORM, ty, |stride, _| stride)
            }
            _ => Scattered,
        }
    }

    /// Whether an operation with this constant divides a count of lanes into runs that no vector straddles.
    fn keeps_vectors_whole(&self, op: BinOp, constant: Option<u64>) -> bool {
        let run = match (op, constant) {
            (BinOp::Div | BinOp::Rem, Some(divisor @ 1..)) => divisor,
            (BinOp::Shr, Some(by @ ..32)) => 1 << by,
            (BinOp::And, Some(low_bits)) if low_bits.wrapping_add(1).is_power_of_two() => low_bits + 1,
            _ => return false,
        };
        run.is_multiple_of(self.lanes.into())
    }
}

/// Whether it is a built-in that counts up through a vector's lanes, from a multiple of their number.
pub fn counts_lanes(op: Op) -> bool {
    matches!(op, Op::Builtin(Builtin::Index | Builtin::Position(0) | Builtin::Local | Builtin::SubgroupLane))
}

#[derive(PartialEq)]
enum Enclosing {
    Labelled(Label),
    DivergentBranch,
}

struct DivergenceSearch<'a> {
    kernel: &'a Kernel,
    liveness: &'a Liveness,
    found: Divergence,
    /// Outermost first.
    enclosing: Vec<Enclosing>,
    /// More has been found to vary, so the kernel must be walked again.
    grew: bool,
}

impl DivergenceSearch<'_> {
    /// `awaited` is what the lanes that wait outside `body` may read once they go on.
    fn body(&mut self, body: &[Stmt], awaited: &LiveSet) {
        for stmt in body {
            let shape = self.of_results(stmt);
            stmt.results().iter().for_each(|result| self.found.values[result.index()] = shape);
            match stmt {
                Stmt::Set(var, value) => self.set(stmt, *var, *value, awaited),
                Stmt::Store(access, _) if awaited.contains(Storage::Array(access.memory)) => {
                    self.found.blending.insert(stmt);
                }
                Stmt::If(condition, then, otherwise) if self.found.is_uniform(*condition) => {
                    self.body(then, awaited);
                    self.body(otherwise, awaited);
                }
                Stmt::If(_, then, otherwise) => {
                    let live = self.liveness.at_branch(stmt);
                    self.within(Enclosing::DivergentBranch, then, awaited, Some(&live.before_else));
                    self.within(
                        Enclosing::DivergentBranch,
                        otherwise,
                        awaited,
                        (!leaves(then)).then_some(&live.after),
                    );
                }
                Stmt::Break(label) => self.leave(*label),
                _ if let Some(label) = stmt.label() => self.labelled(stmt, label, awaited),
                _ => {}
            }
        }
    }

    fn of_results(&self, stmt: &Stmt) -> LaneShape {
        let found = &self.found;
        match stmt {
            Stmt::Let(value) => found.of_operation(self.kernel, self.kernel[*value]),
            Stmt::Get(_, var) => found.vars[var.index()],
            Stmt::For(range) => found.shape(range.start),
            Stmt::Load(_, access) | Stmt::LoadUniform(_, access) => {
                let is_own = self.kernel[access.memory].space == Space::Private;
                let is_uniform = !is_own && found.is_uniform(access.at) && found.is_uniform(access.guard);
                if is_uniform { LaneShape::UNIFORM } else { Scattered }
            }
            // A subgroup is made of whole vectors.
            Stmt::Shuffle(_, _, lane) if found.is_uniform(*lane) => LaneShape::UNIFORM,
            Stmt::Ballot(..) => LaneShape::UNIFORM,
            _ => Scattered,
        }
    }

    fn set(&mut self, stmt: &Stmt, var: Var, value: Value, awaited: &LiveSet) {
        let blends = awaited.contains(Storage::Var(var));
        if blends {
            self.found.blending.insert(stmt);
        }
        if blends || !self.found.is_uniform(value) {
            let before = self.found.vars[var.index()];
            let after = before.either(self.found.shape(value));
            self.found.vars[var.index()] = after;
            self.grew |= after != before;
        }
    }

    fn labelled(&mut self, stmt: &Stmt, label: Label, awaited: &LiveSet) {
        if matches!(stmt, Stmt::For(range) if !(self.found.is_uniform(range.start) && self.found.is_uniform(range.end)))
        {
            self.found.is_divergent[label.index()] = true;
        }
        let body = stmt.bodies().next().expect("a labelled statement has a body");
        let at_exit = self.found.is_divergent(label).then(|| &self.liveness.at_exit[label]);
        self.within(Enclosing::Labelled(label), body, awaited, at_exit);
        if stmt.is_loop() {
            let needed = [Some(awaited), at_exit, self.liveness.at_head.get(label)];
            let mut stale = assigned(&[body]);
            stale.retain(|&var| {
                self.found.vars[var.index()] != LaneShape::UNIFORM
                    && !needed.iter().flatten().any(|live| live.contains(Storage::Var(var)))
            });
            self.found.stale_vars.insert(label, stale);
        }
    }

    /// Walks a nested body. If it makes more lanes wait, they need what is `also_awaited`.
    fn within(
        &mut self,
        enclosing: Enclosing,
        body: &[Stmt],
        awaited: &LiveSet,
        also_awaited: Option<&LiveSet>,
    ) {
        let mut awaited = awaited.clone();
        also_awaited.into_iter().for_each(|more| _ = awaited.add_all(more));
        self.enclosing.push(enclosing);
        self.body(body, &awaited);
        self.enclosing.pop();
    }

    /// A break diverges if it would leave behind lanes that are waiting.
    fn leave(&mut self, label: Label) {
        let mut left =
            self.enclosing.iter().rev().take_while(|&enclosing| *enclosing != Enclosing::Labelled(label));
        let diverges = left.any(|enclosing| match *enclosing {
            Enclosing::Labelled(inner) => self.found.is_divergent(inner),
            Enclosing::DivergentBranch => true,
        });
        if diverges {
            self.grew |= !std::mem::replace(&mut self.found.is_divergent[label.index()], true);
        }
    }
}
