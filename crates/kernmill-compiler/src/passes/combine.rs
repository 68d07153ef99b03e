//! Joins loads or stores of neighbouring scalars into one vector access of up to 16 bytes.
//!
//! ```text
//! v0 = load m0(2 * i)            v0, v1 = load m0(2 * i)
//! v1 = load m0(2 * i + 1)
//! store m1(2 * i + 1, v0)        store m1(2 * i + 1, v0)      these two are not aligned
//! store m1(2 * i + 2, v1)        store m1(2 * i + 2, v1)
//! ```
//!
//! The scalars may have different types, as a struct's fields do. Three quarters of a vector in a read-only buffer are
//! loaded as all of it, and a later load of the rest takes it from there.

use crate::ir::*;
use crate::sorting::sort;

/// How many statements ahead to look for each four neighbours.
const LOOKAHEAD: usize = 64;

/// Where a vector may lie.
#[derive(Clone, Copy)]
pub struct VectorRules {
    /// Every buffer is known to start on a multiple of 16 bytes.
    pub buffers_are_aligned: bool,
    /// Words can be loaded together from any address.
    pub loads_anywhere: bool,
    /// Eight scalars of 16 bits make a vector. Otherwise one has at most four scalars.
    pub has_eight_halves: bool,
}

pub fn combine(kernel: &mut Kernel, rules: VectorRules) {
    let mut body = std::mem::take(&mut kernel.body);
    Combiner { kernel, rules }.body(&mut body);
    kernel.body = body;
    super::dead_code::remove(kernel);
}

struct Combiner<'a> {
    kernel: &'a mut Kernel,
    rules: VectorRules,
}

/// A load or a store of one scalar.
#[derive(Clone, Copy)]
struct ScalarAccess {
    is_store: bool,
    value: Value,
    access: Access,
}

impl ScalarAccess {
    fn of(stmt: &Stmt) -> Option<Self> {
        let (Stmt::Load(values, access) | Stmt::Store(access, values)) = stmt else { return None };
        let [value] = values[..] else { return None };
        Some(Self { is_store: matches!(stmt, Stmt::Store(..)), value, access: *access })
    }
}

/// The scalars around one access.
struct Vector {
    first: ScalarAccess,
    address: Affine,
    /// Which of them that access is to.
    first_component: u64,
    count: u64,
}

impl Vector {
    /// Which of its scalars `stmt` accesses in the same way as the first access does, if any.
    fn component(&self, kernel: &Kernel, stmt: &Stmt) -> Option<usize> {
        let Self { first, address, first_component, count } = self;
        let other = ScalarAccess::of(stmt).filter(|other| {
            other.is_store == first.is_store
                && other.access.memory == first.access.memory
                && other.access.size == first.access.size
                && other.access.guard == first.access.guard
        })?;
        let other_address = Affine::of(kernel, other.access.at);
        let component = other_address.constant.wrapping_sub(address.constant - first_component);
        (other_address.terms == address.terms && component < *count).then_some(component as usize)
    }
}

