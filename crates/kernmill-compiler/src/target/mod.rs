//! What a finished [`Program`] becomes: PTX, WGSL, machine code for the CPU, or a plan for the interpreter.
//!
//! What the passes must know of them is data: [`Traits`] for a target, and [`Capabilities`] for one device.

#[cfg(feature = "cpu")]
pub mod batches;
#[cfg(feature = "cpu")]
pub mod interpreter;
mod listing;
mod names;
#[cfg(all(feature = "cpu", target_arch = "x86_64"))]
pub mod native;
pub mod ptx;
#[cfg(feature = "cpu")]
pub mod simd;
pub mod wgsl;

pub use listing::Listing;
pub use names::plain_name;

use kernmill_lang::math;
use kernmill_lang::tile::Units;

use crate::ir::{Kernel, Math};
use crate::passes::atomic_floats::AtomicFloats;
use crate::passes::expand_math::MathLibrary;
use crate::passes::lanes::LaneOrder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetSpec {
    Ptx,
    Wgsl,
    /// The CPU's machine code. The interpreter can run such a program too.
    Native,
    Interpreter,
}

/// How targets differ. The passes ask this, and never which target it is.
#[derive(Clone, Copy)]
pub struct Traits {
    /// Its threads must be laid onto workgroups of one axis, and it gains by wide accesses and by multiply-adds.
    pub is_gpu: bool,
    /// Whether it has a function of `math` as an instruction.
    pub has_function: fn(Math, Units) -> bool,
    pub calls: Calls,
    /// It has no addresses, and a buffer that is written can be bound only once.
    pub binds_buffers: bool,
    /// Its threads are the lanes of a CPU's vectors, which gather slowly.
    pub has_gathers: bool,
    /// Its compiler divides by a constant as slowly as by a variable.
    pub divides_slowly: bool,
}

/// What becomes of a function of the IR.
#[derive(Clone, Copy)]
pub enum Calls {
    /// Calls stay calls.
    Kept,
    /// The language has functions, but most of its compilers inline them all.
    InlinedLater,
    /// The target has no functions.
    Absent,
}

impl TargetSpec {
    pub fn traits(self) -> Traits {
        match self {
            Self::Ptx => Traits {
                is_gpu: true,
                has_function: ptx::has_function,
                calls: Calls::Kept,
                divides_slowly: true,
                has_gathers: false,
                binds_buffers: false,
            },
            Self::Wgsl => Traits {
                is_gpu: true,
                has_function: |function, _| wgsl::has_function(function),
                calls: Calls::InlinedLater,
                divides_slowly: false,
                has_gathers: false,
                binds_buffers: true,
            },
            Self::Native => Traits {
                has_function: |function, _| matches!(function, Math::FromF16 | Math::ToF16),
                has_gathers: true,
                ..Self::Interpreter.traits()
            },
            Self::Interpreter => Traits {
                is_gpu: false,
                has_function: |function, _| function != Math::ToBf16,
                calls: Calls::Absent,
                divides_slowly: false,
                has_gathers: false,
                binds_buffers: false,
            },
        }
    }
}

/// What the passes need to know of a device.
#[derive(Clone, Copy)]
pub struct Capabilities {
    pub target: TargetSpec,
    /// Without it, the 64-bit integers that remain are computed in halves.
    pub has_int64: bool,
    /// Its own conversions between `f16` and `f32` are exact, though its target does not promise that.
    pub converts_f16: bool,
    /// What is wrong with its atomic additions of floats.
    pub atomic_floats: Option<AtomicFloats>,
    pub lane_order: LaneOrder,
    /// The most shared memory that a workgroup may have.
    pub shared_bytes: u64,
    /// The code of the float functions that its target has no instruction for.
    pub math: MathLibrary,
}

impl Capabilities {
    /// The float functions that a real device may need. No browser's GPU has `f64`, and the interpreter runs the host's
    /// own code, so a wasm module need not carry the code of the `f64` functions.
    pub const MATH_OF_THIS_PLATFORM: MathLibrary =
        if cfg!(target_family = "wasm") { math::body_without_f64 } else { math::body };

    /// What every NVIDIA GPU has from Pascal on.
    pub const CUDA: Self = Self {
        target: TargetSpec::Ptx,
        has_int64: true,
        converts_f16: true,
        atomic_floats: Some(AtomicFloats::Flushing),
        lane_order: LaneOrder::ByIndex,
        shared_bytes: 48 << 10,
        math: math::body,
    };
    /// What every browser has.
    pub const WEBGPU: Self = Self {
        target: TargetSpec::Wgsl,
        has_int64: false,
        converts_f16: false,
        atomic_floats: Some(AtomicFloats::Missing),
        lane_order: LaneOrder::Unknown,
        shared_bytes: 16 << 10,
        math: math::body,
    };
}

/// A kernel that has been through every pass.
pub struct Program {
    pub kernel: Kernel,
    /// The kernel uses only its flat index, and not its position along each axis.
    pub flat: bool,
    /// Each thread does the work of four neighbours.
    pub by_four: bool,
    /// Every buffer starts on a multiple of 16 bytes.
    pub is_aligned: bool,
    /// Some check could not be proved.
    pub can_fault: bool,
    pub prints: bool,
    pub overwrites: Vec<Overwrite>,
}

/// A buffer whose old contents do not matter: each thread stores to the scalar at its own index, whatever else happens,
/// and nothing else touches it.
#[derive(Clone, Copy)]
pub struct Overwrite {
    pub binding: u32,
    pub scalar_bytes: u8,
}

/// Appends a formatted line to `$self.listing`, at `$self.depth`.
macro_rules! put {
    ($self:ident, $($format:tt)*) => {{
        let line = format!($($format)*);
        $self.listing.push_line($self.depth, &line);
    }};
}

use put;
