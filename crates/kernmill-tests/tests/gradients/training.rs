//! Losses, optimisers and files, against what `pytorch.py` has had PyTorch write.

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::array::assert_allclose;
use kernmill::prelude::*;
use kernmill::train::{Adam, Sgd, cross_entropy, load, mean_squared_error, save};
use kernmill_testkit::gradients::{can_check, has_gradients};
use kernmill_testkit::{cases, fails, marked, unchecked};

cases![
    a_network_has_pytorchs_gradient,
    optimisers_take_pytorchs_steps,
    losses_have_gradients if can_check,
    halves_keep_their_state_in_f32,
    no_momentum_remembers_nothing,
    a_huge_gradient_leaves_adams_weights_finite,
    mistakes_change_nothing,
    files_must_fit_the_parameters,
    memory_is_level if unchecked,
];

#[derive(Clone, Params)]
struct Linear {
    weight: Array<f32>,
    bias: Array<f32>,
}

type Model = Vec<Linear>;

#[derive(Clone, Params)]
struct Known {
    x: Array<f32>,
    labels: Array<i32>,
    targets: Array<f32>,
    loss: Array<f32>,
    start: Model,
    slopes: Model,
    adam: Model,
    sgd: Model,
}

impl Known {
    fn load(device: &Device) -> Result<Self> {
        let zeros = |shape: &[usize]| Array::zeros(device, shape);
        let model =
            [[5, 6], [4, 5], [3, 4]].map(|shape| Linear { weight: zeros(&shape), bias: zeros(&shape[..1]) });
        let ([start, slopes, adam, sgd], labels) =
            ([(); 4].map(|()| model.to_vec()), Array::zeros(device, [7]));
        let like = Self {
            x: zeros(&[7, 6]),
            labels,
            targets: zeros(&[7, 3]),
            loss: zeros(&[]),
            start,
            slopes,
            adam,
            sgd,
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, include_bytes!("pytorch.safetensors")).unwrap();
        load(&like, file)
    }

    fn loss_of(&self, model: &Model) -> Array<f32> {
        let layer = |k: usize, x: &Array<f32>| x.matmul(&model[k].weight.transpose()) + &model[k].bias;
        let logits = layer(2, &layer(1, &layer(0, &self.x).relu()).tanh());
        cross_entropy(&logits, &self.labels) + mean_squared_error(&logits, &self.targets)
    }
}

#[track_caller]
fn assert_same(actual: &Model, expected: &Model) {
    for (actual, expected) in actual.iter().zip(expected) {
        assert_allclose(&actual.weight, &expected.weight, 1e-5, 1e-6);
        assert_allclose(&actual.bias, &expected.bias, 1e-5, 1e-6);
    }
}

async fn a_network_has_pytorchs_gradient(device: Device) -> Result<()> {
    let known = Known::load(&device)?;
    let (loss, slopes) = value_and_grad(&known.start, |model| known.loss_of(model));
    assert_allclose(&loss, &known.loss, 1e-6, 0.0);
    assert_same(&slopes, &known.slopes);
    Ok(())
}

fn by_adam((known, mut model, mut adam, rate): (Known, Model, Adam, Array<f32>)) -> Result<(Model, Adam)> {
    let slopes = grad(&model, |model| known.loss_of(model));
    adam.step(&mut model, &slopes, rate).map(|()| (model, adam))
}

async fn optimisers_take_pytorchs_steps(device: Device) -> Result<()> {
    let (known, folder) = (Known::load(&device)?, tempfile::tempdir().unwrap());
    let (mut model, mut sgd) = (known.start.clone(), Sgd::new(&known.start, 0.9));
    for _ in 0..3 {
        let slopes = grad(&model, |model| known.loss_of(model));
        sgd.step(&mut model, &slopes, 0.05)?;
    }
    assert_same(&model, &known.sgd);

    let (start, path) =
        ((known.start.clone(), Adam::new(&known.start)), folder.path().join("state.safetensors"));
    for step in [&by_adam as &dyn Fn(_) -> _, &compile(by_adam)] {
        let mut state = start.clone();
        for _ in 0..3 {
            // Training goes on from a file as if it had never stopped.
            save(&step((known.clone(), state.0, state.1, device.scalar(0.05)))?, &path)?;
            state = load(&start, &path)?;
        }
        assert_same(&state.0, &known.adam);
    }
    Ok(())
}

async fn losses_have_gradients(device: Device) -> Result<()> {
    let params = [1, 2].map(|seed| Array::<f64>::normal(&device, [2, 3, 4], RandomKey::new(seed)));
    let labels = Array::integers(&device, [2, 3], 0..4u8, RandomKey::new(3));
    has_gradients(&device, "losses", &params, |[x, y]| (cross_entropy(x, &labels), mean_squared_error(x, y)))
        .await;
    let mut x = device.scalar(1.0f64);
    Adam::new(&x).epsilon(0.0).step(&mut x, &device.scalar(1e-100), 0.25)?;
    assert!(x.allclose_async(0.75, 1e-14, 0.0).await?);
    Ok(())
}

async fn halves_keep_their_state_in_f32(device: Device) -> Result<()> {
    // The square of this slope is below what `f16` holds.
    let (mut x, slope) = (device.scalar(f16::ONE), device.scalar(f16::from_f32(1e-4)));
    Adam::new(&x).betas(0.0, 0.5).step(&mut x, &slope, 0.25)?;
    assert_eq!(x.item_async().await?, f16::from_f32(0.75));
    let logits = device.array(&[0.0, f32::NEG_INFINITY, 1e4, 0.0], [2, 2]).cast::<f16>();
    assert_eq!(
        cross_entropy(&logits, &device.array(&[0, 1], [2])).item_async().await?,
        f16::from_f32(5000.0)
    );
    Ok(())
}

