//! The ways to do a product, and which is likely to be the fastest.

use kernmill_compiler::lang::types::Scalar;

use super::{GemmPath, Precision, fragments, hopper, vector};
use crate::runtime::tuning::{ConfigurationKey, ProblemKey};
use crate::{Device, Feature};

/// Splitting is as accurate as multiply-adds from this inner size on. Below it they have too little to round.
const SHORTEST_SPLIT: usize = 512;
/// A smaller output does not fill a GPU, so SGEMMs cut its inner axis into parts, which makes them more accurate.
const FILLING: usize = 1 << 20;
/// A part of the inner axis is a multiple of this, which suits every kernel.
pub const STEP: usize = 64;
/// No problem has more parts.
const MOST_PARTS: usize = 1024;
/// For a GPU that does not say.
const MULTIPROCESSORS: usize = 128;

/// All that the choice depends on.
#[derive(Clone, Copy)]
pub struct Problem {
    pub scalar: Scalar,
    /// The batch, the output's rows and columns, and the inner size.
    pub sizes: [usize; 4],
    pub sides: [Layout; 2],
    pub precision: Precision,
    pub path: Option<GemmPath>,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub inward: bool,
    /// The copy engine can read it in place.
    pub aligned: bool,
    /// It has one matrix for the whole batch.
    pub shared: bool,
}

/// What the kernel multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factors {
    Given,
    Split,
    Tf32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub path: GemmPath,
    pub factors: Factors,
    /// The rows and columns that one workgroup makes.
    pub tile: [usize; 2],
    pub cluster: usize,
    /// The length of each part of the inner axis.
    pub part: usize,
}

impl Plan {
    pub fn pieces(&self) -> usize {
        if self.factors == Factors::Split { 3 } else { 1 }
    }

    /// Whether it copies a side first.
    pub fn packs(&self, side: Layout) -> bool {
        self.factors == Factors::Split
            || self.path == GemmPath::Hopper && (self.factors == Factors::Tf32 || !side.aligned)
    }

    pub fn encode(&self) -> ConfigurationKey {
        [self.path as usize, self.factors as usize, self.tile[0], self.tile[1], self.cluster, self.part]
            .map(|n| n as u64)
    }

    fn decode(way: ConfigurationKey) -> Option<Self> {
        let [path, factors, height, width, cluster, part] = way.map(|n| n as usize);
        Some(Self {
            path: *GemmPath::ALL.get(path)?,
            factors: *[Factors::Given, Factors::Split, Factors::Tf32].get(factors)?,
            tile: [height, width],
            cluster,
            part,
        })
    }
}

impl Problem {
    pub fn encode(&self) -> ProblemKey {
        let flags = self.sides.iter().flat_map(|side| [side.inward, side.aligned, side.shared]);
        let kinds =
            [self.scalar as u8, self.precision as u8, self.path.map_or(u8::MAX, |path| path as u8), 0];
        let [batches, m, n, k] = self.sizes.map(|size| size as u64);
        [
            batches,
            m,
            n,
            k,
            u32::from_le_bytes(kinds).into(),
            flags.fold(0, |bits, flag| 2 * bits + u64::from(flag)),
        ]
    }

    /// The tuned plan, or else the one with the least estimate. `None` if the forced path cannot do it.
    pub fn choose(&self, device: &Device) -> Option<Plan> {
        let way = device.configuration(self.encode(), |tuned| {
            let plans = self.plans(device);
            let tuned = plans.iter().find(|plan| Some(plan.encode()) == tuned);
            tuned.or(self.best(device, plans.iter())).map(Plan::encode)
        });
        way.and_then(Plan::decode)
    }

    pub fn without_scratch(&self, device: &Device) -> Option<Plan> {
        let is_bare =
            |plan: &&Plan| plan.part >= self.sizes[3] && !self.sides.iter().any(|&side| plan.packs(side));
        self.best(device, self.plans(device).iter().filter(is_bare)).copied()
    }

