//! The cost model: how long a configuration is likely to take, in microseconds.
//!
//! Its rates were measured on an H100. Only the order of the estimates matters, so they serve for other GPUs
//! too.

use super::GemmPath;
use super::configuration::{
    Configuration, GemmProblem, GemmShape, K_ALIGNMENT, OperandFormat, TileShape, multiprocessors,
};
use crate::Device;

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

/// For elements of so many `bytes`.
fn throughput(configuration: &Configuration, bytes: f64) -> Throughput {
    let Configuration { path, format, tile, .. } = *configuration;
    let (rate, saturated_by) = match (path, [tile.height, tile.width], format) {
        (GemmPath::Blocked, [128, _], _) => (183.0, 1.1),
        (GemmPath::Blocked, ..) => (if bytes == 8.0 { 40.0 } else { 120.0 }, 1.1),
        (GemmPath::Fragments, [128, _], _) => (830.0, 1.2),
        (GemmPath::Fragments, [_, 128], _) => (640.0, 1.8),
        (GemmPath::Fragments, ..) => (570.0, 2.6),
        // Pieces are copied once and multiplied twice.
        (GemmPath::Hopper, [64, 64], OperandFormat::Split) => (2280.0, 1.0),
        (GemmPath::Hopper, [64, _], OperandFormat::Split) => (2890.0, 1.0),
        (GemmPath::Hopper, _, OperandFormat::Split) => (3270.0, 1.0),
        (GemmPath::Hopper, [64, 64], _) => (1330.0, 1.0),
        (GemmPath::Hopper, [64, _], _) => (1860.0, 1.0),
        (GemmPath::Hopper, [_, 128], _) => (2520.0, 1.0),
        (GemmPath::Hopper, ..) => (3200.0, 1.0),
        _ => (24.0 / bytes, 4.0),
    };
    let slowdown = match format {
        OperandFormat::Split => 6.0,
        OperandFormat::Tf32 => 2.2,
        OperandFormat::Given if path == GemmPath::Fragments && bytes == 8.0 => 3.7,
        OperandFormat::Given if configuration.is_tiled() && bytes == 1.0 => 0.5,
        OperandFormat::Given => 1.0,
    };
    Throughput { rate: rate / slowdown, saturated_by }
}

impl GemmProblem {
    pub fn estimate(&self, device: &Device, configuration: &Configuration) -> f64 {
        let GemmShape { batches, m, n, k } = self.shape;
        let Configuration { tile: TileShape { height, width }, partition_len, format, .. } = *configuration;
        let bytes = self.scalar.size() as f64;
        let Throughput { rate, saturated_by } = throughput(configuration, bytes);

        let partitions = k.div_ceil(partition_len);
        let workgroups = batches * partitions * m.div_ceil(height) * n.div_ceil(width);
        let waves = workgroups.div_ceil(multiprocessors(device)) as f64;
        let area = (height * width) as f64;
        let main_loop =
            area * partition_len.min(k.next_multiple_of(K_ALIGNMENT / 4)) as f64 / (1000.0 * rate);
        let epilogue = area / 16384.0;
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
