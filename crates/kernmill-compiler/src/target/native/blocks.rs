//! Turns structured control flow into basic blocks, and variables into their parameters. A [`Selector`] does the rest.

use regalloc2::VReg;
use smallvec::SmallVec;

use super::code::{BlockId, Code, FlagTest, MachineInstruction, Terminator};
use crate::ir::*;
use crate::passes::vectorise::Vectorised;

/// The registers that hold a value. A vector of 64-bit numbers has two: one for each half of its lanes.
pub type Held = SmallVec<[VReg; 2]>;

/// Chooses one processor's instructions.
pub trait Selector {
    type Instruction: MachineInstruction;

    fn code(&mut self) -> &mut Code<Self::Instruction>;
    /// What a variable starts as.
    fn zero(&mut self, var: Var) -> Held;
    /// A value in the registers that suit this variable.
    fn held_for(&mut self, var: Var, value: Value) -> Held;
    fn define(&mut self, value: Value, held: Held);
    /// A test of a uniform `Bool`.
    fn test(&mut self, condition: Value) -> FlagTest<Self::Instruction>;
    /// Any statement that has nothing to do with control flow or variables.
    fn select(&mut self, stmt: &Stmt);
}

pub fn build(Vectorised { kernel, expected, .. }: &Vectorised, selector: &mut impl Selector) {
    let vars = kernel.var_ids().map(|var| selector.zero(var)).collect();
    let mut builder = BlockBuilder {
        kernel,
        expected,
        selector,
        vars: Some(vars),
        breaks: IdMap::default(),
        is_cold: false,
    };
    builder.body(&kernel.body);
    selector.code().remove_dead_code();
}

/// A block whose end leads to a place that has not been written yet, and what the variables hold there.
struct OpenEdge {
    block: BlockId,
    vars: Vec<Held>,
}

struct BlockBuilder<'a, S> {
    kernel: &'a Kernel,
    expected: &'a IdMap<Value, bool>,
    selector: &'a mut S,
    /// What each variable holds, unless nothing reaches this point.
    vars: Option<Vec<Held>>,
    breaks: IdMap<Label, Vec<OpenEdge>>,
    is_cold: bool,
}

impl<S: Selector> BlockBuilder<'_, S> {
    fn body(&mut self, body: &[Stmt]) {
        let outer = self.selector.code().open_scope();
        for stmt in body {
            let Some(vars) = &mut self.vars else { break };
            match stmt {
                Stmt::Get(value, var) => self.selector.define(*value, vars[var.index()].clone()),
                Stmt::Set(var, value) => vars[var.index()] = self.selector.held_for(*var, *value),
                Stmt::If(condition, then, otherwise) => match self.kernel.constant(*condition) {
                    Some(truth) => self.body(if truth == 1 { then } else { otherwise }),
                    None => self.branch(*condition, [then, otherwise]),
                },
                Stmt::Block(label, body) => {
                    self.body(body);
                    self.break_to(*label);
                }
                Stmt::Loop { body, .. } => self.repeat(body),
                Stmt::Break(label) => self.break_to(*label),
                _ => self.selector.select(stmt),
            }
            if let Some(edges) = stmt.label().and_then(|label| self.breaks.remove(label)) {
                self.join(edges);
            }
        }
        self.selector.code().close_scope(outer);
    }

    fn leave_block(&mut self) -> Option<OpenEdge> {
        Some(OpenEdge { vars: self.vars.take()?, block: self.selector.code().current() })
    }

    fn break_to(&mut self, label: Label) {
        let edge = self.leave_block();
        self.breaks.get_or_insert_with(label, Vec::new).extend(edge);
    }

    fn branch(&mut self, condition: Value, sides: [&Body; 2]) {
        let test = self.selector.test(condition);
        let OpenEdge { block, vars } = self.leave_block().expect("the branch is reached");
        let was_cold = self.is_cold;
        let mut edges = vec![];
        let targets = [(sides[0], true), (sides[1], false)].map(|(side, truth)| {
            self.is_cold = was_cold || self.expected.get(condition) == Some(&!truth);
            let target = self.start_block();
            self.vars = Some(vars.clone());
            self.body(side);
            edges.extend(self.leave_block());
            target
        });
        self.is_cold = was_cold;
        self.selector.code().blocks[block].terminator = Terminator::Branch { test, targets };
        self.join(edges);
    }

    fn start_block(&mut self) -> BlockId {
        let code = self.selector.code();
        let block = code.block(self.is_cold);
        code.start(block);
        block
    }

    /// Goes on from where these edges meet. A variable that differs between them becomes a parameter.
    fn join(&mut self, edges: Vec<OpenEdge>) {
        let Some(first) = edges.first() else { return };
        let differs =
            |var: &Var| edges[1..].iter().any(|edge| edge.vars[var.index()] != first.vars[var.index()]);
        let differing = Vec::from_iter(self.kernel.var_ids().filter(differs));
        let target = self.start_with_parameters(first.vars.clone(), &differing);
        edges.iter().for_each(|edge| self.jump(edge, target, &differing));
    }

    fn start_with_parameters(&mut self, mut vars: Vec<Held>, passed: &[Var]) -> BlockId {
        let block = self.start_block();
        for var in passed {
            for register in &mut vars[var.index()] {
                *register = self.selector.code().parameter(block, register.class());
            }
        }
        self.vars = Some(vars);
        block
    }

    fn jump(&mut self, edge: &OpenEdge, target: BlockId, passed: &[Var]) {
        let arguments = passed.iter().flat_map(|var| &edge.vars[var.index()]).copied().collect();
        self.selector.code().blocks[edge.block].terminator = Terminator::Jump { target, arguments };
    }

    fn repeat(&mut self, body: &Body) {
        let carried = assigned(&[body]);
        let entry = self.leave_block().expect("the loop is reached");
        self.selector.code().enter_loop();
        let header = self.start_with_parameters(entry.vars.clone(), &carried);
        self.jump(&entry, header, &carried);
        self.body(body);
        if let Some(back) = self.leave_block() {
            self.jump(&back, header, &carried);
        }
        self.selector.code().leave_loop();
    }
}
