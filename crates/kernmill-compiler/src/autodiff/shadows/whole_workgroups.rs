//! Has an adjoint kernel that was launched by threads run in whole workgroups, so that it may use subgroups.
//!
//! ```text
//! v0 = load m0(Index)                    v0 = load m0(Min(Index, threads - 1))
//! atomic Add m2(k, true, v0)             atomic Add m2(k, Index < threads, v0)
//! ```
//!
//! The threads that round the grid up repeat the work of its last, and change no buffer.

use crate::arguments::header;
use crate::ir::*;

/// Each row of a workgroup is a subgroup or several.
pub fn size(rank: usize) -> [u32; 3] {
    if rank == 1 { [128, 1, 1] } else { [32, 4, 1] }
}

/// `extent` is the word at which the arguments have a copy of the header's first part, with the primal's own grid.
pub fn round_up(kernel: &Kernel, rank: usize, extent: usize) -> Kernel {
    let whole = Kernel { workgroup: size(rank), cooperates: Some(kernel.position), ..kernel.clone() };
    RoundUp { rank, extent }.run(&whole)
}

struct RoundUp {
    rank: usize,
    extent: usize,
}

impl RoundUp {
    fn len(&self, b: &mut IrBuilder, axis: usize) -> Value {
        b.param(b.kernel.index_ty, self.extent + header::EXTENT + 2 * axis)
    }

    fn true_position(&self, b: &mut IrBuilder, axis: usize) -> Value {
        b.builtin(if self.rank == 1 { Builtin::Index } else { Builtin::Position(axis as u8) })
    }

    fn position(&self, b: &mut IrBuilder, axis: usize) -> Value {
        let position = self.true_position(b, axis);
        let len = self.len(b, axis);
        let last = b.with(BinOp::Sub, len, 1);
        b.binary(BinOp::Min, position, last)
    }

    fn is_in_grid(&self, b: &mut IrBuilder) -> Value {
        (0..self.rank).fold(b.bool(true), |all, axis| {
            let [position, len] = [self.true_position(b, axis), self.len(b, axis)];
            let is_within = b.lt(position, len);
            b.and(all, is_within)
        })
    }
}

impl Pass for RoundUp {
    fn global(&mut self, r: &mut Rewriter, Def { ty, op, .. }: Def) -> Value {
        match op {
            Op::Param(word) if (word as usize) < header::GROUPS => r.b.param(ty, self.extent + word as usize),
            Op::Builtin(Builtin::Position(axis)) => self.position(r.b, axis.into()),
            Op::Builtin(Builtin::Index) => (0..self.rank).rev().fold(r.b.index(0), |outer, axis| {
                let [len, position] = [self.len(r.b, axis), self.position(r.b, axis)];
                r.b.mul_add(outer, len, position)
            }),
            _ => r.b.op(ty, op),
        }
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let is_of_shadow =
            |access: &&Access| matches!(r.old[access.memory].space, Space::Buffer { writable: true, .. });
        let Some(old) = stmt.access().filter(is_of_shadow) else { return self.copy(r, stmt) };
        let mut access = self.access(r, old);
        let is_in_grid = self.is_in_grid(r.b);
        access.guard = r.b.and(access.guard, is_in_grid);
        let new = match stmt {
            Stmt::Load(values, _) => {
                Stmt::Load(values.iter().map(|&value| r.result(value)).collect(), access)
            }
            Stmt::Store(_, values) => Stmt::Store(access, self.values(r, values)),
            Stmt::Atomic(previous, op, _, operand) => {
                let operand = self.value(r, *operand);
                Stmt::Atomic(r.result(*previous), *op, access, operand)
            }
            _ => unreachable!("a shadow is only loaded, stored and updated"),
        };
        r.b.push(new);
    }
}
