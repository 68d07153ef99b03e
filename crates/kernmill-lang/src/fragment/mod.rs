//! What `kernmill::fragment` has: 16x16 matrices that a warp of 32 threads holds and multiplies together.
//!
//! Each operation has one meaning and three implementations. The device's [`Units`] are constants in a kernel, so the
//! tests that choose between them fold away.
//!
//! | Implementation | Used for | A thread holds |
//! |---|---|---|
//! | PTX's `mma` | CUDA, from Ampere on | The elements that `mma` assigns to its lane |
//! | WGSL's cooperative matrices | `f16`, on Vulkan adapters that have them | A handle to each matrix, as a `u32` |
//! | Plain multiply-adds | Everything else | `mma`'s part of the accumulator, and the rows and columns that meet there |

mod accumulator;
mod factors;
mod panel;

pub use accumulator::Sums;
pub use factors::{Left, Right};
use half::{bf16, f16};
use kernmill_macros::device;
pub use panel::Panel;

use crate::abi::built_in::intrinsics;
use crate::number::Number;
use crate::workgroup;

/// What tiles and fragments run on, on one device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Units {
    /// The PTX target whose `mma` is used: 80, 90 or none.
    pub mma: u8,
    /// The side of a cooperative matrix: 8, 16 or none.
    pub cooperative: u8,
    /// Hopper's TMA and `wgmma` are used.
    pub hopper: bool,
}

intrinsics! {
    /// The fields of the device's [`Units`], in order.
    Assembly::Units:
    pub fn fragment::units[]() -> [usize; 3];

    /// Refuses the kernel unless the whole workgroup gets here together.
    Assembly::Together:
    pub fn fragment::together[]() -> ();

    /// As `ptx::inline`, in WGSL. With a `role`, the text is the new value of the one `&mut u32`.
    Assembly::Cooperative:
    fn fragment::cooperative[O](role: &'static str, text: &'static str, operands: O) -> ();
}

/// What fragments can be made of: `f16`, `bf16`, `f32` and `f64`.
pub trait Factor: Number + sealed::FactorWidth {
    /// What products are added in: `f64` for itself, and `f32` for the rest.
    type Sum: Factor;
}

mod sealed {
    pub trait FactorWidth {
        const BITS: usize;
        const IS_F16: bool;
    }
}

macro_rules! factors {
    ($($ty:ty => $sum:ty, $is_f16:literal;)*) => {$(
        impl Factor for $ty {
            type Sum = $sum;
        }

        impl sealed::FactorWidth for $ty {
            const BITS: usize = 8 * size_of::<$ty>();
            const IS_F16: bool = $is_f16;
        }
    )*};
}

factors! {
    f16 => f32, true;
    bf16 => f32, false;
    f32 => f32, false;
    f64 => f64, false;
}

/// The number of this thread's *team* in its workgroup. A team is 32 neighbouring threads, like a warp in CUDA.
#[device]
pub fn team() -> usize {
    workgroup::thread_index() / 32
}

/// The nearest number that has the 11 bits of NVIDIA's tf32, with ties away from zero.
#[device]
pub fn to_tf32(x: f32) -> f32 {
    let bits = x.to_bits();
    f32::from_bits(if bits & 0x7FFF_FFFF > 0x7F80_0000 { 0x7FC0_0000 } else { (bits + 0x1000) & !0x1FFF })
}

/// The PTX target whose `mma` is used, or zero.
#[device]
#[inline(always)]
fn mma_target() -> usize {
    units()[0]
}

/// The side of a cooperative matrix, or zero.
#[device]
#[inline(always)]
fn matrix_side() -> usize {
    units()[1]
}

/// How many cooperative matrices lie along each side of a fragment of `T`, or zero if those are not used.
#[device]
fn matrices_per_side<T: Factor>() -> usize {
    if T::IS_F16 && matrix_side() > 0 { 16 / matrix_side() } else { 0 }
}

/// A thread's place in its warp, in the terms by which PTX describes `mma`'s layouts.
#[derive(Clone, Copy)]
struct MmaLane {
    /// Which of eight groups of four lanes. It picks the accumulator's rows.
    group: usize,
    /// Which lane of that group. It picks the accumulator's columns.
    member: usize,
}

#[device]
fn mma_lane() -> MmaLane {
    MmaLane { group: workgroup::thread_index() % 32 / 4, member: workgroup::thread_index() % 4 }
}
