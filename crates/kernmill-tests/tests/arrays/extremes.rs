//! Values at the ends of their ranges, where the textbook formula cancels, overflows or rounds twice.

use kernmill::Result;
use kernmill::array::assert_allclose;
use kernmill::prelude::*;
use kernmill::train::cross_entropy;
use kernmill_testkit::{cases, has, pairs, unchecked};

cases![
    gelu_keeps_its_tail_in_f32,
    gelu_keeps_its_tail_in_f64 if has(Feature::F64),
    other_activations_keep_their_derivatives_tails,
    a_nearly_certain_class_keeps_its_logarithm,
    complex_division_holds_wherever_the_quotient_fits,
    a_shift_by_the_width_leaves_nothing if unchecked,
    the_least_integer_by_minus_one,
    a_mask_may_be_short,
    integers_are_rounded_to_halves_once,
    doubles_are_rounded_to_halves_once if has(Feature::F64),
    equal_elements_give_std_a_zero_gradient,
    the_angle_of_zero_has_a_zero_gradient,
];

async fn gelu_keeps_its_tail<T: Float>(device: &Device, least: f64, tolerance: f64) -> Result<()> {
    let points = Vec::from_iter((0..200).map(|k| (least * (1.0 - f64::from(k) / 150.0)).cast::<T>()));
    let of_each = |function: &dyn Fn(f64) -> f64| {
        device.array(&Vec::from_iter(points.iter().map(|x| function(x.cast()).cast::<T>())), [200])
    };
    let below = |x: f64| libm::erfc(-x / 2f64.sqrt()) / 2.0;
    let density = |x: f64| (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt();
    let x = of_each(&|x| x);
    assert_allclose(&x.gelu(), &of_each(&|x| x * below(x)), tolerance, 0.0);
    // The derivative crosses zero, where only its absolute error can be small.
    let gradient = grad(&x, |x| x.gelu().sum());
    assert_allclose(&gradient, &of_each(&|x| below(x) + x * density(x)), 100.0 * tolerance, 0.0);
    let ends = device.array(&[T::NEG_INFINITY, T::MIN, T::MAX, T::INFINITY], [4]);
    assert_eq!(ends.gelu().to_vec_async().await?, [T::ZERO, T::ZERO, T::MAX, T::INFINITY]);
    assert_eq!(grad(&ends, |x| x.gelu().sum()).to_vec_async().await?, [T::ZERO, T::ZERO, T::ONE, T::ONE]);
    assert!(device.scalar(T::NAN).gelu().item_async().await?.is_nan());
    Ok(())
}

async fn gelu_keeps_its_tail_in_f32(device: Device) -> Result<()> {
    // Where `mul_add` rounds twice, the square's error remains.
    let tolerance = if device.name().starts_with("wgpu") { 1e-5 } else { 1e-6 };
    gelu_keeps_its_tail::<f32>(&device, -12.5, tolerance).await
}

/// The tolerance is that of the expected values, whose argument is rounded.
async fn gelu_keeps_its_tail_in_f64(device: Device) -> Result<()> {
    gelu_keeps_its_tail::<f64>(&device, -37.0, 5e-13).await
}

async fn other_activations_keep_their_derivatives_tails(device: Device) -> Result<()> {
    let points = [-30.0, -9.0, 0.0, 0.5, 12.0, 40.0, 1e30];
    let of_each = |function: fn(f64) -> f64| device.array(&points.map(|x| function(x) as f32), [7]);
    let x = of_each(|x| x);
    assert_allclose(&grad(&x, |x| x.tanh().sum()), &of_each(|x| x.cosh().powi(-2)), 1e-6, 0.0);
    assert_allclose(&grad(&x, |x| x.sigmoid().sum()), &of_each(|x| 0.5 / (1.0 + x.cosh())), 1e-6, 0.0);
    Ok(())
}

async fn a_nearly_certain_class_keeps_its_logarithm(device: Device) -> Result<()> {
    let tiny = (-18f64).exp() as f32;
    let of = |elements: &[f32]| device.array(elements, [1, elements.len()]);
    let (logits, first) = (of(&[0.0, -18.0, -18.0]), device.array(&[0u32], [1]));
    assert_allclose(&(&logits + 5.0).log_softmax(1), &of(&[-2.0 * tiny, -18.0, -18.0]), 1e-6, 0.0);
    assert_allclose(&logits.logsumexp(), &device.scalar(2.0 * tiny), 1e-6, 0.0);
    assert_allclose(&of(&[3.0, 3.0]).log_softmax(1), &of(&[-2f32.ln(); 2]), 1e-6, 0.0);
    let (loss, gradient) = value_and_grad(&logits, |logits| cross_entropy(logits, &first));
    assert_allclose(&loss, &device.scalar(2.0 * tiny), 1e-6, 0.0);
    assert_allclose(&gradient, &of(&[-2.0 * tiny, tiny, tiny]), 1e-5, 0.0);
    for certain in [of(&[0.0, -200.0]), of(&[7.0])] {
        assert_eq!(cross_entropy(&certain, &first).item_async().await?.to_bits(), 0);
    }
    Ok(())
}

async fn complex_division_holds_wherever_the_quotient_fits(device: Device) -> Result<()> {
    let sizes = [1e-37f32, 1e-25, 1.0, 1e20, 3e38];
    let directions = [Complex::new(1.0f32, 1.0), Complex::new(-0.5, 1.0), Complex::new(1.0, 0.0)];
    let numbers = Vec::from_iter(sizes.iter().flat_map(|&size| directions.map(|z| z * size)));
    let wide = |z: Complex<f32>| Complex::new(f64::from(z.re), f64::from(z.im));
    let x = device.array(&numbers, [numbers.len()]);
    let quotients = (x.expand_dims(1) / &x).to_vec_async().await?;
    for ([a, b], actual) in pairs(&numbers).into_iter().zip(quotients) {
        let expected = wide(a) / wide(b);
        if (1e-36..1e38).contains(&expected.norm()) {
            assert!((wide(actual) - expected).norm() < 1e-6 * expected.norm(), "{a} / {b} is {actual}");
        }
    }
    let by_infinity = Complex::new(1.0, 2.0) / device.scalar(Complex::new(f32::INFINITY, 0.0));
    assert_eq!(by_infinity.item_async().await?, Complex::ZERO);
    Ok(())
}

async fn a_shift_by_the_width_leaves_nothing(device: Device) -> Result<()> {
    let amounts = device.array(&[31, 32, 33, -1, i32::MIN], [5]);
    assert_eq!((1 << &amounts).to_vec_async().await?, [i32::MIN, 0, 0, 0, 0]);
    assert_eq!((i32::MIN >> &amounts).to_vec_async().await?, [-1; 5]);
    let amounts = device.array(&[7u8, 8, 255], [3]);
    assert_eq!((255 << &amounts).to_vec_async().await?, [128, 0, 0]);
    assert_eq!((255 >> &amounts).to_vec_async().await?, [1, 0, 0]);
    Ok(())
}

async fn the_least_integer_by_minus_one(device: Device) -> Result<()> {
    let least = device.array(&[i8::MIN], [1]);
    assert_eq!(least.remainder(-1).item_async().await?, 0);
    let error = least.floor_divide(-1).item_async().await.unwrap_err().to_string();
    assert!(error.contains("divide with overflow") && error.contains(file!()), "{error}");
    Ok(())
}

async fn a_mask_may_be_short(device: Device) -> Result<()> {
    let x = device.array(&[1, 2, 3, 4, 5, 6], [2, 3]);
    assert_eq!(x.compress_async(&device.array(&[false, true], [2]), 1).await.to_vec_async().await?, [2, 5]);
    assert_eq!(x.compress_async(&device.array(&[], [0]), 1).await.shape(), [2, 0]);
    Ok(())
}

async fn integers_are_rounded_to_halves_once(device: Device) -> Result<()> {
    let (unit, tie) = (1 << 23, (1 << 30) + (1 << 22));
    let x = device.array(&[tie - 1, tie, tie + 1, tie + unit - 1, tie + unit, -tie - 1], [6]);
    let expected = [128, 128, 129, 129, 130, -129].map(|units| units * unit);
    assert_eq!(x.cast::<bf16>().cast::<i32>().to_vec_async().await?, expected);
    Ok(())
}

/// Takes each `T` with these bits and the next, whose mean is a tie.
async fn around_ties<T: Float>(device: &Device, from_bits: fn(u16) -> T, infinity: u16) -> Result<()> {
    // Below this, half the gap between two `bf16`s is a subnormal `f32`, which a wgpu driver may flush.
    let least = if device.name().starts_with("wgpu") { 0x480 } else { 0 };
    let (mut inputs, mut expected) = (vec![], vec![]);
    for bits in (least..infinity).step_by(37).chain([infinity - 1]) {
        let low = from_bits(bits).cast::<f64>();
        let gap = if bits + 1 == infinity {
            low - from_bits(bits - 1).cast::<f64>()
        } else {
            from_bits(bits + 1).cast::<f64>() - low
        };
        let tie = low + gap / 2.0;
        let near = [
            (tie.next_down(), 0),
            (tie, bits % 2),
            (tie.next_up(), 1),
            (tie * (1.0 + 1e-7), 1),
            (tie * (1.0 - 1e-7), 0),
        ];
        for (x, step) in near {
            inputs.extend([x, -x]);
            expected.extend([from_bits(bits + step), -from_bits(bits + step)]);
        }
    }
    let actual = device.array(&inputs, [inputs.len()]).cast::<T>().to_vec_async().await?;
    (0..inputs.len()).for_each(|k| assert_eq!(actual[k], expected[k], "{:e}", inputs[k]));
    Ok(())
}

async fn doubles_are_rounded_to_halves_once(device: Device) -> Result<()> {
    around_ties(&device, f16::from_bits, 0x7C00).await?;
    around_ties(&device, bf16::from_bits, 0x7F80).await?;
    let x = device.array(&[0.3, 1.0 + 2f64.powi(-11) + 2f64.powi(-30)], [2]);
    assert_eq!(grad(&x, |x| x.cast::<f16>().sum()).to_vec_async().await?, [1.0; 2]);
    Ok(())
}

async fn the_angle_of_zero_has_a_zero_gradient(device: Device) -> Result<()> {
    let z = device.array(&[Complex::new(0.0f32, 0.0), Complex::new(2.0, 0.0)], [2]);
    assert_eq!(grad(&z, |z| z.arg().sum()).to_vec_async().await?, [Complex::ZERO, Complex::new(0.0, 0.5)]);
    Ok(())
}

/// The mean of the first row is not exactly 0.1, and the squares of the second underflow.
async fn equal_elements_give_std_a_zero_gradient(device: Device) -> Result<()> {
    let rows = [[0.1f32; 7], [-1e-30, 1e-30, 0.0, 0.0, 0.0, 0.0, 0.0], [3.0; 7]];
    let x = device.array(rows.as_flattened(), [3, 7]);
    for (std, divisor) in [(Array::std_axis as fn(&_, isize) -> _, 7f32), (Array::sample_std_axis, 6.0)] {
        let mut expected = [0.0; 21];
        expected[8] = (2.0 * divisor).sqrt().recip();
        expected[7] = -expected[8];
        assert_allclose(&grad(&x, |x| std(x, 1).sum()), &device.array(&expected, [3, 7]), 1e-5, 1e-7);
    }
    Ok(())
}
