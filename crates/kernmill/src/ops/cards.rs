//! The library's kernels as other NVIDIA cards would get them. `.ci/platforms` assembles what these leave in
//! `KERNMILL_DUMP`.

use super::stand_in::gpu;
use super::{Fft, Gemm, Matrix, Order, Precision, Scan, Sort};
use crate::Result;
use crate::prelude::*;

fn multiply<T: Number>(device: &Device, precision: Precision) -> Result<()> {
    for [m, k, n] in [[2048; 3], [257, 785, 513], [1, 4096, 4096]] {
        let a = device.zeros::<T>(m * k)?;
        let b = device.zeros(k * n)?;
        let mut c = device.zeros(m * n)?;
        let gemm = Gemm::new(Matrix::new(&a, [m, k]), Matrix::new(&b, [k, n])).precision(precision);
        gemm.launch(Matrix::new_mut(&mut c, [m, n]))?;
    }
    Ok(())
}

/// Launches each operation whose kernels depend on the card.
fn launch_on(capability: u32) -> Result<()> {
    let (device, log) = gpu(capability, 1 << 40);
    multiply::<f16>(&device, Precision::Full)?;
    multiply::<bf16>(&device, Precision::Full)?;
    multiply::<f32>(&device, Precision::Full)?;
    multiply::<f32>(&device, Precision::Tf32)?;
    multiply::<f64>(&device, Precision::Full)?;

    let x = device.zeros::<f32>(1 << 20)?;
    let mut out = device.zeros(1 << 20)?;
    Scan::sum().launch_in_place(&mut out)?;
    Sort::new(Order::Ascending).with_indices(&x, &mut out, &mut device.zeros(1 << 20)?)?;
    for len in [1000, 4096, 1 << 20] {
        Fft::new([len]).forward(&device.zeros::<Complex<f32>>(len)?, &mut device.zeros(len)?)?;
    }
    eval(&x.into_array([1024, 1024]).cast::<bf16>().softmax(-1))?;

    for text in log.lock().unwrap().iter() {
        let target = text.lines().find_map(|line| line.strip_prefix(".target sm_")).unwrap();
        assert!(
            target.parse().is_ok_and(|needed: u32| needed <= capability),
            "sm_{capability} got sm_{target}"
        );
    }
    Ok(())
}

#[test]
#[ignore = "it is for .ci/platforms"]
fn sm_61() -> Result<()> {
    launch_on(61)
}

#[test]
#[ignore = "it is for .ci/platforms"]
fn sm_86() -> Result<()> {
    launch_on(86)
}

#[test]
#[ignore = "it is for .ci/platforms"]
fn sm_120() -> Result<()> {
    launch_on(120)
}
