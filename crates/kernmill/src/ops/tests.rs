//! The ways that no device here takes by itself: those of the poorest adapter, under the checker, and a GPU's own
//! on the CPU.

use super::{Fft, Order, Scan, Sort};
use crate::backend;
use crate::backend::info::{Info, Limits};
use crate::prelude::*;

fn changed(name: &str, change: impl Fn(Info) -> Info) -> Device {
    let (backend, info) = pollster::block_on(backend::open(name, 0)).unwrap();
    Device::new((backend, change(info)))
}

fn poorest() -> Device {
    let limits = |own: Limits| Limits { shared_bytes: 16 << 10, workgroup_threads: 256, buffers: 7, ..own };
    changed("check", |info| Info { features: vec![], limits: limits(info.limits), ..info })
}

fn with_ballots() -> Device {
    changed("cpu", |info| Info { overrides: false, ..info })
}

fn drawn(len: usize) -> Vec<u32> {
    let mut rng = Rng::new(len as u64, 0);
    (0..len).map(|_| rng.next_u32()).collect()
}

#[test]
fn a_scan_needs_no_forward_progress() {
    let (device, x) = (poorest(), Vec::from_iter(drawn(3 * 8193).into_iter().map(|x| x % 100)));
    let mut out = device.upload(&x).unwrap();
    Scan::sum().row_len(8193).launch_in_place(&mut out).unwrap();
    let sums =
        x.chunks(8193).flat_map(|row| row.iter().scan(0, |sum, x| Some(*sum + x).inspect(|new| *sum = *new)));
    assert!(out.read().unwrap().into_iter().eq(sums));
}

#[test]
fn a_sort_ranks_with_ballots_or_without() {
    for (device, len) in [(poorest(), 4096), (poorest(), 9000), (with_ballots(), 20_000)] {
        let keys = Vec::from_iter(drawn(len).into_iter().map(|key| key & 0x8F0F_F0F1));
        let (mut sorted, mut indices) = (device.zeros(len).unwrap(), device.zeros(len).unwrap());
        Sort::new(Order::Ascending)
            .with_indices(&device.upload(&keys).unwrap(), &mut sorted, &mut indices)
            .unwrap();
        let mut expected = Vec::from_iter(keys.into_iter().zip(0..));
        expected.sort_unstable();
        assert!(
            sorted.read().unwrap().into_iter().zip(indices.read().unwrap()).eq(expected),
            "{device}, {len}"
        );
    }
}

#[test]
fn a_transform_fits_the_least_shared_memory() {
    let device = poorest();
    for len in [1875, 2048, 224 * 224] {
        let mut x =
            Vec::from_iter(drawn(len).into_iter().map(|x| Complex::new(x as u16 as f32, (x >> 16) as f32)));
        let mut out = device.zeros(len).unwrap();
        Fft::new([len]).forward(&device.upload(&x).unwrap(), &mut out).unwrap();
        rustfft::FftPlanner::new().plan_fft_forward(len).process(&mut x);
        let error: f32 =
            out.read().unwrap().iter().zip(&x).map(|(own, known)| (own - known).norm_sqr()).sum();
        assert!(error < 1e-12 * x.iter().map(Complex::norm_sqr).sum::<f32>(), "{len}");
    }
}
