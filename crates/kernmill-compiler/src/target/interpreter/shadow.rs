//! Shadow memory: what the checker remembers of the accesses to each scalar.
//!
//! Two accesses race if different threads make them, one writes, and no barrier lies between. Batches run one after
//! another, and a barrier orders only the threads of its own batch. So it is enough to keep each scalar's last write,
//! its first read, and two threads' reads since the last barrier.

use rustc_hash::FxHashMap;

/// Shadows are made for this many scalars at a time.
pub const PAGE_SCALARS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Read,
    Write,
}

/// When and where one thread accessed a scalar.
#[derive(Clone, Copy, Default)]
pub struct AccessStamp {
    /// An *epoch* runs from the start of a batch or a barrier to the next of either. They count from 1, and zero
    /// means that there was no such access.
    pub epoch: u64,
    pub lane: u16,
    /// Which of the checker's source positions made it.
    pub position: u32,
}

#[derive(Clone, Copy)]
pub struct StampedAccess {
    pub direction: Direction,
    pub stamp: AccessStamp,
}

#[derive(Clone, Copy, Default)]
pub struct Shadow {
    last_write: AccessStamp,
    first_read: AccessStamp,
    /// By different threads, so that a write by either still meets the other's.
    recent_reads: [AccessStamp; 2],
}

impl Shadow {
    /// An earlier access that races with `now`. Those in epochs before `own_epochs_from` were by other batches.
    #[inline]
    pub fn race_with(&self, now: StampedAccess, own_epochs_from: u64) -> Option<StampedAccess> {
        let is_unordered = |then: &AccessStamp| match then.epoch == now.stamp.epoch {
            true => then.lane != now.stamp.lane,
            false => (1..own_epochs_from).contains(&then.epoch),
        };
        if is_unordered(&self.last_write) {
            return Some(StampedAccess { direction: Direction::Write, stamp: self.last_write });
        }
        if now.direction == Direction::Read {
            return None;
        }
        let stamp =
            [self.recent_reads[0], self.recent_reads[1], self.first_read].into_iter().find(is_unordered)?;
        Some(StampedAccess { direction: Direction::Read, stamp })
    }

    #[inline]
    pub fn record(&mut self, StampedAccess { direction, stamp }: StampedAccess) {
        if direction == Direction::Write {
            self.last_write = stamp;
        } else if self.recent_reads[0].epoch != stamp.epoch {
            self.recent_reads[0] = stamp;
            if self.first_read.epoch == 0 {
                self.first_read = stamp;
            }
        } else if self.recent_reads[0].lane != stamp.lane {
            self.recent_reads[1] = stamp;
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub struct ShadowPageKey {
    pub memory: usize,
    pub scalar_bytes: u8,
    pub page: usize,
}

#[derive(Default)]
pub struct ShadowPages(FxHashMap<ShadowPageKey, Vec<Shadow>>);

impl ShadowPages {
    /// `None` if the page is new, and the host has no memory for it.
    pub fn get(&mut self, key: ShadowPageKey) -> Option<&mut [Shadow]> {
        self.0.try_reserve(1).ok()?;
        let page = self.0.entry(key).or_default();
        if page.is_empty() {
            page.try_reserve_exact(PAGE_SCALARS).ok()?;
            page.resize(PAGE_SCALARS, Shadow::default());
        }
        Some(page)
    }
}
