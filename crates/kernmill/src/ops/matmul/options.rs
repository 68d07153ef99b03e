//! What a caller can choose about a product.

/// How `f32`s are multiplied. Other types ignore it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// As accurately as by multiply-adds. Where that is faster, tensor cores multiply exact pieces of them.
    #[default]
    Full,
    /// By plain fused multiply-adds.
    Fma,
    /// Each factor may be rounded to 11 bits, and is where there are tensor cores for that.
    Tf32,
}

/// A family of kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GemmPath {
    /// Multiply-adds on blocks in registers, for any type on any device.
    Blocked,
    /// The same, for an output of one row or one column.
    Vector,
    /// [Tiles](crate::tile) on the fragments of `mma` or on cooperative matrices, for floats and `i8`. On a device
    /// with neither they are slow, plain code.
    Fragments,
    /// Tiles on `wgmma` and TMA, at compute capability 9.0, for `i8` and floats of up to 32 bits.
    Hopper,
    /// The host's own code, for `f32` and `f64` on `cpu`.
    Cpu,
}

impl GemmPath {
    /// Every path.
    pub const ALL: &[Self] = &[Self::Blocked, Self::Vector, Self::Fragments, Self::Hopper, Self::Cpu];
}
