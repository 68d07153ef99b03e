//! Gradients that can be worked out by hand, at ties and kinks too.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::gradients::{can_check, has_gradients};
use kernmill_testkit::{cases, unchecked};

cases![
    broadcasts_add_up,
    ties_and_kinks,
    parameters_keep_their_form,
    gradients_nest,
    a_seed_weighs_each_result,
    halves_add_up_in_f32,
    many_uses_of_a_half_add_up_in_f32,
    gathers_and_scatters if can_check,
    a_place_that_is_taken_often_keeps_every_share,
    a_long_chain_needs_no_deep_stack if unchecked,
    memory_stays_flat if unchecked,
];

async fn slopes(
    device: &Device,
    at: &[f32],
    function: impl Fn(&Array<f32>) -> Array<f32>,
) -> Result<Vec<f32>> {
    grad(&device.array(at, [at.len()]), |x| function(x).sum()).to_vec_async().await
}

async fn broadcasts_add_up(device: Device) -> Result<()> {
    let params = (device.array(&[1.0f32, 2.0], [2, 1]), device.array(&[10.0f32, 20.0, 30.0], [3]));
    let (loss, (a, b)) = value_and_grad(&params, |(a, b)| (a * b).sum());
    assert_eq!((a.shape(), a.to_vec_async().await?), (&[2, 1][..], vec![60.0; 2]));
    assert_eq!((loss.item_async().await?, b.to_vec_async().await?), (180.0, vec![3.0; 3]));
    assert!(slopes(&device, &[], |x| x.exp()).await?.is_empty());
    Ok(())
}

async fn ties_and_kinks(device: Device) -> Result<()> {
    type Row = (&'static [f32], fn(&Array<f32>) -> Array<f32>, &'static [f32]);
    let rows: [Row; 18] = [
        (&[-200.0, 0.0, 200.0], Array::sigmoid, &[0.0, 0.25, 0.0]),
        (&[1.0, -2.0, 3.0, 0.0], Array::relu, &[1.0, 0.0, 1.0, 0.0]),
        (&[-2.0, 0.0, 3.0], Array::abs, &[-1.0, 0.0, 1.0]),
        (&[3.0, 1.0, 3.0, 3.0, 3.0], Array::max, &[0.25, 0.0, 0.25, 0.25, 0.25]),
        (&[3.0, 1.0, 1.0], Array::min, &[0.0, 0.5, 0.5]),
        (&[0.0, 1.0, 2.0], |x| x.maximum(1.0), &[0.0, 0.5, 1.0]),
        (&[0.0, 1.0, 2.0], |x| x.fmin(1.0), &[1.0, 0.5, 0.0]),
        (&[0.0, 1.0, 2.0, 3.0], |x| x.clamp(1.0, 3.0), &[0.0, 0.0, 1.0, 0.0]),
        (&[2.0, 2.0, 1.0], |x| x.cummax(0), &[1.0, 2.0, 0.0]),
        (&[2.0, 2.0, 1.0], |x| x.sort(0).slice(2), &[0.0, 1.0, 0.0]),
        (&[2.0, 0.0, 3.0], Array::product, &[0.0, 6.0, 0.0]),
        (&[2.0, 0.0, 3.0], |x| x.cumprod(0), &[1.0, 8.0, 0.0]),
        (&[0.0, 2.5], |x| x.floor() + x.round() + x.signum() + x.cast::<i32>().cast::<f32>(), &[0.0, 0.0]),
        (&[0.0], |x| x.powi(2) + x.powf(2.0) + x.powi(0) + x.hypot(0.0) + x.powi(1), &[1.0]),
        (&[0.0, 4.0, -4.0, 4.5], |x| x.remainder(2.0), &[1.0; 4]),
        (&[0.0, 4.0, -4.0, 4.5], |x| x.remainder(-2.0), &[1.0; 4]),
        (&[2.0, -2.0, 3.0, -3.0], |x| x.device().scalar(4.0).remainder(x), &[-2.0, 2.0, -1.0, 2.0]),
        (&[5.0, 5.0], Array::logsumexp, &[0.5, 0.5]),
    ];
    for (row, (at, function, expected)) in rows.into_iter().enumerate() {
        assert_eq!(slopes(&device, at, function).await?, expected, "row {row}");
    }
    Ok(())
}

