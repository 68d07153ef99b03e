//! Whether other batches, on other cores, may be touching the same memory. Only where they cannot may an access be a
//! plain vector load or store.

use crate::arguments::header;
use crate::ir::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// No other batch writes what this one touches, or touches what it writes.
    Alone,
    /// They may, so each scalar is reached by a relaxed atomic.
    Racing,
    /// A local array. Element `k` of the thread in lane `lane` is at `k * lanes + lane`.
    Private { lanes: usize },
}

impl Sharing {
    pub fn of(kernel: &Kernel, memory: MemoryId, lanes: usize) -> Self {
        let leaves_own_element = |stmt: &Stmt| {
            stmt.access().is_some_and(|access| access.memory == memory && !is_flat_index(kernel, access.at))
        };
        match kernel[memory].space {
            Space::Private => Self::Private { lanes },
            Space::Buffer { writable: true, .. } | Space::Page
                if contains(&kernel.body, &leaves_own_element) =>
            {
                Self::Racing
            }
            // A workgroup is one batch, so no other sees its shared memory.
            Space::Buffer { .. } | Space::Page | Space::Shared | Space::Table(_) => Self::Alone,
        }
    }
}

/// Whether `at` is the thread's flat index, which in terms of positions is `(z * height + y) * width + x`.
fn is_flat_index(kernel: &Kernel, at: Value) -> bool {
    let layer = without_axis(kernel, at, 0).and_then(|row| without_axis(kernel, row, 1));
    kernel[at].op == Op::Builtin(Builtin::Index)
        || layer.is_some_and(|layer| kernel[layer].op == Op::Builtin(Builtin::Position(2)))
}

/// The `outer` of `outer * extent + position`, where those two are the grid's and the thread's along `axis`.
fn without_axis(kernel: &Kernel, index: Value, axis: u8) -> Option<Value> {
    let Op::Binary(BinOp::Add, product, position) = kernel[index].op else { return None };
    let Op::Binary(BinOp::Mul, outer, extent) = kernel[product].op else { return None };
    let is_position = kernel[position].op == Op::Builtin(Builtin::Position(axis));
    let is_extent = kernel[extent].op == Op::Param(header::EXTENT as u32 + 2 * u32::from(axis));
    (is_position && is_extent).then_some(outer)
}
