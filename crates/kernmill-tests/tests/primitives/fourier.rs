//! Fourier transforms, against rustfft in `f64` and against their definition.

use kernmill::Result;
use kernmill::ops::{Fft, Real};
use kernmill::prelude::*;
use kernmill_testkit::draw::{along, drawn, for_any, relative_error, widened};
use kernmill_testkit::gradients::{can_check, has_gradients};
use kernmill_testkit::{cases, has, is_gpu, sentinel, takes_full_sweeps, unchecked};

cases![
    every_radix if takes_full_sweeps,
    lengths_of_several_passes_and_large_primes,
    any_length,
    doubles if |device| takes_full_sweeps(device) && has(Feature::F64)(device),
    a_million_points_keep_their_accuracy if |device| takes_full_sweeps(device) && unchecked(device),
    real_rows,
    along_any_axes,
    gradients if can_check,
    known_spectra,
    plans_are_kept,
];

type Wide = Complex<f64>;

fn on_host(mut line: Vec<Wide>) -> Vec<Wide> {
    kernmill_testkit::fourier::transform_f64(&mut line);
    line
}

fn signal<T: Real>(len: usize) -> Vec<Complex<T>> {
    drawn(len, |rng| Complex::new((rng.next_f64() - 0.5).cast(), (rng.next_f64() - 0.5).cast()))
}

#[track_caller]
fn assert_near<T: Real>(actual: &[Complex<T>], expected: &[Wide], case: impl std::fmt::Debug) {
    let error = relative_error(&widened(actual), expected);
    assert!(error <= 8.0 * T::EPSILON.cast::<f64>(), "the error is {error:e}: {case:?}");
}

/// Forward, and back again.
async fn agrees<T: Real>(device: &Device, rows: usize, len: usize) -> Result<()> {
    let (x, fft) = (signal::<T>(rows * len), Fft::new([len]));
    let (mut spectrum, mut back) = (sentinel(device, x.len())?, sentinel(device, x.len())?);
    fft.forward(&device.upload(&x)?, &mut spectrum)?;
    fft.inverse(&spectrum, &mut back)?;
    assert_near(
        &spectrum.read_async().await?,
        &along(&widened(&x), &[rows, len], (1, len), on_host),
        (rows, len),
    );
    assert_near(&back.read_async().await?, &widened(&x), (rows, len, "back"));
    Ok(())
}

async fn every_radix(device: Device) -> Result<()> {
    for len in [1, 2, 3, 7, 16, 30, 143, 81, 120, 210, 1000, 1024] {
        agrees::<f32>(&device, 3000 / len + 1, len).await?;
    }
    Ok(())
}

async fn lengths_of_several_passes_and_large_primes(device: Device) -> Result<()> {
    let on_gpu = [3125, 6561, 7168, 8192, 10_007, 1 << 15, 3 << 16, 1_000_000, 1_000_003, 1 << 22, 13 << 18];
    for &len in [17, 97, 4096, 15_000].iter().chain(if is_gpu(&device) { &on_gpu[..] } else { &[] }) {
        agrees::<f32>(&device, if len < 20_000 { 3 } else { 1 }, len).await?;
    }
    Ok(())
}

async fn any_length(device: Device) -> Result<()> {
    let (cases, most) = if is_gpu(&device) { (12, 20_000usize) } else { (3, 600) };
    for_any(cases, (1..5usize, 1..most), async |(rows, len)| agrees::<f32>(&device, rows, len).await)
}

async fn doubles(device: Device) -> Result<()> {
    for len in [45, 19, 8192] {
        agrees::<f64>(&device, 2, len).await?;
    }
    real::<f64>(&device, 3, 90).await
}

async fn a_million_points_keep_their_accuracy(device: Device) -> Result<()> {
    let x = signal::<f32>(1 << 20);
    let spectrum = device.array(&x, [1 << 20]).fft(0).to_vec_async().await?;
    let error = relative_error(&widened(&spectrum), &on_host(widened(&x)));
    assert!(error < 3e-7, "{error:e}");
    Ok(())
}

fn complex<T: Real>(x: &[T]) -> Vec<Complex<T>> {
    x.iter().map(|&x| Complex::new(x, T::ZERO)).collect()
}

async fn real<T: Real>(device: &Device, rows: usize, len: usize) -> Result<()> {
    let (x, half, fft) = (drawn(rows * len, |rng| rng.next_f64().cast::<T>()), len / 2 + 1, Fft::new([len]));
    let (mut spectrum, mut back) = (sentinel(device, rows * half)?, sentinel(device, x.len())?);
    fft.forward_real(&device.upload(&x)?, &mut spectrum)?;
    let (mut halves, x) = (spectrum.read_async().await?, widened(&complex(&x)));
    assert_near(
        &halves,
        &along(&x, &[rows, len], (1, half), |row| on_host(row)[..half].to_vec()),
        (rows, len),
    );
    // No real signal has these parts, and NumPy ignores them.
    halves[0].im = T::ONE;
    if len.is_multiple_of(2) {
        halves[half - 1].im = T::ONE;
    }
    fft.inverse_real(&device.upload(&halves)?, &mut back)?;
    assert_near(&complex(&back.read_async().await?), &x, (rows, len, "back"));
    Ok(())
}

