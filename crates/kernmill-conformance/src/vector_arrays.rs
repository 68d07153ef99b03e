//! Arrays of vectors: their sums and means, and optimising them.

use kernmill::prelude::*;
use kernmill::train::{Adam, Sgd};
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, unchecked};

cases!(
    vectors_are_summed_and_averaged_along_any_axes,
    halves_accumulate_in_f32,
    large_vectors_are_summed,
    sums_and_means_have_gradients,
    optimisers_move_each_component_by_itself,
    a_step_has_a_gradient,
    a_fault_skips_the_step,
    mixed_elements_cannot_be_optimised,
);

/// Its fields are not in alphabetical order.
#[derive(Clone, Copy, Debug, Element, PartialEq)]
#[repr(C)]
struct Rgb {
    r: f32,
    g: f32,
    b: f32,
}

#[derive(Clone, Copy, Debug, Element, PartialEq)]
#[repr(C, align(16))]
struct Padded([f32; 3]);

/// It has padding in its middle too.
#[derive(Clone, Copy, Debug, Element, PartialEq)]
#[repr(C)]
struct Segment {
    start: Padded,
    end: Padded,
}

fn rgb([r, g, b]: [f32; 3]) -> Rgb {
    Rgb { r, g, b }
}

async fn vectors_are_summed_and_averaged_along_any_axes(device: Device) -> Result<()> {
    let host = Vec::from_iter((0..8).map(|i| [i as f32, 1.0, -2.0 * i as f32]));
    let colours = device.array(&Vec::from_iter(host.iter().copied().map(rgb)), [2, 4]);
    assert_eq!(colours.sum().item_async().await?, rgb([28.0, 8.0, -56.0]));
    assert_eq!(colours.mean().item_async().await?, rgb([3.5, 1.0, -7.0]));
    let rows = colours.mean_axis(Keep(1));
    assert_eq!(rows.shape(), [2, 1]);
    assert_eq!(rows.to_vec_async().await?, [rgb([1.5, 1.0, -3.0]), rgb([5.5, 1.0, -11.0])]);

    let padded = device.array(&Vec::from_iter(host.iter().copied().map(Padded)), [4, 2]);
    assert_eq!(
        padded.sum_axis(0).to_vec_async().await?,
        [[12.0, 4.0, -24.0], [16.0, 4.0, -32.0]].map(Padded)
    );
    assert_eq!(padded.mean_axis(0).to_vec_async().await?, [[3.0, 1.0, -6.0], [4.0, 1.0, -8.0]].map(Padded));

    let none = colours.slice(..0);
    assert_eq!(none.sum().item_async().await?, rgb([0.0; 3]));
    assert!(none.mean().item_async().await?.b.is_nan());
    fails(colours.mean_axis(2).check(), ErrorKind::InvalidArgument, &["no axis 2", "vector_arrays.rs:"]);
    Ok(())
}

async fn halves_accumulate_in_f32(device: Device) -> Result<()> {
    // No `f16` holds the first component's sum.
    let element = [64.0, 0.25].map(f16::from_f32);
    let x = device.array(&[element; 4096], [4096]);
    assert_eq!(x.mean().item_async().await?, element);
    assert_eq!(x.sum().item_async().await?, [f16::INFINITY, f16::from_f32(1024.0)]);
    Ok(())
}

async fn large_vectors_are_summed(device: Device) -> Result<()> {
    // So many are added in two steps.
    let len = if unchecked(&device) { 70_000 } else { 700 };
    let matrix: [[f32; 4]; 4] =
        std::array::from_fn(|row| std::array::from_fn(|column| (4 * row + column) as f32));
    let sum = device.array(&vec![matrix; len], [len]).sum().item_async().await?;
    assert_eq!(sum, matrix.map(|row| row.map(|x| x * len as f32)));
    Ok(())
}

async fn sums_and_means_have_gradients(device: Device) -> Result<()> {
    let x = device.array(&[Padded([1.0, 2.0, 3.0]), Padded([3.0, 6.0, 5.0])], [2]);
    let volume = device_fn!(|sides: Padded| sides.0[0] * sides.0[1] * sides.0[2]);
    let of_sum = grad(&x, |x| x.sum().map(volume.clone()));
    assert_eq!(of_sum.to_vec_async().await?, [Padded([64.0, 32.0, 32.0]); 2]);
    let of_mean = grad(&x, |x| x.mean().map(volume));
    assert_eq!(of_mean.to_vec_async().await?, [Padded([8.0, 4.0, 4.0]); 2]);
    Ok(())
}

/// Each component's loss is its square times its number, from 1.
type Model = (Array<Rgb>, Array<Segment>);