impl Combiner<'_> {
    fn body(&mut self, body: &mut Body) {
        let mut start = 0;
        while start < body.len() {
            body[start].bodies_mut().for_each(|inner| self.body(inner));
            match [8, 4, 2].into_iter().find_map(|count| self.neighbours(&body[start..], count)) {
                Some((vector, offsets)) => {
                    let mut rest = body.split_off(start);
                    self.join(&mut rest, &vector, &offsets);
                    body.append(&mut rest);
                }
                None => start += 1,
            }
        }
    }

    /// Finds the accesses that make up a vector of `count` scalars. If it is aligned, the first statement may be any one.
    /// It gives their offsets in `stmts`, in the order of their addresses.
    fn neighbours(&self, stmts: &[Stmt], count: u64) -> Option<(Vector, Vec<Option<usize>>)> {
        let kernel = &*self.kernel;
        let first @ ScalarAccess { is_store, access, .. } = ScalarAccess::of(&stmts[0])?;
        if count == 8 && !(self.rules.has_eight_halves && access.size == 2) {
            return None;
        }
        let address = Affine::of(kernel, access.at);
        let vector_bytes = count * u64::from(access.size);
        let is_aligned = self.is_aligned(access.memory) && address.steps_by(count);
        let may_be_unaligned = self.rules.loads_anywhere
            && !is_store
            && access.size == 4
            && kernel[access.memory].space != Space::Private;
        if !(4..=16).contains(&vector_bytes) || !(is_aligned || may_be_unaligned) {
            return None;
        }
        let first_component = if is_aligned { address.constant % count } else { 0 };
        let vector = Vector { first, address, first_component, count };
        let mut found = vec![None; count as usize];
        for (offset, stmt) in stmts.iter().enumerate().take(LOOKAHEAD * count.div_ceil(4) as usize) {
            if blocks_every_access(stmt) {
                break;
            }
            match vector.component(kernel, stmt) {
                Some(component) if found[component].is_none() => found[component] = Some(offset),
                // Of two accesses to one memory, only loads may pass each other.
                _ if !stmt.touches(access.memory) || (!is_store && matches!(stmt, Stmt::Load(..))) => {}
                _ => return None,
            }
            if !found.contains(&None) {
                return Some((vector, found));
            }
        }
        // An aligned buffer ends with a whole vector, so the fourth scalar is there to be read.
        let lacks_one = is_aligned && found.iter().flatten().count() == 3;
        (lacks_one && access.size == 4 && kernel[access.memory].is_read_only()).then_some((vector, found))
    }

    /// Replaces the accesses at these offsets by one. A store goes where the last stood, and a load where the first
    /// did.
    fn join(&mut self, stmts: &mut Body, vector: &Vector, offsets: &[Option<usize>]) {
        let ScalarAccess { is_store, access, value } = vector.first;
        let parts = Vec::from_iter(offsets.iter().map(|&offset| ScalarAccess::of(&stmts[offset?])));
        let ty = self.kernel[value].ty;
        let values: Values = parts
            .iter()
            .map(|part| part.map_or_else(|| self.new_value(ty, Op::Result, &access), |part| part.value))
            .collect();
        let mut offsets = Vec::from_iter(offsets.iter().flatten().copied());
        sort(&mut offsets);
        offsets.iter().rev().for_each(|&offset| _ = stmts.remove(offset));
        if let (true, Some(lowest)) = (is_store, parts[0]) {
            return stmts
                .insert(offsets[offsets.len() - 1] + 1 - offsets.len(), Stmt::Store(lowest.access, values));
        }
        if offsets.len() < parts.len() {
            self.reuse(stmts, vector, &values);
        }
        // The lowest scalar's own index may not have been computed yet.
        let index_ty = self.kernel.index_ty;
        let component = self.new_value(index_ty, Op::Const(vector.first_component), &access);
        let at = self.new_value(index_ty, Op::Binary(BinOp::Sub, access.at, component), &access);
        stmts.splice(..0, [Stmt::Let(at), Stmt::Load(values, Access { at, ..access })]);
    }

    /// Has the loads of a read-only vector's scalars take them from `values`.
    fn reuse(&mut self, body: &mut Body, vector: &Vector, values: &[Value]) {
        for stmt in body.iter_mut().filter(|stmt| !matches!(stmt, Stmt::Define(_))) {
            stmt.bodies_mut().for_each(|inner| self.reuse(inner, vector, values));
            if let Some(component) = vector.component(self.kernel, stmt) {
                let loaded = stmt.results()[0];
                self.kernel.values[loaded.index()].op = Op::Unary(UnOp::Bitcast, values[component]);
                *stmt = Stmt::Let(loaded);
            }
        }
    }

    fn new_value(&mut self, ty: Ty, op: Op, access: &Access) -> Value {
        self.kernel.values.push(Def { ty, op, position: access.position, name: None });
        Value(self.kernel.values.len() as u32 - 1)
    }

    fn is_aligned(&self, memory: MemoryId) -> bool {
        match self.kernel[memory].space {
            Space::Shared => true,
            Space::Buffer { .. } => self.rules.buffers_are_aligned,
            Space::Page | Space::Private | Space::Table(_) => false,
        }
    }
}

/// Whether no access may be moved across it.
pub(super) fn blocks_every_access(stmt: &Stmt) -> bool {
    stmt.is_compound()
        || stmt.is_collective()
        || matches!(stmt, Stmt::Atomic(..) | Stmt::Inline(_) | Stmt::Call(_))
}

/// An index as a constant plus multiples of values, which holds however it wraps.
#[derive(Default)]
pub(super) struct Affine {
    pub terms: Vec<Multiple>,
    pub constant: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Multiple {
    value: Value,
    factor: u64,
}

impl Affine {
    /// How many operations deep an index is taken apart.
    const DEPTH: u32 = 6;

    pub fn of(kernel: &Kernel, value: Value) -> Self {
        let mut sum = Self::default();
        sum.add(kernel, value, 1, Self::DEPTH);
        sort(&mut sum.terms);
        sum
    }

    fn add(&mut self, kernel: &Kernel, value: Value, factor: u64, depth: u32) {
        match kernel[value].op {
            Op::Const(bits) => self.constant = self.constant.wrapping_add(bits.wrapping_mul(factor)),
            // Neighbours differ by such a step, so it must not change how deep their terms go.
            Op::Binary(BinOp::Add, a, b) if kernel.constant(b).is_some() => {
                [a, b].into_iter().for_each(|part| self.add(kernel, part, factor, depth))
            }
            Op::Binary(BinOp::Add, a, b) if depth > 0 => {
                [a, b].into_iter().for_each(|part| self.add(kernel, part, factor, depth - 1))
            }
            Op::Binary(BinOp::Mul, a, b) if let Some(bits) = kernel.constant(b).filter(|_| depth > 0) => {
                self.add(kernel, a, factor.wrapping_mul(bits), depth - 1);
            }
            Op::Binary(BinOp::Shl, a, b) if let Some(bits) = kernel.constant(b).filter(|_| depth > 0) => {
                self.add(kernel, a, factor << (bits & 63), depth - 1);
            }
            _ => self.terms.push(Multiple { value, factor }),
        }
    }

    /// Whether all of it but the constant is a multiple of `count`.
    pub fn steps_by(&self, count: u64) -> bool {
        self.terms.iter().all(|term| term.factor.is_multiple_of(count))
    }
}
