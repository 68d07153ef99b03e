//! Finds what all the threads of a workgroup do together, by rules no looser than WGSL's.
//!
//! A value is *uniform* if it is the same in every thread of a workgroup, and otherwise it *varies*. Control flow
//! *diverges* under a condition that varies, and a [collective](Stmt::is_collective) statement there is refused.
//!
//! ```text
//! v0: Bool = Lt(Group0, 4 U32)     uniform
//! if(v0)
//!   barrier()                      allowed
//! v1: Bool = Lt(Local, 4 U32)      varies
//! block l0()
//!   if(v1)
//!     break l0()
//!   barrier()                      refused, since some threads have left the block
//! barrier()                        allowed, since they meet again at its end
//! ```
//!
//! A [trial](Builtin::InTrial) calls a tile's closure on uniform arguments, to see whether its result depends on the thread.
//! It never runs, so there a load from a uniform address is uniform in any memory.

use rustc_hash::FxHashSet;

use crate::ir::*;
use crate::{Refusal, Result};

pub struct Uniformity {
    value_varies: Vec<bool>,
    /// The loops that threads may enter or leave apart, and the checks that they may fail apart, by their addresses.
    divergent: FxHashSet<*const Stmt>,
    /// The first collective statement that threads may reach apart.
    violation: Option<Refusal>,
}

impl Uniformity {
    pub fn of(kernel: &Kernel) -> Self {
        let varies = |def: &Def| matches!(def.op, Op::Builtin(builtin) if varies_in_workgroup(builtin));
        let holders = vec![false; kernel.vars.len() + kernel.memories.len()];
        let mut walk = UniformityWalk {
            kernel,
            value_varies: kernel.values.iter().map(varies).collect(),
            state: Divergence { holder_varies: holders, partial_exits: vec![] },
            varying_condition: None,
            is_in_trial: false,
            exits: IdMap::default(),
            found: Self { value_varies: vec![], divergent: FxHashSet::default(), violation: None },
        };
        walk.body(&kernel.body);
        Self { value_varies: walk.value_varies, ..walk.found }
    }

    pub fn varies(&self, value: Value) -> bool {
        self.value_varies[value.index()]
    }

    /// For a loop or a check of the very kernel that was analysed, and not of a clone.
    pub fn is_uniform(&self, stmt: &Stmt) -> bool {
        !self.divergent.contains(&std::ptr::from_ref(stmt))
    }

    /// Refuses a kernel whose threads may reach a collective statement apart.
    pub fn check(self) -> Result<()> {
        self.violation.map_or(Ok(()), Err)
    }
}

fn varies_in_workgroup(builtin: Builtin) -> bool {
    match builtin {
        Builtin::Index | Builtin::Position(_) | Builtin::Local => true,
        Builtin::SubgroupLane | Builtin::SubgroupIndex => true,
        Builtin::Group(_) | Builtin::SubgroupSize | Builtin::InTrial => false,
    }
}

/// How the threads may differ at one point of the kernel.
#[derive(Clone, PartialEq)]
struct Divergence {
    /// For each variable, and then each memory: whether what has been written to it varies.
    holder_varies: Vec<bool>,
    partial_exits: Vec<PartialExit>,
}

/// An enclosing statement that some threads have left while others go on.
#[derive(Clone, Copy, PartialEq)]
struct PartialExit {
    label: Label,
    /// The condition that parted them.
    cause: &'static Position,
}

impl Divergence {
    fn add_partial_exit(&mut self, exit: PartialExit) {
        if self.partial_exits.iter().all(|known| known.label != exit.label) {
            self.partial_exits.push(exit);
        }
    }

    /// Makes it hold for threads that arrive by another path too.
    fn join(&mut self, other: &Self) {
        self.holder_varies.iter_mut().zip(&other.holder_varies).for_each(|(varies, too)| *varies |= too);
        other.partial_exits.iter().for_each(|&exit| self.add_partial_exit(exit));
    }
}

struct UniformityWalk<'a> {
    kernel: &'a Kernel,
    value_varies: Vec<bool>,
    state: Divergence,
    /// The outermost enclosing condition that varies.
    varying_condition: Option<&'static Position>,
    is_in_trial: bool,
    /// The joined states of the breaks to each label so far.
    exits: IdMap<Label, Divergence>,
    found: Uniformity,
}

