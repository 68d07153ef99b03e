//! Loads and stores that need no copy.
//!
//! Where every thread of a full batch touches the element at its own index, those elements are laid
//! out just as a register is. So the register can be a *window* onto the buffer itself.

use crate::ir::{Access, Builtin, Kernel, Op, Space, Stmt, Value};
use crate::sorting::sort_by_key;

use super::analysis::Lifetimes;
use super::memory::Sharing;
use super::registers::{BLOCK, Blocks, Register};
use super::simd::{Operation, Simd, prefetch_after};

/// A buffer that is seen through a register, and the bytes of its elements.
#[derive(Clone, Copy, PartialEq)]
pub struct Window {
    pub memory: usize,
    pub size: usize,
}

/// For each value, the window in which it lies. Its load, or its store, then has nothing to do.
pub fn find(
    kernel: &Kernel,
    sharing: &[Sharing],
    varies: &[bool],
    lifetimes: &Lifetimes,
) -> Vec<Option<Window>> {
    let window = |access: &Access| {
        let own =
            kernel[access.at].op == Op::Builtin(Builtin::Index) && kernel.constant(access.guard) == Some(1);
        let buffer = matches!(kernel[access.memory].space, Space::Buffer { .. })
            && sharing[access.memory.index()] == Sharing::Alone;
        (own && buffer && access.size >= 4)
            .then(|| Window { memory: access.memory.index(), size: access.size.into() })
    };
    let mut windows = vec![None; kernel.values.len()];
    let mut previous: Option<Value> = None;
    // Only the outermost statements are sure to run for every thread.
    for stmt in &kernel.body {
        match stmt {
            Stmt::Load(values, access) if lifetimes.stays_in(access.memory, values[0]) => {
                windows[values[0].index()] = window(access)
            }
            // Computed just before and for nothing else, it may as well be computed in place.
            Stmt::Store(access, values)
                if previous == Some(values[0])
                    && varies[values[0].index()]
                    && lifetimes.is_brief(values[0]) =>
            {
                windows[values[0].index()] = window(access);
            }
            _ => {}
        }
        previous = if let Stmt::Let(value) = stmt { Some(*value) } else { None };
    }
    windows
}

/// Has an outermost operation on windows ask for later memory as it goes. Asked for all at once, it would stall.
pub fn prefetching(operation: Operation, registers: &[Register], lanes: usize) -> Operation {
    const BLOCKS: usize = 2;
    let mut windows: Vec<_> = registers.iter().copied().filter(|register| register.base != 0).collect();
    sort_by_key(&mut windows, |register| register.base);
    windows.dedup();
    if windows.is_empty() {
        return operation;
    }
    Simd::Portable.operation(move |scratch, _| {
        for first in (0..lanes / BLOCK).step_by(BLOCKS) {
            for &window in &windows {
                let start = scratch.lane::<u8>(window, first * BLOCK);
                (0..BLOCKS * window.stride / 64)
                    .for_each(|line| prefetch_after(start.wrapping_add(64 * line)));
            }
            operation.run(scratch, Blocks::run(first, BLOCKS));
        }
    })
}
