//! Zeroes shared memory at the kernel's start, with all of the workgroup's threads.
//!
//! For eight words and four threads:
//!
//! ```text
//!                                for k in 0..2
//!                                  store m0(4 * k + Local, 0)
//!                                barrier()
//! v0 = load m0(Local)            v0 = load m0(Local)
//! ```
//!
//! It also drops [`Stmt::Reserve`] and [`Stmt::Together`], which have served their purpose by now.

use crate::ir::*;

pub struct ZeroShared {
    /// A thread stores up to 16 bytes at once, and the kernel's first loads from buffers go before the barrier, which
    /// hides their latency. Elsewhere the barrier comes first, where it cannot hide a race from the checker.
    pub on_gpu: bool,
}

impl Pass for ZeroShared {
    fn kernel(&mut self, r: &mut Rewriter) {
        let old = r.old;
        let mut memories = old.accessed();
        memories.retain(|&memory| old[memory].space == Space::Shared && old[memory].zeroed);
        memories.iter().for_each(|&memory| self.zero(r, memory));

        let can_go_first = |stmt: &&Stmt| match stmt {
            Stmt::Let(_) | Stmt::Get(..) | Stmt::Set(..) | Stmt::Reserve(..) => self.on_gpu,
            Stmt::Load(_, access) => self.on_gpu && old[access.memory].space != Space::Shared,
            _ => false,
        };
        let (early, rest) = old.body.split_at(old.body.iter().take_while(can_go_first).count());
        self.stmts(r, early);
        if !memories.is_empty() {
            r.b.push(Stmt::Barrier(old.position));
        }
        self.stmts(r, rest);
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        if !matches!(stmt, Stmt::Reserve(..) | Stmt::Together(_)) {
            self.copy(r, stmt);
        }
    }
}

impl ZeroShared {
    /// In each iteration, each thread zeroes a vector of neighbouring cells, whose stores are later combined.
    fn zero(&self, r: &mut Rewriter, memory: MemoryId) {
        let ty = r.old.cell_ty(memory);
        let cell_bytes = u64::from(ty.bits() / 8);
        let cells = r.old[memory].bytes.div_ceil(cell_bytes);
        let widest_that_divides = 1 << cells.trailing_zeros().min(2);
        let vector_cells = if self.on_gpu { (16 / cell_bytes).min(widest_that_divides) } else { 1 };
        let vectors = cells / vector_cells;
        let threads = u64::from(r.old.workgroup_threads());

        r.b.position = r.old[memory].position;
        let [first, iterations, stride, end, width] =
            [0, vectors.div_ceil(threads), threads, vectors, vector_cells]
                .map(|number| r.b.u32(number as u32));
        r.b.repeat(first, iterations, |b, iteration| {
            let local = b.builtin(Builtin::Local);
            let vector = b.mul_add(iteration, stride, local);
            let guard = if vectors.is_multiple_of(threads) { b.bool(true) } else { b.lt(vector, end) };
            for component in 0..vector_cells {
                let component = b.u32(component as u32);
                let at = b.mul_add(vector, width, component);
                let access = b.access(memory, cell_bytes as u8, at);
                let zero = b.constant(ty, 0);
                b.store(Access { guard, ..access }, zero);
            }
        });
    }
}
