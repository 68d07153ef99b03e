//! From a kernel's IR to a [`Plan`].

use super::allocation::RegisterAllocator;
use super::arithmetic::Routines;
use super::atomic::BatchAtomic;
use super::lifetimes::Lifetimes;
use super::memory::BatchAccess;
use super::plan::{Instruction, PlacedTable, Plan};
use super::registers::Register;
use super::routine::{OperandRegisters, Routine};
use super::sharing::Sharing;
use super::variation::Variation;
use crate::ir::*;
use crate::target::batches::Batching;
use crate::target::simd::Simd;

pub struct BatchPlanner<'a> {
    kernel: &'a Kernel,
    batching: Batching,
    routines: Routines,
    variation: Variation,
    lifetimes: Lifetimes,
    /// For each memory.
    sharing: Vec<Sharing>,
    allocator: RegisterAllocator,
    /// The register of each value that has been given one.
    registers: Vec<Register>,
    var_registers: Vec<Register>,
    /// For each value: whether some instruction reads it.
    is_read: Vec<bool>,
}

fn compute(routine: Routine, result: Register, inputs: &[Register]) -> Instruction {
    Instruction::Compute { routine, operands: OperandRegisters::new(result, inputs) }
}

impl<'a> BatchPlanner<'a> {
    pub fn new(kernel: &'a Kernel, batching: Batching, simd: Simd) -> Self {
        let lanes = batching.lanes(kernel);
        Self {
            kernel,
            batching,
            routines: Routines(simd),
            variation: Variation::of(kernel, |builtin| batching.varies(builtin)),
            lifetimes: Lifetimes::of(kernel),
            sharing: kernel.memory_ids().map(|memory| Sharing::of(kernel, memory, lanes)).collect(),
            allocator: RegisterAllocator::new(lanes),
            registers: vec![Register::default(); kernel.values.len()],
            var_registers: vec![],
            is_read: vec![false; kernel.values.len()],
        }
    }

