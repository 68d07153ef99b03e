//! Loads and stores that need no copy.
//!
//! Where every thread of a full batch touches the element at its own index, those elements are laid
//! out just as a register is. So the register can be a *window* onto the buffer itself.

use crate::ir::{Access, Kernel, Space, Stmt, Value};
use crate::sorting::sort_by_key;

use super::lifetimes::Lifetimes;
use super::mask::Blocks;
use super::registers::{BLOCK, Register};
use super::routine::Routine;
use super::sharing::Sharing;
use super::simd::{Simd, prefetch_after};

/// A buffer that is seen through a register, and the bytes of its elements.
#[derive(Clone, Copy, PartialEq)]
pub struct BufferWindow {
    pub memory: usize,
    pub size: usize,
}

/// For each value, the window in which it lies. Its load, or its store, then has nothing to do.
pub fn find(
    kernel: &Kernel,
    sharing: &[Sharing],
    varies: &[bool],
    lifetimes: &Lifetimes,
) -> Vec<Option<BufferWindow>> {
    let window = |access: &Access| {
        let is_buffer = matches!(kernel[access.memory].space, Space::Buffer { .. });
        let is_alone = sharing[access.memory.index()] == Sharing::Alone;
        (kernel.is_elementwise(access) && is_buffer && is_alone && access.size >= 4)
            .then(|| BufferWindow { memory: access.memory.index(), size: access.size.into() })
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

/// Makes a routine prefetch a later batch's part of the windows among `registers`. It asks for a few blocks at a time
/// between its own, since asking for all at once would stall. The routine must be one that every lane runs.
pub fn prefetching(routine: Routine, registers: impl Iterator<Item = Register>, lanes: usize) -> Routine {
    const BLOCKS: usize = 2;
    let mut windows: Vec<_> = registers.filter(|register| register.is_window()).collect();
    sort_by_key(&mut windows, |register| register.base);
    windows.dedup();
    if windows.is_empty() {
        return routine;
    }
    Routine::new(Simd::Portable, move |operands, scratch, _| {
        for first in (0..lanes / BLOCK).step_by(BLOCKS) {
            for &window in &windows {
                let start = scratch.lane::<u8>(window, first * BLOCK);
                (0..BLOCKS * window.stride / 64)
                    .for_each(|line| prefetch_after(start.wrapping_add(64 * line)));
            }
            routine.run(operands, scratch, Blocks::run(first, BLOCKS));
        }
    })
}
