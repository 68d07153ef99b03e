//! Machine instructions on virtual registers, in basic blocks and SSA form, for any processor.
//!
//! Three optimisations happen as it is written. An operation that has been done already is not done again, one that is the
//! same in each iteration goes before its loop, and whatever nothing uses is dropped at the end. So a selector can ask for a
//! constant or a broadcast wherever it needs one.

use std::hash::Hash;

use regalloc2::{PReg, RegClass, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub const GENERAL: RegClass = RegClass::Int;
pub const VECTOR: RegClass = RegClass::Vector;
/// The allocator has three classes, and floats are kept in vector registers.
pub const MASK: RegClass = RegClass::Float;

/// A register as an instruction names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Register {
    Virtual(VReg),
    /// The one that its [`Operation`] defines.
    Result,
    /// One of the processor's own, by its number.
    Fixed(u8),
}

pub trait MachineInstruction: Copy + Eq + Hash {
    /// Calls `visit` with each virtual register, and whether the instruction could take it from a spill slot.
    fn for_each_input(&self, visit: &mut dyn FnMut(VReg, bool));
}

/// Which register an operation's result may have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Placement {
    /// It is written after every input has been read.
    Anywhere,
    /// It is written earlier, and so can share no input's register.
    Apart,
    /// It starts as a copy of this one, as in an instruction that has only two operands.
    Over(VReg),
}

/// The registers that an operation destroys, beside those that are kept for scratch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Clobbers {
    Nothing,
    One(PReg),
    /// It lets the workgroup's other vectors run. It has no instructions of its own.
    Suspends,
}

/// A few instructions that stay together, and define at most one register.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Operation<I> {
    pub instructions: SmallVec<[I; 1]>,
    pub placement: Placement,
    pub clobbers: Clobbers,
}

impl<I: MachineInstruction> Operation<I> {
    pub fn of(instructions: &[I]) -> Self {
        Self {
            instructions: instructions.into(),
            placement: Placement::Anywhere,
            clobbers: Clobbers::Nothing,
        }
    }

    pub fn placed(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    pub fn for_each_input(&self, visit: &mut dyn FnMut(VReg, bool)) {
        if let Placement::Over(first) = self.placement {
            visit(first, false);
        }
        self.instructions.iter().for_each(|instruction| instruction.for_each_input(visit));
    }
}

pub struct MachineStatement<I> {
    pub operation: Operation<I>,
    pub result: Option<VReg>,
    /// It stays even if nothing uses its result.
    has_effect: bool,
}

/// An instruction that sets the processor's flags, and the processor's code for a condition on them.
#[derive(Clone, Copy)]
pub struct FlagTest<I> {
    pub instruction: I,
    pub condition: u8,
}

/// An index into [`Code::blocks`].
pub type BlockId = usize;

pub enum Terminator<I> {
    Jump {
        target: BlockId,
        arguments: Vec<VReg>,
    },
    /// To the first target if the test passes. Nothing else leads to either.
    Branch {
        test: FlagTest<I>,
        targets: [BlockId; 2],
    },
    Return,
}

pub struct BasicBlock<I> {
    pub parameters: Vec<VReg>,
    pub statements: Vec<MachineStatement<I>>,
    pub terminator: Terminator<I>,
    /// It hardly ever runs.
    pub is_cold: bool,
}

/// A stretch of code in which what is computed at its start is still at hand.
#[derive(Clone, Copy)]
pub struct ScopeId(usize);

/// Where the operations go that are moved out of a loop.
#[derive(Clone, Copy)]
struct LoopPreheader {
    block: BlockId,
    scope: ScopeId,
}

pub struct Code<I> {
    pub blocks: Vec<BasicBlock<I>>,
    /// The blocks in the order of the source.
    pub order: Vec<BlockId>,
    /// For each virtual register: how many loops enclose its definition.
    depths: Vec<usize>,
    /// Those of the enclosing loops, outermost first.
    preheaders: Vec<LoopPreheader>,
    computed: FxHashMap<Operation<I>, (VReg, ScopeId)>,
    scope: ScopeId,
    /// For each scope so far.
    is_open: Vec<bool>,
}

impl<I: MachineInstruction> Code<I> {
    pub fn new() -> Self {
        let mut code = Self {
            blocks: vec![],
            order: vec![],
            depths: vec![],
            preheaders: vec![],
            computed: FxHashMap::default(),
            scope: ScopeId(0),
            is_open: vec![true],
        };
        let entry = code.block(false);
        code.start(entry);
        code
    }

    pub fn register_count(&self) -> usize {
        self.depths.len()
    }

    /// A block that has no place in the order yet.
    pub fn block(&mut self, is_cold: bool) -> BlockId {
        self.blocks.push(BasicBlock {
            parameters: vec![],
            statements: vec![],
            terminator: Terminator::Return,
            is_cold,
        });
        self.blocks.len() - 1
    }

