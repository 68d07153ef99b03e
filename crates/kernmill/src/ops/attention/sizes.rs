//! The choice of tile sizes for each kernel.

use super::Attention;
use super::validation::AttentionShape;
use crate::tile::{Multiplicand, TilePath};
use crate::{Error, ErrorKind, Grid, Result};

/// A workgroup of over 128 rows has its multiprocessor to itself, so that nothing hides its start and its end. It
/// pays only if each query sees at least so many keys.
const FEWEST_KEYS_FOR_TALLEST: usize = 3000;

/// How one kernel is launched. `K` is its function for these sizes.
#[derive(Clone, Copy)]
pub struct AttentionTiling<K> {
    /// The least path that it suits.
    pub path: TilePath,
    /// The size of a head, with its padding.
    pub size: usize,
    /// The tokens that a workgroup keeps.
    pub rows: usize,
    /// The tokens that it loads in each iteration.
    pub columns: usize,
    /// How many bands of rows each warp has.
    pub bands: usize,
    pub stages: usize,
    pub kernel: K,
}

/// Lists a kernel's tilings, by increasing size of a head and then with the best first.
macro_rules! tilings {
    ($kernel:ident as $pointer:ty; $($path:ident, $size:literal, $rows:literal x $columns:literal, $bands:literal, $stages:literal;)*) => {
        [$(AttentionTiling {
            path: TilePath::$path,
            size: $size,
            rows: $rows,
            columns: $columns,
            bands: $bands,
            stages: $stages,
            kernel: $kernel::<T, $rows, $columns, $size> as $pointer,
        }),*]
    };
}

pub(super) use tilings;

impl<K: Copy> AttentionTiling<K> {
    /// The first that suits. The kernel keeps so many `residents`, and has `rows` tokens to deal out.
    pub fn choose<T: Multiplicand<Accumulator = f32>>(
        among: &[Self],
        attention: &Attention<T>,
        path: TilePath,
        shape: AttentionShape,
        residents: usize,
        rows: usize,
    ) -> Result<Self> {
        let device = attention.device();
        // Exact products of `f32` use no tensor cores, and do best on small tiles.
        let best = if size_of::<T>() == 2 { path } else { TilePath::Plain };
        let is_long = attention.mean_keys_seen(shape) >= FEWEST_KEYS_FOR_TALLEST;
        let suits = |tiling: &&Self| {
            tiling.size >= shape.size()
                && (tiling.path as u8) <= best as u8
                && (tiling.bands == 1 || path == TilePath::Mma)
                && (tiling.rows <= 128 || is_long)
                && (tiling.rows <= 64 || rows > tiling.rows - 64)
                && tiling.shared_bytes::<T>(path, residents) <= device.limits().shared_bytes()
        };
        among.iter().find(suits).copied().ok_or_else(|| {
            let message =
                format!("{device} has too little shared memory for heads of the size {}", shape.size());
            Error::new(ErrorKind::Limit, message)
        })
    }

    pub fn shared_bytes<T: Multiplicand>(&self, path: TilePath, residents: usize) -> usize {
        let ring = 2 * path.shared_bytes::<T>([self.columns, self.size], self.stages);
        let resident = match path {
            TilePath::Plain | TilePath::Cooperative => 0,
            _ => path.shared_bytes::<T>([self.rows, self.size], 1),
        };
        ring + residents * resident + path.spare_shared_bytes(self.threads(path))
    }

    fn threads(&self, path: TilePath) -> usize {
        path.threads(self.rows) / self.bands
    }

    /// A workgroup for each block of so many `rows`, in each of so many `matrices`.
    pub fn grid<T: Multiplicand<Accumulator = f32>>(
        &self,
        attention: &Attention<T>,
        path: TilePath,
        shape: AttentionShape,
        [matrices, rows]: [usize; 2],
    ) -> Grid {
        let counts = attention.block_counts(shape, rows.div_ceil(self.rows), matrices);
        Grid::workgroups(counts).of_size([self.threads(path), 1, 1])
    }
}
