//! `train [FILE.npz]` teaches a small network to read digits, and tries it on every fifth one, which it never saw.
//!
//! The file has `images`, with an image along its first axis, and `labels` from 0 to 9. With no file it draws digits
//! of its own.

use std::error::Error;

use indicatif::{ProgressBar, ProgressStyle};
use kernmill::array::Archive;
use kernmill::prelude::*;
use kernmill::train::{Adam, cross_entropy};

const HIDDEN: usize = 128;
const BATCH: usize = 64;
const STEPS: u64 = 1200;

#[derive(Clone, Params)]
struct Layer {
    weights: Array<f32>,
    bias: Array<f32>,
}

impl Layer {
    fn new(device: &Device, inputs: usize, outputs: usize, key: RandomKey) -> Self {
        let weights = Array::normal(device, [inputs, outputs], key) * (2.0 / inputs as f32).sqrt();
        Self { weights, bias: Array::zeros(device, [outputs]) }
    }

    fn apply(&self, x: &Array<f32>) -> Array<f32> {
        x.matmul(&self.weights) + &self.bias
    }
}

fn logits([hidden, last]: &[Layer; 2], images: &Array<f32>) -> Array<f32> {
    last.apply(&hidden.apply(images).relu())
}

#[derive(Clone, Params)]
struct Digits {
    images: Array<f32>,
    labels: Array<u32>,
}

impl Digits {
    fn load(device: &Device, path: &str) -> Result<Self, Box<dyn Error>> {
        let mut file = Archive::open(path)?;
        let (images, labels) =
            (file.load_converting::<f32>(device, "images")?, file.load_converting(device, "labels")?);
        match *images.shape() {
            [count @ (5..), ..] if labels.shape() == [count] && !images.is_empty() => {
                Ok(Self { images: images.reshape([count, images.len() / count]) / images.max(), labels })
            }
            _ => Err(format!(
                "{path}: it needs five images or more, and a label for each: it has {images:?} and {labels:?}"
            )
            .into()),
        }
    }

    /// Digits of three pixels by five, anywhere on a noisy square.
    fn draw(device: &Device, count: usize, key: RandomKey) -> Self {
        const GLYPHS: [u32; 10] =
            [0o75557, 0o72232, 0o71747, 0o74747, 0o44755, 0o74717, 0o75717, 0o44447, 0o75757, 0o74757];
        let [which, place, noise] = key.split();
        let (labels, corners) = (
            Array::integers(device, [count, 1], 0..10, which),
            Array::integers(device, [count, 1], 0..4, place),
        );
        let ink = device_fn!(|label: u32, corner: i32, pixel: i32| {
            let (row, column) = (pixel / 8 - 1 - corner / 2, pixel % 8 - 2 - corner % 2);
            let is_inside = (0..5).contains(&row) && (0..3).contains(&column);
            if is_inside { (GLYPHS[label as usize] >> (3 * row + column) & 1) as f32 } else { 0.0 }
        });
        let clean = kernmill::array::map((&labels, &corners, &Array::arange(device, 0, 64, 1)), ink);
        Self {
            images: clean + 0.15 * Array::<f32>::normal(device, [count, 64], noise),
            labels: labels.flatten(),
        }
    }

    fn take(&self, rows: &Array<u32>) -> Self {
        Self { images: self.images.take(rows, 0), labels: self.labels.take(rows, 0) }
    }
}

#[derive(Params)]
struct State {
    network: [Layer; 2],
    adam: Adam,
    key: Array<RandomKey>,
    loss: Array<f32>,
}

/// One step on a random batch. The noise keeps the network from learning its examples by heart.
fn step((mut state, digits, rate): (State, Digits, Array<f32>)) -> kernmill::Result<State> {
    let (device, [key, rows, noise]) = (rate.device(), state.key.split_keys());
    let batch = digits.take(&Array::integers(device, [BATCH], 0..digits.labels.len() as u32, rows));
    let images = &batch.images + 0.1 * Array::<f32>::normal(device, batch.images.shape(), noise);
    let (loss, gradient) =
        value_and_grad(&state.network, |network| cross_entropy(&logits(network, &images), &batch.labels));
    state.adam.step(&mut state.network, &gradient, &rate)?;
    Ok(State { key, loss, ..state })
}

fn main() -> Result<(), Box<dyn Error>> {
    let (device, [first, second, data, key]) = (Device::best()?, RandomKey::new(0).split());
    let all = match std::env::args().nth(1) {
        Some(path) => Digits::load(&device, &path)?,
        None => Digits::draw(&device, 2000, data),
    };
    let rows = Array::arange(&device, 0, all.labels.len() as u32, 1);
    let (seen, unseen) =
        (all.take(&rows.extract(&(&rows % 5).not_equal(0))), all.take(&rows.slice(Step(.., 5))));

    let network =
        [Layer::new(&device, all.images.shape()[1], HIDDEN, first), Layer::new(&device, HIDDEN, 10, second)];
    let mut state =
        State { adam: Adam::new(&network), network, key: device.scalar(key), loss: device.scalar(0.0) };
    let progress =
        ProgressBar::new(STEPS).with_style(ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}")?);
    let step = compile(step);
    for done in 0..STEPS {
        state = step((state, seen.clone(), device.scalar(0.01 * (1.0 - done as f32 / STEPS as f32))))?;
        if (done + 1) % 50 == 0 {
            progress.set_message(format!("loss {:.4}", state.loss.item()?));
            progress.set_position(done + 1);
        }
    }
    progress.finish();

    let right = logits(&state.network, &unseen.images).argmax_axis(-1).equal(&unseen.labels).sum().item()?;
    let count = unseen.labels.len();
    println!(
        "on {device}, {right} of {count} unseen digits are right: {:.1}%",
        100.0 * f64::from(right) / count as f64
    );
    Ok(())
}
