//! The kernel variants that no device here takes by itself. The poorest adapter's run under the checker, and
//! a GPU's run on the CPU.

use super::{Fft, Gemm, Matrix, Order, Precision, Scan, Sort, stand_in};
use crate::backend;
use crate::backend::info::{Info, Limits};
use crate::prelude::*;

fn changed(name: &str, change: impl Fn(Info) -> Info) -> Device {
    let opened = pollster::block_on(backend::open(name, 0)).unwrap();
    Device::new(backend::Opened { info: change(opened.info), ..opened })
}

fn poorest() -> Device {
    let limits = |own: Limits| Limits { shared_bytes: 16 << 10, workgroup_threads: 256, buffers: 7, ..own };
    changed("check", |info| Info { features: vec![], limits: limits(info.limits), ..info })
}

fn with_ballots() -> Device {
    changed("cpu", |info| Info { native: Default::default(), starts_workgroups_in_order: true, ..info })
}

fn drawn(len: usize) -> Vec<u32> {
    let mut rng = Rng::new(len as u64, 0);
    (0..len).map(|_| rng.next_u32()).collect()
}

#[test]
fn a_scan_needs_no_forward_progress() {
    let device = poorest();
    let x = Vec::from_iter(drawn(3 * 8193).into_iter().map(|x| x % 100));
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
        let mut sorted = device.zeros(len).unwrap();
        let mut indices = device.zeros(len).unwrap();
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
        kernmill_testkit::fourier::transform_f32(&mut x);
        let error: f32 =
            out.read().unwrap().iter().zip(&x).map(|(own, known)| (own - known).norm_sqr()).sum();
        assert!(error < 1e-12 * x.iter().map(Complex::norm_sqr).sum::<f32>(), "{len}");
    }
}

fn multiply<T: Number>(device: &Device, [m, k, n]: [usize; 3], precision: Precision) -> crate::Result<()> {
    let a = device.zeros::<T>(m * k)?;
    let b = device.zeros(k * n)?;
    let mut c = device.zeros(m * n)?;
    let gemm = Gemm::new(Matrix::new(&a, [m, k]), Matrix::new(&b, [k, n])).precision(precision);
    gemm.launch(Matrix::new_mut(&mut c, [m, n]))
}

/// Results would not show it if the library's `usize`s were no longer narrowed, but its speed would.
#[test]
fn large_operations_compare_and_divide_indices_in_32_bits() -> crate::Result<()> {
    let (device, log) = stand_in::gpu(90, 1 << 40);
    for shape in [[4096; 3], [256, 784, 512], [1, 16384, 16384]] {
        multiply::<f32>(&device, shape, Precision::Full)?;
        multiply::<f32>(&device, shape, Precision::Fma)?;
    }
    multiply::<bf16>(&device, [4097; 3], Precision::Full)?;
    multiply::<f64>(&device, [4096; 3], Precision::Full)?;
    Scan::sum().launch_in_place(&mut device.zeros::<f32>(1 << 28)?)?;
    let keys = device.zeros::<f32>(1 << 26)?;
    let mut sorted = device.zeros(1 << 26)?;
    Sort::new(Order::Ascending).with_indices(&keys, &mut sorted, &mut device.zeros(1 << 26)?)?;
    for len in [1000, 4096, 1 << 20] {
        let points = (1 << 27) / len * len;
        Fft::new([len]).forward(&device.zeros::<Complex<f32>>(points)?, &mut device.zeros(points)?)?;
    }
    let mut wide = vec![];
    for text in log.lock().unwrap().iter() {
        // The tiled matmul has wide products on purpose, for its reciprocals and the addresses of `cp.async`.
        let is_tiled = text.contains(".entry k_matmul_tiles");
        let operations =
            ["setp.lt", "div", "rem", "min", "max"].into_iter().chain((!is_tiled).then_some("mul.lo"));
        let is_wide = |line: &&str| operations.clone().any(|op| line.contains(&format!("{op}.u64")));
        // A scan's tiles wait for one another's totals in words of 64 bits.
        let lines = Vec::from_iter(text.lines().filter(is_wide).filter(|line| !line.contains("0x100000000")));
        if !lines.is_empty() {
            wide.push((text.lines().find(|line| line.contains(".entry")).map(String::from), lines.len()));
        }
    }
    assert_eq!(wide, []);
    Ok(())
}
