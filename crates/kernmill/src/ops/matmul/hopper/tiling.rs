//! The shape of a tile, and which tiles each workgroup computes.

use crate::{device, workgroup};

/// Tiles are taken in bands of so many rows of the output, so that those in flight share their operands in
/// L2.
const BAND_ROWS: usize = 2048;

/// How one tile is computed. All but `iterations` is compiled in.
#[derive(Clone, Copy)]
pub struct Tiling {
    /// The consumer warpgroups, each of which has 64 rows.
    pub warpgroups: usize,
    /// The tile's width, in blocks of 64 columns.
    pub column_blocks: usize,
    /// The workgroups in a cluster.
    pub cluster: usize,
    pub pieces: usize,
    /// [`F16`](super::instructions::F16) or one of its kin.
    pub operand_type: usize,
    pub a_k_major: bool,
    pub b_k_major: bool,
    /// Of the main loop, each of which takes one stage.
    pub iterations: usize,
}

/// Where a workgroup's tile starts in the output.
pub struct TileOrigin {
    /// False in a last round that has too few tiles for every cluster.
    pub exists: bool,
    pub layer: usize,
    pub row: usize,
    pub column: usize,
}

/// Deals the tiles out to the clusters, one to each in a round. Here a cluster's tiles together count as one.
#[derive(Clone, Copy)]
pub struct TileScheduler {
    /// This workgroup's place in its cluster.
    pub rank: usize,
    clusters: usize,
    tile_rows: usize,
    tile_columns: usize,
    tiles: usize,
}

#[device]
impl TileScheduler {
    pub fn new(workgroups: usize, cluster: usize, [tile_rows, tile_columns, layers]: [usize; 3]) -> Self {
        let rank = workgroup::index() % cluster;
        let clusters = (workgroups / cluster).max(1);
        Self { rank, clusters, tile_rows, tile_columns, tiles: tile_rows * tile_columns * layers }
    }

    pub fn rounds(self) -> usize {
        self.tiles.div_ceil(self.clusters)
    }

    /// Within a band, tiles are numbered down each column in turn.
    pub fn tile(self, tiling: Tiling, round: usize) -> TileOrigin {
        let number = round * self.clusters + workgroup::index() / tiling.cluster;
        let full_band_height = BAND_ROWS / (64 * tiling.warpgroups * tiling.cluster);
        let tiles_in_layer = (self.tile_rows * self.tile_columns).max(1);
        let tiles_in_band = (full_band_height * self.tile_columns).max(1);
        let band_start = number % tiles_in_layer / tiles_in_band * full_band_height;
        let number_in_band = number % tiles_in_layer % tiles_in_band;
        let band_height = (self.tile_rows - band_start).min(full_band_height).max(1);
        let layer = number / tiles_in_layer;
        let tile_row = band_start + number_in_band % band_height;
        let tile_column = number_in_band / band_height;
        TileOrigin {
            exists: number < self.tiles,
            layer,
            row: 64 * tiling.warpgroups * (tile_row * tiling.cluster + self.rank),
            column: 64 * tiling.column_blocks * tile_column,
        }
    }
}
