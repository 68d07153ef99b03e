//! Moves a local array that a short loop keeps rewriting into shared memory, with a column for each thread.
//!
//! ```text
//! m0: private, 64 words          m0: shared, 64 * threads words
//! for k in 0..n                  for k in 0..n
//!   v0 = load m0(k)                v0 = load m0(k * threads + Local)
//!   store m0(k, v0 + 1)            store m0(k * threads + Local, v0 + 1)
//! ```
//!
//! A GPU keeps a local array in its main memory. Each store passes through to the second cache, and all threads' arrays
//! together soon overflow the first. Shared memory has neither trouble, and neighbouring threads' columns lie in different
//! banks whatever their indices are. The price is that fewer threads fit on a multiprocessor. So a loop that chases
//! indices through a buffer, and needs many threads to hide its waits, keeps its array where it is.

use crate::analysis::induction::Induction;
use crate::ir::*;

/// The shared memory that one workgroup's arrays may take, which every device has.
const WORKGROUP_BYTES: u64 = 16 << 10;
/// No workgroup is made smaller than this to fit them.
const FEWEST_THREADS: u64 = 64;
const LONGEST_LOOP: usize = 100;

/// The arrays of a kernel that are worth moving.
#[derive(Default)]
pub struct HotArrays {
    memories: Vec<MemoryId>,
    /// Their size in one thread.
    bytes: u64,
}

impl HotArrays {
    pub fn of(kernel: &Kernel) -> Self {
        let mut found = Self::default();
        // Such a kernel has its own plans for shared memory.
        if kernel.cooperates.is_some() {
            return found;
        }
        for memory in kernel.accessed() {
            let bytes = found.bytes + kernel[memory].bytes;
            let is_of_one_word = |stmt: &Stmt| matches!(stmt, Stmt::Load(_, access) | Stmt::Store(access, _) if access.size == 4);
            if kernel[memory].space == Space::Private
                && bytes * FEWEST_THREADS <= WORKGROUP_BYTES
                && !contains(&kernel.body, &|stmt| stmt.touches(memory) && !is_of_one_word(stmt))
                && contains(&kernel.body, &|stmt| keeps_rewriting(kernel, stmt, memory))
            {
                found.memories.push(memory);
                found.bytes = bytes;
            }
        }
        found
    }

    /// The most threads of a workgroup whose arrays fit. It is a power of two.
    pub fn most_threads(&self) -> u32 {
        1 << (WORKGROUP_BYTES / self.bytes.max(1)).ilog2()
    }

    /// They stay where they are if the workgroup is too large.
    pub fn move_to_shared(&self, kernel: Kernel) -> Kernel {
        let fits = !self.memories.is_empty() && kernel.workgroup_threads() <= self.most_threads();
        if fits { Columns(&self.memories).run(&kernel) } else { kernel }
    }
}

/// Whether `stmt` is a short innermost loop that loads from `memory` and stores to it, and waits for no buffer.
fn keeps_rewriting(kernel: &Kernel, stmt: &Stmt, memory: MemoryId) -> bool {
    let Some(body) = stmt.bodies().next().filter(|_| stmt.is_loop()) else { return false };
    if size(body) > LONGEST_LOOP || contains(body, &|inner| inner.is_loop() || matches!(inner, Stmt::Call(_)))
    {
        return false;
    }
    let induction = if let Stmt::For(range) = stmt { Some(Induction::of(kernel, range)) } else { None };
    let is_irregular = |access: &Access| induction.as_ref().is_none_or(|found| !found.is_affine(access.at));
    let chases = |inner: &Stmt| {
        inner.access().is_some_and(|access| {
            matches!(kernel[access.memory].space, Space::Buffer { .. }) && is_irregular(access)
        })
    };
    // A driver may unroll a loop whose count it knows, and then keep the array in registers.
    let may_be_unrolled = matches!(stmt, Stmt::For(range) if kernel.constant(range.end).is_some());
    let stores = |inner: &Stmt| matches!(inner, Stmt::Store(access, _) if access.memory == memory && (!may_be_unrolled || is_irregular(access)));
    let loads = |inner: &Stmt| matches!(inner, Stmt::Load(_, access) if access.memory == memory);
    contains(body, &stores) && contains(body, &loads) && !contains(body, &chases)
}

struct Columns<'a>(&'a [MemoryId]);

impl Pass for Columns<'_> {
    fn kernel(&mut self, r: &mut Rewriter) {
        for memory in self.0 {
            let array = &mut r.b.kernel.memories[memory.index()];
            array.space = Space::Shared;
            array.bytes *= u64::from(r.old.workgroup_threads());
            array.zeroed = false;
        }
        self.stmts(r, &r.old.body);
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            Stmt::Load(values, access) if self.0.contains(&access.memory) => {
                let access = self.in_column(r, access);
                let value = r.b.load(r.old[values[0]].ty, access);
                r.define(values[0], value);
            }
            Stmt::Store(access, values) if self.0.contains(&access.memory) => {
                let access = self.in_column(r, access);
                let value = self.value(r, values[0]);
                r.b.store(access, value);
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl Columns<'_> {
    fn in_column(&mut self, r: &mut Rewriter, old: &Access) -> Access {
        let access = self.access(r, old);
        let threads = r.b.index(r.old.workgroup_threads() as usize);
        let local = r.b.builtin(Builtin::Local);
        let column = r.b.to_index(local);
        Access { at: r.b.mul_add(access.at, threads, column), ..access }
    }
}
