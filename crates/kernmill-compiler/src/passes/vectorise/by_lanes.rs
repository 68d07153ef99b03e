//! A scalar loop over the lanes of a mask, for whatever a vector cannot do.
//!
//! ```text
//! store m0(index, if mask, x)    store staging(Lane, index); store staging(16 + Lane, x)
//!                                for lane in the set bits of ballot(mask)
//!                                  store m0(load staging(lane), load staging(16 + lane))
//! ```

use super::Vectoriser;
use crate::ir::*;

/// The most vectors that a loop takes and gives: an index, four scalars and a result.
const SLOTS: u64 = 6;
/// The bytes of the widest scalar.
const WIDEST: u64 = 8;

pub fn staging(b: &mut IrBuilder, lanes: u32) -> MemoryId {
    b.memory(Space::Private, SLOTS * WIDEST * u64::from(lanes))
}

impl Vectoriser<'_> {
    /// Has `write` write scalar code for one lane's `inputs`, which runs for each lane of `mask` in order. If there is a
    /// `result` type, it gathers what that code gives, with zeros in the other lanes.
    pub(super) fn by_lanes(
        &mut self,
        b: &mut IrBuilder,
        mask: Value,
        inputs: &[Value],
        result: Option<Ty>,
        write: impl FnOnce(&mut Self, &mut IrBuilder, &[Value]) -> Option<Value>,
    ) -> Option<Value> {
        self.is_irregular = true;
        let every_lane = self.lane(b, b.kernel.index_ty);
        let no_result = result.map(|ty| b.constant(ty, 0));
        self.stage(b, &[inputs, no_result.as_slice()].concat());
        let bits = self.ballot(b, mask);
        let left = b.var(Ty::U32);
        b.set(left, bits);
        let label = b.label();
        let body = b.body(|b| {
            let bits = b.get(left);
            let lower = b.with(BinOp::Sub, bits, 1);
            let from_lowest = b.not(bits);
            let below_lowest = b.and(from_lowest, lower);
            let lane = b.unary(UnOp::CountOnes, below_lowest);
            let scalars = self.staged_scalars(b, inputs, lane);
            if let (Some(scalar), Some(ty)) = (write(self, b, &scalars), result) {
                let access = self.staged(b, inputs.len(), ty, lane);
                b.store(access, scalar);
            }
            let rest = b.and(bits, lower);
            b.set(left, rest);
            let goes_on = b.nonzero(rest);
            b.push(Stmt::If(goes_on, vec![], vec![Stmt::Break(label)]));
        });
        let has_lanes = b.nonzero(bits);
        b.push(Stmt::If(has_lanes, vec![Stmt::Loop { label, body, unroll: Unroll::BySize }], vec![]));
        result.map(|ty| {
            let access = self.staged(b, inputs.len(), ty, every_lane);
            b.load(ty, access)
        })
    }

    /// The same for every lane, with no loop and no result. `write` is also given the lane's number.
    pub(super) fn each_lane(
        &mut self,
        b: &mut IrBuilder,
        inputs: &[Value],
        write: impl Fn(&mut IrBuilder, u64, &[Value]),
    ) {
        self.is_irregular = true;
        self.stage(b, inputs);
        for number in 0..self.lanes {
            let lane = b.u32(number);
            let scalars = self.staged_scalars(b, inputs, lane);
            write(b, number.into(), &scalars);
        }
    }

    /// Puts each vector in a slot.
    fn stage(&self, b: &mut IrBuilder, vectors: &[Value]) {
        let every_lane = self.lane(b, b.kernel.index_ty);
        for (slot, &vector) in vectors.iter().enumerate() {
            let access = self.staged(b, slot, b.ty(vector), every_lane);
            b.store(access, vector);
        }
    }

    /// One lane of the vectors that are in the slots.
    fn staged_scalars(&self, b: &mut IrBuilder, vectors: &[Value], lane: Value) -> Vec<Value> {
        let own = |(slot, &vector): (usize, &Value)| {
            let access = self.staged(b, slot, b.ty(vector), lane);
            if b.kernel.constant(vector).is_some() { vector } else { b.load(b.ty(vector), access) }
        };
        vectors.iter().enumerate().map(own).collect()
    }

    /// A lane's place in a slot.
    fn staged(&self, b: &mut IrBuilder, slot: usize, ty: Ty, lane: Value) -> Access {
        let size = u64::from(ty.bits() / 8);
        let lane = b.to_index(lane);
        let at = b.with(BinOp::Add, lane, slot as u64 * u64::from(self.lanes) * WIDEST / size);
        b.access(self.staging, size as u8, at)
    }
}
