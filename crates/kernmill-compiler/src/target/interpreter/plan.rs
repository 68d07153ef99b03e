//! From a kernel's IR to the steps that a batch runs, and the registers that they use.

use std::cell::Cell;

use crate::arguments::header;
use crate::ir::{self, BinOp, Builtin, Kernel, Op, Position, Space, Stmt, Ty, Value};
use crate::target::Program;
use rustc_hash::FxHashMap;

use super::analysis::{Lifetimes, Variation};
use super::arithmetic::{Operands, Operation};
use super::fusion;
use super::memory::{Access, Atomic, Sharing};
use super::registers::{BLOCK, Register};
use super::simd::Simd;
use super::windows::{self, Window};

/// The threads of a batch, unless it is a workgroup. Their registers should fit in the nearest cache.
const BATCH: usize = 512;

/// Which threads make a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Batching {
    /// A run of flat indices.
    Flat,
    /// A run along x.
    Rows,
    /// A workgroup, whose threads then run in step, so that barriers cost nothing.
    Workgroups,
}

pub enum Step {
    Compute(Operation),
    /// Copies for the running threads only: to, from, and whether it has 64 bits.
    Assign(Register, Register, bool),
    Load(Access),
    Store(Access),
    Atomic(Atomic),
    If(Register, Vec<Step>, Vec<Step>),
    Block(usize, Vec<Step>),
    Loop(usize, Vec<Step>, &'static Position),
    Break(usize),
    Barrier,
    /// Result, value, lane.
    Shuffle([Register; 3]),
    Ballot([Register; 4], Register),
}

pub struct Plan {
    /// Without its body.
    pub kernel: Kernel,
    pub simd: Simd,
    pub batching: Batching,
    pub lanes: usize,
    /// Each thread's position in its batch, along each axis.
    pub positions: [Vec<u32>; 3],
    pub subgroup: usize,
    pub steps: Vec<Step>,
    /// The constants, arguments and built-ins that are used.
    pub globals: Vec<(Value, Register)>,
    /// The scratch bytes that variables take, which start each batch as zero.
    pub vars: std::ops::Range<usize>,
    /// Where shared memory, private arrays and tables lie in the scratch.
    pub places: Vec<usize>,
    /// Each table's place and contents.
    pub tables: Vec<(usize, Vec<u8>)>,
    pub scratch_bytes: usize,
    /// The bases of registers, from 1.
    pub windows: Vec<Window>,
    /// A plan with windows, which only full batches can use.
    pub windowed: Option<Box<Plan>>,
}

impl Plan {
    pub fn new(program: &Program, simd: Simd, subgroup: usize, with_windows: bool) -> Result<Self, String> {
        let mut plan = Self::single(program, simd, subgroup, false)?;
        if with_windows && plan.batching == Batching::Flat {
            let windowed = Self::single(program, simd, subgroup, true)?;
            plan.windowed = (!windowed.windows.is_empty()).then(|| Box::new(windowed));
        }
        Ok(plan)
    }

