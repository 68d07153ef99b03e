//! Which tiles of the output a workgroup of the [tiled kernel](super::tiles) computes.

use super::configuration::TileShape;
use crate::ops::divisor::Divisor;
use crate::{Element, device, workgroup};

/// Tiles are taken in bands of so many rows of the output, so that those in flight share their operands in L2.
const BAND_ROWS: usize = 2048;

/// Where a tile starts in the output.
pub struct OutputTile {
    pub layer: usize,
    pub row: usize,
    pub column: usize,
}

/// Deals the tiles out to the workgroups, one to each in a round. A workgroup's *iterations* are the steps along K of
/// its first tile, then those of its second, and so on.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Schedule {
    pub steps: Divisor,
    tiles_in_layer: Divisor,
    tiles_in_band: Divisor,
    /// How many bands have their full height, and how many tiles high the one after those is.
    full_bands: u32,
    last_band_height: Divisor,
    /// How many rounds have a tile for every workgroup, and how many tiles the one after those has.
    full_rounds: u32,
    last_round_tiles: u32,
}

impl Schedule {
    pub fn new(
        tile: TileShape,
        [rows, columns, layers]: [usize; 3],
        steps: usize,
        workgroups: usize,
    ) -> Self {
        let band_height = BAND_ROWS / tile.height;
        let tiles = rows * columns * layers;
        Self {
            steps: Divisor::new(steps),
            tiles_in_layer: Divisor::new(rows * columns),
            tiles_in_band: Divisor::new(band_height.min(rows) * columns),
            full_bands: (rows / band_height) as u32,
            last_band_height: Divisor::new(rows % band_height),
            full_rounds: (tiles / workgroups) as u32,
            last_round_tiles: (tiles % workgroups) as u32,
        }
    }
}

#[device]
impl Schedule {
    pub fn rounds(self) -> usize {
        self.full_rounds as usize + usize::from(workgroup::index() < self.last_round_tiles as usize)
    }

    /// Within a band, tiles are numbered down each column in turn.
    #[inline(always)]
    pub fn tile<const HEIGHT: usize, const WIDTH: usize>(self, round: usize, has_layers: bool) -> OutputTile {
        let [workgroups] = workgroup::count();
        let band_height = BAND_ROWS / HEIGHT;
        let number = round * workgroups + workgroup::index();
        let [layer, in_layer] = if has_layers { self.tiles_in_layer.divide(number) } else { [0, number] };
        let [band, in_band] = self.tiles_in_band.divide(in_layer);
        let in_full_band = [in_band / band_height, in_band % band_height];
        let in_last_band = self.last_band_height.divide(in_band);
        let [column, row] = if band < self.full_bands as usize { in_full_band } else { in_last_band };
        OutputTile { layer, row: BAND_ROWS * band + HEIGHT * row, column: WIDTH * column }
    }
}
