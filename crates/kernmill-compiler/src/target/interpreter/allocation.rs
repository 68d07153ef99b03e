//! Deals out a batch's scratch memory, and uses each register again once its value is dead (a linear scan).

use super::registers::{BLOCK, Register};
use crate::ir::Ty;

pub struct RegisterAllocator {
    lanes: usize,
    /// How much has been dealt out.
    pub bytes: usize,
    /// The time, as [`Lifetimes`](super::lifetimes::Lifetimes) counts it.
    pub now: usize,
    free: Vec<Register>,
    /// For each time: the registers that then fall free.
    due: Vec<Vec<Register>>,
}

/// The bytes from one block of a register to the next.
fn stride(ty: Ty, varies: bool) -> usize {
    if varies { BLOCK * ty.bits().max(32) as usize / 8 } else { 0 }
}

impl RegisterAllocator {
    pub fn new(lanes: usize) -> Self {
        Self { lanes, bytes: 0, now: 0, free: vec![], due: vec![] }
    }

    /// Gives the offset of so many bytes, which start on a cache line.
    pub fn reserve(&mut self, bytes: usize) -> usize {
        let offset = self.bytes;
        self.bytes += bytes.next_multiple_of(64);
        offset
    }

    /// A register that is never used for anything else. A uniform one has a single block, with room for any type.
    pub fn permanent(&mut self, ty: Ty, varies: bool) -> Register {
        let stride = stride(ty, varies);
        let bytes = if varies { stride * self.lanes / BLOCK } else { size_of::<u64>() * BLOCK };
        Register { offset: self.reserve(bytes), stride }
    }

    /// A register that falls free after the time `until`.
    pub fn temporary(&mut self, ty: Ty, varies: bool, until: usize) -> Register {
        let register = match self.free.iter().rposition(|register| register.stride == stride(ty, varies)) {
            Some(latest) => self.free.remove(latest),
            None => self.permanent(ty, varies),
        };
        self.due.resize_with(self.due.len().max(until + 1), Vec::new);
        self.due[until].push(register);
        register
    }

    pub fn tick(&mut self) {
        if let Some(due) = self.due.get_mut(self.now) {
            self.free.append(due);
        }
        self.now += 1;
    }
}