    /// What is written next goes into this block.
    pub fn start(&mut self, block: BlockId) {
        self.order.push(block);
    }

    pub fn current(&self) -> BlockId {
        self.order[self.order.len() - 1]
    }

    pub fn parameter(&mut self, block: BlockId, class: RegClass) -> VReg {
        let register = self.register(class, self.preheaders.len());
        *self.blocks[block].parameters.push_mut(register)
    }

    /// Opens a scope, and gives the one to go back to.
    pub fn open_scope(&mut self) -> ScopeId {
        self.is_open.push(true);
        std::mem::replace(&mut self.scope, ScopeId(self.is_open.len() - 1))
    }

    pub fn close_scope(&mut self, outer: ScopeId) {
        self.is_open[self.scope.0] = false;
        self.scope = outer;
    }

    /// The current block is the last before a loop.
    pub fn enter_loop(&mut self) {
        self.preheaders.push(LoopPreheader { block: self.current(), scope: self.scope });
    }

    pub fn leave_loop(&mut self) {
        self.preheaders.pop();
    }

    /// The result of an operation that depends only on its inputs, and is safe to do anywhere.
    pub fn compute(&mut self, class: RegClass, operation: Operation<I>) -> VReg {
        if let Some(&(known, scope)) = self.computed.get(&operation)
            && self.is_open[scope.0]
        {
            return known;
        }
        let mut depth = if self.blocks[self.current()].is_cold { self.preheaders.len() } else { 0 };
        operation.for_each_input(&mut |input, _| depth = depth.max(self.depths[input.vreg()]));
        let depth = depth.min(self.preheaders.len());
        let here = LoopPreheader { block: self.current(), scope: self.scope };
        let LoopPreheader { block, scope } = self.preheaders.get(depth).copied().unwrap_or(here);
        let result = self.register(class, depth);
        self.computed.insert(operation.clone(), (result, scope));
        self.blocks[block].statements.push(MachineStatement {
            operation,
            result: Some(result),
            has_effect: false,
        });
        result
    }

    /// The result of an operation that reads or writes memory, and so stays where it is.
    pub fn fetch(&mut self, class: RegClass, operation: Operation<I>) -> VReg {
        let result = self.register(class, self.preheaders.len());
        self.push_effect(operation, Some(result));
        result
    }

    pub fn perform(&mut self, operation: Operation<I>) {
        self.push_effect(operation, None);
    }

    fn push_effect(&mut self, operation: Operation<I>, result: Option<VReg>) {
        let block = self.current();
        self.blocks[block].statements.push(MachineStatement { operation, result, has_effect: true });
    }

    fn register(&mut self, class: RegClass, depth: usize) -> VReg {
        self.depths.push(depth);
        VReg::new(self.depths.len() - 1, class)
    }

    /// Drops the operations and the parameters whose registers are not needed.
    pub fn remove_dead_code(&mut self) {
        let is_needed = self.needed_registers();
        let keeps = Vec::from_iter(
            self.blocks
                .iter()
                .map(|block| Vec::from_iter(block.parameters.iter().map(|own| is_needed[own.vreg()]))),
        );
        for block in &mut self.blocks {
            block.parameters.retain(|parameter| is_needed[parameter.vreg()]);
            block.statements.retain(|statement| {
                statement.has_effect || statement.result.is_some_and(|result| is_needed[result.vreg()])
            });
            if let Terminator::Jump { target, arguments } = &mut block.terminator {
                let mut keeps = keeps[*target].iter();
                arguments.retain(|_| keeps.next() == Some(&true));
            }
        }
    }

    fn needed_registers(&self) -> Vec<bool> {
        let mut sources = vec![SmallVec::<[VReg; 4]>::new(); self.register_count()];
        let mut pending = vec![];
        for block in &self.blocks {
            for MachineStatement { operation, result, has_effect } in &block.statements {
                operation.for_each_input(&mut |input, _| match result.filter(|_| !has_effect) {
                    Some(result) => sources[result.vreg()].push(input),
                    None => pending.push(input),
                });
            }
            match &block.terminator {
                Terminator::Jump { target, arguments } => {
                    let parameters = self.blocks[*target].parameters.iter();
                    parameters
                        .zip(arguments)
                        .for_each(|(parameter, &argument)| sources[parameter.vreg()].push(argument));
                }
                Terminator::Branch { test, .. } => {
                    test.instruction.for_each_input(&mut |input, _| pending.push(input))
                }
                Terminator::Return => {}
            }
        }
        let mut is_needed = vec![false; self.register_count()];
        while let Some(register) = pending.pop() {
            if !std::mem::replace(&mut is_needed[register.vreg()], true) {
                pending.extend_from_slice(&sources[register.vreg()]);
            }
        }
        is_needed
    }
}
