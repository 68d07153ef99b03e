//! Joins loads or stores of neighbouring scalars into one vector access of up to 16 bytes.
//!
//! ```text
//! v0 = load m0(2 * i)            v0, v1 = load m0(2 * i)
//! v1 = load m0(2 * i + 1)
//! store m1(2 * i + 1, v0)        store m1(2 * i + 1, v0)      these two are not aligned
//! store m1(2 * i + 2, v1)        store m1(2 * i + 2, v1)
//! ```

use crate::ir::*;
use crate::sorting::sort;

/// How many statements ahead to look for a neighbour.
const LOOKAHEAD: usize = 64;

/// Accesses to buffers are joined only if every buffer is known to start on a multiple of 16 bytes.
pub fn combine(kernel: &mut Kernel, buffers_are_aligned: bool) {
    let mut body = std::mem::take(&mut kernel.body);
    Combiner { kernel, buffers_are_aligned }.body(&mut body);
    kernel.body = body;
    super::dead_code::remove(kernel);
}

struct Combiner<'a> {
    kernel: &'a Kernel,
    buffers_are_aligned: bool,
}

/// A load or a store of one scalar.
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

    /// Whether the two differ only in their indices and values.
    fn is_like(&self, other: &Self, kernel: &Kernel) -> bool {
        self.is_store == other.is_store
            && self.access.size == other.access.size
            && self.access.guard == other.access.guard
            && kernel[self.value].ty == kernel[other.value].ty
    }
}

impl Combiner<'_> {
    fn body(&self, body: &mut Body) {
        let mut start = 0;
        while start < body.len() {
            body[start].bodies_mut().for_each(|inner| self.body(inner));
            match [4, 2].into_iter().find_map(|count| self.neighbours(&body[start..], count)) {
                Some(offsets) => join(body, offsets.into_iter().map(|offset| start + offset).collect()),
                None => start += 1,
            }
        }
    }

    /// Finds `count` accesses that make up an aligned vector, of which the first statement is any one. It gives their
    /// offsets in `stmts`, in the order of their addresses.
    fn neighbours(&self, stmts: &[Stmt], count: u64) -> Option<Vec<usize>> {
        let kernel = self.kernel;
        let first = ScalarAccess::of(&stmts[0])?;
        let address = Affine::of(kernel, first.access.at);
        let vector_bytes = count * u64::from(first.access.size);
        if !self.is_aligned(first.access.memory)
            || !(4..=16).contains(&vector_bytes)
            || !address.steps_by(count)
        {
            return None;
        }
        let vector_start = address.constant - address.constant % count;
        let component_of = |other: ScalarAccess| {
            let other_address = Affine::of(kernel, other.access.at);
            let component = other_address.constant.wrapping_sub(vector_start);
            let belongs =
                first.is_like(&other, kernel) && other_address.terms == address.terms && component < count;
            belongs.then_some(component as usize)
        };

        let mut found = vec![None; count as usize];
        found[(address.constant % count) as usize] = Some(0);
        for (offset, stmt) in stmts.iter().enumerate().take(LOOKAHEAD).skip(1) {
            if blocks_every_access(stmt) {
                return None;
            }
            if !stmt.touches(first.access.memory) {
                continue;
            }
            match ScalarAccess::of(stmt).and_then(component_of) {
                Some(component) if found[component].is_none() => found[component] = Some(offset),
                // Of two accesses to one memory, only loads may pass each other.
                _ if !first.is_store && matches!(stmt, Stmt::Load(..)) => continue,
                _ => return None,
            }
            if let Some(offsets) = found.iter().copied().collect::<Option<Vec<_>>>() {
                // A load moves up, and cannot pass the statement that computes its index.
                let index = stmts[offsets[0]].access()?.at;
                let index_comes_later =
                    stmts[..offsets[0]].iter().any(|stmt| stmt.results().contains(&index));
                return (first.is_store || !index_comes_later).then_some(offsets);
            }
        }
        None
    }

    fn is_aligned(&self, memory: MemoryId) -> bool {
        match self.kernel[memory].space {
            Space::Shared => true,
            Space::Buffer { .. } => self.buffers_are_aligned,
            Space::Page | Space::Private | Space::Table(_) => false,
        }
    }
}

/// Whether no access may be moved across it.
fn blocks_every_access(stmt: &Stmt) -> bool {
    stmt.is_compound()
        || stmt.is_collective()
        || matches!(stmt, Stmt::Atomic(..) | Stmt::Inline(_) | Stmt::Call(_))
}

/// Replaces the accesses at these indices of `body`, which are in the order of their addresses, by one.
fn join(body: &mut Body, mut indices: Vec<usize>) {
    let parts = Vec::from_iter(indices.iter().filter_map(|&index| ScalarAccess::of(&body[index])));
    let values = parts.iter().map(|part| part.value).collect();
    sort(&mut indices);
    // A load goes where the first stood, and a store where the last did.
    if parts[0].is_store {
        body[indices.remove(parts.len() - 1)] = Stmt::Store(parts[0].access, values);
    } else {
        body[indices.remove(0)] = Stmt::Load(values, parts[0].access);
    }
    for &index in indices.iter().rev() {
        body.remove(index);
    }
}

/// An index as a constant plus multiples of values, which holds however it wraps.
#[derive(Default)]
struct Affine {
    terms: Vec<Multiple>,
    constant: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Multiple {
    value: Value,
    factor: u64,
}

impl Affine {
    /// How many operations deep an index is taken apart.
    const DEPTH: u32 = 6;

    fn of(kernel: &Kernel, value: Value) -> Self {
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
    fn steps_by(&self, count: u64) -> bool {
        self.terms.iter().all(|term| term.factor.is_multiple_of(count))
    }
}
