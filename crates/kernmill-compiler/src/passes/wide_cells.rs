//! Makes every access to a memory 64 bits wide if an atomic there is, since WGSL declares one type for all of its cells.
//!
//! ```text
//! v0 = atomic Add m0(at, x)      loop
//!                                  seen = the cell m0(at / 2)
//!                                  v0 = its half number at % 2
//!                                  break if CompareSwap puts v0 + x in that half
//! ```

use crate::ir::*;

pub fn widen(kernel: Kernel) -> Kernel {
    let mut is_wide = vec![false; kernel.memories.len()];
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Atomic(_, _, Access { memory, size: 8, .. }, _) = stmt {
            is_wide[memory.index()] = true;
        }
    });
    let mut pass = Widen { is_wide };
    if contains(&kernel.body, &|stmt| pass.narrow_access(stmt).is_some()) {
        pass.run(&kernel)
    } else {
        kernel
    }
}

struct Widen {
    is_wide: Vec<bool>,
}

/// Where a narrower scalar lies in a cell.
struct Field {
    cell: Access,
    shift: Value,
    mask: u64,
}

impl Field {
    fn of(b: &mut IrBuilder, access: Access) -> Self {
        let (per_cell, bits) = (u64::from(8 / access.size), u64::from(8 * access.size));
        let at = b.with(BinOp::Div, access.at, per_cell);
        let number = b.with(BinOp::And, access.at, per_cell - 1);
        let number = b.convert(Ty::U32, number);
        Self {
            cell: Access { at, size: 8, ..access },
            shift: b.with(BinOp::Mul, number, bits),
            mask: (1 << bits) - 1,
        }
    }

    fn within(&self, b: &mut IrBuilder, ty: Ty, cell: Value) -> Value {
        let shifted = b.binary(BinOp::Shr, cell, self.shift);
        let bits = b.with(BinOp::And, shifted, self.mask);
        let bits = b.convert(Ty::U32, bits);
        b.bitcast(ty, bits)
    }

    /// Gives what it held before.
    fn update(
        &self,
        b: &mut IrBuilder,
        ty: Ty,
        change: impl FnOnce(&mut IrBuilder, Value) -> Value,
    ) -> Value {
        let before = b.atomic_update(Ty::U64, self.cell, |b, cell| {
            let old = self.within(b, ty, cell);
            let [old, new] = [old, change(b, old)].map(|value| b.bitcast(Ty::U32, value));
            let flips = b.binary(BinOp::Xor, old, new);
            let flips = b.convert(Ty::U64, flips);
            let flips = b.with(BinOp::And, flips, self.mask);
            let flips = b.binary(BinOp::Shl, flips, self.shift);
            b.binary(BinOp::Xor, cell, flips)
        });
        self.within(b, ty, before)
    }
}

impl Widen {
    fn narrow_access<'a>(&self, stmt: &'a Stmt) -> Option<&'a Access> {
        let is_scalar = matches!(stmt, Stmt::Load(..) | Stmt::Store(..) | Stmt::Atomic(..));
        stmt.access().filter(|access| is_scalar && access.size < 8 && self.is_wide[access.memory.index()])
    }
}

impl Pass for Widen {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let Some(access) = self.narrow_access(stmt) else { return self.copy(r, stmt) };
        let access = self.access(r, access);
        let field = Field::of(r.b, access);
        let (op, operand) = match *stmt {
            Stmt::Store(_, ref values) => (AtomicOp::Store, self.value(r, values[0])),
            Stmt::Atomic(_, AtomicOp::CompareSwap(expected), _, new) => {
                (AtomicOp::CompareSwap(self.value(r, expected)), self.value(r, new))
            }
            Stmt::Atomic(_, op, _, operand) => (op, self.value(r, operand)),
            _ => (AtomicOp::Load, r.b.constant(r.old[stmt.results()[0]].ty, 0)),
        };
        let before = field.update(r.b, r.b.ty(operand), |b, old| b.updated(op, old, operand));
        stmt.results().iter().for_each(|&result| r.define(result, before));
    }
}
