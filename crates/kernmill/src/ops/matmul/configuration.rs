//! The configurations that can compute a product, and the choice among them.

use kernmill_lang::abi::types::Scalar;

use super::tiling::{DEPTH_BYTES, TILES, TensorCoreTiling};
use super::{GemmPath, Precision, vector};
use crate::Device;
use crate::ops::divisor::DIVIDEND_LIMIT;
use crate::runtime::tuning::{ConfigurationKey, ProblemKey};
use crate::tile::TilePath;

/// A split product is as accurate as multiply-adds once those would add so many terms in a chain. A shorter
/// chain rounds too little.
const SHORTEST_CHAIN_TO_SPLIT: usize = 512;
/// An output with fewer elements does not fill a GPU, so a vendor's SGEMM uses split-K, which makes it more
/// accurate.
const FILLING_OUTPUT: usize = 1 << 20;
/// A partition of K is a multiple of this, and of a tile's depth.
pub const K_ALIGNMENT: usize = 64;
const MOST_PARTITIONS: usize = 1024;
/// For a GPU that does not say how many it has.
const MULTIPROCESSORS: usize = 128;

/// Everything that the choice of a configuration depends on.
#[derive(Clone, Copy)]
pub struct GemmProblem {
    pub scalar: Scalar,
    pub shape: GemmShape,
    /// Of A and of B.
    pub layouts: [OperandLayout; 2],
    pub precision: Precision,
    pub forced_path: Option<GemmPath>,
}

/// A is `m` by `k`, and B is `k` by `n`.
#[derive(Clone, Copy)]
pub struct GemmShape {
    pub batches: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

#[derive(Clone, Copy)]
pub struct OperandLayout {
    pub k_major: bool,
    /// TMA and `cp.async` can read it in place.
    pub is_aligned: bool,
    /// It has one matrix for the whole batch.
    pub is_broadcast: bool,
}

/// The form in which a kernel multiplies the operands' elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandFormat {
    /// In their own type.
    Given,
    /// Each `f32` as three `bf16` pieces, as [`pack`](super::pack) describes.
    Split,
    Tf32,
    /// In their own type, and with K along their lines. Cooperative matrices load any other layout slowly.
    KMajor,
}

impl OperandFormat {
    const ALL: [Self; 4] = [Self::Given, Self::Split, Self::Tf32, Self::KMajor];

    pub fn pieces(self) -> usize {
        if self == Self::Split { 3 } else { 1 }
    }
}

/// The part of the output that one workgroup computes at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileShape {
    pub height: usize,
    pub width: usize,
}

pub const fn tile(height: usize, width: usize) -> TileShape {
    TileShape { height, width }
}

/// A kernel, and how it is launched. It fixes the order in which terms are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Configuration {
    pub path: GemmPath,
    pub format: OperandFormat,
    pub tile: TileShape,
    /// Of the pipeline, on a path that has one.
    pub stages: usize,
    /// The length of each split-K partition. It is at least K if there is only one.
    pub partition_len: usize,
}

impl Configuration {
    pub fn pieces(&self) -> usize {
        self.format.pieces()
    }

    pub fn is_tiled(&self) -> bool {
        matches!(self.path, GemmPath::Fragments | GemmPath::Hopper)
    }

    /// Whether it first makes a packed copy of an operand with this layout and type.
    pub fn packs(&self, layout: OperandLayout, scalar: Scalar) -> bool {
        matches!(self.format, OperandFormat::Split | OperandFormat::Tf32)
            || self.path == GemmPath::Hopper && !layout.is_aligned
            || self.needs_k_major(scalar) && !layout.k_major
    }

    /// Tensor cores transpose only 16-bit elements.
    pub fn needs_k_major(&self, scalar: Scalar) -> bool {
        matches!(self.format, OperandFormat::Tf32 | OperandFormat::KMajor)
            || self.is_tiled() && scalar == Scalar::I8
    }

    /// Its form in the tuning cache.
    pub fn encode(&self) -> ConfigurationKey {
        let Self { path, format, tile, stages, partition_len } = *self;
        [path as usize, format as usize, tile.height, tile.width, stages, partition_len].map(|n| n as u64)
    }

