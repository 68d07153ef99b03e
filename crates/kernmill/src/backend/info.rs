//! What a device is and can do. Outside the back ends, code branches on this and never on a name.

use std::fmt;

use kernmill_compiler::ir::Architecture;
use kernmill_compiler::passes::atomic_floats::AtomicFloats;
use kernmill_compiler::passes::lanes::LaneOrder;
use kernmill_compiler::target::{Capabilities, TargetSpec};
use kernmill_lang::tile::Units;

/// Something that not every device has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Feature {
    /// Arithmetic on `f64`.
    F64,
    /// Instructions for `u64` and `i64`. Without them those types still work, but each operation takes
    /// several.
    Int64,
    /// `Atomic<u64>` and `Atomic<i64>`, and with `F64` also `Atomic<f64>`.
    Atomic64,
    /// The functions of [`subgroup`](crate::subgroup).
    Subgroups,
    /// Buffers and grids too large for 32-bit indices.
    WideIndices,
    /// A thread may wait in a loop for an atomic that an earlier workgroup will write.
    ForwardProgress,
    /// [Tiles](crate::tile) of `f16` are multiplied on matrix units, and not as plain code.
    MatrixUnits,
    /// Arithmetic keeps subnormal floats. Without this, it may take them for zero.
    Subnormals,
    /// `/` and `sqrt` round correctly. Without this, they may be off in the last two or three bits.
    ExactDivision,
    /// `mul_add` rounds once. Without this, it may round the product too.
    FusedMulAdd,
}

impl Feature {
    /// Every feature.
    pub const ALL: &[Self] = &[
        Self::F64,
        Self::Int64,
        Self::Atomic64,
        Self::Subgroups,
        Self::WideIndices,
        Self::ForwardProgress,
        Self::MatrixUnits,
        Self::Subnormals,
        Self::ExactDivision,
        Self::FusedMulAdd,
    ];
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F64 => "f64",
            Self::Int64 => "int64",
            Self::Atomic64 => "atomic64",
            Self::Subgroups => "subgroups",
            Self::WideIndices => "wide-indices",
            Self::ForwardProgress => "forward-progress",
            Self::MatrixUnits => "matrix-units",
            Self::Subnormals => "subnormals",
            Self::ExactDivision => "exact-division",
            Self::FusedMulAdd => "fused-mul-add",
        })
    }
}

/// The most that a device allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub(crate) buffer_bytes: u64,
    pub(crate) buffers: usize,
    pub(crate) workgroup_threads: usize,
    pub(crate) shared_bytes: usize,
    pub(crate) local_bytes: usize,
    pub(crate) argument_bytes: usize,
    pub(crate) multiprocessors: Option<usize>,
}

impl Limits {
    /// The bytes of one buffer.
    pub fn buffer_bytes(&self) -> u64 {
        self.buffer_bytes
    }

    /// The buffers that one kernel uses. 7 are portable.
    pub fn buffers(&self) -> usize {
        self.buffers
    }

    /// The threads of one workgroup. 256 is portable.
    pub fn workgroup_threads(&self) -> usize {
        self.workgroup_threads
    }

    /// The bytes of one workgroup's shared memory. 16 KiB is portable.
    pub fn shared_bytes(&self) -> usize {
        self.shared_bytes
    }

    /// The bytes of one thread's arrays that cannot be kept in registers. 8 KiB is portable.
    pub fn local_bytes(&self) -> usize {
        self.local_bytes
    }

    /// The bytes of a launch's arguments, counting 4 for each small scalar and 16 for each buffer.
    pub fn argument_bytes(&self) -> usize {
        self.argument_bytes
    }

    /// How many multiprocessors run its workgroups, if it says.
    pub fn multiprocessors(&self) -> Option<usize> {
        self.multiprocessors
    }
}

/// The operations for which a back end has code of its own, which is used in place of the library's kernels.
#[derive(Clone, Copy, Default)]
pub struct NativeOperations {
    pub sum: bool,
    /// Of `f32` and `f64`.
    pub matmul: bool,
    pub sort: bool,
    pub fft: bool,
}

/// What a pointer to a device's memory is a pointer in.
#[derive(Clone, Copy, PartialEq)]
pub enum AddressSpace {
    Host,
    Cuda {
        ordinal: usize,
    },
    /// There are no pointers: a kernel has whole buffers bound to it.
    Opaque,
}

pub struct Info {
    /// As `Device::open` takes it.
    pub name: String,
    pub description: String,
    /// A GPU's interface with a CPU behind it.
    pub emulated: bool,
    pub features: Vec<Feature>,
    pub limits: Limits,
    pub target: TargetSpec,
    pub units: Units,
    pub lane_order: LaneOrder,
    /// As in [`Capabilities`].
    pub converts_f16: bool,
    /// As in [`Capabilities`].
    pub atomic_floats: Option<AtomicFloats>,
    /// Its compute capability and its driver's newest PTX.
    pub ptx: Option<Architecture>,
    /// Kernels are compiled as for a debug build.
    pub checks: bool,
    pub copy_alignment: usize,
    /// The most workgroups along each axis of an unfolded grid.
    pub grid: [u32; 3],
    /// The most levels of nesting that its compiler takes, at two for each branch or loop.
    pub nesting: usize,
    /// A workgroup that waits for the one before it never waits long, since that has already started.
    pub starts_workgroups_in_order: bool,
    pub native: NativeOperations,
    pub address_space: AddressSpace,
}

impl Info {
    pub fn capabilities(&self) -> Capabilities {
        Capabilities {
            atomic_floats: self.atomic_floats,
            target: self.target,
            has_int64: self.features.contains(&Feature::Int64),
            converts_f16: self.converts_f16,
            lane_order: self.lane_order,
            shared_bytes: self.limits.shared_bytes as u64,
            math: Capabilities::MATH_OF_THIS_PLATFORM,
        }
    }
}