impl UniformityWalk<'_> {
    /// Why only some of the threads may be here, if that is so.
    fn cause_of_divergence(&self) -> Option<&'static Position> {
        self.varying_condition.or(self.state.partial_exits.first().map(|exit| exit.cause))
    }

    /// A memory's index in [`Divergence::holder_varies`].
    fn holder(&self, access: &Access) -> usize {
        self.kernel.vars.len() + access.memory.index()
    }

    fn body(&mut self, body: &[Stmt]) {
        body.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let kernel = self.kernel;
        let cause = self.cause_of_divergence();
        if let Some(cause) = cause.filter(|_| stmt.is_collective()) {
            let is_in_trial = self.is_in_trial;
            self.found.violation.get_or_insert_with(|| violation(kernel, stmt, cause, is_in_trial));
        }
        let varying_operand = kernel.uses(stmt).into_iter().find(|value| self.value_varies[value.index()]);
        // Arithmetic on uniform operands is uniform, however few threads do it.
        let varies = varying_operand.is_some()
            || self.varies_by_itself(stmt)
            || (cause.is_some() && !matches!(stmt, Stmt::Let(_)));
        stmt.results().iter().for_each(|value| self.value_varies[value.index()] |= varies);

        let outer_condition = self.varying_condition;
        if matches!(stmt, Stmt::If(..) | Stmt::For(_)) {
            self.varying_condition = outer_condition.or(varying_operand.map(|value| kernel[value].position));
        }
        match stmt {
            Stmt::Set(var, _) => self.state.holder_varies[var.index()] = varies,
            Stmt::Store(access, _) => {
                let holder = self.holder(access);
                self.state.holder_varies[holder] |= varies;
            }
            Stmt::Check(ok, ..) if cause.is_some() || self.value_varies[ok.index()] => {
                self.found.divergent.insert(stmt);
            }
            Stmt::If(condition, then, _) if kernel[*condition].op == Op::Builtin(Builtin::InTrial) => {
                self.trial(then);
            }
            Stmt::If(_, then, otherwise) => self.branch(then, otherwise),
            Stmt::Block(_, body) => self.body(body),
            Stmt::Loop { .. } | Stmt::For(_) => self.repeat(stmt),
            Stmt::Break(label) => self.leave(*label, cause),
            Stmt::Define(function) => {
                // Any of the threads may call it.
                self.varying_condition = Some(function.position);
                self.body(&function.body);
            }
            _ => {}
        }
        self.varying_condition = outer_condition;
        if let Some(label) = stmt.label() {
            self.reconverge(label);
        }
    }

    /// Whether a statement's results may vary even if its operands do not.
    fn varies_by_itself(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Get(_, var) => self.state.holder_varies[var.index()],
            Stmt::Load(_, access) if self.kernel[access.memory].is_volatile() => !self.is_in_trial,
            Stmt::Load(_, access) => self.state.holder_varies[self.holder(access)],
            Stmt::Atomic(..) | Stmt::Shuffle(..) | Stmt::Ballot(..) | Stmt::Faulted(_) | Stmt::Inline(_) => {
                true
            }
            // Values are not followed through calls, so parameters and results are taken to vary.
            Stmt::Define(_) | Stmt::Call(_) => true,
            Stmt::Let(_) | Stmt::For(_) | Stmt::LoadUniform(..) => false,
            // The rest have no results.
            Stmt::Set(..) | Stmt::Store(..) | Stmt::Return(_) | Stmt::Barrier(_) | Stmt::Together(_) => false,
            Stmt::If(..) | Stmt::Block(..) | Stmt::Loop { .. } | Stmt::Break(_) => false,
            Stmt::Check(..) | Stmt::Print(..) | Stmt::Reserve(..) => false,
        }
    }

    fn branch(&mut self, then: &[Stmt], otherwise: &[Stmt]) {
        let before = self.state.clone();
        self.body(then);
        let after_then = std::mem::replace(&mut self.state, before);
        self.body(otherwise);
        self.state.join(&after_then);
    }

    fn trial(&mut self, body: &[Stmt]) {
        let outer = std::mem::replace(&mut self.is_in_trial, true);
        self.branch(body, &[]);
        self.is_in_trial = outer;
    }

    /// Walks a loop's body until nothing more is found to vary.
    fn repeat(&mut self, stmt: &Stmt) {
        loop {
            let before = self.state.clone();
            stmt.bodies().for_each(|body| self.body(body));
            let after = std::mem::replace(&mut self.state, before.clone());
            self.state.join(&after);
            if self.state == before {
                break;
            }
            // Threads that leave early leave with different indices.
            let diverges = self.cause_of_divergence().is_some();
            stmt.results().iter().for_each(|index| self.value_varies[index.index()] |= diverges);
        }
        if self.cause_of_divergence().is_some() {
            self.found.divergent.insert(stmt);
        }
    }

    /// A break, which only some threads take if it has a `cause`.
    fn leave(&mut self, label: Label, cause: Option<&'static Position>) {
        if let Some(cause) = cause {
            self.state.add_partial_exit(PartialExit { label, cause });
        }
        self.exits.get_or_insert_with(label, || self.state.clone()).join(&self.state);
    }

    /// The threads that broke to `label` meet the others at the end of its statement.
    fn reconverge(&mut self, label: Label) {
        if let Some(mut exit) = self.exits.remove(label) {
            // The statements within this one have ended since the break, and have no exits left to join.
            exit.partial_exits.retain(|partial| self.exits.contains(partial.label));
            self.state.join(&exit);
        }
        self.state.partial_exits.retain(|exit| exit.label != label);
    }
}

fn violation(kernel: &Kernel, stmt: &Stmt, cause: &Position, is_in_trial: bool) -> Refusal {
    let (what, position) = match stmt {
        Stmt::Barrier(position) => ("barrier", *position),
        Stmt::Together(position) => ("operation on tiles", *position),
        Stmt::LoadUniform(_, access) => ("broadcast", access.position),
        shuffle_or_ballot => ("subgroup operation", kernel[shuffle_or_ballot.results()[0]].position),
    };
    if is_in_trial {
        let message = "any thread may run this closure on any element, but its result depends on which thread does: \
                       let it use only its arguments, memory, and values that are the same in the whole workgroup";
        return Refusal::new(position, message);
    }
    let message = format!(
        "every thread of a workgroup must reach this {what} together, but that depends on a value that may \
         differ between threads, at {cause}: move it out of the branch or loop, or pass the value through \
         `workgroup::broadcast`"
    );
    Refusal::new(position, message)
}
