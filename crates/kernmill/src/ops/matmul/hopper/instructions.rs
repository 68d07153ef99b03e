//! Hopper's barriers, copy engine and asynchronous tensor cores. Addresses are in shared memory.
//!
//! # Safety
//! Each address is within the kernel's shared memory, each barrier has been set up, and the kernel keeps to
//! the protocol in [`super`].
#![allow(
    clippy::undocumented_unsafe_blocks,
    clippy::missing_safety_doc,
    reason = "the module's terms hold for all"
)]

use crate::ptx::{self, TensorMap};
use crate::{device, workgroup};

/// The bytes of a block: 64 lines of 128 bytes, swizzled.
pub const BLOCK: u32 = 8192;

/// The warp's number, in a form from which the driver can tell that its threads agree.
#[device]
pub fn warp() -> usize {
    let mut warp = (workgroup::thread_index() / 32) as u32;
    unsafe { ptx::inline("shfl.sync.idx.b32 $0, $0, 0, 31, 0xffffffff;", (&mut warp,)) };
    warp as usize
}

#[device]
pub fn sync_warp() {
    unsafe { ptx::inline("bar.warp.sync 0xffffffff;", ()) };
}

#[device]
pub unsafe fn sync_cluster() {
    unsafe { ptx::inline("barrier.cluster.arrive; barrier.cluster.wait;", ()) };
}

#[device]
pub unsafe fn set_up(barrier: u32, arrivals: usize) {
    unsafe { ptx::inline("mbarrier.init.shared::cta.b64 [$0], $1;", (barrier, arrivals as u32)) };
}

/// Shows the copy engine and the cluster the barriers that were set up.
#[device]
pub fn publish() {
    unsafe { ptx::inline("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;", ()) };
}

/// Waits until the phase of this parity has ended.
#[device]
pub unsafe fn wait(barrier: u32, parity: u32) {
    let text =
        ".reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra again;";
    unsafe { ptx::inline(text, (barrier, parity)) };
}

/// Arrives, and has the phase wait for so many copied bytes too.
#[device]
pub unsafe fn expect(barrier: u32, bytes: u32) {
    unsafe { ptx::inline("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", (barrier, bytes)) };
}

/// Arrives once for the warp, in each workgroup of the cluster.
#[device]
pub unsafe fn release(barrier: u32, cluster: usize) {
    let text = if cluster == 1 {
        ".reg .pred own; setp.eq.u32 own, $1, 0; @own mbarrier.arrive.shared::cta.b64 _, [$0];"
    } else {
        ".reg .pred own; .reg .b32 far; setp.lt.u32 own, $1, $2;
         @own mapa.shared::cluster.u32 far, $0, $1; @own mbarrier.arrive.shared::cluster.b64 _, [far];"
    };
    unsafe { ptx::inline(text, (barrier, (workgroup::thread_index() % 32) as u32, cluster as u32)) };
}

/// Starts to copy the block at `place` into each of the first `copies` workgroups of the cluster, or with 1 into
/// its own.
#[device]
pub unsafe fn copy(to: u32, map: TensorMap, place: [usize; 3], barrier: u32, copies: usize) {
    let text = if copies == 1 {
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1, $2], [$3];"
    } else {
        ".reg .b16 mask; mov.b16 mask, $4;
         cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
         [$0], [$1, $2], [$3], mask;"
    };
    unsafe { ptx::inline(text, (to, map, place.map(|k| k as u32), barrier, (1u32 << copies) - 1)) };
}

/// Describes quarter `k` of the inner axis of the blocks that follow one another from `address`. Their lines run
/// `inward`, or else along the outer axis.
#[device]
pub fn describe(address: u32, inward: bool, k: usize) -> u64 {
    const SWIZZLED_BY_128: u64 = 1 << 62;
    const EIGHT_LINES: u64 = (1024 / 16) << 32;
    let (step, next_block) = if inward { (32, 16) } else { (2048, BLOCK) };
    SWIZZLED_BY_128
        | EIGHT_LINES
        | u64::from(((next_block / 16) << 16) + (address & 0x3FFFF) / 16 + k as u32 * (step / 16))
}

/// What the tensor cores multiply.
pub const F16: usize = 0;
pub const BF16: usize = 1;
pub const TF32: usize = 2;

/// Starts to add a product to `sums`, or unless `keeps` to replace them. The four warps of a group do it together.
#[device]
pub unsafe fn multiply(sums: &mut [[f32; 4]], sides: [u64; 2], inward: [bool; 2], kind: usize, keeps: bool) {
    let text = if kind == TF32 {
        "wgmma.mma_async.sync.aligned.m64n$1k8.f32.tf32.tf32 $0, $2, $3, $4, 1, 1;"
    } else {
        "wgmma.mma_async.sync.aligned.m64n$1k16.f32.$5.$5 $0, $2, $3, $4, 1, 1, $6, $7;"
    };
    let (columns, name) = (8 * sums.len(), if kind == F16 { "f16" } else { "bf16" });
    unsafe {
        ptx::inline(
            text,
            (sums, columns, sides[0], sides[1], keeps, name, !inward[0] as u32, !inward[1] as u32),
        )
    };
}

#[device]
pub unsafe fn begin(sums: &mut [[f32; 4]]) {
    unsafe { ptx::inline("wgmma.fence.sync.aligned;", (sums,)) };
}

/// Closes a group of products, and waits until at most `pending` groups are still running.
#[device]
pub unsafe fn commit(sums: &mut [[f32; 4]], pending: u32) {
    unsafe {
        ptx::inline("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned $1;", (sums, pending))
    };
}

#[device]
pub unsafe fn drain(sums: &mut [[f32; 4]]) {
    unsafe { ptx::inline("wgmma.wait_group.sync.aligned 0;", (sums,)) };
}