    fn decode(encoded: ConfigurationKey) -> Option<Self> {
        let [path, format, height, width, stages, partition_len] = encoded.map(|n| n as usize);
        Some(Self {
            path: *GemmPath::ALL.get(path)?,
            format: *OperandFormat::ALL.get(format)?,
            tile: TileShape { height, width },
            stages,
            partition_len,
        })
    }
}

impl GemmProblem {
    /// Its key in the tuning cache.
    pub fn encode(&self) -> ProblemKey {
        let GemmShape { batches, m, n, k } = self.shape;
        let path = self.forced_path.map_or(u8::MAX, |path| path as u8);
        let options = u32::from_le_bytes([self.scalar as u8, self.precision as u8, path, 0]);
        let flags =
            self.layouts.iter().flat_map(|layout| [layout.k_major, layout.is_aligned, layout.is_broadcast]);
        let layouts = flags.fold(0, |bits, flag| 2 * bits + u64::from(flag));
        [batches as u64, m as u64, n as u64, k as u64, options.into(), layouts]
    }

    /// The tuned configuration, or else the one with the least estimate. `None` if the forced path cannot do
    /// it.
    pub fn choose(&self, device: &Device) -> Option<Configuration> {
        let encoded = device.configuration(self.encode(), |tuned| {
            let all = self.configurations(device);
            let tuned = all.iter().find(|configuration| Some(configuration.encode()) == tuned);
            tuned.or(self.fastest(device, all.iter())).map(Configuration::encode)
        });
        encoded.and_then(Configuration::decode)
    }

    pub fn choose_without_scratch(&self, device: &Device) -> Option<Configuration> {
        let needs_none = |configuration: &&Configuration| {
            configuration.partition_len >= self.shape.k
                && !self.layouts.iter().any(|&layout| configuration.packs(layout, self.scalar))
        };
        self.fastest(device, self.configurations(device).iter().filter(needs_none)).copied()
    }

