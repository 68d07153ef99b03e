//! Reaches several slices of one buffer through one binding.
//!
//! ```text
//! v0 = load m0(i)                v0 = load m2(address of m0 / 4 + i)
//! store m1(i, v0)                store m2(address of m1 / 4 + i, v0)
//! ```
//!
//! WebGPU binds whole buffers, and refuses to bind one twice if either binding is writable. So each such slice becomes
//! a *window* on one memory, which starts where the buffer does. This comes late, since the passes before it gain by
//! knowing that the slices do not overlap.

use crate::analysis::uniformity::Uniformity;
use crate::arguments::{SharedBuffer, header};
use crate::ir::*;
use crate::{Refusal, Result};

const ADVICE: &str = "or copy one part to a buffer of its own with `to_buffer`";

/// The memories that are windows on each buffer.
pub struct Windows(Vec<Vec<MemoryId>>);

impl Windows {
    pub fn of(kernel: &Kernel, buffers: &[SharedBuffer]) -> Self {
        let windows = |SharedBuffer { bindings }: &SharedBuffer| {
            let is_window = |&memory: &MemoryId| match &kernel[memory].space {
                Space::Buffer { binding, .. } => bindings.contains(binding),
                _ => false,
            };
            kernel.memory_ids().filter(is_window).collect()
        };
        Self(buffers.iter().map(windows).collect())
    }

    /// WGSL takes whatever is read from a writable binding to vary by thread, so the passes from here on must too.
    pub fn make_writable(&self, kernel: &mut Kernel) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        for memory in self.0.iter().flatten() {
            if let Space::Buffer { writable, .. } = &mut kernel.memories[memory.index()].space {
                *writable = true;
            }
        }
        Uniformity::of(kernel).check().map_err(|Refusal { message, position }| {
            let cause =
                "the launch writes one part of a buffer, so on this device the others count as writable too";
            Refusal::new(position, format!("{cause}, and {message}, {ADVICE}"))
        })
    }

    /// Whether the scalars of each buffer have one size. If not, one window's vec4 may be a part of another's, and
    /// storing a part of a vector may rewrite the rest.
    pub fn have_like_scalars(&self, kernel: &Kernel) -> bool {
        self.0.iter().all(|windows| {
            let mut sizes = vec![];
            walk(&kernel.body, &mut |stmt| {
                let access = stmt.access().filter(|access| windows.contains(&access.memory));
                sizes.extend(access.map(|access| access.size));
            });
            sizes.iter().all(|&size| size == sizes[0])
        })
    }

    pub fn merge(&self, mut kernel: Kernel) -> Result<Kernel> {
        for windows in &self.0 {
            let first = kernel[windows[0]].clone();
            let Space::Buffer { binding, .. } = first.space else { unreachable!("a window is on a buffer") };
            let space = Space::Buffer { word: header::ZERO as u32, binding, writable: true };
            let whole = MemoryId(kernel.memories.len() as u32);
            kernel.memories.push(Memory { space, ..first });
            kernel = Merge { windows, whole }.run(&kernel);
            validate_atomics(&kernel, whole)?;
        }
        Ok(kernel)
    }
}

struct Merge<'a> {
    windows: &'a [MemoryId],
    whole: MemoryId,
}

impl Pass for Merge<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let Some(old) = stmt.access().filter(|access| self.windows.contains(&access.memory)) else {
            return self.copy(r, stmt);
        };
        let Space::Buffer { word, .. } = r.old[old.memory].space else {
            unreachable!("a window is on a buffer")
        };
        // Where buffers are bound whole, a slice's address is its offset in bytes.
        let offset = r.b.param(r.old.index_ty, word as usize);
        let start = r.b.with(BinOp::Div, offset, old.size.into());
        let access = self.access(r, old);
        let access = Access { memory: self.whole, at: r.b.add(start, access.at), ..access };
        let new = match stmt {
            Stmt::Load(values, _) => {
                Stmt::Load(values.iter().map(|&value| r.result(value)).collect(), access)
            }
            Stmt::Store(_, values) => Stmt::Store(access, self.values(r, values)),
            &Stmt::Atomic(previous, mut op, _, operand) => {
                if let AtomicOp::CompareSwap(expected) = &mut op {
                    *expected = self.value(r, *expected);
                }
                let operand = self.value(r, operand);
                Stmt::Atomic(r.result(previous), op, access, operand)
            }
            // This is inline PTX, for which the kernel will be refused.
            _ => return self.copy(r, stmt),
        };
        r.b.push(new);
    }
}

/// A memory of mixed types is declared as `u32`s, and not every atomic can be done on those.
fn validate_atomics(kernel: &Kernel, memory: MemoryId) -> Result<()> {
    let cell = kernel.cell_ty(memory);
    let mut first_misfit = None;
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Atomic(previous, op, access, _) = stmt
            && access.memory == memory
        {
            let ty = kernel[*previous].ty;
            let compares_signs = ty.is_signed() && matches!(op, AtomicOp::Min | AtomicOp::Max);
            if ty != cell && (ty.bits() == 64 || compares_signs) {
                first_misfit.get_or_insert(access.position);
            }
        }
    });
    let rule = "on this device, this atomic needs every part of its buffer in the launch to have its type";
    first_misfit
        .map_or(Ok(()), |position| Err(Refusal::new(position, format!("{rule}: give them that, {ADVICE}"))))
}
