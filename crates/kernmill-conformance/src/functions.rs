//! Gradients of users' own functions and kernels.

use kernmill::array::map;
use kernmill::prelude::*;
use kernmill::{Result, check_gradient_async};
use kernmill_testkit::cases;
use kernmill_testkit::gradients::{can_check, has_gradients};

cases![
    a_loop_of_run_time_length,
    branches_structs_and_calls if can_check,
    fast_functions_and_captures,
    a_kernel_joins_with_its_backward_function,
    a_layer_needs_few_kernels,
];

#[device]
fn power(x: f32, n: u32) -> f32 {
    let mut product = 1.0;
    for _ in 0..n {
        product *= x;
    }
    product
}

async fn a_loop_of_run_time_length(device: Device) -> Result<()> {
    let (x, n) = (device.array(&[2.0f32, 2.0, 1.0], [3]), device.array(&[3, 0, 1000], [3]));
    let powers = |x: &Array<f32>| map((x, &n), device_fn!(power));
    let (values, slopes) = vjp(&x, &Array::ones(&device, [3]), powers);
    assert_eq!(
        [values.to_vec_async().await?, slopes.to_vec_async().await?],
        [[8.0, 1.0, 1.0], [12.0, 0.0, 1000.0]]
    );
    assert_eq!(
        grad(&x, |x| grad(x, |x| powers(x).sum()).sum()).to_vec_async().await?,
        [12.0, 0.0, 999_000.0]
    );
    Ok(())
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Body {
    at: [f64; 2],
    speed: f64,
    bounces: u32,
}

#[device]
impl Body {
    fn step(&mut self, pull: f64) {
        self.speed -= 0.1 * pull * self.at[1].sin();
        self.at = [self.at[0] + 0.1, self.at[1] + 0.1 * self.speed];
        if self.at[1] < 0.0 {
            (self.at[1], self.speed, self.bounces) = (-self.at[1], -0.8 * self.speed, self.bounces + 1);
        }
    }
}

#[device]
fn bounce(mut body: Body, pull: f64) -> Body {
    while body.bounces < 2 {
        body.step(pull);
    }
    body
}

#[device]
fn root(x: f64) -> f64 {
    let mut guess = x;
    loop {
        let next = 0.5 * (guess + x / guess);
        if (next - guess).abs() < 1e-14 {
            return next;
        }
        guess = next;
    }
}

#[device]
fn binned(x: f64, which: u32) -> f64 {
    let mut bins = [1.0; 5];
    for k in 0..which + 7 {
        bins[(k * k + which) as usize % 5] *= x + k as f64;
    }
    let largest = |best: Option<f64>, &bin: &f64| match best {
        Some(best) if best > bin => Some(best),
        _ => Some(bin),
    };
    bins.iter().fold(None, largest).unwrap_or(0.0) + bins.iter().map(|bin| bin.ln_1p()).sum::<f64>()
}

async fn branches_structs_and_calls(device: Device) -> Result<()> {
    let bodies = [0.3, 1.1, 2.0].map(|height| Body { at: [1.0, height], speed: 0.2, bounces: 0 });
    let params = (device.array(&bodies, [3]), device.scalar(4.0));
    has_gradients(&device, "bounce", &params, |(bodies, pull)| map((bodies, pull), device_fn!(bounce))).await;
    let (x, which) = (device.array(&[0.25, 4.0, 16.0], [3]), device.array(&[0, 1, 2], [3]));
    assert!(
        grad(&x, |x| x.map(device_fn!(root)).sum())
            .allclose_async(device.array(&[1.0, 0.25, 0.125], [3]), 1e-12, 0.0)
            .await?
    );
    has_gradients(&device, "binned", &x, |x| map((x, &which), device_fn!(binned))).await;
    Ok(())
}

async fn fast_functions_and_captures(device: Device) -> Result<()> {
    let (x, scale) = (device.array(&[0.7f32, 1.3, 2.1], [3]), 1.5f32);
    let all = device_fn!(|x: f32| {
        let y = scale * x;
        [
            fast::sin(y),
            fast::cos(y),
            fast::exp(y),
            fast::ln(y),
            fast::recip_sqrt(y),
            fast::recip(y),
            y.clamp(0.0, 2.5),
            y.sin_cos().1,
        ]
    });
    check_gradient_async(&x, |x| x.map(all.clone())).await
}

#[kernel]
fn rotate(x: &[f32], by: &[u32], out: &mut [f32]) {
    out[thread::index()] = x[(thread::index() + by[0] as usize) % x.len()];
}

fn rotated(x: &Array<f32>, by: &Array<u32>) -> Array<f32> {
    Array::custom_with_backward(
        "rotate",
        (x, by),
        x.shape(),
        |(x, by), out| rotate(x, by, out).launch_each(),
        |(x, by), _, seed| (rotated(seed, &(x.len() as u32 - by)), by.clone()),
    )
}

async fn a_kernel_joins_with_its_backward_function(device: Device) -> Result<()> {
    let (x, by) = (device.array(&[1.0f32, 2.0, 3.0], [3]), device.scalar(1));
    let loss = |x: &Array<f32>| (rotated(x, &by).square() * x).sum();
    assert_eq!(grad(&x, loss).to_vec_async().await?, [10.0, 13.0, 13.0]);
    check_gradient_async(&x, |x| grad(x, loss)).await
}

async fn a_layer_needs_few_kernels(device: Device) -> Result<()> {
    let (x, params) = (
        device.array(&[1.0f32; 64], [8, 8]),
        (device.array(&[0.5f32; 64], [8, 8]), device.array(&[0.5f32; 8], [8])),
    );
    let slopes = grad(&params, |(weights, bias)| (x.matmul(weights) + bias).relu().square().sum());
    let before = device.statistics().launches();
    eval(&slopes)?;
    // The layer, its result's gradient, and one for each parameter. The CPU's products fuse nothing.
    let launches = device.statistics().launches() - before;
    assert!(launches <= if device.name() == "cpu:0" { 5 } else { 4 }, "{launches}");
    assert_eq!(slopes.1.to_vec_async().await?, [72.0; 8]);

    // A smooth activation leaves nothing out, so nothing is followed back through the product.
    let [smooth, plain] = [Array::gelu, Array::sin].map(|activation| {
        let gradient = grad(&params.0, |weights| activation(&x.matmul(weights)).sum());
        let before = device.statistics().launches();
        eval(&gradient).map(|()| device.statistics().launches() - before)
    });
    assert_eq!(smooth?, plain?);
    Ok(())
}
