//! A whole kernel, and the questions that passes ask about one.

use kernmill_lang::abi::note::Render;
use kernmill_lang::tile::Units;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::*;
use crate::sorting::sort_and_dedup;

/// A body, and the tables of all that it refers to. The tables may have entries that nothing uses any more.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: &'static str,
    pub position: &'static Position,
    /// The type of accesses' indices, buffers' lengths and threads' positions. It is `U32`, or `U64` for a launch in
    /// which one of those may reach 2^31 and the device has wide indices.
    pub index_ty: Ty,
    /// The threads of a workgroup along each axis.
    pub workgroup: [u32; 3],
    /// Where it first uses its workgroup or subgroup, if it does. Such a kernel runs only in whole workgroups.
    pub cooperates: Option<&'static Position>,
    /// The matrix units that it was lowered for.
    pub units: Units,
    /// The length of the launch's [arguments](crate::arguments), in 32-bit words.
    pub argument_words: usize,
    /// How many of those arguments are buffers.
    pub buffers: u32,
    /// The grid's size is in one of those buffers, so the host does not know it.
    pub indirect: Option<IndirectCounts>,
    /// The definition of each [`Value`].
    pub values: Vec<Def>,
    /// The type of each [`Var`].
    pub vars: Vec<Ty>,
    /// The local that each variable is a part of. This only makes generated code easier to read.
    pub var_names: Vec<Option<&'static str>>,
    /// The description of each [`MemoryId`].
    pub memories: Vec<Memory>,
    /// The message of each [`ReportId`].
    pub reports: Vec<Report>,
    /// Every [`Label`] is below this.
    pub labels: u32,
    pub body: Body,
}

/// A buffer of `U32`s, with the threads along each of a grid's first `len` axes.
#[derive(Clone, Copy, Debug)]
pub struct IndirectCounts {
    pub memory: MemoryId,
    pub len: usize,
}

/// The message of a fault or a printed line. It stays on the host, and a thread sends only its id and some words.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    /// The fixed part, such as "index out of bounds".
    pub title: &'static str,
    /// Makes the rest from the thread's words.
    pub detail: Option<Render>,
    pub position: &'static Position,
}

impl Kernel {
    /// One that does nothing, for a workgroup of one thread.
    pub fn new(name: &'static str, position: &'static Position) -> Self {
        Self {
            name,
            position,
            index_ty: Ty::U32,
            workgroup: [1; 3],
            cooperates: None,
            units: Units::default(),
            argument_words: 0,
            buffers: 0,
            indirect: None,
            values: vec![],
            vars: vec![],
            var_names: vec![],
            memories: vec![],
            reports: vec![],
            labels: 0,
            body: vec![],
        }
    }

