//! A single-pass scan's look-back: how a tile learns the total of those before it, within one launch.
//!
//! Tiles stand in groups, of as many as a workgroup has threads. Each tile publishes its own total, except
//! that a group's last publishes the total of the row so far. A tile therefore needs the earlier tiles of its
//! own group and the last of the group before, and each of its threads waits for at most one of those.
//!
//! The usual decoupled look-back takes whichever totals are ready. This one always combines the same totals
//! in the same order, so floats give the same result from run to run.
//!
//! Where the device does not promise that earlier workgroups make progress, a thread waits only so long. Its workgroup then
//! works out the same totals from the input, which is the *decoupled fallback* of Smith, Levien and Owens.

use kernmill_lang::words::map_words;

use super::scan_threads;
use crate::{Atomic, Element, device, workgroup};

/// A slot has this flag and a 32-bit word in one atomic, so that no fence is needed.
const READY: u64 = 1 << 32;

/// How often a thread that may give up looks at a slot. That takes a GPU about a millisecond.
const PATIENCE: u32 = 1 << 11;

/// Where tiles publish their totals. Each has `words` of the `slots`, which start as zeros.
#[derive(Clone, Copy)]
pub struct Board<'a> {
    pub slots: &'a [Atomic<u64>],
    pub words: usize,
    /// No wait is without end.
    pub may_give_up: bool,
    /// In shared memory: some thread's wait has ended with no total.
    pub has_given_up: &'a Atomic<u32>,
}

/// Gives the tile's carry. `total_of` computes that of another tile of the row, with the whole workgroup and its `shared` memory.
#[device]
pub fn look_back<T: Element>(
    board: Board,
    shared: &mut [T],
    total: T,
    identity: T,
    operator: impl Fn(T, T) -> T,
    total_of: impl Fn(&mut [T], usize) -> T,
) -> T {
    let [threads] = workgroup::size();
    let [tile, _] = workgroup::position();
    let thread = workgroup::thread_index();
    let place_in_group = tile % threads;
    let own = workgroup::index();
    if thread == 0 && place_in_group + 1 < threads {
        board.publish(own, total);
    }
    // Thread 0 takes the previous group's last tile, if there is one, and the others take this group's tiles.
    let is_needed = thread <= place_in_group && tile - place_in_group + thread > 0;
    let earlier =
        if is_needed { board.receive(own - place_in_group + thread - 1, identity) } else { Some(identity) };
    if board.may_give_up && earlier.is_none() {
        board.has_given_up.store(1);
    }
    let mut carry = scan_threads(shared, earlier.unwrap_or(identity), thread, identity, &operator).total;
    if board.may_give_up && workgroup::broadcast(board.has_given_up.load()) != 0 {
        carry = fall_back(board, shared, identity, &operator, total_of);
    }
    if thread == 0 && place_in_group + 1 == threads {
        board.publish(own, operator(carry, total));
    }
    carry
}

/// The same carry, from the latest total of whole groups that has been published, and from the tiles since.
#[device]
fn fall_back<T: Element>(
    board: Board,
    shared: &mut [T],
    identity: T,
    operator: impl Fn(T, T) -> T,
    total_of: impl Fn(&mut [T], usize) -> T,
) -> T {
    let [threads] = workgroup::size();
    let [tile, _] = workgroup::position();
    let thread = workgroup::thread_index();
    let mut first = tile / threads * threads;
    let mut own = identity;
    while thread == 0 && first > 0 {
        if let Some(published) = board.receive(workgroup::index() - tile + first - 1, identity) {
            own = published;
            break;
        }
        first -= threads;
    }
    for earlier in workgroup::broadcast(first)..tile {
        let total = total_of(shared, earlier);
        let taker = (earlier + 1) % threads;
        if taker == 0 {
            let whole = operator(scan_threads(shared, own, thread, identity, &operator).total, total);
            own = if thread == 0 { whole } else { identity };
        } else if thread == taker {
            own = total;
        }
    }
    scan_threads(shared, own, thread, identity, &operator).total
}

#[device]
impl Board<'_> {
    fn publish<T: Element>(self, tile: usize, value: T) {
        let mut at = self.words * tile;
        // SAFETY: the words are left as they are.
        unsafe {
            map_words(value, |word| {
                self.slots[at].store(READY | u64::from(word));
                at += 1;
                word
            })
        };
    }

    /// Spins until the tile has published a value, or it gives up. `any` only gives that its type.
    fn receive<T: Element>(self, tile: usize, any: T) -> Option<T> {
        let mut at = self.words * tile;
        let mut looks = 0;
        let mut is_whole = true;
        // SAFETY: they are the words that `publish` took from a `T`, or else the value is dropped.
        let value = unsafe {
            map_words(any, |_| {
                let mut slot = 0;
                while slot < READY && !(self.may_give_up && looks >= PATIENCE) {
                    slot = self.slots[at].load();
                    looks += u32::from(self.may_give_up);
                }
                is_whole &= !self.may_give_up || slot >= READY;
                at += 1;
                slot as u32
            })
        };
        if is_whole { Some(value) } else { None }
    }
}
