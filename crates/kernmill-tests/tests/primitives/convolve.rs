//! Convolution and correlation, against NumPy's results and a loop in `f64`.

use kernmill::Result;
use kernmill::ops::Mode::{self, Full, Same, Valid};
use kernmill::ops::{Convolution, Method};
use kernmill::prelude::*;
use kernmill_testkit::draw::{along, drawn, for_any, relative_error, widened};
use kernmill_testkit::gradients::has_gradients;
use kernmill_testkit::{cases, is_gpu, sentinel, takes_full_sweeps};
use proptest::prelude::{any, prop};

cases![
    as_numpy_has_them,
    any_planes_by_either_method,
    the_method_suits_the_size if takes_full_sweeps,
    along_any_axes,
    transforms_keep_extreme_elements_to_their_own_results,
];

type Wide = Complex<f64>;

/// Each expected row is `np.convolve` or `np.correlate` of the same.
async fn as_numpy_has_them(device: Device) -> Result<()> {
    let [short, long] =
        [&[1.0f32, 2.0][..], &[3.0, 5.0, 7.0, 11.0, 13.0]].map(|x| device.array(x, [x.len()]));
    let known: [(_, &[f32]); 8] = [
        (long.convolve(&short, 0, Full), &[3.0, 11.0, 17.0, 25.0, 35.0, 26.0]),
        (long.convolve(&short, 0, Same), &[3.0, 11.0, 17.0, 25.0, 35.0]),
        (short.convolve(&long, 0, Same), &[3.0, 11.0, 17.0, 25.0, 35.0]),
        (short.convolve(&long, 0, Valid), &[11.0, 17.0, 25.0, 35.0]),
        (long.correlate(&short, 0, Same), &[6.0, 13.0, 19.0, 29.0, 37.0]),
        (short.correlate(&long, 0, Same), &[37.0, 29.0, 19.0, 13.0, 6.0]),
        (short.correlate(&long, 0, Valid), &[37.0, 29.0, 19.0, 13.0]),
        (long.slice(..0).convolve(&short, 0, Full), &[]),
    ];
    for (actual, expected) in known {
        assert_eq!(actual.to_vec_async().await?, expected);
    }
    Ok(())
}

/// The whole convolution of one plane, cut to the middle `[rows, columns]`.
fn on_host(
    x: &[Wide],
    filter: &[Wide],
    [signal, taps, kept]: [[usize; 2]; 3],
    correlates: bool,
) -> Vec<Wide> {
    let full = [0, 1].map(|axis| signal[axis] + taps[axis] - 1);
    let mut whole = vec![Wide::ZERO; full[0] * full[1]];
    for (i, j) in (0..x.len()).flat_map(|i| (0..filter.len()).map(move |j| (i, j))) {
        let weight = if correlates { filter[filter.len() - 1 - j].conj() } else { filter[j] };
        whole[(i / signal[1] + j / taps[1]) * full[1] + i % signal[1] + j % taps[1]] += x[i] * weight;
    }
    let start = [0, 1]
        .map(|axis| (full[axis] - kept[axis] + usize::from(correlates && taps[axis] > signal[axis])) / 2);
    (0..kept[0] * kept[1])
        .map(|k| whole[(k / kept[1] + start[0]) * full[1] + k % kept[1] + start[1]])
        .collect()
}

async fn any_planes_by_either_method(device: Device) -> Result<()> {
    let (plane, mode) = (|| [1..5usize, 1..9usize], prop::sample::select(vec![Full, Same, Valid]));
    let cases = if is_gpu(&device) { 24 } else { 6 };
    for_any(
        cases,
        (plane(), plane(), mode, any::<bool>()),
        async |(signal, taps, mode, correlates): (_, _, Mode, _)| {
            let [x, filter] = [2 * signal[0] * signal[1], taps[0] * taps[1]]
                .map(|len| drawn(len, |rng| Complex::new(rng.next_f32(), rng.next_f32())));
            let job = Convolution::new(signal, taps, mode);
            let (job, kept) = (if correlates { job.correlating() } else { job }, job.shape());
            let (planes, weights) = (widened(&x), widened(&filter));
            let expected = planes
                .chunks(x.len() / 2)
                .flat_map(|x| on_host(x, &weights, [signal, taps, kept], correlates));
            let expected = Vec::from_iter(expected);
            for method in [Method::Direct, Method::Fft] {
                let mut out = sentinel(&device, expected.len())?;
                job.method(method).launch(&device.upload(&x)?, &device.upload(&filter)?, &mut out)?;
                assert!(relative_error(&widened(&out.read_async().await?), &expected) < 1e-6, "{method:?}");
            }
            let sides = (device.array(&planes, [2, signal[0], signal[1]]), device.array(&weights, taps));
            let filtered = if correlates { Array::correlate2 } else { Array::convolve2 };
            has_gradients(&device, job, &sides, |(x, filter)| filtered(x, filter, [1, 2], mode)).await;
            let lines = (sides.0.re(), sides.1.im().slice(0));
            let filtered = if correlates { Array::correlate } else { Array::convolve };
            has_gradients(&device, job, &lines, |(x, filter)| filtered(x, filter, 1, mode)).await;
            Ok(())
        },
    )
}

