//! Where an adjoint kernel needs no atomics, since no other thread can reach the element.
//!
//! ```text
//! v0 = atomic Swap m2(Index, -0)         v0 = load m2(Index)
//!                                        store m2(Index, -0)
//! atomic Add m3(Index, v1)               store m3(Index, Add(load m3(Index), v1))
//! ```
//!
//! An addition is plain if every access to its shadow stays within the thread's own element. A swap undoes a store, which no other thread
//! makes unless the kernel races. But threads often do all store one value in one place, and just one of them may take its adjoint. So a
//! swap is plain only if its index moves with each axis of the grid.

use super::swap_plainly;
use crate::ir::*;

/// The memories in which each thread keeps to its own element.
pub fn owned_shadows(kernel: &Kernel) -> Vec<MemoryId> {
    // The bytes of that element, unless some access is beyond it.
    let mut strides = IdMap::<MemoryId, Option<u64>>::default();
    walk(&kernel.body, &mut |stmt| {
        if let Some(access) = stmt.access() {
            let own = own_element(kernel, access.at).map(|scalars| scalars * u64::from(access.size));
            let common = strides.get_or_insert_with(access.memory, || own);
            *common = common.filter(|&bytes| Some(bytes) == own);
        }
    });
    strides.keys().filter(|&memory| strides[memory].is_some()).collect()
}

/// `rank` is the number of the grid's axes.
pub fn with_plain_swaps(kernel: &Kernel, rank: usize) -> Kernel {
    PlainSwaps { rank }.run(kernel)
}

/// If `at` is `Index * stride + offset` with an offset below the stride, that stride.
fn own_element(kernel: &Kernel, at: Value) -> Option<u64> {
    let (start, offset) = match kernel[at].op {
        Op::Binary(BinOp::Add, start, offset) => (start, kernel.constant(offset)?),
        _ => (at, 0),
    };
    let (index, stride) = match kernel[start].op {
        Op::Binary(BinOp::Mul, index, stride) => (index, kernel.constant(stride)?),
        _ => (start, 1),
    };
    (kernel[index].op == Op::Builtin(Builtin::Index) && offset < stride).then_some(stride)
}

struct PlainSwaps {
    rank: usize,
}

impl PlainSwaps {
    fn moves_with_grid(&self, kernel: &Kernel, at: Value) -> bool {
        let moves_with = |builtin| is_term_of(kernel, at, builtin);
        moves_with(Builtin::Index) || (0..self.rank as u8).all(|axis| moves_with(Builtin::Position(axis)))
    }
}

/// Whether `value` is a sum with a multiple of `builtin` among its terms.
fn is_term_of(kernel: &Kernel, value: Value, builtin: Builtin) -> bool {
    match kernel[value].op {
        Op::Builtin(own) => own == builtin,
        Op::Unary(UnOp::Convert, x) => is_term_of(kernel, x, builtin),
        Op::Binary(BinOp::Add, x, y) => is_term_of(kernel, x, builtin) || is_term_of(kernel, y, builtin),
        Op::Binary(BinOp::Mul, x, y) => [[x, y], [y, x]]
            .into_iter()
            .any(|[term, factor]| kernel.is_fixed(factor) && is_term_of(kernel, term, builtin)),
        _ => false,
    }
}

impl Pass for PlainSwaps {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match *stmt {
            Stmt::Atomic(previous, AtomicOp::Swap, ref access, mark)
                if self.moves_with_grid(r.old, access.at) =>
            {
                let access = self.access(r, access);
                let mark = self.value(r, mark);
                let found = swap_plainly(r.b, access, mark);
                r.define(previous, found);
            }
            _ => self.copy(r, stmt),
        }
    }
}
