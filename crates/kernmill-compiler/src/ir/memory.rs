//! Memories, and the accesses that reach them. There are no pointers, and no two memories that may be written overlap.

use std::sync::Arc;

use super::parse::parsed_by_name;
use super::{MemoryId, Position, Value};

/// An array of bytes, which is read and written as scalars.
#[derive(Clone, Debug)]
pub struct Memory {
    pub space: Space,
    /// Its size. That of a buffer or the page is not known to the kernel, and is given as zero.
    pub bytes: u64,
    /// For shared memory: whether it must start as zeros, since it may be read before it is written.
    pub zeroed: bool,
    /// On a CPU, no two cores add to one place in it, and its floats may be added in any order. So additions need not be indivisible.
    pub is_summed_by_one_core: bool,
    /// For shared memory: the alignment of its start, in bytes.
    pub align: u64,
    /// The Rust that declared it.
    pub position: &'static Position,
}

/// Where a memory lives, and who shares it.
#[derive(Clone, Debug, PartialEq)]
pub enum Space {
    /// A slice that the host passed, which all threads share.
    Buffer {
        /// The word of the [arguments](crate::arguments) at which its address starts.
        word: u32,
        /// Its number among the launch's buffers.
        binding: u32,
        writable: bool,
    },
    /// The device's [page](crate::arguments::page), where threads report faults and printed values. It is bound
    /// after the launch's buffers.
    Page,
    /// Shared memory, of which each workgroup has a copy.
    Shared,
    /// A local array, of which each thread has a copy. An element is unspecified until it is written.
    Private,
    /// A constant array, with the bits of each scalar. The scalars all have one size.
    Table(Arc<[u64]>),
}

impl Memory {
    /// Whether other threads may write it during the launch.
    pub fn is_volatile(&self) -> bool {
        match self.space {
            Space::Buffer { writable, .. } => writable,
            Space::Page | Space::Shared => true,
            Space::Private | Space::Table(_) => false,
        }
    }

    /// Whether nothing writes it during the launch.
    pub fn is_read_only(&self) -> bool {
        !self.is_volatile() && self.space != Space::Private
    }

    /// Its size, rounded up to its alignment.
    pub fn padded_bytes(&self) -> u64 {
        self.bytes.next_multiple_of(self.align)
    }
}

/// The place that a statement reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub memory: MemoryId,
    /// The bytes of one scalar: 1, 2, 4 or 8. A scalar of 1 or 2 bytes is loaded into a `U32` with zeros above it,
    /// and is stored from the low end of one.
    pub size: u8,
    /// The index, counted in scalars of that size. It has the kernel's [index type](super::Kernel::index_ty).
    pub at: Value,
    /// A `Bool`. Where it is true, `at` must be in bounds. Where it is false, memory is not touched, and a load or an
    /// atomic gives zero.
    pub guard: Value,
    pub position: &'static Position,
}

parsed_by_name! {
    /// What a [`Stmt::Atomic`](super::Stmt::Atomic) does to a scalar of 4 or 8 bytes. Each is relaxed, and so orders
    /// no other access.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum AtomicOp {
        /// Leaves it as it is, and ignores the operand.
        Load,
        /// Writes the operand. The statement's result is unspecified.
        Store,
        /// Writes the operand.
        Swap,
        /// Writes the operand if the scalar has the bits of this value. It never fails spuriously.
        CompareSwap(Value),
        /// Adds the operand, which is an integer or a float.
        Add,
        /// Keeps the lesser of two integers.
        Min,
        /// Keeps the greater of two integers.
        Max,
        /// Bitwise and, of integers.
        And,
        /// Bitwise or, of integers.
        Or,
        /// Bitwise exclusive or, of integers.
        Xor,
    }
}