async fn a_huge_gradient_leaves_adams_weights_finite(device: Device) -> Result<()> {
    let mut x = device.scalar(1.0f32);
    let mut adam = Adam::new(&x);
    for gradient in [1e21, 1.0] {
        adam.step(&mut x, &device.scalar(gradient), 0.1)?;
    }
    // The mean square is infinite from the first step on, so each step divides by infinity.
    assert_eq!(x.item()?, 1.0);
    Ok(())
}

async fn no_momentum_remembers_nothing(device: Device) -> Result<()> {
    let [mut lost, mut x, slope, infinite] = [1.0, 1.0, 1.0, f32::INFINITY].map(|own| device.scalar(own));
    let mut sgd = Sgd::new(&x, 0.0);
    sgd.step(&mut lost, &infinite, 0.25)?;
    sgd.step(&mut x, &slope, 0.25)?;
    assert_eq!(x.item_async().await?, 0.75);
    Ok(())
}

async fn mistakes_change_nothing(device: Device) -> Result<()> {
    let here = |mark| marked("training.rs", include_str!("training.rs"), mark);
    let (mut x, mut other) = (device.array(&[1.0f32, 2.0], [1, 2]), device.scalar(1.0f32));
    let (mut adam, slope) = (Adam::new(&x), x.clone());
    let stepped = adam.step(&mut x, &other, 0.5); // here: step
    fails(stepped, InvalidArgument, &["Adam::step", "[] of `f32`", "in the gradient", &here("step")]);
    fails(adam.step(&mut other, &device.scalar(1.0), 0.5), InvalidArgument, &["in the optimiser"]);
    fails(adam.step(&mut x, &slope.reshape([3]), 0.5), InvalidArgument, &["reshape"]);
    fails(adam.step(&mut x, &slope, &slope), InvalidArgument, &["the rate"]);
    fails(adam.clone().betas(0.9, 1.0).step(&mut x, &slope, 0.5), InvalidArgument, &["a beta is 1"]);
    let apart = (x.clone(), Device::open("cpu")?.scalar(1.0f32));
    fails(Adam::new(&apart).step(&mut apart.clone(), &apart, 0.5), InvalidArgument, &["one device"]);
    fails(
        Adam::new(&apart.0).step(&mut apart.1.clone(), &apart.1, 0.5),
        InvalidArgument,
        &["another device"],
    );
    fails(Sgd::new(&x, f64::NAN).step(&mut x, &slope, 0.5), InvalidArgument, &["momentum"]);
    let mut whole = device.scalar(1);
    fails(Sgd::new(&whole, 0.0).step(&mut whole, &device.scalar(1), 0.5), InvalidArgument, &["`i32`"]);
    adam.step(&mut x, &slope, 0.5)?;
    assert_allclose(&x, &device.array(&[0.5, 1.5], [1, 2]), 1e-6, 0.0);

    let loss = |x: &Array<f32>| cross_entropy(x, &device.array(&[2], [1])); // here: label
    for spoiled in [loss(&x), grad(&x, loss)] {
        fails(spoiled.to_vec_async().await, Fault, &["no class 2", &here("label")]);
    }
    fails(cross_entropy(&x, &device.array(&[0, 1], [2])).check(), InvalidArgument, &["[1, 2] and [2]"]);
    fails(mean_squared_error(&x, &x.transpose()).check(), InvalidArgument, &["[1, 2] and [2, 1]"]);
    Ok(())
}

async fn files_must_fit_the_parameters(device: Device) -> Result<()> {
    let (folder, x) = (tempfile::tempdir().unwrap(), device.array(&[1.0f32, 2.0], [2]));
    let path = folder.path().join("x.safetensors");
    save(&vec![x.clone(); 2], &path)?;
    fails(load(&vec![x.clone(); 1], &path), InvalidArgument, &["it has `1`"]);
    fails(load(&vec![x.clone(); 3], &path), InvalidArgument, &["`2`", "no such array"]);
    fails(load(&vec![x.slice(..1); 2], &path), InvalidArgument, &["`0`", "[2]", "must be [1]"]);
    fails(load(&vec![x.cast::<f16>(); 2], &path), InvalidArgument, &["`f32`", "`f16`"]);
    fails(save(&device.scalar([1u32; 2]), &path), InvalidArgument, &["no file can hold"]);
    fails(save(&(x.clone(), x.reshape([3])), &path), InvalidArgument, &["reshape"]);
    assert_eq!(load(&(x.flip(0), x.flip(0)), &path)?.1.to_vec_async().await?, [1.0, 2.0]);
    Ok(())
}

async fn memory_is_level(device: Device) -> Result<()> {
    let known = Known::load(&device)?;
    for step in [&by_adam as &dyn Fn(_) -> _, &compile(by_adam)] {
        let (mut state, mut used) = ((known.start.clone(), Adam::new(&known.start)), vec![]);
        for _ in 0..100 {
            state = step((known.clone(), state.0, state.1, device.scalar(0.01)))?;
            let now = device.statistics();
            used.push((now.bytes_in_use(), now.peak_bytes(), now.allocations(), now.compilations()));
        }
        assert_eq!(used[9], used[99]);
    }
    Ok(())
}