    fn best<'a>(&self, device: &Device, plans: impl Iterator<Item = &'a Plan>) -> Option<&'a Plan> {
        plans.min_by(|a, b| self.estimate(device, a).total_cmp(&self.estimate(device, b)))
    }

    /// Every way that gives the precision asked for.
    pub fn plans(&self, device: &Device) -> Vec<Plan> {
        let (mut plans, [batches, m, n, k]) = (vec![], self.sizes);
        for &path in GemmPath::ALL.iter().filter(|&&path| self.path.is_none_or(|forced| forced == path)) {
            let Some(factors) = self.factors(device, path) else { continue };
            for (tile, cluster) in self.tiles(device, path, factors) {
                // So many parts would give each multiprocessor one workgroup.
                let filling = multiprocessors(device) as f64
                    / (batches * m.div_ceil(tile[0]) * n.div_ceil(tile[1])) as f64;
                let shares: &[f64] = match path {
                    GemmPath::Cpu => &[0.0],
                    GemmPath::Hopper => &[0.0, 0.5, 1.0],
                    GemmPath::Vector => &[0.0, 2.0, 4.0, 8.0],
                    _ => &[0.0, 1.0, 2.0, 4.0],
                };
                // An SGEMM may still cut an output of a few waves into parts, and two of ours round less than those.
                let is_halved =
                    factors == Factors::Split && self.path.is_none() && batches * m * n < 4 * FILLING;
                for share in shares {
                    let parts = ((share * filling) as usize).clamp(1 + usize::from(is_halved), MOST_PARTS);
                    let part = k.div_ceil(parts).next_multiple_of(STEP);
                    let plan = Plan { path, factors, tile, cluster, part };
                    plans.extend(Some(plan).filter(|plan| plans.last() != Some(plan)));
                }
            }
        }
        plans
    }

    /// About how many terms an SGEMM adds in a chain. The default `f32` must round no more than that does.
    fn sgemm_chain(&self) -> usize {
        let [batches, m, n, k] = self.sizes;
        if batches * m * n >= FILLING { k } else { k / (4 * FILLING / (batches * m * n).max(1)) }
    }

    /// `None` if `path` cannot do it, or is not worth trying unless it is forced.
    fn factors(&self, device: &Device, path: GemmPath) -> Option<Factors> {
        let (forced, [batches, m, n, k], scalar) = (self.path.is_some(), self.sizes, self.scalar);
        let is_native = device.info().native.matmul && matches!(scalar, Scalar::F32 | Scalar::F64);
        let on_tensor_cores = match (scalar, self.precision) {
            (Scalar::F32, Precision::Full) => {
                (forced || self.sgemm_chain() >= SHORTEST_SPLIT).then_some(Factors::Split)
            }
            (Scalar::F32, Precision::Tf32) => Some(Factors::Tf32),
            (Scalar::F32, _) => None,
            _ => scalar.is_float().then_some(Factors::Given),
        };
        let has_units =
            device.runs_ptx("sm_80", "7.0") || scalar == Scalar::F16 && device.supports(Feature::MatrixUnits);
        // The copy engine's coordinates are signed, and a tile reaches beyond the matrix.
        let is_within_reach = [3 * batches, m, n, k].iter().all(|&size| size < 1 << 30);
        match path {
            GemmPath::Cpu => is_native.then_some(Factors::Given),
            _ if is_native && !forced => None,
            GemmPath::Blocked => Some(Factors::Given),
            GemmPath::Vector => (m == 1).then_some(Factors::Given),
            GemmPath::Fragments => on_tensor_cores.filter(|_| forced || has_units),
            GemmPath::Hopper => {
                on_tensor_cores.filter(|_| scalar != Scalar::F64 && is_within_reach && hopper::is_on(device))
            }
        }
    }

    /// Each with the size of its cluster.
    fn tiles(&self, device: &Device, path: GemmPath, factors: Factors) -> Vec<([usize; 2], usize)> {
        let (bytes, is_split) = (self.scalar.size(), factors == Factors::Split);
        let is_full = self.scalar == Scalar::F32 && self.precision == Precision::Full && self.path.is_none();
        // Sums of 64 bits, or two sets of them, would leave the largest tile too few registers.
        let alone = |tiles: &[[usize; 2]]| {
            Vec::from_iter(
                tiles[..tiles.len() - usize::from(is_split || bytes == 8)].iter().map(|&tile| (tile, 1)),
            )
        };
        match path {
            GemmPath::Cpu => vec![([1, 1], 1)],
            GemmPath::Vector => vec![([1, vector::width(self.sides[1].inward)], 1)],
            GemmPath::Blocked if is_full && self.sgemm_chain() < self.sizes[3] => vec![([64, 64], 1)],
            GemmPath::Blocked => alone(&[[64, 64], [128, 128]]),
            GemmPath::Fragments => {
                let sizes = [if is_split { 2 } else { bytes }, bytes.max(4)];
                let mut tiles = alone(&[[64, 64], [64, 128], [128, 128]]);
                tiles.retain(|&(tile, _)| {
                    fragments::shared_bytes(tile, sizes, 1) <= device.limits().shared_bytes()
                });
                tiles
            }
            GemmPath::Hopper => {
                let mut tiles = alone(&[[64, 64], [64, 128], [128, 128], [128, 256]]);
                tiles.push((tiles[tiles.len() - 1].0, 2));
                tiles
            }
        }
    }
}

pub fn multiprocessors(device: &Device) -> usize {
    device.limits().multiprocessors().unwrap_or(MULTIPROCESSORS)
}