    /// The scratch memory holds the variables, the other registers and then the memories.
    pub fn plan(mut self, subgroup_size: usize) -> Plan {
        let kernel = self.kernel;
        for (&ty, &varies) in kernel.vars.iter().zip(&self.variation.vars) {
            self.var_registers.push(self.allocator.permanent(ty, varies));
        }
        let var_bytes = 0..self.allocator.bytes;
        let mut globals = self.place_globals();
        let instructions = self.body(&kernel.body);
        globals.retain(|(value, _)| self.is_read[value.index()]);
        let mut memory_offsets = vec![0; kernel.memories.len()];
        let mut tables = vec![];
        for memory in kernel.accessed() {
            let Memory { ref space, bytes, .. } = kernel[memory];
            let copies = if *space == Space::Private { self.batching.lanes(kernel) } else { 1 };
            let offset = self.allocator.reserve(bytes as usize * copies);
            memory_offsets[memory.index()] = offset;
            if let Space::Table(entries) = space {
                let size = bytes as usize / entries.len();
                let bytes =
                    entries.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(size)).collect();
                tables.push(PlacedTable { offset, bytes });
            }
        }
        Plan {
            kernel: Kernel { body: vec![], ..kernel.clone() },
            simd: self.routines.0,
            batching: self.batching,
            lanes: self.batching.lanes(kernel),
            positions: self.batching.positions(kernel),
            subgroup_size,
            instructions,
            globals,
            var_bytes,
            memory_offsets,
            tables,
            scratch_bytes: self.allocator.bytes,
        }
    }

    fn place_globals(&mut self) -> Vec<(Value, Register)> {
        let kernel = self.kernel;
        let is_mentioned = kernel.mentioned();
        let globals =
            kernel.value_ids().filter(|&value| is_mentioned[value.index()] && kernel[value].op.is_global());
        let place = |value: Value| {
            let register = self.allocator.permanent(kernel[value].ty, self.variation.values[value.index()]);
            self.registers[value.index()] = register;
            (value, register)
        };
        globals.map(place).collect()
    }

    /// The register for a value that is about to be written.
    fn result(&mut self, value: Value) -> Register {
        let index = value.index();
        let varies = self.variation.values[index];
        self.registers[index] =
            self.allocator.temporary(self.kernel[value].ty, varies, self.lifetimes.ends[index]);
        self.registers[index]
    }

    /// The register of a value that is about to be read.
    fn input(&mut self, value: Value) -> Register {
        self.is_read[value.index()] = true;
        self.registers[value.index()]
    }

    fn access(&mut self, access: &Access, data: Register) -> BatchAccess {
        BatchAccess {
            memory: access.memory.index(),
            sharing: self.sharing[access.memory.index()],
            size: access.size,
            at: self.input(access.at),
            wide: self.kernel.index_ty == Ty::U64,
            guard: self.kernel.guard(access).map(|guard| self.input(guard)),
            data,
            position: access.position,
        }
    }

    fn body(&mut self, body: &[Stmt]) -> Vec<Instruction> {
        let mut instructions = vec![];
        for stmt in body {
            self.allocator.tick();
            self.stmt(stmt, &mut instructions);
            self.allocator.tick();
        }
        instructions
    }

    fn stmt(&mut self, stmt: &Stmt, instructions: &mut Vec<Instruction>) {
        let kernel = self.kernel;
        let instruction = match stmt {
            Stmt::Let(value) => self.operation(*value),
            Stmt::Get(value, var) if self.lifetimes.outlasts(*var, *value) => {
                self.registers[value.index()] = self.var_registers[var.index()];
                return;
            }
            Stmt::Get(value, var) => compute(
                self.routines.copy(kernel[*value].ty),
                self.result(*value),
                &[self.var_registers[var.index()]],
            ),
            Stmt::Set(var, value) => {
                let to = self.var_registers[var.index()];
                let from = self.input(*value);
                let is_wide = kernel[*value].ty.bits() == 64;
                if is_wide { Instruction::Assign64 { to, from } } else { Instruction::Assign32 { to, from } }
            }
            Stmt::Load(values, access) => self.load(values[0], access),
            Stmt::LoadUniform(value, access) => {
                instructions.push(self.load(*value, access));
                Instruction::Barrier
            }
            Stmt::Store(access, values) => {
                let data = self.input(values[0]);
                Instruction::Store(self.access(access, data))
            }
            Stmt::Atomic(previous, op, access, operand) => self.atomic(*previous, *op, access, *operand),
            Stmt::If(condition, then, otherwise) => Instruction::If {
                condition: self.input(*condition),
                then: self.body(then),
                otherwise: self.body(otherwise),
            },
            Stmt::Block(label, body) => Instruction::Block { label: *label, body: self.body(body) },
            Stmt::Loop { label, body, .. } => Instruction::Loop {
                label: *label,
                body: self.body(body),
                position: first_position(kernel, body),
            },
            Stmt::For(range) => return instructions.extend(self.counted_loop(range)),
            Stmt::Break(label) => Instruction::Break(*label),
            Stmt::Barrier(_) => Instruction::Barrier,
            Stmt::Shuffle(result, value, lane) => Instruction::Shuffle {
                result: self.result(*result),
                value: self.input(*value),
                lane: self.input(*lane),
            },
            Stmt::Ballot(words, vote) => {
                Instruction::Ballot { results: words.map(|word| self.result(word)), vote: self.input(*vote) }
            }
            Stmt::Define(_) | Stmt::Call(_) | Stmt::Return(_) => unreachable!("every call is inlined"),
            Stmt::Inline(_) => unreachable!("the CPU refuses inline text"),
            Stmt::Check(..) | Stmt::Faulted(_) | Stmt::Print(..) | Stmt::Reserve(..) | Stmt::Together(_) => {
                unreachable!("the passes remove these")
            }
        };
        instructions.push(instruction);
    }

    fn operation(&mut self, value: Value) -> Instruction {
        let kernel = self.kernel;
        let Def { ty, op, .. } = kernel[value];
        let operands = op.operands();
        let routine = self.routines.operation(op, kernel[operands[0]].ty, ty);
        let result = self.result(value);
        let inputs = Vec::from_iter(operands.into_iter().map(|operand| self.input(operand)));
        compute(routine, result, &inputs)
    }

    fn load(&mut self, value: Value, access: &Access) -> Instruction {
        let result = self.result(value);
        Instruction::Load(self.access(access, result))
    }

    fn atomic(&mut self, previous: Value, op: AtomicOp, access: &Access, operand: Value) -> Instruction {
        let data = self.input(operand);
        Instruction::Atomic(BatchAtomic {
            previous: self.result(previous),
            access: self.access(access, data),
            op,
            ty: self.kernel[operand].ty,
            expected: if let AtomicOp::CompareSwap(expected) = op { self.input(expected) } else { data },
        })
    }

    /// The instruction that starts the index, and then the loop.
    fn counted_loop(&mut self, range: &For) -> [Instruction; 2] {
        let Def { ty, position, .. } = self.kernel[range.index];
        let label = range.label;
        let index = self.result(range.index);
        let goes_on = self.allocator.temporary(Ty::Bool, !index.is_uniform(), self.allocator.now);
        let start = compute(self.routines.copy(ty), index, &[self.input(range.start)]);
        let mut body = vec![
            compute(self.routines.binary(BinOp::Lt, ty), goes_on, &[index, self.input(range.end)]),
            Instruction::If { condition: goes_on, then: vec![], otherwise: vec![Instruction::Break(label)] },
        ];
        body.extend(self.body(&range.body));
        body.push(compute(self.routines.increment(ty), index, &[index]));
        [start, Instruction::Loop { label, body, position }]
    }
}

/// A line within a `Loop`, which has no position of its own.
fn first_position(kernel: &Kernel, body: &[Stmt]) -> &'static Position {
    let mut positions = vec![];
    walk(body, &mut |stmt| positions.extend(stmt.results().iter().map(|&value| kernel[value].position)));
    positions.into_iter().find(|&position| position != kernel.position).unwrap_or(kernel.position)
}
