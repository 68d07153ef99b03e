//! An output that is wider than the operands, with a bias, an activation and a residual.

use kernmill::ops::{Gemm, Matrix};
use kernmill::prelude::*;
use kernmill::tile::Multiplicand;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{Random, cases, fails, sweep};

cases![bf16_into_f32, i8_into_i32, a_residual_must_broadcast];

/// The sums are exact in the accumulator's type, and far beyond what `T` holds.
fn widens<T: Multiplicand>(device: &Device) -> Result<()> {
    for [m, k, n] in sweep(device, [[70, 200, 133], [1, 300, 45], [45, 300, 1], [3, 0, 5]]) {
        let mut random = Random(k as u64);
        let mut draw = |len: usize| Vec::from_iter((0..len).map(|_| random.below(200) as i64 - 100));
        let [a, b, bias, residual] = [m * k, k * n, n, m * n].map(&mut draw);
        let expected = (0..m * n).map(|at| {
            let (i, j) = (at / n, at % n);
            let product: i64 = (0..k).map(|t| a[i * k + t] * b[t * n + j]).sum();
            ((2 * product + bias[j]).max(0) + residual[j * m + i]).cast::<T::Accumulator>()
        });
        let expected = Vec::from_iter(expected);

        let narrow = |values: &[i64]| device.upload(&Vec::from_iter(values.iter().map(|x| x.cast::<T>())));
        let wide = |values: &[i64]| {
            device.upload(&Vec::from_iter(values.iter().map(|x| x.cast::<T::Accumulator>())))
        };
        let (a, b, bias, residual) = (narrow(&a)?, narrow(&b)?, wide(&bias)?, wide(&residual)?);
        let gemm = Gemm::widening(Matrix::new(&a, [m, k]), Matrix::new(&b, [k, n]))
            .alpha(2.cast())
            .bias(Matrix::new(&bias, [1, n]))
            .activation(relu())
            .residual(Matrix::new(&residual, [n, m]).transposed());
        for gemm in sweep(device, [gemm.clone()].into_iter().chain(gemm.in_each_configuration())) {
            let mut c = device.zeros(m * n)?;
            gemm.launch(Matrix::new_mut(&mut c, [m, n]))?;
            assert!(c.read()? == expected, "{gemm:?}");
        }
    }
    Ok(())
}

fn relu<U: Number>() -> kernmill::DeviceFn<fn(U) -> U> {
    device_fn!(|x: U| x.max(U::ZERO))
}

async fn bf16_into_f32(device: Device) -> Result<()> {
    widens::<bf16>(&device)
}

async fn i8_into_i32(device: Device) -> Result<()> {
    widens::<i8>(&device)
}

async fn a_residual_must_broadcast(device: Device) -> Result<()> {
    let (x, mut c) = (device.upload(&[1.0f32, 2.0, 3.0])?, device.zeros(4)?);
    let gemm = Gemm::new(Matrix::new(&x, [2, 1]), Matrix::new(&x, [1, 2]));
    gemm.clone().residual(Matrix::new(&x, [2, 1])).launch(Matrix::new_mut(&mut c, [2, 2]))?;
    assert_eq!(c.read()?, [2.0, 3.0, 4.0, 6.0]);
    let too_tall = gemm.residual(Matrix::new(&x, [3, 1])).launch(Matrix::new_mut(&mut c, [2, 2]));
    fails(too_tall, ErrorKind::InvalidArgument, &["the residual [3, 1]"]);
    Ok(())
}
