//! Loads and stores, each in the quickest way that the shape of its index allows.
//!
//! | Stride | A load is | A store is |
//! |---|---|---|
//! | 0 | A scalar load | A scalar store, if the value is uniform too |
//! | 1 | A vector load | A vector store |
//! | Up to 8 | A few vector loads and permutations, if all lanes are active | A store for each lane |
//! | Any other, or none | A gather | A store for each lane |
//!
//! A stride that is only likely is tested at run time, with the last row to fall back on. Narrow scalars that fill a word
//! together, as a pixel's do, are accessed as that word.

use smallvec::smallvec;

use super::Vectoriser;
use crate::analysis::divergence::LaneShape;
use crate::ir::*;

/// A load with a longer stride than this is a gather.
pub const LONGEST_STRIDE: u64 = 8;

/// An access by all the active lanes.
#[derive(Clone, Copy)]
pub struct VectorAccess {
    /// Its guard is the thread's own, which says nothing of whether its lane is active.
    pub access: Access,
    pub shape: LaneShape,
    /// Lane 0's index, if the shape is exact.
    pub first: Option<Value>,
    pub has_uniform_guard: bool,
}

/// A stride that an access may have.
#[derive(Clone, Copy)]
pub struct StrideGuess {
    pub first: Value,
    stride: u64,
    /// The lanes whose indices agree with it.
    holds: Value,
}

impl VectorAccess {
    /// The access to the scalar that lies `offset` further on.
    fn shifted(self, b: &mut IrBuilder, offset: usize) -> Self {
        let mut shift = |at| b.with(BinOp::Add, at, offset as u64);
        Self {
            access: Access { at: shift(self.access.at), ..self.access },
            first: self.first.map(shift),
            ..self
        }
    }

    /// The access to the word that these scalars make up, if they do. `combine` has found them to be aligned.
    fn as_word(self, b: &mut IrBuilder, count: usize) -> Option<Self> {
        if count == 1 || count * usize::from(self.access.size) != 4 {
            return None;
        }
        let stride = self.shape.stride().filter(|stride| self.shape.is_exact() && stride % count as i64 == 0);
        let shift = count.ilog2().into();
        let at = b.with(BinOp::Shr, self.access.at, shift);
        // Lane 0's index may be negative, if it is not active.
        let first = self.first.filter(|_| stride.is_some()).map(|first| {
            let ty = b.ty(first);
            let signed = b.bitcast(ty.signed(), first);
            let words = b.with(BinOp::Shr, signed, shift);
            b.bitcast(ty, words)
        });
        let shape = stride.map_or(LaneShape::Scattered, |stride| LaneShape::Strided(stride / count as i64));
        Some(Self { access: Access { at, size: 4, ..self.access }, shape, first, ..self })
    }

    /// The same memory at another index, with no guard.
    pub fn at(&self, b: &mut IrBuilder, at: Value) -> Access {
        b.access(self.access.memory, self.access.size, at)
    }

    fn is_guarded(&self, b: &IrBuilder) -> bool {
        b.kernel.guard(&self.access).is_some()
    }

    /// Whether it is sure to be one row of a local array, where even a lane that is not active has a place.
    fn is_private_row(&self, b: &IrBuilder) -> bool {
        b.kernel[self.access.memory].space == Space::Private
            && self.shape == LaneShape::Strided(1)
            && !self.is_guarded(b)
    }
}