fn complex(x: &[f32]) -> Vec<Wide> {
    x.iter().map(|&x| Wide::new(x.into(), 0.0)).collect()
}

async fn the_method_suits_the_size(device: Device) -> Result<()> {
    for (len, taps, is_direct) in [(6000, 9, true), (6000, 5000, false)] {
        let [x, filter] = [len, taps].map(|len| drawn(len, |rng| rng.next_f32() - 0.5));
        let result = device.array(&x, [len]).correlate(&device.array(&filter, [taps]), 0, Same);
        let kernels = device.profile_async(|| eval(&result)).await?.kernels();
        assert_eq!(kernels.iter().any(|kernel| kernel.name().starts_with("convolve_directly:")), is_direct);
        let expected = on_host(&complex(&x), &complex(&filter), [[1, len], [1, taps], [1, len]], true);
        assert!(relative_error(&complex(&result.to_vec_async().await?), &expected) < 1e-6);
    }
    Ok(())
}

/// Each result must be what adding its own terms gives, as NumPy does.
async fn transforms_keep_extreme_elements_to_their_own_results(device: Device) -> Result<()> {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let in_signals: [&[f32]; 6] = [&[nan], &[infinity, 1.0, -infinity], &[1e30], &[3e38; 4], &[0.0; 50], &[]];
    for (signal, taps) in [([1, 60], [1, 9]), ([6, 10], [3, 3])] {
        for (in_signal, in_filter) in
            in_signals.into_iter().zip([0.5, 0.0, 0.5, 0.25, 0.5, nan]).chain([(&[0.0][..], infinity)])
        {
            let mut x = drawn(120, |rng| rng.next_f32() - 0.5);
            let mut filter = drawn(9, |rng| (rng.next_f32() - 0.5) / 4.0);
            x[3..][..in_signal.len()].copy_from_slice(in_signal);
            filter[7] = in_filter;
            let job = Convolution::new(signal, taps, Full).method(Method::Fft);
            let [rows, columns] = job.shape();
            let mut out = sentinel(&device, 2 * rows * columns)?;
            job.launch(&device.upload(&x)?, &device.upload(&filter)?, &mut out)?;

            let mut terms = vec![vec![]; out.len()];
            for (i, j) in (0..120).flat_map(|i| (0..9).map(move |j| (i, j))) {
                let row = i / 60 * rows + i % 60 / signal[1] + j / taps[1];
                terms[row * columns + i % signal[1] + j % taps[1]]
                    .push(f64::from(x[i]) * f64::from(filter[j]));
            }
            for (actual, terms) in out.read_async().await?.into_iter().map(f64::from).zip(terms) {
                let expected: f64 = terms.iter().sum();
                let is_right = match expected.is_finite() {
                    true => {
                        (actual - expected).abs() <= 3e-4 * terms.iter().map(|term| term.abs()).sum::<f64>()
                    }
                    false => actual.to_string() == expected.to_string(),
                };
                assert!(is_right, "{actual} is not the sum of {terms:?}");
            }
        }
    }
    Ok(())
}

async fn along_any_axes(device: Device) -> Result<()> {
    let (x, filter) = (drawn(60, Rng::next_f32), drawn(6, Rng::next_f32));
    let (array, weights) = (device.array(&x, [4, 5, 3]), complex(&filter));
    let lines = array.convolve(&device.array(&filter, [6]), 1, Full);
    let expected = along(&complex(&x), &[4, 5, 3], (1, 10), |line| {
        on_host(&line, &weights, [[1, 5], [1, 6], [1, 10]], false)
    });
    assert_eq!(lines.shape(), [4, 10, 3]);
    assert!(relative_error(&complex(&lines.to_vec_async().await?), &expected) < 1e-6);

    let sizes = [[4, 5], [2, 3], [3, 3]];
    let planes = array.correlate2(&device.array(&filter, [2, 3]), [0, 1], Valid);
    let expected = along(&complex(&x), &[20, 3], (0, 9), |plane| on_host(&plane, &weights, sizes, true));
    assert_eq!(planes.shape(), [3, 3, 3]);
    assert!(relative_error(&complex(&planes.to_vec_async().await?), &expected) < 1e-6);

    let mut out = sentinel(&device, 9)?;
    Convolution::new([4, 5], [2, 3], Valid).method(Method::Fft).launch(
        &device.upload(&x[..20])?,
        &device.upload(&filter)?,
        &mut out,
    )?;
    assert!(
        relative_error(
            &complex(&out.read_async().await?),
            &on_host(&complex(&x[..20]), &weights, sizes, false)
        ) < 1e-6
    );
    Ok(())
}
