//! Questions about a kernel, and walks over its statements.

use rustc_hash::FxHashMap;

use super::*;
use crate::sorting::sort;

impl Kernel {
    pub fn constant(&self, value: Value) -> Option<u64> {
        if let Op::Const(bits) = self[value].op { Some(bits) } else { None }
    }

    pub fn workgroup_threads(&self) -> u32 {
        self.workgroup.iter().product()
    }

    /// The values that a statement reads, not counting its nested bodies.
    pub fn uses(&self, stmt: &Stmt) -> SmallVec<[Value; 6]> {
        let mut uses = SmallVec::new();
        uses.extend(stmt.access().into_iter().flat_map(|access| [access.at, access.guard]));
        match stmt {
            Stmt::Let(value) => uses.extend(self[*value].op.operands()),
            Stmt::Atomic(_, AtomicOp::CompareSwap(a), _, b) | Stmt::Shuffle(_, a, b) => uses.extend([*a, *b]),
            Stmt::Set(_, a)
            | Stmt::Atomic(.., a)
            | Stmt::If(a, ..)
            | Stmt::Ballot(_, a)
            | Stmt::Reserve(_, a, _) => {
                uses.push(*a);
            }
            Stmt::Store(_, values) => uses.extend_from_slice(values),
            Stmt::For(range) => uses.extend([range.start, range.end]),
            Stmt::Check(ok, _, words) => uses.extend([*ok].into_iter().chain(words.iter().copied())),
            Stmt::Print(_, values) | Stmt::Return(values) => uses.extend_from_slice(values),
            Stmt::Call(call) => uses.extend_from_slice(&call.arguments),
            Stmt::Inline(inline) => uses.extend(inline.inputs.iter().chain(&inline.seeds).copied()),
            _ => {}
        }
        uses
    }

    /// The Rust that a statement came from, if it says.
    pub fn position_of(&self, stmt: &Stmt) -> Option<&'static Position> {
        match (stmt, stmt.access(), stmt.results()) {
            (Stmt::Inline(inline), ..) => Some(inline.position),
            (Stmt::Barrier(position), ..) | (_, Some(Access { position, .. }), _) => Some(position),
            (.., results) => results.first().map(|&first| self[first].position),
        }
    }

    /// Each comes before those that call it.
    pub fn functions(&self) -> Vec<&Function> {
        let mut functions = vec![];
        walk(&self.body, &mut |stmt| {
            functions.extend(if let Stmt::Define(own) = stmt { Some(&**own) } else { None })
        });
        functions
    }

    /// Which values some statement defines or reads.
    pub fn mentioned(&self) -> Vec<bool> {
        let mut mentioned = vec![false; self.values.len()];
        walk(&self.body, &mut |stmt| {
            self.uses(stmt).iter().chain(stmt.results()).for_each(|value| mentioned[value.index()] = true);
        });
        mentioned
    }

    /// The memories that some statement accesses.
    pub fn accessed(&self) -> Vec<MemoryId> {
        let mut accessed = vec![];
        walk(&self.body, &mut |stmt| accessed.extend(stmt.access().map(|access| access.memory)));
        sort(&mut accessed);
        accessed.dedup();
        accessed
    }

    /// The type in which all of a memory is accessed, or `U32` if there is no one such type.
    pub fn cell_ty(&self, memory: MemoryId) -> Ty {
        let mut types = vec![];
        walk(&self.body, &mut |stmt| {
            types.extend(stmt.access().filter(|access| access.memory == memory).map(|access| match stmt {
                // A cooperative matrix is stored as floats.
                Stmt::Inline(_) if access.size == 4 => Ty::F32,
                Stmt::Inline(_) => Ty::U32,
                Stmt::Store(_, values) => self[values[0]].ty,
                _ => self[stmt.results()[0]].ty,
            }));
        });
        types.dedup();
        if let [only] = types[..] { only } else { Ty::U32 }
    }

    /// Whether `value` is computed from constants and from values that pass `test`.
    pub fn derives_from(&self, value: Value, test: impl Fn(Op) -> bool) -> bool {
        let (mut seen, mut open) = (rustc_hash::FxHashSet::default(), vec![value]);
        while let Some(value) = open.pop() {
            let op = self[value].op;
            if matches!(op, Op::Param(_) | Op::Builtin(_) | Op::Result) && !test(op) {
                return false;
            }
            open.extend(op.operands().into_iter().filter(|&operand| seen.insert(operand)));
        }
        true
    }

    /// Whether `value` is fixed by constants and arguments.
    pub fn is_fixed(&self, value: Value) -> bool {
        self.derives_from(value, |op| matches!(op, Op::Param(_)))
    }

    pub fn bytes_in(&self, space: &Space) -> u64 {
        let memories = self.accessed().into_iter().map(|memory| &self[memory]);
        memories.filter(|memory| memory.space == *space).map(Memory::padded_bytes).sum()
    }
}