    fn fastest<'a>(
        &self,
        device: &Device,
        among: impl Iterator<Item = &'a Configuration>,
    ) -> Option<&'a Configuration> {
        among.min_by(|a, b| self.estimate(device, a).total_cmp(&self.estimate(device, b)))
    }

    /// Every configuration that gives the precision asked for.
    pub fn configurations(&self, device: &Device) -> Vec<Configuration> {
        let GemmShape { batches, m, n, k } = self.shape;
        let mut all = vec![];
        for &path in
            GemmPath::ALL.iter().filter(|&&path| self.forced_path.is_none_or(|forced| forced == path))
        {
            let Some(format) = self.format(device, path) else { continue };
            // How many workgroups for each multiprocessor split-K should aim at. Zero is no split-K.
            let occupancies: &[f64] = match path {
                GemmPath::Cpu => &[0.0],
                GemmPath::Hopper => &[0.0, 0.5, 1.0],
                GemmPath::Vector => &[0.0, 2.0, 4.0, 8.0],
                _ => &[0.0, 1.0, 2.0, 4.0],
            };
            // An SGEMM may still use split-K on an output of a few waves. With two partitions, a split
            // product rounds less than that does.
            let must_halve = format == OperandFormat::Split
                && self.forced_path.is_none()
                && batches * m * n < 4 * FILLING_OUTPUT;
            let fewest_partitions = if must_halve { 2 } else { 1 };
            let alignment = K_ALIGNMENT.max(DEPTH_BYTES / self.scalar.size());
            for (tile, stages) in self.tiles(device, path, format) {
                let tile_count = batches * m.div_ceil(tile.height) * n.div_ceil(tile.width);
                let partitions_to_fill = multiprocessors(device) as f64 / tile_count as f64;
                for occupancy in occupancies {
                    let partitions =
                        ((occupancy * partitions_to_fill) as usize).clamp(fewest_partitions, MOST_PARTITIONS);
                    let partition_len = k.div_ceil(partitions).next_multiple_of(alignment);
                    let configuration = Configuration { path, format, tile, stages, partition_len };
                    let can_number_tiles =
                        !configuration.is_tiled() || tile_count * partitions < DIVIDEND_LIMIT;
                    if can_number_tiles && all.last() != Some(&configuration) {
                        all.push(configuration);
                    }
                }
            }
        }
        if self.loads_slowly(device) {
            let tiled = all.iter().filter(|configuration| configuration.is_tiled());
            all.extend(Vec::from_iter(
                tiled.map(|&given| Configuration { format: OperandFormat::KMajor, ..given }),
            ));
        }
        all
    }

    /// Whether it would go to cooperative matrices, with a B that is not K-major.
    pub fn loads_slowly(&self, device: &Device) -> bool {
        TilePath::best(device) == TilePath::Cooperative
            && self.scalar == Scalar::F16
            && !self.layouts[1].k_major
    }

    /// About how many terms a vendor's SGEMM adds in a chain. The default `f32` must round no more than that
    /// does.
    fn sgemm_chain(&self) -> usize {
        let GemmShape { batches, m, n, k } = self.shape;
        let outputs = batches * m * n;
        if outputs >= FILLING_OUTPUT { k } else { k / (4 * FILLING_OUTPUT / outputs.max(1)) }
    }

    /// `None` if `path` cannot do it, or is not worth trying unless it is forced.
    fn format(&self, device: &Device, path: GemmPath) -> Option<OperandFormat> {
        let scalar = self.scalar;
        let is_forced = self.forced_path.is_some();
        let is_native = device.info().native.matmul && scalar.is_float();
        let on_tensor_cores = match (scalar, self.precision) {
            (Scalar::F32, Precision::Full) => {
                (is_forced || self.sgemm_chain() >= SHORTEST_CHAIN_TO_SPLIT).then_some(OperandFormat::Split)
            }
            (Scalar::F32, Precision::Tf32) => Some(OperandFormat::Tf32),
            (Scalar::F32, _) => None,
            _ => (scalar.is_float() || scalar == Scalar::I8).then_some(OperandFormat::Given),
        };
        let best = TilePath::best(device);
        let has_units = match best {
            TilePath::Plain => false,
            TilePath::Cooperative => scalar == Scalar::F16,
            TilePath::Mma | TilePath::Hopper => true,
        };
        match path {
            GemmPath::Cpu => is_native.then_some(OperandFormat::Given),
            _ if is_native && !is_forced => None,
            GemmPath::Blocked => Some(OperandFormat::Given),
            GemmPath::Vector => (self.shape.m == 1).then_some(OperandFormat::Given),
            GemmPath::Fragments => on_tensor_cores.filter(|_| is_forced || has_units),
            GemmPath::Hopper => on_tensor_cores.filter(|_| scalar != Scalar::F64 && best == TilePath::Hopper),
        }
    }

    /// Each with a number of stages, from the smallest to the largest.
    fn tiles(&self, device: &Device, path: GemmPath, format: OperandFormat) -> Vec<(TileShape, usize)> {
        let must_match_sgemm =
            self.scalar == Scalar::F32 && self.precision == Precision::Full && self.forced_path.is_none();
        // Only the smaller tile compensates its sums, or has the registers for accumulators of 64 bits.
        let needs_small_blocks =
            self.scalar.size() == 8 || must_match_sgemm && self.sgemm_chain() < self.shape.k;
        match path {
            GemmPath::Cpu => vec![(tile(1, 1), 1)],
            GemmPath::Vector => vec![(tile(1, vector::tile_width(self.layouts[1].k_major)), 1)],
            GemmPath::Blocked if needs_small_blocks => vec![(tile(64, 64), 1)],
            GemmPath::Blocked => vec![(tile(64, 64), 1), (tile(128, 128), 1)],
            GemmPath::Fragments | GemmPath::Hopper => {
                let with_stages = |tile| {
                    let counts =
                        TensorCoreTiling::new(device, path, format, self.scalar, tile).stage_counts();
                    counts.into_iter().map(move |stages| (tile, stages))
                };
                TILES.into_iter().flat_map(with_stages).collect()
            }
        }
    }
}

pub fn multiprocessors(device: &Device) -> usize {
    device.limits().multiprocessors().unwrap_or(MULTIPROCESSORS)
}
