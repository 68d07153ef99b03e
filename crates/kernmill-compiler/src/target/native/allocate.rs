//! Register allocation, by the `regalloc2` crate.

use regalloc2::{
    Allocation, Block, Edit, Function, Inst, InstOrEdit, InstRange, MachineEnv, Operand, OperandConstraint,
    OperandKind, OperandPos, Output, PRegSet, RegAllocError, RegClass, RegallocOptions, VReg,
};
use smallvec::SmallVec;

use super::code::{BlockId, Clobbers, Code, MachineInstruction, Operation, Placement, Terminator, VECTOR};

/// The unit in which spill slots are numbered.
pub const SLOT_BYTES: usize = 8;

/// What to emit next in a block.
pub enum Allocated<'a, I> {
    /// Between registers, or between one and a spill slot.
    Move {
        from: Allocation,
        to: Allocation,
    },
    Operation {
        operation: &'a Operation<I>,
        result: Option<VReg>,
        places: OperandPlaces<'a>,
    },
    Terminator {
        terminator: &'a Terminator<I>,
        places: OperandPlaces<'a>,
    },
}

/// Where the registers of one operation lie.
#[derive(Clone, Copy)]
pub struct OperandPlaces<'a> {
    operands: &'a [Operand],
    allocations: &'a [Allocation],
}

impl OperandPlaces<'_> {
    pub fn of(self, register: VReg) -> Allocation {
        let position = self.operands.iter().position(|operand| operand.vreg() == register);
        self.allocations[position.expect("the operation names the register")]
    }
}

pub struct AllocatedCode<'a, I> {
    graph: FlowGraph<'a, I>,
    output: Output,
}

impl<'a, I: MachineInstruction> AllocatedCode<'a, I> {
    /// It fails only for code that is far too large.
    pub fn new(
        code: &'a Code<I>,
        registers: &MachineEnv,
        vector_bytes: usize,
    ) -> Result<Self, RegAllocError> {
        let graph = FlowGraph::new(code, registers.into(), vector_bytes);
        let options = RegallocOptions { validate_ssa: cfg!(debug_assertions), ..Default::default() };
        Ok(Self { output: regalloc2::run(&graph, registers, &options)?, graph })
    }

    pub fn spill_bytes(&self) -> usize {
        self.output.num_spillslots * SLOT_BYTES
    }

    pub fn contents(&self, id: BlockId) -> impl Iterator<Item = Allocated<'_, I>> {
        let block = self.graph.numbers[id];
        let own = &self.graph.code.blocks[id];
        let first = self.graph.block_insns(block).first().index();
        self.output.block_insts_and_edits(&self.graph, block).map(move |item| match item {
            InstOrEdit::Edit(&Edit::Move { from, to }) => Allocated::Move { from, to },
            InstOrEdit::Inst(inst) => {
                let places = OperandPlaces {
                    operands: self.graph.inst_operands(inst),
                    allocations: self.output.inst_allocs(inst),
                };
                match own.statements.get(inst.index() - first) {
                    Some(statement) => Allocated::Operation {
                        operation: &statement.operation,
                        result: statement.result,
                        places,
                    },
                    None => Allocated::Terminator { terminator: &own.terminator, places },
                }
            }
        })
    }
}

/// The code as the allocator sees it, with blocks and instructions numbered in order.
struct FlowGraph<'a, I> {
    code: &'a Code<I>,
    /// For each [`BlockId`].
    numbers: Vec<Block>,
    blocks: Vec<GraphBlock>,
    instructions: Vec<GraphInstruction>,
    vector_bytes: usize,
}

struct GraphBlock {
    instructions: InstRange,
    successors: SmallVec<[Block; 2]>,
    predecessors: SmallVec<[Block; 2]>,
}

#[derive(Default)]
struct GraphInstruction {
    operands: SmallVec<[Operand; 4]>,
    clobbers: PRegSet,
    is_branch: bool,
    is_return: bool,
}

