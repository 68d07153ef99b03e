//! The host's memory, as buffers take it.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::capacity::capacity;
use crate::support::memory;
use crate::{Error, ErrorKind, Result};

const ALIGNMENT: usize = 64;

/// The bytes of every device's blocks.
static HELD: AtomicUsize = AtomicUsize::new(0);

/// Checks that there is room for what std's sort or `rustfft` is about to allocate, since they would abort
/// without it.
pub fn ensure_room(bytes: usize) -> Result<()> {
    /// Less than this is like any of a program's small allocations, and is not worth the look.
    const SMALL: usize = 1 << 20;
    if bytes < SMALL {
        return Ok(());
    }
    if HELD.load(Relaxed).saturating_add(bytes) > capacity() {
        return Err(memory::lacking(bytes));
    }
    // The memory is never touched, so it costs no pages.
    memory::with_capacity::<u8>(bytes.saturating_add(SMALL)).map(|room| drop(std::hint::black_box(room)))
}

/// It starts as zeros, since no kernel writes a struct's padding.
pub struct HeapBlock {
    base: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its memory.
unsafe impl Send for HeapBlock {}

impl HeapBlock {
    pub fn new(bytes: usize) -> Result<Self> {
        let full = |reason: &str| Error::new(ErrorKind::OutOfMemory, reason);
        // With a greater alignment the allocator would write the zeros, and not take pages that already have
        // them.
        let layout =
            Layout::array::<u8>(bytes.saturating_add(ALIGNMENT)).map_err(|_| full("it is too large"))?;
        HELD.fetch_update(Relaxed, Relaxed, |held| held.checked_add(bytes).filter(|&all| all <= capacity()))
            .map_err(|_| full("the host has no more"))?;
        // SAFETY: the layout is not empty.
        let Some(base) = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }) else {
            HELD.fetch_sub(bytes, Relaxed);
            return Err(full("the allocator refused"));
        };
        // Huge pages save a large buffer most of its page faults and misses.
        #[cfg(target_os = "linux")]
        if bytes >= 4 << 20 {
            let skipped = base.align_offset(2 << 20);
            // SAFETY: it is only advice, about memory that is ours.
            unsafe { libc::madvise(base.as_ptr().add(skipped).cast(), bytes - skipped, libc::MADV_HUGEPAGE) };
        }
        Ok(Self { base, layout })
    }

    pub fn start(&self) -> *mut u8 {
        self.base.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }
}

impl Drop for HeapBlock {
    fn drop(&mut self) {
        HELD.fetch_sub(self.layout.size() - ALIGNMENT, Relaxed);
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.base.as_ptr(), self.layout) };
    }
}
