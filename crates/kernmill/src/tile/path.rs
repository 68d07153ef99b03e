//! What tiles run on, and which sizes suit that.

use kernmill_lang::tile::Units;

use super::Multiplicand;
use super::product::cooperative::STAGING_BYTES_PER_THREAD;
use super::shared::{CHUNK_BYTES, PANEL_BYTES};
use crate::{Call, Device};

/// Room for the barriers and counters of a pipeline on TMA.
const BARRIER_BYTES: usize = 1024;

/// The instructions that a kernel's tiles are compiled to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TilePath {
    /// Loads, barriers and multiply-adds, which every device has.
    Plain,
    /// WGSL's cooperative matrices, on Vulkan adapters that have them. They multiply `f16`, and other types are
    /// multiplied as for `Plain`.
    Cooperative,
    /// `cp.async` and `mma`, on NVIDIA's GPUs from Ampere on.
    Mma,
    /// TMA and `wgmma`, on Hopper. A load or a product that those cannot do is done as for `Mma`.
    Hopper,
}

impl TilePath {
    /// The one that a launch on `device` takes, unless it is [told otherwise](Call::tile_path).
    pub fn best(device: &Device) -> Self {
        match device.info().units {
            Units { hopper: true, .. } => Self::Hopper,
            Units { mma: 1.., .. } => Self::Mma,
            Units { cooperative: 1.., .. } => Self::Cooperative,
            _ => Self::Plain,
        }
    }

    /// Those that `device` has, with the best last.
    pub fn all(device: &Device) -> &'static [Self] {
        match Self::best(device) {
            Self::Plain => &[Self::Plain],
            Self::Cooperative => &[Self::Plain, Self::Cooperative],
            Self::Mma => &[Self::Plain, Self::Mma],
            Self::Hopper => &[Self::Plain, Self::Mma, Self::Hopper],
        }
    }

    /// Products are fastest when the rows of their result are a multiple of this.
    pub fn row_multiple(self) -> usize {
        match self {
            Self::Cooperative | Self::Mma => 16,
            Self::Plain => 32,
            Self::Hopper => 64,
        }
    }

    /// The largest workgroup that has work for every thread, in tiles of so many `rows`. Any size gives the right
    /// result. One that is half as large gives each thread twice as many elements.
    pub fn threads(self, rows: usize) -> usize {
        if self == Self::Plain { rows } else { 2 * rows }
    }

    /// The shared memory that a row-major [`Shared`](super::Shared) tile takes, in so many `stages` of a pipeline.
    /// A kernel's total must be within [`Limits::shared_bytes`](crate::Limits::shared_bytes).
    pub fn shared_bytes<T: Multiplicand>(self, [rows, columns]: [usize; 2], stages: usize) -> usize {
        match self {
            Self::Cooperative if T::IS_F16 => rows * (columns * size_of::<T>() + CHUNK_BYTES),
            Self::Plain | Self::Cooperative => rows * columns * size_of::<T::Accumulator>(),
            _ => stages * rows * (columns * size_of::<T>()).next_multiple_of(PANEL_BYTES),
        }
    }

    /// At most how much shared memory a workgroup of so many `threads` takes beside its tiles, with one pipeline.
    pub fn spare_shared_bytes(self, threads: usize) -> usize {
        match self {
            Self::Plain | Self::Mma => 0,
            Self::Cooperative => threads * STAGING_BYTES_PER_THREAD,
            Self::Hopper => BARRIER_BYTES,
        }
    }
}

impl Call<'_> {
    /// Compiles its tiles for `path`, in place of the device's best. One that the device lacks is an error at the launch.
    pub fn tile_path(mut self, path: TilePath) -> Self {
        let Ok(device) = self.device() else { return self };
        if TilePath::all(device).contains(&path) {
            let best = device.info().units;
            self.units = Some(match path {
                TilePath::Plain => Units::default(),
                _ => Units { hopper: path == TilePath::Hopper, ..best },
            });
        } else {
            self.reject("tile_path", format!("{device} has no {path:?} path"));
        }
        self
    }
}
