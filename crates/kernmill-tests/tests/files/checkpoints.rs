//! Checkpoints that earlier releases wrote. Each must open whole in every later release, so never write these again.
//!
//! `checkpoints/v1` is from kernmill 0.1.0. It holds each model after three steps of [`Model::gradient`] at [`RATE`],
//! and in the files named `later`, after three more.

use std::path::{Path, PathBuf};

use kernmill::Result;
use kernmill::array::{Archive, assert_allclose};
use kernmill::prelude::*;
use kernmill::train::{Adam, Sgd, cross_entropy, load, save};

const RATE: f32 = 0.05;

#[derive(Clone, Params)]
struct Linear {
    weight: Array<f32>,
    bias: Option<Array<f32>>,
}

#[derive(Clone, Params)]
struct Model {
    layers: Vec<Linear>,
    temperature: Array<f64>,
}

fn wave(device: &Device, shape: &[usize]) -> Array<f32> {
    let len = shape.iter().product();
    device.array(&Vec::from_iter((0..len).map(|i| ((i * 7 + 3) % 11) as f32 / 8.0 - 0.625)), shape)
}

impl Model {
    fn new(device: &Device) -> Self {
        let hidden = Linear { weight: wave(device, &[3, 4]), bias: Some(wave(device, &[4])) };
        let last = Linear { weight: wave(device, &[4, 2]), bias: None };
        Self { layers: vec![hidden, last], temperature: device.scalar(1.5) }
    }

    fn gradient(&self) -> Self {
        let device = self.temperature.device();
        grad(self, |model| {
            let logits = model.layers.iter().fold(wave(device, &[5, 3]), |x, layer| {
                let product = x.matmul(&layer.weight);
                layer.bias.as_ref().map_or(product.clone(), |bias| (&product + bias).tanh())
            });
            cross_entropy(
                &(logits * model.temperature.cast::<f32>()),
                &device.array(&[0u32, 1, 1, 0, 1], [5]),
            )
        })
    }
}

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/checkpoints/v1").join(name)
}

/// Saving `state` gives the stored file's names and types, and its values within `tolerance`.
#[track_caller]
fn assert_saves_as(device: &Device, state: &impl Params, name: &str, tolerance: f64) -> Result<()> {
    let folder = tempfile::tempdir()?;
    save(state, folder.path().join(name))?;
    let mut actual = Archive::open(folder.path().join(name))?;
    let mut expected = Archive::open(stored(name))?;
    assert_eq!(actual.names(), expected.names());
    for array in expected.names() {
        assert_eq!(actual.element_type(&array)?, expected.element_type(&array)?);
        let wanted = expected.load_converting::<f64>(device, &array)?;
        assert_allclose(
            &actual.load_converting::<f64>(device, &array)?,
            &wanted,
            tolerance,
            tolerance / 100.0,
        );
    }
    Ok(())
}

#[test]
fn a_version_1_checkpoint_with_adam_loads_whole_and_trains_on() -> Result<()> {
    let device = Device::open("cpu")?;
    let like = Model::new(&device);
    let mut state = load(&(like.clone(), Adam::new(&like)), stored("adam.safetensors"))?;
    assert_saves_as(&device, &state, "adam.safetensors", 0.0)?;
    for _ in 0..3 {
        let gradient = state.0.gradient();
        state.1.step(&mut state.0, &gradient, RATE)?;
    }
    assert_saves_as(&device, &state, "adam-later.safetensors", 1e-4)
}

#[test]
fn a_version_1_checkpoint_with_sgd_loads_whole_and_trains_on() -> Result<()> {
    let device = Device::open("cpu")?;
    let like = Model::new(&device);
    let mut state = load(&(like.clone(), Sgd::new(&like, 0.9)), stored("sgd.npz"))?;
    assert_saves_as(&device, &state, "sgd.npz", 0.0)?;
    for _ in 0..3 {
        let gradient = state.0.gradient();
        state.1.step(&mut state.0, &gradient, RATE)?;
    }
    assert_saves_as(&device, &state, "sgd-later.npz", 1e-4)
}