async fn real_rows(device: Device) -> Result<()> {
    for len in [1, 2, 3, 4, 7, 34, 2000] {
        real::<f32>(&device, 5, len).await?;
    }
    Ok(())
}

async fn along_any_axes(device: Device) -> Result<()> {
    let shape = if is_gpu(&device) { [19, 2100, 6] } else { [17, 20, 6] };
    let x = signal::<f32>(shape.iter().product());
    let transformed = |x: &[Wide], axes: &[usize]| {
        axes.iter().fold(x.to_vec(), |x, &axis| along(&x, &shape, (axis, shape[axis]), on_host))
    };
    let array = device.array(&x, shape);
    for axes in [&[0][..], &[1], &[1, 2], &[0, 1, 2]] {
        let chosen = Vec::from_iter(axes.iter().map(|&axis| axis as isize));
        let spectrum = array.fft(&chosen[..]);
        assert_near(&spectrum.to_vec_async().await?, &transformed(&widened(&x), axes), axes);
        assert_near(&spectrum.ifft(chosen).to_vec_async().await?, &widened(&x), axes);
    }
    let mut out = sentinel(&device, x.len())?;
    Fft::new(&shape[1..]).forward(&array.buffer()?, &mut out)?;
    assert_near(&out.read_async().await?, &transformed(&widened(&x), &[1, 2]), "slices");

    let (real, half) = (Vec::from_iter(x.iter().map(|z| Wide::new(z.re.into(), 0.0))), shape[1] / 2 + 1);
    let cut = |whole: Vec<Wide>| along(&whole, &shape, (1, half), |line| line[..half].to_vec());
    let (one, two) = (array.re().rfft(1), array.re().rfft2([2, 1]));
    assert_eq!([one.shape(), two.shape()], [[shape[0], half, 6]; 2]);
    assert_near(&one.to_vec_async().await?, &cut(transformed(&real, &[1])), "rfft");
    assert_near(&two.to_vec_async().await?, &cut(transformed(&real, &[1, 2])), "rfft2");
    for back in [one.irfft(shape[1], 1), two.irfft2(shape[1], [2, 1])] {
        assert_near(&complex(&back.to_vec_async().await?), &real, "back");
    }
    Ok(())
}

async fn gradients(device: Device) -> Result<()> {
    let x = device.array(&signal::<f64>(24), [2, 3, 4]);
    has_gradients(&device, "fft", &x, |x| (x.fft(1), x.ifft([1, 2]), x.re().fft(-1))).await;
    has_gradients(&device, "rfft", &x.re(), |x| (x.rfft(1), x.rfft(2), x.rfft2([2, 1]))).await;
    has_gradients(&device, "irfft", &x, |x| (x.irfft(4, 1), x.irfft(3, 0), x.irfft2(4, [2, 1]))).await;
    Ok(())
}

async fn known_spectra(device: Device) -> Result<()> {
    let impulse = Array::<f32>::ones(&device, [1]).pad([(0, 8191)], 0.0);
    assert!(impulse.fft(0).to_vec_async().await? == [Complex::new(1.0, 0.0); 8192]);

    let x = signal::<f32>(30);
    let term =
        |k: usize, j: usize| widened(&x)[j] * Wide::cis(-std::f64::consts::TAU * (j * k) as f64 / 30.0);
    let defined = Vec::from_iter((0..30).map(|k| (0..30).map(|j| term(k, j)).sum()));
    assert_near(&device.array(&x, [30]).fft(0).to_vec_async().await?, &defined, "the definition");

    let empty = Array::<f32>::zeros(&device, [2, 0]);
    assert_eq!(empty.fft([0, 1]).to_vec_async().await?, []);
    assert_eq!(empty.rfft(1).to_vec_async().await?, [Complex::new(0.0, 0.0); 2]);
    assert!(empty.rfft(0).irfft(2, 0).to_vec_async().await?.is_empty());
    Ok(())
}

async fn plans_are_kept(device: Device) -> Result<()> {
    let (x, mut out) = (device.upload(&signal::<f32>(17))?, device.zeros(17)?);
    let mut counts = || Fft::new([17]).forward(&x, &mut out).map(|()| device.statistics());
    let (before, [first, second, third]) = (device.statistics(), [counts()?, counts()?, counts()?]);
    assert_eq!((first.compilations(), first.bytes_in_use()), (third.compilations(), third.bytes_in_use()));
    assert!(third.launches() - second.launches() <= 5 && third.allocations() == second.allocations());
    device.release_memory();
    assert_eq!(device.statistics().bytes_in_use(), before.bytes_in_use());
    Ok(())
}