    pub fn value_ids(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.values.len() as u32).map(Value)
    }

    pub fn var_ids(&self) -> impl Iterator<Item = Var> + use<> {
        (0..self.vars.len() as u32).map(Var)
    }

    pub fn memory_ids(&self) -> impl Iterator<Item = MemoryId> + use<> {
        (0..self.memories.len() as u32).map(MemoryId)
    }

    pub fn workgroup_threads(&self) -> u32 {
        self.workgroup.iter().product()
    }

    /// The bits of `value`, if it is a constant.
    pub fn constant(&self, value: Value) -> Option<u64> {
        if let Op::Const(bits) = self[value].op { Some(bits) } else { None }
    }

    /// The guard of `access`, unless that is always true.
    pub fn guard(&self, access: &Access) -> Option<Value> {
        (self.constant(access.guard) != Some(1)).then_some(access.guard)
    }

    /// Whether each thread accesses the scalar at its own flat index, with no guard.
    pub fn is_elementwise(&self, access: &Access) -> bool {
        self[access.at].op == Op::Builtin(Builtin::Index) && self.guard(access).is_none()
    }

    /// The values that a statement reads, not counting its nested bodies. An access's index and guard come first.
    pub fn uses(&self, stmt: &Stmt) -> SmallVec<[Value; 6]> {
        let mut uses = SmallVec::new();
        let mut add = |values: &[Value]| uses.extend_from_slice(values);
        if let Some(access) = stmt.access() {
            add(&[access.at, access.guard]);
        }
        match stmt {
            Stmt::Let(value) => add(&self[*value].op.operands()),
            Stmt::Set(_, value) | Stmt::Reserve(_, value, _) => add(&[*value]),
            Stmt::If(condition, ..) | Stmt::Ballot(_, condition) => add(&[*condition]),
            Stmt::Store(_, values) => add(values),
            Stmt::Atomic(_, AtomicOp::CompareSwap(expected), _, operand) => add(&[*expected, *operand]),
            Stmt::Atomic(.., operand) => add(&[*operand]),
            Stmt::For(range) => add(&[range.start, range.end]),
            Stmt::Call(call) => add(&call.arguments),
            Stmt::Shuffle(_, value, lane) => add(&[*value, *lane]),
            Stmt::Print(_, values) | Stmt::Return(values) => add(values),
            Stmt::Check(ok, _, words) => {
                add(&[*ok]);
                add(words);
            }
            Stmt::Inline(inline) => {
                add(&inline.inputs);
                add(&inline.seeds);
            }
            Stmt::Get(..) | Stmt::Load(..) | Stmt::LoadUniform(..) | Stmt::Faulted(_) => {}
            Stmt::Block(..) | Stmt::Loop { .. } | Stmt::Break(_) | Stmt::Define(_) => {}
            Stmt::Barrier(_) | Stmt::Together(_) => {}
        }
        uses
    }

    /// For each value: how many times it is read.
    pub fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.values.len()];
        walk(&self.body, &mut |stmt| self.uses(stmt).iter().for_each(|value| counts[value.index()] += 1));
        counts
    }

    /// For each value: whether some statement defines or reads it.
    pub fn mentioned(&self) -> Vec<bool> {
        let mut mentioned = vec![false; self.values.len()];
        walk(&self.body, &mut |stmt| {
            self.uses(stmt).iter().chain(stmt.results()).for_each(|value| mentioned[value.index()] = true);
        });
        mentioned
    }

    /// Whether some statement defines or reads a value that passes `test`.
    pub fn mentions(&self, test: fn(&Def) -> bool) -> bool {
        self.values.iter().zip(self.mentioned()).any(|(def, is_mentioned)| is_mentioned && test(def))
    }

    /// The Rust that a statement came from, if it says.
    pub fn position_of(&self, stmt: &Stmt) -> Option<&'static Position> {
        match (stmt, stmt.access()) {
            (Stmt::Inline(inline), _) => Some(inline.position),
            (Stmt::Barrier(position), _) | (_, Some(Access { position, .. })) => Some(position),
            _ => stmt.results().first().map(|&first| self[first].position),
        }
    }

    /// Its functions. Each comes before those that call it.
    pub fn functions(&self) -> Vec<&Function> {
        let mut functions = vec![];
        walk(&self.body, &mut |stmt| {
            if let Stmt::Define(function) = stmt {
                functions.push(&**function);
            }
        });
        functions
    }

    /// The body of each function, and then the kernel's own.
    pub fn function_bodies(&self) -> impl Iterator<Item = &Body> {
        self.functions().into_iter().map(|function| &function.body).chain([&self.body])
    }

    /// The memories that some statement accesses, in order.
    pub fn accessed(&self) -> Vec<MemoryId> {
        let mut accessed = vec![];
        walk(&self.body, &mut |stmt| accessed.extend(stmt.access().map(|access| access.memory)));
        sort_and_dedup(&mut accessed);
        accessed
    }

    /// The total size of the memories in `space` that some statement accesses.
    pub fn bytes_in(&self, space: &Space) -> u64 {
        let memories = self.accessed().into_iter().map(|memory| &self[memory]);
        memories.filter(|memory| memory.space == *space).map(Memory::padded_bytes).sum()
    }

    /// The type in which all of a memory is accessed, or bits as wide as its atomics if there is no one such type.
    pub fn cell_ty(&self, memory: MemoryId) -> Ty {
        let mut types = vec![];
        walk(&self.body, &mut |stmt| {
            let Some(access) = stmt.access().filter(|access| access.memory == memory) else { return };
            match stmt {
                // A cooperative matrix is stored as floats.
                Stmt::Inline(_) if access.size == 4 => types.push(Ty::F32),
                Stmt::Inline(_) => types.push(Ty::U32),
                Stmt::Store(_, values) => types.extend(values.iter().map(|&value| self[value].ty)),
                load_or_atomic => types.extend(load_or_atomic.results().iter().map(|&value| self[value].ty)),
            }
        });
        types.dedup();
        let is_wide_atomic = |stmt: &Stmt| {
            matches!(stmt, Stmt::Atomic(_, _, Access { size: 8, .. }, _)) && stmt.touches(memory)
        };
        match types[..] {
            [only] => only,
            _ if super::contains(&self.body, &is_wide_atomic) => Ty::U64,
            _ => Ty::U32,
        }
    }

    /// Whether `value` is computed only from constants and from arguments, built-ins and results that pass `test`.
    pub fn derives_from(&self, value: Value, test: impl Fn(Op) -> bool) -> bool {
        let mut seen = FxHashSet::default();
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            let op = self[value].op;
            if matches!(op, Op::Param(_) | Op::Builtin(_) | Op::Result) && !test(op) {
                return false;
            }
            pending.extend(op.operands().into_iter().filter(|&operand| seen.insert(operand)));
        }
        true
    }

    /// Whether `value` is computed only from constants and arguments, so that the host could work it out.
    pub fn is_fixed(&self, value: Value) -> bool {
        self.derives_from(value, |op| matches!(op, Op::Param(_)))
    }
}

impl std::ops::Index<Value> for Kernel {
    type Output = Def;

    fn index(&self, value: Value) -> &Def {
        &self.values[value.index()]
    }
}

impl std::ops::Index<MemoryId> for Kernel {
    type Output = Memory;

    fn index(&self, memory: MemoryId) -> &Memory {
        &self.memories[memory.index()]
    }
}
