//! Hopper's `mbarrier`, TMA and `wgmma` instructions. Addresses are in shared memory.
//!
//! # Safety
//! Each address is within the kernel's shared memory, each barrier has been initialised, and the kernel
//! keeps to the protocol of the [ring](super::ring).
#![allow(
    clippy::undocumented_unsafe_blocks,
    clippy::missing_safety_doc,
    reason = "the module's terms hold for all"
)]

use crate::ptx::{self, TensorMap};
pub use crate::tile::instructions::{
    mbarrier_expect_bytes, mbarrier_init, mbarrier_wait, sync_warp, warp_index,
};
use crate::{device, workgroup};

/// The bytes of a block: 64 rows of 128 bytes, swizzled.
pub const BLOCK_BYTES: u32 = 8192;

#[device]
pub unsafe fn sync_cluster() {
    unsafe { ptx::inline("barrier.cluster.arrive; barrier.cluster.wait;", ()) };
}

/// Makes the initialised barriers visible to TMA and to the cluster.
#[device]
pub fn fence_mbarrier_init() {
    unsafe { ptx::inline("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;", ()) };
}

/// Arrives once for the warp, in each workgroup of the cluster.
#[device]
pub unsafe fn mbarrier_arrive(barrier: u32, cluster: usize) {
    let text = if cluster == 1 {
        ".reg .pred own; setp.eq.u32 own, $1, 0; @own mbarrier.arrive.shared::cta.b64 _, [$0];"
    } else {
        ".reg .pred own; .reg .b32 far; setp.lt.u32 own, $1, $2;
         @own mapa.shared::cluster.u32 far, $0, $1; @own mbarrier.arrive.shared::cluster.b64 _, [far];"
    };
    unsafe { ptx::inline(text, (barrier, (workgroup::thread_index() % 32) as u32, cluster as u32)) };
}

/// Starts to copy the block at `coordinates` into this workgroup's shared memory. With several `receivers`,
/// it is multicast to that many workgroups of the cluster.
#[device]
pub unsafe fn tma_load(to: u32, map: TensorMap, coordinates: [usize; 3], barrier: u32, receivers: usize) {
    let text = if receivers == 1 {
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1, $2], [$3];"
    } else {
        ".reg .b16 mask; mov.b16 mask, $4;
         cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
         [$0], [$1, $2], [$3], mask;"
    };
    unsafe { ptx::inline(text, (to, map, coordinates.map(|k| k as u32), barrier, (1u32 << receivers) - 1)) };
}

/// The `wgmma` descriptor of one quarter of K, in the blocks that follow one another from `address`.
#[device]
pub fn matrix_descriptor(address: u32, k_major: bool, k_quarter: usize) -> u64 {
    const SWIZZLED_BY_128: u64 = 1 << 62;
    const EIGHT_ROWS_APART: u64 = (1024 / 16) << 32;
    let quarter_bytes = if k_major { 32 } else { 2048 };
    let leading_bytes = if k_major { 16 } else { BLOCK_BYTES };
    // The fields count units of 16 bytes.
    SWIZZLED_BY_128
        | EIGHT_ROWS_APART
        | u64::from(
            ((leading_bytes / 16) << 16) + (address & 0x3FFFF) / 16 + k_quarter as u32 * (quarter_bytes / 16),
        )
}

/// The types of operand that `wgmma` takes.
pub const F16: usize = 0;
pub const BF16: usize = 1;
pub const TF32: usize = 2;

/// Starts to add `A * B` to the accumulators, or to replace them with it. A whole warpgroup does this
/// together.
#[device]
pub unsafe fn wgmma(
    accumulators: &mut [[f32; 4]],
    [a, b]: [u64; 2],
    k_major: [bool; 2],
    operand_type: usize,
    accumulates: bool,
) {
    let text = if operand_type == TF32 {
        "wgmma.mma_async.sync.aligned.m64n$1k8.f32.tf32.tf32 $0, $2, $3, $4, 1, 1;"
    } else {
        "wgmma.mma_async.sync.aligned.m64n$1k16.f32.$5.$5 $0, $2, $3, $4, 1, 1, $6, $7;"
    };
    let columns = 8 * accumulators.len();
    let name = if operand_type == F16 { "f16" } else { "bf16" };
    unsafe {
        ptx::inline(
            text,
            (accumulators, columns, a, b, accumulates, name, !k_major[0] as u32, !k_major[1] as u32),
        )
    };
}

/// Orders earlier uses of the accumulators before the `wgmma`s that follow.
#[device]
pub unsafe fn wgmma_fence(accumulators: &mut [[f32; 4]]) {
    unsafe { ptx::inline("wgmma.fence.sync.aligned;", (accumulators,)) };
}

/// Closes a group of `wgmma`s, and waits until at most `pending` groups are still running.
#[device]
pub unsafe fn wgmma_commit_and_wait(accumulators: &mut [[f32; 4]], pending: u32) {
    unsafe {
        ptx::inline(
            "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned $1;",
            (accumulators, pending),
        )
    };
}

#[device]
pub unsafe fn wgmma_wait_all(accumulators: &mut [[f32; 4]]) {
    unsafe { ptx::inline("wgmma.wait_group.sync.aligned 0;", (accumulators,)) };
}
