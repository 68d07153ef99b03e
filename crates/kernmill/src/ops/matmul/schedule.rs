//! Which tiles of the output a workgroup of the [tiled kernel](super::tiles) computes.

use crate::{device, workgroup};

/// Tiles are taken in bands of so many rows of the output, so that those in flight share their operands in L2.
const BAND_ROWS: usize = 2048;

/// Where a tile starts in the output.
pub struct OutputTile {
    pub layer: usize,
    pub row: usize,
    pub column: usize,
}

/// Deals the tiles out to the workgroups, one to each in a round. A workgroup's *iterations* are the `steps` along K
/// of its first tile, then those of its second, and so on.
#[derive(Clone, Copy)]
pub struct Schedule {
    tile_rows: usize,
    tile_columns: usize,
    layers: usize,
    height: usize,
    width: usize,
    steps: usize,
    /// There may be more than one round.
    is_persistent: bool,
}

#[device]
impl Schedule {
    pub fn new(
        [tile_rows, tile_columns, layers]: [usize; 3],
        [height, width]: [usize; 2],
        steps: usize,
        is_persistent: bool,
    ) -> Self {
        Self { tile_rows, tile_columns, layers, height, width, steps: steps.max(1), is_persistent }
    }

    pub fn iterations(self) -> usize {
        let [workgroups] = workgroup::count();
        let from_own = (self.tile_rows * self.tile_columns * self.layers).saturating_sub(workgroup::index());
        self.steps * if self.is_persistent { from_own.div_ceil(workgroups.max(1)) } else { 1 }
    }

    pub fn step(self, iteration: usize) -> usize {
        if self.is_persistent { iteration % self.steps } else { iteration }
    }

    /// Within a band, tiles are numbered down each column in turn.
    pub fn tile(self, iteration: usize) -> OutputTile {
        let [workgroups] = workgroup::count();
        let round = if self.is_persistent { iteration / self.steps } else { 0 };
        let number = round * workgroups + workgroup::index();
        let full_band_height = BAND_ROWS / self.height;
        let tiles_in_layer = (self.tile_rows * self.tile_columns).max(1);
        let tiles_in_band = (full_band_height * self.tile_columns).max(1);
        let band_start = number % tiles_in_layer / tiles_in_band * full_band_height;
        let number_in_band = number % tiles_in_layer % tiles_in_band;
        let band_height = self.tile_rows.saturating_sub(band_start).min(full_band_height).max(1);
        OutputTile {
            layer: number / tiles_in_layer,
            row: self.height * (band_start + number_in_band % band_height),
            column: self.width * (number_in_band / band_height),
        }
    }
}
