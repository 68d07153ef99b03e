//! Finds what all threads of a workgroup do together, by rules no looser than WGSL's.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::*;
use crate::{Refusal, Result};

pub struct Uniformity {
    /// The loops that threads may enter or leave apart, and the checks that they may fail apart.
    divergent: FxHashSet<*const Stmt>,
    /// The first collective statement that threads may reach apart.
    violation: Option<Refusal>,
}

impl Uniformity {
    pub fn of(kernel: &Kernel) -> Self {
        let varies = |def: &Def| {
            matches!(
                def.op,
                Op::Builtin(Builtin::Index | Builtin::Position(_) | Builtin::Local | Builtin::SubgroupLane)
            )
        };
        let mut walker = Walker {
            kernel,
            values: kernel.values.iter().map(varies).collect(),
            state: State { stored: vec![false; kernel.vars.len() + kernel.memories.len()], apart: vec![] },
            cause: None,
            exits: FxHashMap::default(),
            found: Self { divergent: FxHashSet::default(), violation: None },
        };
        walker.body(&kernel.body);
        walker.found
    }

    /// For a loop or a check of the kernel that was analysed.
    pub fn is_uniform(&self, stmt: &Stmt) -> bool {
        !self.divergent.contains(&std::ptr::from_ref(stmt))
    }

    pub fn check(self) -> Result<()> {
        self.violation.map_or(Ok(()), Err)
    }
}

#[derive(Clone, PartialEq)]
struct State {
    /// Whether each variable, and then each private array, varies between threads.
    stored: Vec<bool>,
    /// The labels that some threads have broken to, each with the condition that sent them.
    apart: Vec<(Label, &'static Position)>,
}

impl State {
    fn join(&mut self, other: &Self) {
        self.stored.iter_mut().zip(&other.stored).for_each(|(varies, too)| *varies |= too);
        for entry in &other.apart {
            if self.apart.iter().all(|(label, _)| *label != entry.0) {
                self.apart.push(*entry);
            }
        }
    }
}

struct Walker<'a> {
    kernel: &'a Kernel,
    values: Vec<bool>,
    state: State,
    /// An enclosing condition that varies.
    cause: Option<&'static Position>,
    exits: FxHashMap<Label, State>,
    found: Uniformity,
}

impl Walker<'_> {
    fn divergence(&self) -> Option<&'static Position> {
        self.cause.or(self.state.apart.first().map(|(_, cause)| *cause))
    }

    fn body(&mut self, body: &[Stmt]) {
        body.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let kernel = self.kernel;
        let varying = kernel.uses(stmt).into_iter().find(|value| self.values[value.index()]);
        let (apart, array) = (self.divergence(), |access: &Access| kernel.vars.len() + access.memory.index());
        if let Some(cause) = apart.filter(|_| stmt.is_collective()) {
            self.found.violation.get_or_insert_with(|| violation(kernel, stmt, cause));
        }
        let varies = match stmt {
            Stmt::Get(_, var) => self.state.stored[var.index()],
            Stmt::Load(_, access) => kernel[access.memory].is_volatile() || self.state.stored[array(access)],
            Stmt::Atomic(..) | Stmt::Shuffle(..) | Stmt::Ballot(..) | Stmt::Faulted(_) | Stmt::Inline(_) => {
                true
            }
            // Nothing is taken to be uniform within a function, or to come out of one so.
            Stmt::Define(_) | Stmt::Call(_) => true,
            _ => false,
        };
        let varies = varies || varying.is_some() || (apart.is_some() && !matches!(stmt, Stmt::Let(_)));
        stmt.results().iter().for_each(|value| self.values[value.index()] |= varies);

        let outer = self.cause;
        if matches!(stmt, Stmt::If(..) | Stmt::For(_)) {
            self.cause = outer.or(varying.map(|value| kernel[value].position));
        }
        match stmt {
            Stmt::Set(var, _) => self.state.stored[var.index()] = varies,
            Stmt::Store(access, _) => self.state.stored[array(access)] |= varies,
            Stmt::Check(ok, ..) if apart.is_some() || self.values[ok.index()] => {
                self.found.divergent.insert(stmt);
            }
            Stmt::If(_, then, otherwise) => {
                let before = self.state.clone();
                self.body(then);
                let after = std::mem::replace(&mut self.state, before);
                self.body(otherwise);
                self.state.join(&after);
            }
            Stmt::Block(_, body) => self.body(body),
            Stmt::Define(function) => {
                self.cause = Some(function.position);
                self.body(&function.body);
            }
            Stmt::Loop(..) | Stmt::For(_) => self.repeat(stmt),
            Stmt::Break(label) => {
                let new = self.state.apart.iter().all(|(other, _)| other != label);
                self.state.apart.extend(apart.filter(|_| new).map(|cause| (*label, cause)));
                self.exits.entry(*label).or_insert_with(|| self.state.clone()).join(&self.state);
            }
            _ => {}
        }
        self.cause = outer;
        if let Some(label) = stmt.label() {
            self.exits.remove(&label).inspect(|exit| self.state.join(exit));
            self.state.apart.retain(|(other, _)| *other != label);
        }
    }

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
            let apart = self.divergence().is_some();
            stmt.results().iter().for_each(|index| self.values[index.index()] |= apart);
        }
        if self.divergence().is_some() {
            self.found.divergent.insert(stmt);
        }
    }
}

fn violation(kernel: &Kernel, stmt: &Stmt, cause: &Position) -> Refusal {
    let (what, position) = match stmt {
        Stmt::Barrier(position) => ("barrier", *position),
        Stmt::Together(position) => ("operation on fragments", *position),
        Stmt::LoadUniform(_, access) => ("broadcast", access.position),
        _ => ("subgroup operation", kernel[stmt.results()[0]].position),
    };
    let message = format!(
        "every thread of a workgroup must reach this {what} together, but that depends on a value that may differ \
         between threads, at {cause}: move it out of the branch or loop, or pass the value through `workgroup::broadcast`"
    );
    Refusal::new(position, message)
}