#[derive(Params)]
struct Model<T> {
    layers: Vec<(Array<T>, Option<Array<T>>)>,
    r#ref: Unused,
    power: Setting<i32>,
}

#[derive(Params)]
struct Unused([Array<f16>; 1]);

async fn parameters_keep_their_form(device: Device) -> Result<()> {
    let (x, unused) = (device.scalar(3.0f32), Unused([Array::ones(&device, [2])]));
    let model = Model {
        layers: vec![(x.clone(), None), (x.clone(), Some(x.clone()))],
        r#ref: unused,
        power: Setting(2),
    };
    let Model { layers, r#ref, power } = grad(&model, |model| {
        let [(first, _), (second, third)] = &model.layers[..] else { unreachable!() };
        // `x` is each of them, but as a capture it is a constant.
        first.powi(model.power.0) + second * &x + third.as_ref().unwrap() * first.stop_gradient() * 5.0
    });
    let all = Array::stack(&device, [&layers[0].0, &layers[1].0, layers[1].1.as_ref().unwrap()], 0);
    assert_eq!((all.to_vec_async().await?, power), (vec![6.0, 3.0, 15.0], Setting(2)));
    assert!(layers[0].1.is_none() && r#ref.0[0].to_vec_async().await? == [f16::ZERO; 2]);
    Ok(())
}

async fn gradients_nest(device: Device) -> Result<()> {
    fn order(x: &Array<f32>, n: usize) -> Array<f32> {
        if n == 0 { x.powi(5) } else { grad(x, |x| order(x, n - 1)) }
    }
    let (one, two) = (device.scalar(1.0f32), device.scalar(2.0f32));
    assert_eq!(
        Array::stack(&device, (0..5).map(|n| order(&two, n)), 0).to_vec_async().await?,
        [32.0, 80.0, 160.0, 240.0, 240.0]
    );
    let least = slopes(&device, &[1.0, -1.0], |x| x.powi(i32::MIN)).await?;
    assert_eq!(least, [-2147483648.0, 2147483648.0]);
    // Siskind and Pearlmutter's example, in which confusing the two gradients gives 2.
    assert_eq!(grad(&one, |x| x * grad(&one, |y| x + y)).item_async().await?, 1.0);
    assert_eq!(grad(&two, |x| x * grad(x, |y| x * y)).item_async().await?, 4.0);
    assert_eq!(grad(&two, |x| value_and_grad(x, |y| x * y).0).item_async().await?, 4.0);
    Ok(())
}

async fn a_seed_weighs_each_result(device: Device) -> Result<()> {
    let x = device.array(&[1.0f32, 2.0], [2]);
    let seed = (device.array(&[10.0f32, 100.0], [2]), device.scalar(3.0f32), device.scalar(7u32));
    let ((squares, ..), slope) = vjp(&x, &seed, |x| (x.square(), x.sum(), x.argmax()));
    assert_eq!([squares.to_vec_async().await?, slope.to_vec_async().await?], [[1.0, 4.0], [23.0, 403.0]]);
    Ok(())
}

async fn halves_add_up_in_f32(device: Device) -> Result<()> {
    async fn of<T: Float>(device: &Device) -> Result<Vec<f32>> {
        let (x, ones) = (device.array(&[0.5f32, 2.0], [2]).cast::<T>(), Array::<T>::ones(device, [4096, 2]));
        let picks = device.array(&[1u32; 3072], [3072]);
        let slope = grad(&x, |x| {
            (x.square() * ones).cast::<f32>().sum() + x.take(&picks, 0).ln().cast::<f32>().sum()
        });
        slope.cast::<f32>().to_vec_async().await
    }
    assert_eq!([of::<f16>(&device).await?, of::<bf16>(&device).await?], [[4096.0, 17_920.0]; 2]);
    Ok(())
}

