//! A gradient that would be wrong is an error.

use kernmill::ErrorKind::*;
use kernmill::prelude::*;
use kernmill::{Result, check_gradient_async};
use kernmill_testkit::{cases, fails, marked};

cases![
    bad_losses_parameters_and_seeds,
    custom_operations_without_a_fit_rule,
    reading_would_lose_the_gradient,
    floats_made_from_bits_are_refused,
    a_fault_spoils_the_gradient,
    the_checker_fits_its_moves_to_the_function,
    the_checker_sees_past_a_large_offset,
    the_checker_names_what_is_wrong,
];

fn here(mark: &str) -> String {
    marked("errors.rs", include_str!("errors.rs"), mark)
}

async fn bad_losses_parameters_and_seeds(device: Device) -> Result<()> {
    let (x, n) = (device.array(&[1.0f32, 2.0], [2]), device.scalar(1u32));
    let (loss, slope) = value_and_grad(&x, |x| x.square()); // here: loss
    for array in [loss, slope] {
        fails(array.check(), InvalidArgument, &["value_and_grad", "[2]", "must be a scalar", &here("loss")]);
    }
    let (slope, _) = grad(&(x.clone(), n), |(x, _)| x.sum()); // here: integer
    fails(slope.check(), InvalidArgument, &["the array `1`", "`u32`", &here("integer")]);
    let slope = vjp(&x, &x.slice(..1), |x| x.square()).1; // here: seed
    fails(slope.check(), InvalidArgument, &["[1] of `f32`", "in the seed", "[2] of `f32`", &here("seed")]);
    let slope = vjp(&x, &vec![], |x| vec![x.square()]).1;
    fails(slope.check(), InvalidArgument, &["0 arrays in the seed"]);
    let slope = grad(&x, |x| x.reshape([3]).sum()); // here: within
    fails(slope.check(), InvalidArgument, &["reshape", &here("within")]);
    fails(grad(&x.reshape([3]), |_| x.sum()).check(), InvalidArgument, &["reshape"]);
    Ok(())
}

fn copied(x: &Slice<f32>, out: &mut Slice<f32>) -> Result<()> {
    out.copy_from(x)
}

async fn custom_operations_without_a_fit_rule(device: Device) -> Result<()> {
    let x = device.array(&[1.0f32, 2.0], [2]);
    let bare = |x: &Array<f32>| Array::custom("mine", x, [2], copied);
    assert_eq!(grad(&x, |x| bare(x).sum()).to_vec_async().await?, [1.0, 1.0]);
    assert_eq!(grad(&x, |x| (bare(x).stop_gradient() * x).sum()).to_vec_async().await?, [1.0, 2.0]);

    let summed = |_: &Array<f32>, _: &Array<f32>, seed: &Array<f32>| seed.sum();
    let wrong = |x: &Array<f32>| Array::custom_with_backward("mine", x, [2], copied, summed); // here: shape
    fails(
        grad(&x, |x| wrong(x).sum()).check(),
        InvalidArgument,
        &["mine", "gives [] of", "is [2] of", &here("shape")],
    );
    Ok(())
}

async fn reading_would_lose_the_gradient(device: Device) -> Result<()> {
    let (x, mut kept) = (device.array(&[1.0f32, 2.0], [2]), None);
    let (loss, _) = value_and_grad(&x, |x| {
        let refused = x.buffer().map(drop); // here: read
        fails(refused, InvalidArgument, &["stop_gradient", &here("read")]);
        fails(x.to_device(&Device::open("cpu").unwrap()).check(), InvalidArgument, &["stop_gradient"]);
        assert_eq!(
            (x.stop_gradient().to_vec().unwrap(), x.to_string()),
            (vec![1.0, 2.0], "[1. 2.]".to_string())
        );
        kept.insert(x.square()).sum()
    });
    assert_eq!((loss.item_async().await?, kept.unwrap().to_vec_async().await?), (5.0, vec![1.0, 4.0]));

    let slope = grad(&x, |own| {
        let captured = own.clone();
        (Array::custom("smuggle", &x, [2], move |_, out| out.copy_from(&captured.buffer()?)) * own).sum()
    });
    fails(slope.to_vec_async().await, InvalidArgument, &["smuggle", "inputs"]);
    Ok(())
}

#[device]
fn doubled(x: f32) -> f32 {
    f32::from_bits(x.to_bits() + (1 << 23)) // here: bits
}

async fn floats_made_from_bits_are_refused(device: Device) -> Result<()> {
    let slope = grad(&device.scalar(1.0f32), |x| x.map(device_fn!(doubled)));
    fails(slope.check(), Compile, &["no gradient through", &here("bits")]);
    Ok(())
}