fn model(device: &Device) -> Model {
    let segment = Segment { start: Padded([1.0, -2.0, 3.0]), end: Padded([4.0, 5.0, -6.0]) };
    (device.array(&[rgb([1.0, -2.0, 3.0]); 2], [2]), device.scalar(segment))
}

#[device]
fn weighted_squares([a, b, c]: [f32; 3], first: f32) -> f32 {
    first * a * a + (first + 1.0) * b * b + (first + 2.0) * c * c
}

fn gradient(model: &Model) -> Model {
    grad(model, |(colours, segment)| {
        colours.map(device_fn!(|c: Rgb| weighted_squares([c.r, c.g, c.b], 1.0))).sum()
            + segment.map(device_fn!(
                |s: Segment| weighted_squares(s.start.0, 1.0) + weighted_squares(s.end.0, 4.0)
            ))
    })
}

/// `train` takes a component's start and the factor of its gradient to where it should be.
async fn assert_trained(model: &Model, train: impl Fn(f64, f64) -> f64) -> Result<()> {
    let Rgb { r, g, b } = model.0.to_vec_async().await?[1];
    let Segment { start, end } = model.1.item_async().await?;
    for components in [vec![r, g, b], [start.0, end.0].concat()] {
        for (k, (actual, start)) in components.into_iter().zip([1.0, -2.0, 3.0, 4.0, 5.0, -6.0]).enumerate() {
            let expected = train(start, 2.0 * (k + 1) as f64);
            assert!((f64::from(actual) - expected).abs() < 1e-4, "component {k} is {actual}, not {expected}");
        }
    }
    Ok(())
}

const STEPS: i32 = 4;

async fn optimisers_move_each_component_by_itself(device: Device) -> Result<()> {
    fn adam_step((mut model, mut adam): (Model, Adam)) -> Result<(Model, Adam)> {
        let gradient = gradient(&model);
        adam.step(&mut model, &gradient, 0.5).map(|()| (model, adam))
    }
    for step in [&adam_step as &dyn Fn(_) -> _, &compile(adam_step)] {
        let start = (model(&device), Adam::new(&model(&device)));
        let (model, _) = (0..STEPS).try_fold(start, |state, _| step(state))?;
        let by_adam = |mut x: f64, factor: f64| {
            let (mut mean, mut square) = (0.0, 0.0);
            for steps in 1..=STEPS {
                mean = 0.9 * mean + 0.1 * factor * x;
                square = 0.999 * square + 0.001 * (factor * x).powi(2);
                x -= 0.5 * mean / (1.0 - 0.9f64.powi(steps)) / (square / (1.0 - 0.999f64.powi(steps))).sqrt();
            }
            x
        };
        assert_trained(&model, by_adam).await?;
    }

    let mut model = model(&device);
    let mut sgd = Sgd::new(&model, 0.5);
    for _ in 0..STEPS {
        let gradient = gradient(&model);
        sgd.step(&mut model, &gradient, 0.03125)?;
    }
    let by_sgd = |mut x: f64, factor: f64| {
        let mut velocity = 0.0;
        for _ in 0..STEPS {
            velocity = 0.5 * velocity + factor * x;
            x -= 0.03125 * velocity;
        }
        x
    };
    assert_trained(&model, by_sgd).await
}

async fn a_step_has_a_gradient(device: Device) -> Result<()> {
    let x = device.array(&[Padded([1.0, 2.0, 3.0])], [1]);
    // The step takes `x` to `0.75 * x`.
    let gradient = grad(&x, |x| {
        let mut moved = x.clone();
        Sgd::new(x, 0.0).step(&mut moved, x, 0.25).unwrap();
        moved.map(device_fn!(|v: Padded| v.0[0] + 2.0 * v.0[1] + 4.0 * v.0[2])).sum()
    });
    assert_eq!(gradient.to_vec_async().await?, [Padded([0.75, 1.5, 3.0])]);
    Ok(())
}

async fn a_fault_skips_the_step(device: Device) -> Result<()> {
    let mut model = model(&device);
    let mut adam = Adam::new(&model);
    let (colours, segment) = gradient(&model);
    let spoiled = colours.take(&device.array(&[0u32, 2], [2]), 0);
    adam.step(&mut model, &(spoiled, segment), 0.5)?;
    assert_trained(&model, |start, _| start).await?;
    fails(device.sync_async().await, ErrorKind::Fault, &["vector_arrays.rs:"]);
    Ok(())
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Numbered {
    place: f32,
    number: u32,
}

async fn mixed_elements_cannot_be_optimised(device: Device) -> Result<()> {
    let mut x = device.scalar(Numbered { place: 1.0, number: 2 });
    let gradient = x.clone();
    let stepped = Adam::new(&x).step(&mut x, &gradient, 0.1);
    fails(stepped, ErrorKind::InvalidArgument, &["`Numbered`", "floats of one type"]);
    Ok(())
}