impl Function {
    /// Its statements but the last, and the values that it returns.
    pub fn split_at_return(&self) -> (&[Stmt], &[Value]) {
        match &self.body[..] {
            [body @ .., Stmt::Return(results)] => (body, results),
            _ => unreachable!("`{}` does not end with a return", self.name),
        }
    }
}

impl Stmt {
    pub fn results(&self) -> &[Value] {
        match self {
            Self::Let(value)
            | Self::Get(value, _)
            | Self::Atomic(value, ..)
            | Self::LoadUniform(value, _)
            | Self::Shuffle(value, ..)
            | Self::Faulted(value) => std::slice::from_ref(value),
            Self::For(range) => std::slice::from_ref(&range.index),
            Self::Load(values, _) => values,
            Self::Ballot(values, _) => values,
            Self::Inline(inline) => &inline.outputs,
            Self::Define(function) => &function.parameters,
            Self::Call(call) => &call.results,
            _ => &[],
        }
    }

    pub fn access(&self) -> Option<&Access> {
        match self {
            Self::Load(_, access)
            | Self::Store(access, _)
            | Self::Atomic(_, _, access, _)
            | Self::LoadUniform(_, access) => Some(access),
            Self::Inline(inline) => inline.access.as_ref(),
            _ => None,
        }
    }

    pub fn label(&self) -> Option<Label> {
        match self {
            Self::Block(label, _) | Self::Loop(label, ..) => Some(*label),
            Self::For(range) => Some(range.label),
            _ => None,
        }
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Self::Loop(..) | Self::For(_))
    }

    /// Whether the whole workgroup must reach it together.
    pub fn is_collective(&self) -> bool {
        matches!(
            self,
            Self::Barrier(_)
                | Self::LoadUniform(..)
                | Self::Shuffle(..)
                | Self::Ballot(..)
                | Self::Together(_)
        )
    }

    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        let (first, second) = match self {
            Self::If(_, then, otherwise) => (Some(then), Some(otherwise)),
            Self::Block(_, body) | Self::Loop(_, body, _) => (Some(body), None),
            Self::For(range) => (Some(&range.body), None),
            Self::Define(function) => (Some(&function.body), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    pub fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Body> {
        let (first, second) = match self {
            Self::If(_, then, otherwise) => (Some(then), Some(otherwise)),
            Self::Block(_, body) | Self::Loop(_, body, _) => (Some(body), None),
            Self::For(range) => (Some(&mut range.body), None),
            Self::Define(function) => (Some(&mut function.body), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }
}

/// Visits each statement, and then those nested in it.
pub fn walk<'a>(body: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in body {
        visit(stmt);
        stmt.bodies().for_each(|inner| walk(inner, visit));
    }
}

/// As [`walk`], but not into the functions that `body` defines.
pub fn walk_own<'a>(body: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in body.iter().filter(|stmt| !matches!(stmt, Stmt::Define(_))) {
        visit(stmt);
        stmt.bodies().for_each(|inner| walk_own(inner, visit));
    }
}

/// How many statements call each function.
pub fn count_calls(body: &[Stmt]) -> FxHashMap<FunctionId, usize> {
    let mut counts = FxHashMap::default();
    walk(body, &mut |stmt| {
        if let Stmt::Call(call) = stmt {
            *counts.entry(call.function).or_default() += 1;
        }
    });
    counts
}

pub fn contains(body: &[Stmt], test: &impl Fn(&Stmt) -> bool) -> bool {
    body.iter().any(|stmt| test(stmt) || stmt.bodies().any(|inner| contains(inner, test)))
}

pub fn size(body: &[Stmt]) -> usize {
    let mut size = 0;
    walk(body, &mut |_| size += 1);
    size
}

pub fn breaks_to(body: &[Stmt], label: Label) -> bool {
    contains(body, &|stmt| matches!(stmt, Stmt::Break(target) if *target == label))
}

/// Whether no thread reaches the end of `body`.
pub fn leaves(body: &[Stmt]) -> bool {
    match body.last() {
        Some(Stmt::Break(_)) => true,
        Some(Stmt::If(_, then, otherwise)) => leaves(then) && leaves(otherwise),
        _ => false,
    }
}
