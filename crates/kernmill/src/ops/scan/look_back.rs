//! A single-pass scan's look-back: how a tile learns the total of those before it, within one launch.
//!
//! Tiles stand in groups, of as many as a workgroup has threads. Each tile publishes its own total, except
//! that a group's last publishes the total of the row so far. A tile therefore needs the earlier tiles of its
//! own group and the last of the group before, and each of its threads waits for at most one of those.
//!
//! The usual decoupled look-back takes whichever totals are ready. This one always combines the same totals
//! in the same order, so floats give the same result from run to run.

use kernmill_lang::words::map_words;

use super::scan_threads;
use crate::{Atomic, Element, device, workgroup};

/// A slot has this flag and a 32-bit word in one atomic, so that no fence is needed.
const READY: u64 = 1 << 32;

/// Gives the tile's carry. Each tile has `words` of the `slots`, which start as zeros.
#[device]
pub fn look_back<T: Element>(
    slots: &[Atomic<u64>],
    words: usize,
    shared: &mut [T],
    total: T,
    identity: T,
    operator: impl Fn(T, T) -> T,
) -> T {
    let [threads] = workgroup::size();
    let [tile, _] = workgroup::position();
    let thread = workgroup::thread_index();
    let place_in_group = tile % threads;
    let own = workgroup::index();
    if thread == 0 && place_in_group + 1 < threads {
        publish(slots, words * own, total);
    }
    // Thread 0 takes the previous group's last tile, if there is one, and the others take this group's tiles.
    let is_needed = thread <= place_in_group && tile - place_in_group + thread > 0;
    let earlier = if is_needed {
        receive(slots, words * (own - place_in_group + thread - 1), identity)
    } else {
        identity
    };
    let carry = scan_threads(shared, earlier, thread, identity, &operator).total;
    if thread == 0 && place_in_group + 1 == threads {
        publish(slots, words * own, operator(carry, total));
    }
    carry
}

#[device]
fn publish<T: Element>(slots: &[Atomic<u64>], mut at: usize, value: T) {
    // SAFETY: the words are left as they are.
    unsafe {
        map_words(value, |word| {
            slots[at].store(READY | u64::from(word));
            at += 1;
            word
        })
    };
}

/// Spins until a value has been published. `any` only gives it its type.
#[device]
fn receive<T: Element>(slots: &[Atomic<u64>], mut at: usize, any: T) -> T {
    // SAFETY: they are the words that `publish` took from a `T`.
    unsafe {
        map_words(any, |_| {
            let mut slot = 0;
            while slot < READY {
                slot = slots[at].load();
            }
            at += 1;
            slot as u32
        })
    }
}
