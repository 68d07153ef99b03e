//! The PTX for exchanges within a warp, asynchronous copies and `mbarrier`s. Barriers are named by their shared addresses.
//!
//! # Safety
//! Each address is within the kernel's memory, and each barrier has been initialised.
#![allow(
    clippy::undocumented_unsafe_blocks,
    clippy::missing_safety_doc,
    reason = "the module's terms hold for all"
)]

use kernmill_lang::tile::{arrival_ptx, harmless_ptx, release_ptx, shuffle_xor};
use kernmill_lang::words::map_words;

use super::layout::{uses_hopper, uses_mma};
use crate::ptx::{self, TensorMap};
use crate::{Element, device, workgroup};

/// The warp's index. The shuffle shows the driver that it is uniform across the warp.
#[device]
pub fn warp_index() -> usize {
    let mut warp = (workgroup::thread_index() / 32) as u32;
    unsafe { harmless_ptx("shfl.sync.idx.b32 $0, $0, 0, 31, 0xffffffff;", (&mut warp,)) };
    warp as usize
}

/// If the warp `takes_part`, one of its lanes runs `action`. Unlike a test of the lane's number, an election shows the
/// driver that there is only one.
#[device]
#[inline(always)]
pub fn in_one_lane(takes_part: bool, mut action: impl FnMut()) {
    if takes_part {
        let text = ".reg .pred elected; elect.sync _|elected, 0xffffffff; selp.u32 $0, 1, 0, elected;";
        let mut elected = 0u32;
        unsafe { harmless_ptx(text, (&mut elected,)) };
        if elected != 0 {
            action();
        }
    }
}

#[device]
pub fn sync_warp() {
    unsafe { harmless_ptx("bar.warp.sync 0xffffffff;", ()) };
}

/// The `value` of the lane whose number differs from this one's in the bits of `mask`.
#[device]
#[track_caller]
pub fn from_opposite_lane<T: Element>(value: T, mask: u32) -> T {
    let exchange = |mut word: u32| {
        unsafe { ptx::inline("shfl.sync.bfly.b32 $0, $0, $1, 31, 0xffffffff;", (&mut word, mask)) };
        word
    };
    if uses_mma() { unsafe { map_words(value, exchange) } } else { shuffle_xor(value, mask as usize) }
}

#[device]
pub fn shared_address<T>(slice: &[T]) -> u32 {
    let mut address = 0u32;
    unsafe { harmless_ptx("mov.u32 $0, $1;", (&mut address, slice)) };
    address
}

#[device]
pub fn global_address<T>(slice: &[T]) -> u64 {
    let mut address = 0u64;
    unsafe { ptx::inline("mov.u64 $0, $1;", (&mut address, slice)) };
    address
}

/// Starts to fill 16 aligned bytes of shared memory, with so many `bytes` from global memory and then zeros.
#[device]
pub unsafe fn copy_async(to: u32, from: u64, bytes: u32) {
    ptx::require("sm_80", "7.0");
    unsafe { ptx::inline("cp.async.cg.shared.global [$0], [$1], 16, $2;", (to, from, bytes)) };
}

/// The same through the L1 cache, for bytes that the workgroup will soon copy again.
#[device]
pub unsafe fn copy_async_cached(to: u32, from: u64, bytes: u32) {
    ptx::require("sm_80", "7.0");
    unsafe { ptx::inline("cp.async.ca.shared.global [$0], [$1], 16, $2;", (to, from, bytes)) };
}

/// Closes a group of this thread's copies.
#[device]
pub fn commit_copies() {
    ptx::require("sm_80", "7.0");
    unsafe { ptx::inline("cp.async.commit_group;", ()) };
}

/// Waits until at most so many groups of this thread's copies are still running.
#[device]
pub fn wait_for_copies(pending: usize) {
    unsafe { ptx::inline("cp.async.wait_group $0;", (pending as u32,)) };
}

/// Lets TMA and `wgmma` see what this thread has written to shared memory.
#[device]
pub fn fence_async_proxy() {
    ptx::require("sm_90a", "8.0");
    unsafe { ptx::inline("fence.proxy.async.shared::cta;", ()) };
}

/// A barrier, after which `wgmma` too sees what the threads wrote to shared memory.
#[device]
#[track_caller]
pub fn publish_writes() {
    if uses_hopper() {
        fence_async_proxy();
    }
    workgroup::barrier();
}

#[device]
pub unsafe fn mbarrier_init(barrier: u32, arrivals: usize) {
    unsafe { ptx::inline("mbarrier.init.shared::cta.b64 [$0], $1;", (barrier, arrivals as u32)) };
}

#[device]
pub unsafe fn mbarrier_invalidate(barrier: u32) {
    unsafe { ptx::inline("mbarrier.inval.shared::cta.b64 [$0];", (barrier,)) };
}

/// Waits until the phase of this parity has ended.
#[device]
pub unsafe fn mbarrier_wait(barrier: u32, parity: u32) {
    let text =
        ".reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra again;";
    unsafe { arrival_ptx(text, (barrier, parity)) };
}

/// Arrives, and has the phase wait for so many copied bytes too.
#[device]
pub unsafe fn mbarrier_expect_bytes(barrier: u32, bytes: u32) {
    unsafe { harmless_ptx("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", (barrier, bytes)) };
}

/// Starts to copy the box at `coordinates`, which have the fastest axis first.
#[device]
pub unsafe fn tma_load(to: u32, map: TensorMap, coordinates: [u32; 5], barrier: u32) {
    let text =
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1, $2], [$3];";
    unsafe { harmless_ptx(text, (to, map, coordinates, barrier)) };
}

/// Counts one of so many `arrivals`, and says whether it is the last. The count then starts again.
#[device]
pub unsafe fn arrives_last(counter: u32, arrivals: usize) -> bool {
    let last = arrivals as u32 - 1;
    let mut earlier = 0u32;
    unsafe { release_ptx("atom.acq_rel.cta.shared.inc.u32 $0, [$1], $2;", (&mut earlier, counter, last)) };
    earlier == last
}