impl Vectoriser<'_> {
    pub(super) fn vector_access(&mut self, r: &mut Rewriter, old: &Access) -> VectorAccess {
        let shape = self.divergence.shape(old.at);
        self.walks_columns |= self.steps_by_rows(r.old, old.at);
        let mut new = VectorAccess {
            access: self.access(r, old),
            shape,
            first: shape.is_exact().then(|| self.first(r, old.at)),
            has_uniform_guard: self.divergence.is_uniform(old.guard),
        };
        if r.old[old.memory].space == Space::Private && self.lanes > 1 {
            let row = r.b.with(BinOp::Mul, new.access.at, self.lanes.into());
            new.access.at = self.strided(r.b, row, 1);
            (new.shape, new.first) = match shape {
                LaneShape::UNIFORM => (LaneShape::Strided(1), Some(row)),
                LaneShape::LikelyStrided(0) => (LaneShape::LikelyStrided(1), None),
                _ => (LaneShape::Scattered, None),
            };
        }
        new
    }

    /// Whether an index has a long stride, or one that is known only at run time, as `x * width + y` has.
    fn steps_by_rows(&self, kernel: &Kernel, mut index: Value) -> bool {
        loop {
            if let Some(stride) = self.divergence.shape(index).stride() {
                return stride.unsigned_abs() > LONGEST_STRIDE;
            }
            let Op::Binary(op @ (BinOp::Add | BinOp::Mul), a, b) = kernel[index].op else { return false };
            index = match [a, b].map(|operand| self.divergence.is_uniform(operand)) {
                [true, _] => b,
                [_, true] => a,
                _ => return false,
            };
            if op == BinOp::Mul && self.divergence.shape(index).is_exact() {
                return true;
            }
        }
    }

    /// The active lanes whose guards are true.
    pub(super) fn accessing(&self, b: &mut IrBuilder, target: &VectorAccess) -> Value {
        b.and(self.active, target.access.guard)
    }

    /// Whether there is any such lane.
    pub(super) fn happens(&self, b: &mut IrBuilder, target: &VectorAccess) -> Value {
        if target.has_uniform_guard {
            return target.access.guard;
        }
        let accessing = self.accessing(b, target);
        self.any(b, accessing)
    }

    /// `None` unless the access may have a stride that `suits`.
    pub(super) fn guess(
        &self,
        b: &mut IrBuilder,
        target: &VectorAccess,
        suits: impl Fn(u64) -> bool,
    ) -> Option<StrideGuess> {
        let stride = target.shape.stride().map(|stride| stride as u64).filter(|&stride| suits(stride))?;
        let at = target.access.at;
        match target.first {
            Some(first) => Some(StrideGuess { first, stride, holds: b.bool(true) }),
            None if b.ty(at) == Ty::U32 => {
                let lane = b.u32(0);
                let first = b.result(Ty::U32);
                b.push(Stmt::Shuffle(first, at, lane));
                let guessed = self.strided(b, first, stride);
                Some(StrideGuess { first, stride, holds: b.binary(BinOp::Eq, at, guessed) })
            }
            None => None,
        }
    }

    /// Whether a guess holds in every lane that takes part, and if it `needs_every_lane`, whether they all do.
    pub(super) fn is_right(
        &self,
        b: &mut IrBuilder,
        target: &VectorAccess,
        guess: StrideGuess,
        needs_every_lane: bool,
    ) -> Value {
        let accessing = self.accessing(b, target);
        if needs_every_lane {
            let agreeing = b.and(accessing, guess.holds);
            return self.all(b, agreeing);
        }
        let fails = b.not(guess.holds);
        let disagreeing = b.and(accessing, fails);
        let is_wrong = self.any(b, disagreeing);
        b.not(is_wrong)
    }

    pub(super) fn load(&mut self, r: &mut Rewriter, results: &[Value], old: &Access) {
        let source = self.vector_access(r, old);
        let types = Vec::from_iter(results.iter().map(|&result| r.old[result].ty));
        let values = match source.as_word(r.b, types.len()) {
            Some(whole) => {
                let word = self.loaded(r.b, &whole, &[Ty::U32])[0];
                unpacked(r.b, word, &types)
            }
            None => self.loaded(r.b, &source, &types),
        };
        results.iter().zip(values).for_each(|(&result, value)| r.define(result, value));
    }

    /// Neighbouring scalars of these types.
    pub(super) fn loaded(&mut self, b: &mut IrBuilder, source: &VectorAccess, types: &[Ty]) -> Values {
        let size = source.access.size;
        let Some(guess) =
            self.guess(b, source, |stride| stride <= 1 || (size == 4 && stride <= LONGEST_STRIDE))
        else {
            return self.gathered(b, source, types);
        };
        let is_whole_row = source.is_private_row(b);
        let needs_every_lane = guess.stride > 1 || (guess.stride == 1 && size < 4 && !self.unit.has_masks());
        let is_right = self.is_right(b, source, guess, needs_every_lane && !is_whole_row);
        let strided = |pass: &mut Self, b: &mut IrBuilder| {
            let guard = if needs_every_lane || is_whole_row || guess.stride == 0 {
                b.bool(true)
            } else {
                pass.accessing(b, source)
            };
            let load = |(offset, &ty): (usize, &Ty)| {
                let first = b.with(BinOp::Add, guess.first, offset as u64);
                let at = pass.strided(b, first, guess.stride);
                let access = source.at(b, at);
                b.load(ty, Access { guard, ..access })
            };
            types.iter().enumerate().map(load).collect()
        };
        let was_irregular = self.is_irregular;
        let values = self.choose(
            b,
            is_right,
            |pass, b| {
                if guess.stride == 0 { pass.under_guard(b, source, types, strided) } else { strided(pass, b) }
            },
            |pass, b| pass.gathered(b, source, types),
        );
        self.is_irregular = was_irregular;
        values
    }

    /// For a `load` that takes no guard, and is safe as long as some lane's guard is true.
    fn under_guard(
        &mut self,
        b: &mut IrBuilder,
        source: &VectorAccess,
        types: &[Ty],
        load: impl FnOnce(&mut Self, &mut IrBuilder) -> Values,
    ) -> Values {
        let happens = self.happens(b, source);
        let values = self.or_zeros(b, happens, types, load);
        if source.has_uniform_guard {
            return values;
        }
        values.into_iter().map(|value| b.select_or(source.access.guard, value, 0)).collect()
    }

    fn gathered(&mut self, b: &mut IrBuilder, source: &VectorAccess, types: &[Ty]) -> Values {
        self.is_irregular = true;
        let Access { at, size, .. } = source.access;
        let accessing = self.accessing(b, source);
        match types {
            [_, _, ..] if size != 4 || b.ty(at) != Ty::U32 => {
                let each = |(offset, &ty): (usize, &Ty)| {
                    let scalar = source.shifted(b, offset);
                    self.gathered(b, &scalar, &[ty])[0]
                };
                types.iter().enumerate().map(each).collect()
            }
            &[ty] if b.ty(at) != Ty::U32 => {
                let one_lane = |_: &mut Self, b: &mut IrBuilder, own: &[Value]| {
                    let access = source.at(b, own[0]);
                    Some(b.load(ty, access))
                };
                self.by_lanes(b, accessing, &[at], Some(ty), one_lane).into_iter().collect()
            }
            &[ty] if size >= 4 => smallvec![b.load(ty, Access { guard: accessing, ..source.access })],
            // These take a load for each lane. Those that have no part read the memory's start, which is then sure to be there.
            _ => self.under_guard(b, source, types, |_, b| {
                let at = b.select_or(accessing, at, 0);
                let access = source.at(b, at);
                let values: Values = types.iter().map(|&ty| b.result(ty)).collect();
                b.push(Stmt::Load(values.clone(), access));
                values
            }),
        }
    }

    /// A store to a local array need not spare the other lanes unless it `blends`.
    pub(super) fn store(&mut self, r: &mut Rewriter, old: &Access, old_values: &[Value], blends: bool) {
        let mut target = self.vector_access(r, old);
        let mut values: Values = self.values(r, old_values);
        if let Some(whole) = target.as_word(r.b, values.len()) {
            target = whole;
            values = smallvec![packed(r.b, &values)];
        }
        let is_uniform = old_values.iter().all(|&value| self.divergence.is_uniform(value));
        let b = &mut *r.b;
        if target.shape == LaneShape::UNIFORM && is_uniform {
            let happens = self.happens(b, &target);
            self.or_zeros(b, happens, &[], |_, b| store_scalars(b, &target, target.access.at, &values));
        } else if target.is_private_row(b) {
            let mut row = values[0];
            if blends {
                let before = b.load(b.ty(row), target.access);
                row = b.select(self.active, row, before);
            }
            b.store(target.access, row);
        } else if let Some(guess) = self.guess(b, &target, |stride| stride == 1 && values.len() == 1) {
            let is_right = self.is_right(b, &target, guess, target.access.size < 4 && !self.unit.has_masks());
            let was_irregular = self.is_irregular;
            self.choose(
                b,
                is_right,
                |pass, b| pass.store_vector(b, &target, guess.first, values[0]),
                |pass, b| pass.scatter(b, &target, &values),
            );
            self.is_irregular = was_irregular;
        } else {
            self.scatter(b, &target, &values);
        }
    }

    pub(super) fn store_vector(
        &mut self,
        b: &mut IrBuilder,
        target: &VectorAccess,
        first: Value,
        value: Value,
    ) -> Values {
        let at = self.strided(b, first, 1);
        let access = target.at(b, at);
        let store = |b: &mut IrBuilder, guard| {
            b.store(Access { guard, ..access }, value);
            smallvec![]
        };
        let accessing = self.accessing(b, target);
        if self.unit.has_masks() {
            return store(b, accessing);
        }
        let is_whole = if access.size < 4 { b.bool(true) } else { self.all(b, accessing) };
        self.choose(b, is_whole, |_, b| store(b, access.guard), |_, b| store(b, accessing))
    }

    fn scatter(&mut self, b: &mut IrBuilder, target: &VectorAccess, values: &[Value]) -> Values {
        let accessing = self.accessing(b, target);
        // As integers they go through the general registers.
        let bits = values.iter().map(|&value| b.bitcast(b.ty(value).unsigned(), value));
        let bits = Vec::from_iter(bits);
        let inputs = [&[target.access.at], &bits[..]].concat();
        let store = |b: &mut IrBuilder, own: &[Value]| store_scalars(b, target, own[0], &own[1..]);
        if b.kernel.constant(accessing) != Some(1) {
            self.by_lanes(b, accessing, &inputs, None, |_, b, own| store(b, own).pop());
        } else if let Some((first, stride)) = target.first.zip(target.shape.stride()) {
            self.each_lane(b, &bits, |b, lane, own| {
                let at = b.with(BinOp::Add, first, lane.wrapping_mul(stride as u64));
                store_scalars(b, target, at, own);
            });
        } else {
            self.each_lane(b, &inputs, |b, _, own| _ = store(b, own));
        }
        smallvec![]
    }
}

