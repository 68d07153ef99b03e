//! How long a plan is likely to take, by rates measured on an H100. Only the order of the estimates matters, so
//! they serve for other GPUs too. All times are in microseconds.

use super::GemmPath;
use super::plan::{Factors, Plan, Problem, STEP, multiprocessors};
use crate::Device;

/// What a launch takes on the device, and on the host.
const LAUNCH: [f64; 2] = [2.5, 5.0];
const BYTES_A_MICROSECOND: f64 = 2.2e6;

/// Thousands of multiply-adds a microsecond on a full multiprocessor, and how many workgroups fill it.
fn rate(plan: &Plan, bytes: f64) -> (f64, f64) {
    let (rate, filled_by) = match (plan.path, plan.tile, plan.factors) {
        (GemmPath::Blocked, [128, _], _) => (183.0, 1.1),
        (GemmPath::Blocked, ..) => (if bytes == 8.0 { 40.0 } else { 120.0 }, 1.1),
        (GemmPath::Fragments, [128, _], _) => (830.0, 1.2),
        (GemmPath::Fragments, [_, 128], _) => (640.0, 1.8),
        (GemmPath::Fragments, ..) => (570.0, 2.6),
        // Pieces are copied once and multiplied twice.
        (GemmPath::Hopper, [64, 64], Factors::Split) => (2280.0, 1.0),
        (GemmPath::Hopper, [64, _], Factors::Split) => (2890.0, 1.0),
        (GemmPath::Hopper, _, Factors::Split) => (3270.0, 1.0),
        (GemmPath::Hopper, [64, 64], _) => (1330.0, 1.0),
        (GemmPath::Hopper, [64, _], _) => (1860.0, 1.0),
        (GemmPath::Hopper, [_, 128], _) => (2520.0, 1.0),
        (GemmPath::Hopper, ..) => (3140.0 + 50.0 * plan.cluster as f64, 1.0),
        _ => (24.0 / bytes, 4.0),
    };
    let slowdown = match plan.factors {
        Factors::Split => 6.0,
        Factors::Tf32 => 2.2,
        Factors::Given if plan.path == GemmPath::Fragments && bytes == 8.0 => 3.7,
        Factors::Given => 1.0,
    };
    (rate / slowdown, filled_by)
}

impl Problem {
    pub fn estimate(&self, device: &Device, plan: &Plan) -> f64 {
        let ([batches, m, n, k], [height, width], bytes) = (self.sizes, plan.tile, self.scalar.size() as f64);
        let (parts, area, (rate, filled_by)) =
            (k.div_ceil(plan.part), (height * width) as f64, rate(plan, bytes));
        let workgroups =
            batches * parts * m.div_ceil(height * plan.cluster) * plan.cluster * n.div_ceil(width);
        let each = workgroups.div_ceil(multiprocessors(device)) as f64;
        let tile =
            area * plan.part.min(k.next_multiple_of(STEP / 4)) as f64 / (1000.0 * rate) + area / 16384.0;
        let (mut busy, mut launches) = (each.max(filled_by) * tile + 1.5 * (plan.cluster - 1) as f64, 1.0);
        for (side, outer) in self.sides.into_iter().zip([m, n]).filter(|&(side, _)| plan.packs(side)) {
            let elements = if side.shared { 1.0 } else { batches as f64 } * outer as f64 * k as f64;
            busy += elements * bytes * 2.5 / BYTES_A_MICROSECOND;
            launches += 1.0;
        }
        if plan.factors == Factors::Split {
            launches += 2.0;
        }
        if parts > 1 {
            busy += parts as f64 * (0.03 + (batches * m * n) as f64 * bytes.max(4.0) / BYTES_A_MICROSECOND);
            launches += 1.0;
        }
        // Where the host is the limit, the device's time still tells plans apart.
        let on_device = busy + launches * LAUNCH[0];
        on_device.max(launches * LAUNCH[1] + on_device / 100.0)
    }
}
