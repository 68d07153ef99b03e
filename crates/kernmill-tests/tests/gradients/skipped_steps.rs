//! An optimiser's step on a faulted gradient changes nothing. The expected state is that of a run without that step.

use kernmill::ErrorKind::Fault;
use kernmill::Result;
use kernmill::prelude::*;
use kernmill::train::{Adam, Sgd, cross_entropy, save};
use kernmill_testkit::{cases, fails};

cases![
    a_bad_label_skips_its_step_and_no_other,
    so_does_a_fault_in_an_earlier_replay,
    a_fault_that_was_read_is_reported_again_for_the_step,
    a_step_has_a_gradient,
];

type Model = (Array<f32>, Array<f32>);

#[derive(Clone, Params)]
struct State {
    by_adam: Model,
    adam: Adam,
    by_sgd: Model,
    sgd: Sgd,
}

fn gradient((model, labels): (Model, Array<u32>)) -> Model {
    // The second array's gradient is sound whatever the labels are, and must be skipped with the first's.
    grad(&model, |(logits, other)| cross_entropy(logits, &labels) + other.square().sum())
}

fn train((mut state, labels): (State, Array<u32>)) -> Result<State> {
    let [for_adam, for_sgd] =
        [&state.by_adam, &state.by_sgd].map(|own| gradient((own.clone(), labels.clone())));
    state.adam.step(&mut state.by_adam, &for_adam, 0.1)?;
    state.sgd.step(&mut state.by_sgd, &for_sgd, 0.1)?;
    Ok(state)
}

impl State {
    fn new(device: &Device) -> Self {
        let model = (device.array(&[0.5, -1.0, 2.0, 0.25], [2, 2]), device.array(&[1.0, 2.0, 3.0], [3]));
        Self { adam: Adam::new(&model), sgd: Sgd::new(&model, 0.9), by_adam: model.clone(), by_sgd: model }
    }

    fn saved(&self) -> Result<Vec<u8>> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("state.safetensors");
        save(self, &path)?;
        Ok(std::fs::read(path)?)
    }
}

async fn a_bad_label_skips_its_step_and_no_other(device: Device) -> Result<()> {
    let labels = |second: u32| device.array(&[0, second], [2]);
    let recorded = |inputs| {
        let mut state = None;
        device.record(|| train(inputs).map(|next| state = Some(next)))?.launch()?;
        Ok(state.unwrap())
    };
    for step in [&train as &dyn Fn(_) -> Result<State>, &compile(train), &recorded] {
        let expected =
            [1, 0, 1].into_iter().try_fold(State::new(&device), |own, k| step((own, labels(k))))?;
        let mut state = step((State::new(&device), labels(7)))?;
        state = step((state, labels(1)))?;
        state = step((state, labels(5)))?;
        // This fault has nothing to do with the next step.
        eval(&(labels(0) / labels(0)))?;
        state = step((state, labels(0)))?;
        // These labels are in range, but spoiled.
        let spoiled = labels(0) / labels(0) % 2;
        eval(&spoiled)?;
        state = step((state, spoiled))?;
        state = step((state, labels(1)))?;
        assert_eq!(state.saved()?, expected.saved()?);
        fails(device.sync_async().await, Fault, &["no class 7"]);
        while device.sync_async().await.is_err() {}
    }
    Ok(())
}

/// Each replay clears the slots in which the one before it reported.
async fn so_does_a_fault_in_an_earlier_replay(device: Device) -> Result<()> {
    let compiled = compile(gradient);
    let step = |mut state: State, batches: [u32; 3]| -> Result<State> {
        let parts = batches.map(|label| compiled((state.by_adam.clone(), device.array(&[0, label], [2]))));
        let total = parts.into_iter().reduce(|a, b| (a.0 + b.0, a.1 + b.1)).unwrap();
        state.adam.step(&mut state.by_adam, &total, 0.1).map(|()| state)
    };
    let expected = [[0, 1, 1], [1, 1, 0]].into_iter().try_fold(State::new(&device), step)?;
    let batches = [[9, 0, 0], [0, 1, 1], [9, 0, 0], [0, 9, 0], [1, 1, 0], [0, 0, 9]];
    assert_eq!(batches.into_iter().try_fold(State::new(&device), step)?.saved()?, expected.saved()?);
    (0..4).for_each(|_| fails(device.sync(), Fault, &["no class 9"]));
    device.sync()
}

async fn a_fault_that_was_read_is_reported_again_for_the_step(device: Device) -> Result<()> {
    let mut state = State::new(&device);
    let before = state.saved()?;
    let spoiled = gradient((state.by_adam.clone(), device.array(&[0, 2], [2])));
    fails(spoiled.0.to_vec_async().await, Fault, &["no class 2"]);
    state.adam.step(&mut state.by_adam, &spoiled, 0.1)?;
    assert_eq!(state.saved()?, before);
    fails(device.sync_async().await, Fault, &["Adam::step", "skipped_steps.rs", "was skipped", "no class 2"]);

    // Parameters that were spoiled before a step are so after it.
    let mut lost = spoiled.clone();
    state.sgd.step(&mut lost, &state.by_sgd, 0.1)?;
    fails(lost.0.to_vec_async().await, Fault, &["no class 2"]);
    fails(device.sync_async().await, Fault, &["Sgd::step"]);
    Ok(())
}

async fn a_step_has_a_gradient(device: Device) -> Result<()> {
    let after_a_step = |x: &Array<f32>| {
        let (mut by_sgd, mut by_adam) = (x.clone(), x.clone());
        Sgd::new(x, 0.5).step(&mut by_sgd, &x.square(), 0.25).unwrap();
        // With no memory and no epsilon, Adam moves by the rate alone.
        Adam::new(x).betas(0.0, 0.0).epsilon(0.0).step(&mut by_adam, &x.square(), 0.25).unwrap();
        (by_sgd + by_adam).sum()
    };
    let (value, derivative) = value_and_grad(&device.array(&[1.0, 2.0], [2]), after_a_step);
    assert!(value.allclose_async(0.75 + 1.0 + 0.75 + 1.75, 1e-5, 0.0).await?);
    assert!(derivative.allclose_async(device.array(&[1.5, 1.0], [2]), 1e-5, 0.0).await?);
    Ok(())
}