/// The narrow scalars of a word, from its lowest bits up.
fn unpacked(b: &mut IrBuilder, word: Value, types: &[Ty]) -> Values {
    let width = 32 / types.len() as u64;
    let field = |(number, &ty): (u64, &Ty)| {
        let lowered = b.with(BinOp::Shr, word, number * width);
        let bits = b.with(BinOp::And, lowered, (1 << width) - 1);
        b.bitcast(ty, bits)
    };
    (0..).zip(types).map(field).collect()
}

fn packed(b: &mut IrBuilder, scalars: &[Value]) -> Value {
    let width = 32 / scalars.len() as u64;
    let zero = b.u32(0);
    (0..).zip(scalars).fold(zero, |word, (number, &scalar)| {
        let bits = b.bitcast(Ty::U32, scalar);
        let bits = b.with(BinOp::And, bits, (1 << width) - 1);
        let raised = b.with(BinOp::Shl, bits, number * width);
        b.or(word, raised)
    })
}

/// Stores uniform values side by side, from a uniform index on. It gives no values.
fn store_scalars(b: &mut IrBuilder, target: &VectorAccess, first: Value, values: &[Value]) -> Values {
    for (offset, &value) in (0..).zip(values) {
        let at = b.with(BinOp::Add, first, offset);
        let access = target.at(b, at);
        b.store(access, value);
    }
    smallvec![]
}
