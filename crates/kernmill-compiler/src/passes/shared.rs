//! Zeroes shared memory, with all of the workgroup's threads.

use crate::ir::*;

pub struct Zero;

impl Pass for Zero {
    fn kernel(&mut self, r: &mut Rewriter) {
        let mut shared = r.old.accessed();
        shared.retain(|&memory| r.old[memory].space == Space::Shared && r.old[memory].zeroed);
        for &memory in &shared {
            let ty = r.old.cell_ty(memory);
            let (size, threads) = (ty.bits() / 8, u64::from(r.old.workgroup_threads()));
            let cells = r.old[memory].bytes.div_ceil(size.into());
            r.b.position = r.old[memory].position;
            let [first, turns, stride, end] =
                [0, cells.div_ceil(threads), threads, cells].map(|n| r.b.u32(n as u32));
            r.b.repeat(first, turns, |b, turn| {
                let local = b.builtin(Builtin::Local);
                let at = b.mul_add(turn, stride, local);
                let guard = if cells.is_multiple_of(threads) { b.bool(true) } else { b.lt(at, end) };
                let (access, zero) = (b.access(memory, size as u8, at), b.constant(ty, 0));
                b.store(Access { guard, ..access }, zero);
            });
        }
        if !shared.is_empty() {
            r.b.push(Stmt::Barrier(r.old.position));
        }
        self.inline(r, &r.old.body);
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        if !matches!(stmt, Stmt::Reserve(..) | Stmt::Together(_)) {
            self.copy(r, stmt);
        }
    }
}