#[device]
fn small(x: f32) -> f32 {
    assert!(x < 2.0, "{x} is too much"); // here: fault
    x + 1.0
}

async fn a_fault_spoils_the_gradient(device: Device) -> Result<()> {
    let x = device.array(&[1.0f32, 2.0], [2]);
    fails(
        grad(&x, |x| x.map(device_fn!(small)).sum()).to_vec_async().await,
        Fault,
        &["2 is too much", &here("fault")],
    );
    let taken = |x: &Array<f32>| x.take(&device.scalar(2), 0); // here: take
    fails(grad(&x, taken).to_vec_async().await, Fault, &["no index 2", &here("take")]);
    Ok(())
}

async fn the_checker_names_what_is_wrong(device: Device) -> Result<()> {
    let params = [[1.0f32, 2.0], [3.0, 4.0]].map(|own| device.array(&own, [2]));
    let leaky = |[a, b]: &[Array<f32>; 2]| a * b + b.slice(1).stop_gradient();
    let checking = check_gradient_async(&params, leaky); // here: check
    fails(checking.await, InvalidArgument, &["float 1 of the array `1`", &here("check")]);
    // The one wrong element is not among those that are moved alone.
    let x = Array::<f32>::uniform(&device, [30], RandomKey::new(1));
    let leaky = |x: &Array<f32>| x.sum() + 3.0 * x.slice(1).stop_gradient();
    fails(check_gradient_async(&x, leaky).await, InvalidArgument, &["a random direction"]);
    fails(check_gradient_async(&-x, |x| x.sqrt()).await, InvalidArgument, &["NaN"]);
    let doubled = |x: &Array<f32>| (x * x.stop_gradient()).sum();
    fails(check_gradient_async(&device.scalar(3.0), doubled).await, InvalidArgument, &["gradient is 3e0"]);
    Ok(())
}

/// At each of these the first move is too long for the curve, or too short to change the result.
async fn the_checker_fits_its_moves_to_the_function(device: Device) -> Result<()> {
    type Row = (&'static [f32], fn(&Array<f32>) -> Array<f32>);
    let rows: [Row; 4] = [
        (&[0.1, 10.0], Array::ln),
        (&[0.01, 10.0], Array::ln),
        (&[100.0], Array::sin),
        (&[0.0], |x| x * x * x),
    ];
    for (at, function) in rows {
        let x = device.array(at, [at.len()]);
        check_gradient_async(&x, |x| function(x).sum()).await?;
        let tilted = |x: &Array<f32>| (function(x) + 0.1 * (x - x.stop_gradient())).slice(0);
        let steep = |x: &Array<f32>| (function(x) + 0.1 * function(&x.stop_gradient())).slice(0);
        let wrong: &dyn Fn(&Array<f32>) -> Array<f32> = if at == [0.0] { &tilted } else { &steep };
        fails(check_gradient_async(&x, wrong).await, InvalidArgument, &["float 0"]);
    }
    Ok(())
}

async fn the_checker_sees_past_a_large_offset(device: Device) -> Result<()> {
    let x = device.array(&[1.0f32, 2.0], [2]);
    for offset in [1e3, 1e4, 1e6] {
        check_gradient_async(&x, |x| x.square().sum() + offset).await?;
        let halved = |x: &Array<f32>| (x * x.stop_gradient()).sum() + offset;
        let lost = |x: &Array<f32>| x.stop_gradient().square().sum() + offset;
        fails(check_gradient_async(&x, halved).await, InvalidArgument, &["differences give"]);
        fails(check_gradient_async(&x, lost).await, InvalidArgument, &["differences give"]);
    }
    for (factor, offset) in [(1.0, 1e6), (1.0, 1e7), (1e-3, 100.0)] {
        let lost = |x: &Array<f32>| x.stop_gradient().sin().sum() * factor + offset;
        fails(check_gradient_async(&x, lost).await, InvalidArgument, &["`f64`"]);
    }
    check_gradient_async(&(&x + 0.5), |x| x.floor().sum() + 1e4).await?;
    // To the second array, the first one's term is such an offset.
    let beside = |(a, b): &(Array<f32>, Array<f32>)| 1e5 * a.sum() + (b * b.stop_gradient()).sum();
    fails(check_gradient_async(&(x.clone(), x.clone()), beside).await, InvalidArgument, &["the array `1`"]);
    fails(check_gradient_async(&x, |x| x.sum() + 1e30).await, InvalidArgument, &["cannot tell", "`f64`"]);
    Ok(())
}
