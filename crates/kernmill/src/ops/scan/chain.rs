//! How a tile learns the total of those before it within one launch.
//!
//! Tiles stand in groups, of as many as a workgroup has threads. Each tile publishes its own total, but a group's
//! last publishes that of the row so far. So each thread waits for at most one earlier tile, and, unlike in a
//! look-back that takes whatever is ready, the totals are always combined in one order.

use kernmill_compiler::lang::words::map_words;

use super::scan_threads;
use crate::{Atomic, Element, device, workgroup};

/// A slot holds this beside its word, so that no fence is needed.
const READY: u64 = 1 << 32;

/// Each tile has `words` of the `slots`, which start as zeros.
#[device]
pub fn look_back<T: Element>(
    slots: &[Atomic<u64>],
    words: usize,
    shared: &mut [T],
    total: T,
    identity: T,
    operator: impl Fn(T, T) -> T,
) -> T {
    let ([threads], [tile, _], t) = (workgroup::size(), workgroup::position(), workgroup::thread_index());
    let (place, own) = (tile % threads, workgroup::index());
    if t == 0 && place + 1 < threads {
        publish(slots, words * own, total);
    }
    let is_needed = t <= place && tile - place + t > 0;
    let earlier = if is_needed { receive(slots, words * (own - place + t - 1), identity) } else { identity };
    let (_, carry) = scan_threads(shared, earlier, t, identity, &operator);
    if t == 0 && place + 1 == threads {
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