    fn single(
        Program { kernel, flat, .. }: &Program,
        simd: Simd,
        subgroup: usize,
        with_windows: bool,
    ) -> Result<Self, String> {
        let mut kernel = kernel.clone();
        let (paired, kernel) = (fusion::pair(&mut kernel), &kernel);
        let (batching, lanes) = match (kernel.cooperates, flat) {
            (Some(_), _) => {
                (Batching::Workgroups, (kernel.workgroup_threads() as usize).next_multiple_of(BLOCK))
            }
            (None, true) => (Batching::Flat, BATCH),
            (None, false) => (Batching::Rows, BATCH),
        };
        let varies = |builtin| match builtin {
            Builtin::Position(axis) => axis == 0 || batching == Batching::Workgroups,
            Builtin::Group(_) | Builtin::SubgroupSize => false,
            Builtin::Index | Builtin::Local | Builtin::SubgroupLane | Builtin::SubgroupIndex => true,
        };
        let mut planner = Planner {
            kernel,
            simd,
            lanes,
            paired,
            variation: Variation::of(kernel, varies),
            lifetimes: Lifetimes::of(kernel),
            registers: vec![Register::default(); kernel.values.len()],
            vars: vec![],
            sharing: (0..kernel.memories.len()).map(|memory| sharing(kernel, memory, lanes)).collect(),
            free: vec![],
            due: FxHashMap::default(),
            in_window: vec![false; kernel.values.len()],
            read: vec![Cell::new(false); kernel.values.len()],
            bytes: 0,
            now: 0,
            depth: 0,
        };
        let mut windows = vec![];
        if with_windows {
            let found =
                windows::find(kernel, &planner.sharing, &planner.variation.values, &planner.lifetimes);
            for (k, window) in found.into_iter().enumerate().filter_map(|(k, window)| Some((k, window?))) {
                windows.extend((!windows.contains(&window)).then_some(window));
                let base = 1 + windows.iter().take_while(|&&other| other != window).count();
                (planner.registers[k], planner.in_window[k]) =
                    (Register { base, offset: 0, stride: BLOCK * window.size }, true);
            }
        }
        planner.reserve((1 + windows.len()) * size_of::<usize>());
        let first_var = planner.bytes;
        planner.vars = (0..kernel.vars.len())
            .map(|var| planner.fresh(kernel.vars[var], planner.variation.vars[var]))
            .collect();
        let vars = first_var..planner.bytes;
        let mut globals = vec![];
        for (k, _) in kernel
            .mentioned()
            .into_iter()
            .enumerate()
            .filter(|&(k, used)| used && kernel.values[k].op.is_global())
        {
            planner.registers[k] = planner.fresh(kernel.values[k].ty, planner.variation.values[k]);
            globals.push((Value(k as u32), planner.registers[k]));
        }
        let steps = planner.body(&kernel.body)?;
        globals.retain(|(value, _)| planner.read[value.index()].get());
        let (mut places, mut tables) = (vec![0; kernel.memories.len()], vec![]);
        for memory in kernel.accessed() {
            let copies = if kernel[memory].space == Space::Private { lanes } else { 1 };
            places[memory.index()] = planner.reserve(kernel[memory].bytes as usize * copies);
            if let Space::Table(table) = &kernel[memory].space {
                let size = kernel[memory].bytes as usize / table.len();
                tables.push((
                    places[memory.index()],
                    table.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(size)).collect(),
                ));
            }
        }
        let kernel = Kernel { body: vec![], ..kernel.clone() };
        Ok(Self {
            positions: positions(&kernel, batching, lanes),
            kernel,
            simd,
            batching,
            lanes,
            subgroup,
            steps,
            globals,
            vars,
            places,
            tables,
            scratch_bytes: planner.bytes,
            windows,
            windowed: None,
        })
    }
}

fn positions(kernel: &Kernel, batching: Batching, lanes: usize) -> [Vec<u32>; 3] {
    let is_row = batching != Batching::Workgroups || kernel.workgroup[0] == kernel.workgroup_threads();
    let [width, height, _] = if is_row { [u32::MAX, 1, 1] } else { kernel.workgroup };
    let along = |position: &dyn Fn(u32) -> u32| (0..lanes as u32).map(position).collect();
    [along(&|lane| lane % width), along(&|lane| lane / width % height), along(&|lane| lane / width / height)]
}

fn sharing(kernel: &Kernel, memory: usize, lanes: usize) -> Sharing {
    let strays = |stmt: &Stmt| {
        stmt.access()
            .is_some_and(|access| access.memory.index() == memory && !is_own_index(kernel, access.at))
    };
    match kernel.memories[memory].space {
        Space::Private => Sharing::Private { lanes },
        Space::Buffer { writable: true, .. } | Space::Page if ir::contains(&kernel.body, &strays) => {
            Sharing::Racing
        }
        _ => Sharing::Alone,
    }
}

/// The thread's flat index, which over rows is `(z * height + y) * width + x`.
fn is_own_index(kernel: &Kernel, at: Value) -> bool {
    let outer = |at: Value, axis: u8| match kernel[at].op {
        Op::Binary(BinOp::Add, product, position)
            if let Op::Binary(BinOp::Mul, outer, extent) = kernel[product].op =>
        {
            let own = [
                Op::Builtin(Builtin::Position(axis)),
                Op::Param(header::EXTENT as u32 + 2 * u32::from(axis)),
            ];
            ([kernel[position].op, kernel[extent].op] == own).then_some(outer)
        }
        _ => None,
    };
    kernel[at].op == Op::Builtin(Builtin::Index)
        || outer(at, 0)
            .and_then(|row| outer(row, 1))
            .is_some_and(|layer| kernel[layer].op == Op::Builtin(Builtin::Position(2)))
}

