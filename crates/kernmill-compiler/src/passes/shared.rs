//! Zeroes shared memory, with all of the workgroup's threads, and drops the statements that only marked it.

use crate::ir::*;

pub struct Zero {
    /// A thread stores up to 16 bytes at once, and the kernel's first loads need not wait for the others'.
    pub on_gpu: bool,
}

impl Pass for Zero {
    fn kernel(&mut self, r: &mut Rewriter) {
        let mut shared = r.old.accessed();
        shared.retain(|&memory| r.old[memory].space == Space::Shared && r.old[memory].zeroed);
        for &memory in &shared {
            let ty = r.old.cell_ty(memory);
            let (size, threads) = (ty.bits() / 8, u64::from(r.old.workgroup_threads()));
            let cells = r.old[memory].bytes.div_ceil(size.into());
            let run =
                if self.on_gpu { (16 / u64::from(size)).min(1 << cells.trailing_zeros().min(2)) } else { 1 };
            let runs = cells / run;
            r.b.position = r.old[memory].position;
            let [first, turns, stride, end, length] =
                [0, runs.div_ceil(threads), threads, runs, run].map(|n| r.b.u32(n as u32));
            r.b.repeat(first, turns, |b, turn| {
                let local = b.builtin(Builtin::Local);
                let own = b.mul_add(turn, stride, local);
                let guard = if runs.is_multiple_of(threads) { b.bool(true) } else { b.lt(own, end) };
                for cell in 0..run {
                    let cell = b.u32(cell as u32);
                    let at = b.mul_add(own, length, cell);
                    let (access, zero) = (b.access(memory, size as u8, at), b.constant(ty, 0));
                    b.store(Access { guard, ..access }, zero);
                }
            });
        }
        // Elsewhere the barrier comes first, where it cannot hide a race from the checker.
        let is_early = |stmt: &&Stmt| match stmt {
            Stmt::Let(_) | Stmt::Get(..) | Stmt::Set(..) | Stmt::Reserve(..) => self.on_gpu,
            Stmt::Load(_, access) => self.on_gpu && r.old[access.memory].space != Space::Shared,
            _ => false,
        };
        let (early, rest) = r.old.body.split_at(r.old.body.iter().take_while(is_early).count());
        self.inline(r, early);
        if !shared.is_empty() {
            r.b.push(Stmt::Barrier(r.old.position));
        }
        self.inline(r, rest);
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        if !matches!(stmt, Stmt::Reserve(..) | Stmt::Together(_)) {
            self.copy(r, stmt);
        }
    }
}
