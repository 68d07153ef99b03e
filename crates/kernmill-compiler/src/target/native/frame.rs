//! The layout of the scratch memory that machine code runs in. It uses the stack for nothing but its caller's registers.
//!
//! ```text
//! the arguments | shared memory | the first vector's frame | the second's | ..
//!                                 header | local arrays | spill slots
//! ```
//!
//! A kernel that does not cooperate has one frame. Every offset counts from the start of the scratch, as if it were in
//! the first frame, so a vector finds its own by adding its distance from the first.

use crate::ir::*;

/// Each part starts on a cache line, which is as wide as the widest vector.
const ALIGNMENT: usize = 64;

/// Where the parts of a frame's header lie within it.
pub mod header {
    /// In the first frame only: the address in the code at which each vector goes on.
    pub const RESUME: usize = 0;
    /// In the first frame only: what a vector after the last would add to its offsets.
    pub const END: usize = 8;
    /// The vector's number in its workgroup.
    pub const NUMBER: usize = 16;
    /// Room for one vector, from which its lanes can be read.
    pub const LANES: usize = 64;
    pub const LEN: usize = 128;
}

pub struct ScratchLayout {
    /// For shared memory and local arrays.
    pub memories: IdMap<MemoryId, usize>,
    pub header: usize,
    pub spill_slots: usize,
}

impl ScratchLayout {
    pub fn of(kernel: &Kernel) -> Self {
        let accessed = kernel.accessed();
        let mut memories = IdMap::default();
        let mut place_all = |space, start: usize| {
            accessed.iter().filter(|&&memory| kernel[memory].space == space).fold(start, |offset, &memory| {
                memories.insert(memory, offset);
                offset + (kernel[memory].bytes as usize).next_multiple_of(ALIGNMENT)
            })
        };
        let header = place_all(Space::Shared, (4 * kernel.argument_words).next_multiple_of(ALIGNMENT));
        let spill_slots = place_all(Space::Private, header + header::LEN);
        Self { memories, header, spill_slots }
    }

    /// It is an odd number of lines, so that the same part of each frame lies in another set of the cache.
    pub fn frame_bytes(&self, spill_bytes: usize) -> usize {
        (self.spill_slots + spill_bytes - self.header).next_multiple_of(ALIGNMENT) | ALIGNMENT
    }
}
