//! What one size of the [tiled kernel](super::tiles) takes of a device: its threads, registers and shared memory.

use kernmill_lang::abi::types::Scalar;

use super::GemmPath;
use super::configuration::{OperandFormat, TileShape, tile};
use crate::tile::TilePath;
use crate::{Device, f16};

/// A tile is so deep along K.
pub const DEPTH_BYTES: usize = 128;
/// The tile of a device without matrix units, and its depth. It fits in the shared memory of any.
pub const SMALLEST: TileShape = tile(32, 32);
pub const SMALLEST_DEPTH: usize = 16;
/// From the smallest to the largest.
pub const TILES: [TileShape; 6] =
    [SMALLEST, tile(64, 64), tile(64, 128), tile(128, 128), tile(128, 192), tile(128, 256)];
/// The most registers that a thread gives to accumulators.
const ACCUMULATOR_REGISTERS: usize = 128;

pub struct TensorCoreTiling {
    pub path: TilePath,
    tile: TileShape,
    pieces: usize,
    /// The registers for each element of the output. A split product has two accumulators.
    registers: usize,
    shared_limit: usize,
}

impl TensorCoreTiling {
    pub fn new(
        device: &Device,
        path: GemmPath,
        format: OperandFormat,
        scalar: Scalar,
        tile: TileShape,
    ) -> Self {
        let path = match TilePath::best(device) {
            TilePath::Hopper if path != GemmPath::Hopper => TilePath::Mma,
            TilePath::Cooperative if scalar != Scalar::F16 => TilePath::Plain,
            best => best,
        };
        let is_split = format == OperandFormat::Split;
        Self {
            path,
            tile,
            pieces: format.pieces(),
            registers: if is_split || scalar == Scalar::F64 { 2 } else { 1 },
            shared_limit: device.limits().shared_bytes(),
        }
    }

    /// Without `wgmma`, a warp loads all of B's fragments, so it does best with as many rows as it has room for.
    pub fn threads(&self) -> usize {
        let most = self.path.threads(self.tile.height);
        let is_worth_halving = self.path != TilePath::Hopper && most > 128 && self.fits_registers(most / 2);
        if is_worth_halving { most / 2 } else { most }
    }

    fn fits_registers(&self, threads: usize) -> bool {
        self.tile.height * self.tile.width * self.registers <= ACCUMULATOR_REGISTERS * threads
    }

    /// How many stages fit, if so many workgroups share a multiprocessor.
    fn most_stages(&self, workgroups: usize) -> usize {
        let lines = self.pieces * (self.tile.height + self.tile.width);
        let stage = self.path.shared_bytes::<f16>([lines, DEPTH_BYTES / size_of::<f16>()], 1);
        (self.shared_limit / workgroups).saturating_sub(self.path.spare_shared_bytes(self.threads())) / stage
    }

    /// The numbers of stages that are worth trying. There are none if the tile does not suit.
    pub fn stage_counts(&self) -> Vec<usize> {
        let mut counts = match self.path {
            TilePath::Plain => vec![usize::from(self.tile == SMALLEST)],
            _ if self.tile == SMALLEST || !self.fits_registers(self.threads()) => vec![],
            TilePath::Hopper if self.most_stages(2) >= 3 => {
                vec![self.most_stages(2).min(4), self.most_stages(1).min(8)]
            }
            TilePath::Hopper => vec![self.most_stages(1).min(8)],
            _ if self.tile.width > 128 => vec![],
            TilePath::Mma => vec![self.most_stages(1).min(3)],
            // The second stage is in registers.
            TilePath::Cooperative => vec![2 * self.most_stages(1).min(1)],
        };
        counts.retain(|&stages| stages > 0);
        counts
    }

    /// Whether a workgroup has its multiprocessor to itself. Nothing then hides its start, so it should be persistent.
    pub fn is_alone(&self, stages: usize) -> bool {
        self.path == TilePath::Hopper && stages > self.most_stages(2)
    }
}
