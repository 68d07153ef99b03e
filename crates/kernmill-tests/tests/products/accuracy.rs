//! A split `f32` product against plain multiply-adds on the host.

use kernmill::Result;
use kernmill::ops::{Gemm, GemmPath, Matrix, Precision};
use kernmill::prelude::*;
use kernmill_testkit::{cases, is_gpu, sweep, takes_full_sweeps};
use rayon::prelude::*;

use crate::problem::has_path;

cases![
    splitting_is_no_less_accurate_than_multiply_adds if takes_full_sweeps,
    a_matrix_times_the_identity_is_itself if takes_full_sweeps,
    special_and_tiny_values_come_out_as_in_plain_f32 if |device: &Device| !device.name().starts_with("wgpu"),
    tf32_rounds_each_factor_to_nearest,
];

/// The paths that split.
fn splitting(device: &Device) -> Vec<GemmPath> {
    [GemmPath::Fragments, GemmPath::Hopper].into_iter().filter(|&path| has_path(path)(device)).collect()
}

async fn product(
    device: &Device,
    path: GemmPath,
    precision: Precision,
    sides: [&[f32]; 2],
    k: usize,
) -> Result<Vec<f32>> {
    let [m, n] = sides.map(|side| side.len() / k);
    let (a, b, mut c) = (device.upload(sides[0])?, device.upload(sides[1])?, device.zeros(m * n)?);
    let gemm = Gemm::new(Matrix::new(&a, [m, k]), Matrix::new(&b, [k, n]));
    gemm.path(path).precision(precision).launch(Matrix::new_mut(&mut c, [m, n]))?;
    c.read_async().await
}

fn on_host<S: Float>([a, b]: [&[f32]; 2], k: usize) -> Vec<S> {
    let n = b.len() / k;
    let row = |row: &[f32]| {
        let mut sums = vec![S::ZERO; n];
        for (x, line) in row.iter().zip(b.chunks(n)) {
            sums.iter_mut().zip(line).for_each(|(sum, y)| *sum = x.cast::<S>().mul_add(y.cast(), *sum));
        }
        sums
    };
    a.par_chunks(k).flat_map(row).collect()
}

fn drawn(len: usize, seed: u64, draw: fn(&mut Rng) -> f32) -> Vec<f32> {
    let mut rng = Rng::new(seed, 0);
    (0..len).map(|_| draw(&mut rng)).collect()
}

fn normal(rng: &mut Rng) -> f32 {
    ((-2.0 * (1.0 - rng.next_f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.next_f64()).cos()) as f32
}

fn widely_scaled(rng: &mut Rng) -> f32 {
    normal(rng) * (60.0 * rng.next_f32() - 30.0).exp2()
}

async fn splitting_is_no_less_accurate_than_multiply_adds(device: Device) -> Result<()> {
    let draws = [
        ("normal", normal as fn(&mut Rng) -> f32),
        ("positive", Rng::next_f32),
        ("widely scaled", widely_scaled),
    ];
    // Plain code rounds after every product, so it shows the order of the sums and not what tensor cores gain.
    let (lens, allowance) =
        if device.name().starts_with("cuda") { (&[512, 1024, 4096][..], 1.0) } else { (&[512][..], 1.5) };
    for (path, &k) in splitting(&device).into_iter().flat_map(|path| lens.iter().map(move |k| (path, k))) {
        for (name, draw) in draws {
            let side = if is_gpu(&device) { 128 } else { 32 };
            let sides = [&drawn(side * k, 1, draw)[..], &drawn(k * side, 2, draw)];
            let exact = on_host::<f64>(sides, k);
            let error = |actual: Vec<f32>| {
                actual.iter().zip(&exact).map(|(&x, y)| (f64::from(x) - y).powi(2)).sum::<f64>().sqrt()
            };
            let (own, plain) =
                (error(product(&device, path, Precision::Full, sides, k).await?), error(on_host(sides, k)));
            assert!(own <= allowance * plain, "{path:?}, {name}, k = {k}: {own:e} against {plain:e}");
        }
    }
    Ok(())
}

fn identity(n: usize) -> Vec<f32> {
    (0..n * n).map(|k| f32::from(k % (n + 1) == 0)).collect()
}

async fn a_matrix_times_the_identity_is_itself(device: Device) -> Result<()> {
    for path in splitting(&device) {
        for n in sweep(&device, [1, 15, 16, 17, if is_gpu(&device) { 1000 } else { 70 }]) {
            let mut a = drawn(n * n, 3, widely_scaled);
            // Its first piece rounds up into the next exponent.
            a[0] = 2f32.next_down();
            assert!(
                product(&device, path, Precision::Full, [&a, &identity(n)], n).await? == a,
                "{path:?} at {n}"
            );
            assert!(
                product(&device, path, Precision::Full, [&identity(n), &a], n).await? == a,
                "{path:?} at {n}"
            );
        }
    }
    Ok(())
}

async fn special_and_tiny_values_come_out_as_in_plain_f32(device: Device) -> Result<()> {
    let (least, odd) = (f32::from_bits(1), 1.234_567_9);
    let pairs = [
        (f32::INFINITY, 1.0),
        (f32::NEG_INFINITY, odd),
        (f32::INFINITY, 0.0),
        (f32::NAN, 1.0),
        (f32::MAX, 1.0),
        (f32::MAX, 2.0),
        (1e20, 3e18),
        (least, 1.0),
        (odd * f32::MIN_POSITIVE, 1.0),
        (odd * 1e-36, 1e30),
        (odd * 1e-20, 1e-20),
        (3e-23, 3e-23),
    ];
    for path in splitting(&device) {
        for (x, y) in pairs.into_iter().flat_map(|(x, y)| [(x, y), (y, x)]) {
            let (a, b) = ([x, 0.0, 0.0, 1.0], [y, 0.0, 0.0, 2.0]);
            let actual = product(&device, path, Precision::Full, [&a, &b], 2).await?;
            assert_eq!(
                format!("{actual:?}"),
                format!("{:?}", on_host::<f32>([&a, &b], 2)),
                "{path:?} on {x} and {y}"
            );
        }
    }
    Ok(())
}

async fn tf32_rounds_each_factor_to_nearest(device: Device) -> Result<()> {
    let step = 2f32.powi(-10);
    let a = [1.0 + 0.49 * step, 1.0 + 0.5 * step, -1.0 - 0.75 * step, 3.0];
    for path in splitting(&device) {
        let rounded = product(&device, path, Precision::Tf32, [&a, &identity(2)], 2).await?;
        assert_eq!(rounded, [1.0, 1.0 + step, -1.0 - step, 3.0], "{path:?}");
    }
    Ok(())
}
