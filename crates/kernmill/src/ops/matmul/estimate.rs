//! The cost model: how long a configuration is likely to take, in microseconds.
//!
//! Its rates were measured on an H100 and an H200. Only the order of the estimates matters, so they serve for other GPUs
//! too.

use super::GemmPath;
use super::configuration::{
    Configuration, GemmProblem, GemmShape, K_ALIGNMENT, OperandFormat, TileShape, multiprocessors,
};
use super::tiling::TensorCoreTiling;
use crate::Device;
use crate::tile::TilePath;

const LAUNCH_ON_DEVICE: f64 = 2.5;
const LAUNCH_ON_HOST: f64 = 5.0;
const BYTES_A_MICROSECOND: f64 = 2.2e6;

/// What one multiprocessor does with a kernel.
struct Throughput {
    /// Thousands of multiply-adds a microsecond, once it is saturated.
    rate: f64,
    /// How many workgroups saturate it.
    saturated_by: f64,
}

/// For elements of so many `bytes`. A workgroup that `is_alone` on its multiprocessor has nothing to hide its waits.
fn throughput(configuration: &Configuration, bytes: f64, is_alone: bool) -> Throughput {
    let Configuration { path, format, tile, .. } = *configuration;
    let (rate, saturated_by) = match (path, [tile.height, tile.width]) {
        (GemmPath::Blocked, [128, _]) => (183.0, 1.1),
        (GemmPath::Blocked, _) => (if bytes == 8.0 { 40.0 } else { 120.0 }, 1.1),
        (GemmPath::Fragments, _) if bytes == 8.0 => (170.0, 1.5),
        (GemmPath::Fragments, [128, _]) => (1340.0, 1.5),
        (GemmPath::Fragments, [_, 128]) => (1070.0, 1.8),
        (GemmPath::Fragments, _) => (940.0, 2.6),
        // Pieces are copied once and multiplied twice.
        (GemmPath::Hopper, [64, 64]) if format == OperandFormat::Split => (1750.0, 1.0),
        (GemmPath::Hopper, [64, _]) if format == OperandFormat::Split => (2300.0, 1.0),
        (GemmPath::Hopper, _) if format == OperandFormat::Split => (2800.0, 1.0),
        (GemmPath::Hopper, [64, 64]) if is_alone => (850.0, 1.0),
        (GemmPath::Hopper, [64, 64]) => (1350.0, 1.7),
        (GemmPath::Hopper, [64, _]) if is_alone => (1430.0, 1.0),
        (GemmPath::Hopper, [64, _]) => (1940.0, 1.5),
        (GemmPath::Hopper, [_, 128]) if is_alone => (1990.0, 1.0),
        (GemmPath::Hopper, [_, 128]) => (2300.0, 1.3),
        (GemmPath::Hopper, [_, 192]) => (2450.0, 1.0),
        (GemmPath::Hopper, _) => (2650.0, 1.0),
        _ => (24.0 / bytes, 4.0),
    };
    let slowdown = match format {
        OperandFormat::Split => 6.0,
        OperandFormat::Tf32 => 2.0,
        _ if configuration.is_tiled() && bytes == 1.0 => 0.5,
        _ => 1.0,
    };
    Throughput { rate: rate / slowdown, saturated_by }
}

impl GemmProblem {
    pub fn estimate(&self, device: &Device, configuration: &Configuration) -> f64 {
        let GemmShape { batches, m, n, k } = self.shape;
        let Configuration { path, format, tile, stages, partition_len } = *configuration;
        let TileShape { height, width } = tile;
        let bytes = self.scalar.size() as f64;
        let is_alone = path == GemmPath::Hopper
            && TensorCoreTiling::new(device, path, format, self.scalar, tile).is_alone(stages);
        let Throughput { mut rate, saturated_by } = throughput(configuration, bytes, is_alone);
        if configuration.is_tiled() && TilePath::best(device) == TilePath::Cooperative {
            rate /= if format == OperandFormat::Given && self.loads_slowly(device) { 6.0 } else { 3.0 };
        }

        let partitions = k.div_ceil(partition_len);
        let workgroups = batches * partitions * m.div_ceil(height) * n.div_ceil(width);
        let waves = workgroups.div_ceil(multiprocessors(device)) as f64;
        let area = (height * width) as f64;
        let main_loop =
            area * partition_len.min(k.next_multiple_of(K_ALIGNMENT / 4)) as f64 / (1000.0 * rate);
        let epilogue = area / if is_alone { 12000.0 } else { 20000.0 };
        let mut busy = waves.max(saturated_by) * (main_loop + epilogue);
        let mut launches = 1.0;

        for (layout, outer_len) in self.layouts.into_iter().zip([m, n]) {
            if configuration.packs(layout, self.scalar) {
                let matrices = if layout.is_broadcast { 1.0 } else { batches as f64 };
                busy += matrices * outer_len as f64 * k as f64 * bytes * 2.5 / BYTES_A_MICROSECOND;
                launches += 1.0;
            }
        }
        if format == OperandFormat::Split {
            // One clears the magnitudes, and one is the fallback.
            launches += 2.0;
        }
        if partitions > 1 {
            let partial_bytes = (batches * m * n) as f64 * bytes.max(4.0);
            busy += partitions as f64 * (0.03 + partial_bytes / BYTES_A_MICROSECOND);
            launches += 1.0;
        }
        // Where the host is the limit, a little of the device's time still tells configurations apart.
        let on_device = busy + launches * LAUNCH_ON_DEVICE;
        on_device.max(launches * LAUNCH_ON_HOST + on_device / 100.0)
    }
}