impl GraphInstruction {
    fn of<I: MachineInstruction>(
        operation: &Operation<I>,
        result: Option<VReg>,
        all_registers: PRegSet,
    ) -> Self {
        // An input must outlast what is clobbered.
        let is_late = operation.placement == Placement::Apart || operation.clobbers != Clobbers::Nothing;
        let position = if is_late { OperandPos::Late } else { OperandPos::Early };
        let mut operands = SmallVec::<[Operand; 4]>::new();
        operation.for_each_input(&mut |input, may_be_spilled| {
            let constraint = if may_be_spilled { OperandConstraint::Any } else { OperandConstraint::Reg };
            let operand = Operand::new(input, constraint, OperandKind::Use, position);
            match operands.iter_mut().find(|known| known.vreg() == input) {
                Some(known) if !may_be_spilled => *known = operand,
                Some(_) => {}
                None => operands.push(operand),
            }
        });
        operands.extend(result.map(|result| match operation.placement {
            Placement::Anywhere | Placement::Apart => Operand::reg_def(result),
            Placement::Over(_) => Operand::reg_reuse_def(result, 0),
        }));
        let clobbers = match operation.clobbers {
            Clobbers::Nothing => PRegSet::empty(),
            Clobbers::One(register) => PRegSet::empty().with(register),
            Clobbers::Suspends => all_registers,
        };
        Self { operands, clobbers, ..Self::default() }
    }
}

impl<'a, I: MachineInstruction> FlowGraph<'a, I> {
    fn new(code: &'a Code<I>, all_registers: PRegSet, vector_bytes: usize) -> Self {
        let mut numbers = vec![Block::invalid(); code.blocks.len()];
        code.order.iter().enumerate().for_each(|(number, &id)| numbers[id] = Block::new(number));
        let mut instructions = vec![];
        let mut blocks = Vec::from_iter(code.order.iter().map(|&id| {
            let first = Inst::new(instructions.len());
            let statements = code.blocks[id].statements.iter();
            instructions.extend(
                statements.map(|own| GraphInstruction::of(&own.operation, own.result, all_registers)),
            );
            let branch = GraphInstruction { is_branch: true, ..Default::default() };
            let (last, targets) = match &code.blocks[id].terminator {
                Terminator::Jump { target, .. } => (branch, std::slice::from_ref(target)),
                Terminator::Branch { test, targets } => {
                    let GraphInstruction { operands, .. } =
                        GraphInstruction::of(&Operation::of(&[test.instruction]), None, all_registers);
                    (GraphInstruction { operands, ..branch }, &targets[..])
                }
                Terminator::Return => (GraphInstruction { is_return: true, ..Default::default() }, &[][..]),
            };
            instructions.push(last);
            GraphBlock {
                instructions: InstRange::new(first, Inst::new(instructions.len())),
                successors: targets.iter().map(|&target| numbers[target]).collect(),
                predecessors: SmallVec::new(),
            }
        }));
        for number in 0..blocks.len() {
            for successor in blocks[number].successors.clone() {
                blocks[successor.index()].predecessors.push(Block::new(number));
            }
        }
        Self { code, numbers, blocks, instructions, vector_bytes }
    }
}

impl<I: MachineInstruction> Function for FlowGraph<'_, I> {
    fn num_insts(&self) -> usize {
        self.instructions.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn num_vregs(&self) -> usize {
        self.code.register_count()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        self.blocks[block.index()].instructions
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.code.blocks[self.code.order[block.index()]].parameters
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.code.blocks[self.code.order[block.index()]].is_cold
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.instructions[inst.index()].is_return
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.instructions[inst.index()].is_branch
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        match &self.code.blocks[self.code.order[block.index()]].terminator {
            Terminator::Jump { arguments, .. } => arguments,
            Terminator::Branch { .. } | Terminator::Return => &[],
        }
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.instructions[inst.index()].operands
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.instructions[inst.index()].clobbers
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == VECTOR { self.vector_bytes / SLOT_BYTES } else { 1 }
    }
}