struct Planner<'a> {
    kernel: &'a Kernel,
    simd: Simd,
    lanes: usize,
    /// The values that are computed as part of the next.
    paired: Vec<bool>,
    variation: Variation,
    lifetimes: Lifetimes,
    registers: Vec<Register>,
    in_window: Vec<bool>,
    /// The values that some step reads.
    read: Vec<Cell<bool>>,
    vars: Vec<Register>,
    sharing: Vec<Sharing>,
    free: Vec<Register>,
    /// The registers in use, by when they fall free.
    due: FxHashMap<usize, Vec<Register>>,
    bytes: usize,
    /// As [`Lifetimes`] counts it.
    now: usize,
    /// How many bodies enclose this point.
    depth: usize,
}

fn stride(ty: Ty, varies: bool) -> usize {
    if varies { BLOCK * ty.bits().max(32) as usize / 8 } else { 0 }
}

impl Planner<'_> {
    fn reserve(&mut self, bytes: usize) -> usize {
        let start = self.bytes;
        self.bytes += bytes.next_multiple_of(64);
        start
    }

    fn fresh(&mut self, ty: Ty, varies: bool) -> Register {
        let stride = stride(ty, varies);
        Register {
            base: 0,
            offset: self.reserve(if varies { stride * self.lanes / BLOCK } else { 8 * BLOCK }),
            stride,
        }
    }

    fn temporary(&mut self, ty: Ty, varies: bool, until: usize) -> Register {
        let reused = self
            .free
            .iter()
            .rposition(|register| register.stride == stride(ty, varies))
            .map(|k| self.free.remove(k));
        let register = reused.unwrap_or_else(|| self.fresh(ty, varies));
        self.due.entry(until).or_default().push(register);
        register
    }

    fn result(&mut self, value: Value) -> Register {
        let k = value.index();
        if !self.in_window[k] {
            self.registers[k] =
                self.temporary(self.kernel[value].ty, self.variation.values[k], self.lifetimes.ends[k]);
        }
        self.registers[k]
    }

    fn register(&self, value: Value) -> Register {
        self.read[value.index()].set(true);
        self.registers[value.index()]
    }

    fn operands(&self, result: Register, inputs: &[Register]) -> Operands {
        Operands {
            simd: self.simd,
            result,
            inputs: std::array::from_fn(|k| inputs.get(k).copied().unwrap_or_default()),
        }
    }

    fn access(&self, access: &ir::Access, data: Register) -> Access {
        Access {
            memory: access.memory.index(),
            sharing: self.sharing[access.memory.index()],
            size: access.size,
            at: self.register(access.at),
            wide: self.kernel.index_ty == Ty::U64,
            guard: (self.kernel.constant(access.guard) != Some(1)).then(|| self.register(access.guard)),
            data,
            position: access.position,
        }
    }

    fn tick(&mut self) {
        self.free.extend(self.due.remove(&self.now).into_iter().flatten());
        self.now += 1;
    }

    fn body(&mut self, body: &[Stmt]) -> Result<Vec<Step>, String> {
        let mut steps = vec![];
        self.depth += 1;
        for stmt in body {
            self.tick();
            self.stmt(stmt, &mut steps)?;
            self.tick();
        }
        self.depth -= 1;
        Ok(steps)
    }

    fn stmt(&mut self, stmt: &Stmt, steps: &mut Vec<Step>) -> Result<(), String> {
        let kernel = self.kernel;
        let step = match stmt {
            Stmt::Let(value) if self.paired[value.index()] => return Ok(()),
            Stmt::Let(value)
                if let Op::Binary(second, x, y) = kernel[*value].op
                    && let Some(inner) = [x, y].into_iter().find(|operand| self.paired[operand.index()])
                    && let Op::Binary(first, a, b) = kernel[inner].op =>
            {
                let (result, other) = (self.result(*value), if inner == x { y } else { x });
                let operands = self.operands(result, &[a, b, other].map(|operand| self.register(operand)));
                Step::Compute(operands.pair(first, second, inner == x, kernel[inner].ty))
            }
            Stmt::Let(value) => {
                let (ir::Def { ty, op, .. }, result) = (kernel[*value], self.result(*value));
                let inputs: Vec<_> = op.operands().iter().map(|&operand| self.register(operand)).collect();
                let operation = self.operands(result, &inputs).operation(op, kernel[op.operands()[0]].ty, ty);
                Step::Compute(operation.ok_or_else(|| format!("the CPU has no {op:?}"))?)
            }
            Stmt::Get(value, var) if self.lifetimes.outlasts(*var, *value) => {
                self.registers[value.index()] = self.vars[var.index()];
                return Ok(());
            }
            Stmt::Get(value, var) => {
                let result = self.result(*value);
                Step::Compute(self.operands(result, &[self.vars[var.index()]]).copy(kernel[*value].ty))
            }
            Stmt::Set(var, value) => {
                Step::Assign(self.vars[var.index()], self.register(*value), kernel[*value].ty.bits() == 64)
            }
            Stmt::Load(values, _) if self.in_window[values[0].index()] => return Ok(()),
            // A loaded value lies in the window that it came from, and must still be stored.
            Stmt::Store(_, values)
                if self.in_window[values[0].index()] && kernel[values[0]].op != Op::Result =>
            {
                return Ok(());
            }
            Stmt::Load(_, access) | Stmt::LoadUniform(_, access) => {
                let result = self.result(stmt.results()[0]);
                steps.push(Step::Load(self.access(access, result)));
                steps.extend(stmt.is_collective().then_some(Step::Barrier));
                return Ok(());
            }
            Stmt::Store(access, values) => Step::Store(self.access(access, self.register(values[0]))),
            Stmt::Atomic(previous, op, access, operand) => Step::Atomic(Atomic {
                previous: self.result(*previous),
                access: self.access(access, self.register(*operand)),
                op: *op,
                ty: kernel[*operand].ty,
                expected: self.register(if let ir::AtomicOp::CompareSwap(expected) = op {
                    *expected
                } else {
                    *operand
                }),
            }),
            Stmt::If(condition, then, otherwise) => {
                Step::If(self.register(*condition), self.body(then)?, self.body(otherwise)?)
            }
            Stmt::Block(label, body) => Step::Block(label.index(), self.body(body)?),
            Stmt::Loop(label, body, _) => {
                Step::Loop(label.index(), self.body(body)?, first_position(kernel, body))
            }
            Stmt::For(range) => self.count(range, steps)?,
            Stmt::Break(label) => Step::Break(label.index()),
            Stmt::Barrier(_) => Step::Barrier,
            Stmt::Shuffle(result, value, lane) => {
                Step::Shuffle([self.result(*result), self.register(*value), self.register(*lane)])
            }
            Stmt::Ballot(words, vote) => {
                Step::Ballot(words.map(|word| self.result(word)), self.register(*vote))
            }
            Stmt::Check(..)
            | Stmt::Faulted(_)
            | Stmt::Print(..)
            | Stmt::Reserve(..)
            | Stmt::Together(_)
            | Stmt::Define(_)
            | Stmt::Call(_)
            | Stmt::Return(_)
            | Stmt::Inline(_) => {
                unreachable!("the passes remove {stmt:?}")
            }
        };
        steps.push(match (step, stmt) {
            (Step::Compute(operation), Stmt::Let(value))
                if self.depth == 1 && self.variation.values[value.index()] =>
            {
                let inner = |operand: Value| {
                    if self.paired[operand.index()] {
                        kernel[operand].op.operands()
                    } else {
                        [operand].into_iter().collect()
                    }
                };
                let touched = kernel[*value].op.operands().into_iter().flat_map(inner).chain([*value]);
                let registers: Vec<_> = touched.map(|value| self.registers[value.index()]).collect();
                Step::Compute(windows::prefetching(operation, &registers, self.lanes))
            }
            (step, _) => step,
        });
        Ok(())
    }

    fn count(&mut self, range: &ir::For, steps: &mut Vec<Step>) -> Result<Step, String> {
        let (ir::Def { ty, position, .. }, index, label) =
            (self.kernel[range.index], self.result(range.index), range.label.index());
        let inside = self.temporary(Ty::Bool, !index.is_uniform(), self.now);
        steps.push(Step::Compute(self.operands(index, &[self.register(range.start)]).copy(ty)));
        let mut turn = vec![
            Step::Compute(self.operands(inside, &[index, self.register(range.end)]).binary(BinOp::Lt, ty)),
            Step::If(inside, vec![], vec![Step::Break(label)]),
        ];
        turn.extend(self.body(&range.body)?);
        turn.push(Step::Compute(self.operands(index, &[index]).increment(ty)));
        Ok(Step::Loop(label, turn, position))
    }
}

/// A line in a loop, since the loop itself has none.
fn first_position(kernel: &Kernel, body: &[Stmt]) -> &'static Position {
    let mut positions = vec![];
    ir::walk(body, &mut |stmt| positions.extend(stmt.results().iter().map(|&value| kernel[value].position)));
    positions.into_iter().find(|&position| position != kernel.position).unwrap_or(kernel.position)
}