/// Added in `bf16`, each of these would stop at 256.
async fn many_uses_of_a_half_add_up_in_f32(device: Device) -> Result<()> {
    fn repeated(device: &Device, term: impl Fn() -> Array<f32>) -> Array<f32> {
        (0..300).fold(device.scalar(0.0), |total, _| total + term())
    }
    let x = Array::<bf16>::ones(&device, [2]);
    type Function = fn(&Array<bf16>) -> Array<f32>;
    let functions: [Function; 3] = [
        |x| repeated(x.device(), || x.cast()),
        |x| (0..299).fold(x.clone(), |sum, _| sum + x).cast(),
        |x| repeated(x.device(), || x.slice(..1).cast()),
    ];
    for function in functions {
        assert_eq!(grad(&x, |x| function(x).sum()).to_vec_async().await?[0].to_f32(), 300.0);
    }
    let pairs = device.array(&[[bf16::ONE; 2]], []);
    let second = device_fn!(|pair: [bf16; 2]| pair[1].cast::<f32>());
    let gradient = grad(&pairs, |x| {
        repeated(&device, || x.map(second.clone())) + x.broadcast_to([600]).map(second).sum()
    });
    assert_eq!(gradient.item_async().await?.map(bf16::to_f32), [0.0, 900.0]);

    // The sum is beyond `f16`, and the gradient is not.
    let scaled = |x: &Array<f16>| (x * f16::from_f32(0.25)).broadcast_to([1 << 17]).cast::<f32>().sum();
    assert_eq!(grad(&device.scalar(f16::ONE), scaled).item_async().await?.to_f32(), 32768.0);
    Ok(())
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Mixed {
    narrow: f32,
    tag: u8,
    wide: [f64; 2],
}

async fn gathers_and_scatters(device: Device) -> Result<()> {
    let x = Array::<f64>::uniform(&device, [2, 3], RandomKey::new(1));
    let (indices, mask) = (device.array(&[2, 2, -3, 1], [2, 2]), device.array(&[true, false, true], [3]));
    has_gradients(&device, "gather", &x, |x| x.gather(&indices, 1)).await;
    has_gradients(&device, "scatter_add", &x, |x| x.scatter_add(&indices, x.slice((0, 1..)).sin(), 1)).await;
    has_gradients(&device, "compress", &x, |x| x.compress(&mask, 1)).await;
    has_gradients(&device, "complex", &x.cast::<Complex<f64>>(), |x| x.take(&indices, 1)).await;
    let mixed = x.map(device_fn!(|x: f64| Mixed { narrow: x as f32, tag: 3, wide: [x, -x] }));
    has_gradients(&device, "structs", &mixed, |x| (x.take(&indices, 1), x.broadcast_to([2, 2, 3]))).await;
    Ok(())
}

async fn a_long_chain_needs_no_deep_stack(device: Device) -> Result<()> {
    assert_eq!(slopes(&device, &[1.0], |x| (0..5000).fold(x.clone(), |sum, _| sum + x)).await?, [5001.0]);
    Ok(())
}

async fn memory_stays_flat(device: Device) -> Result<()> {
    let (w, mut used) = (device.array(&[0.5f32; 64], [8, 8]), vec![]);
    for pass in 0..10_000 {
        let loss = |w: &Array<f32>| (w * w).tanh().sum();
        eval(&if pass % 10 == 0 { value_and_grad(&w, loss).0 } else { loss(&w) })?;
        used.push((device.statistics().bytes_in_use(), device.statistics().allocations()));
    }
    assert_eq!(used[100], used[9999]);
    Ok(())
}

async fn a_place_that_is_taken_often_keeps_every_share(device: Device) -> Result<()> {
    let (x, first) = (device.array(&[16_777_216.0f32, 5.0], [2]), Array::<u32>::zeros(&device, [6000]));
    // One by one, no 1 would change the sum.
    let sums = x.scatter_add(&first, 1.0, 0).to_vec_async().await?;
    assert!((sums[0] - 16_783_216.0).abs() <= 2.0 && sums[1] == 5.0, "{sums:?}");
    let gradient = grad(&x, |x| x.take(&first, 0).mean()).to_vec_async().await?;
    assert!((gradient[0] - 1.0).abs() < 1e-4 && gradient[1] == 0.0, "{gradient:?}");
    Ok(())
}
