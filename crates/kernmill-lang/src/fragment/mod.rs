//! What `kernmill::fragment` has: one meaning, on `mma`, on cooperative matrices or in plain code.

mod factors;
mod panel;
mod sums;

pub use factors::{Left, Right};
use half::{bf16, f16};
use kernmill_macros::device;
pub use panel::Panel;
pub use sums::Sums;

use crate::abi::built_in::intrinsics;
use crate::number::Number;
use crate::workgroup;

/// What fragments run on, on one device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Units {
    /// The PTX target whose `mma` is used: 80, 90 or none.
    pub mma: u8,
    /// The side of a cooperative matrix: 8, 16 or none.
    pub cooperative: u8,
}

intrinsics! {
    /// The device's [`Units`].
    Assembly::Units:
    fn fragment::units[]() -> [usize; 2];

    /// Refuses the kernel unless the whole workgroup gets here together.
    Assembly::Together:
    fn fragment::together[]() -> ();

    /// As `ptx::inline`, in WGSL. With a `role`, the text is the new value of the one `&mut u32`.
    Assembly::Cooperative:
    fn fragment::cooperative[O](role: &'static str, text: &'static str, operands: O) -> ();
}

/// What fragments can be made of: `f16`, `bf16`, `f32` and `f64`.
pub trait Factor: Number + sealed::Factor {
    /// What products are added in: `f64` for itself, and `f32` for the rest.
    type Sum: Factor;
}

mod sealed {
    pub trait Factor {
        const BITS: usize;
        const IS_F16: bool;
    }
}

macro_rules! factors {
    ($($ty:ty => $sum:ty, $is_f16:literal;)*) => {$(
        impl Factor for $ty {
            type Sum = $sum;
        }

        impl sealed::Factor for $ty {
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

/// The team's place in its workgroup.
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

/// The thread's place in its team, as `mma` has it: which of eight rows, and which of four in that row.
#[device]
fn seat() -> (usize, usize) {
    (workgroup::thread_index() % 32 / 4, workgroup::thread_index() % 4)
}

/// How many cooperative matrices lie along each side of a fragment of `T`, if those are used.
#[device]
fn pieces<T: Factor>() -> usize {
    if T::IS_F16 && units()[1] > 0 { 16 / units()[1] } else { 0 }
}
