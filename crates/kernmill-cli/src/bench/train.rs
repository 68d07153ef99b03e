//! A training step of a 784-512-512-10 network with Adam.

use indicatif::BinaryBytes;
use kernmill::prelude::*;
use kernmill::train::{Adam, cross_entropy};

use super::measure::{Row, growth_since, on_host, resident};
use super::{Bench, check};
use crate::Result;

const WIDTHS: [usize; 4] = [784, 512, 512, 10];

type Network = Vec<(Array<f32>, Array<f32>)>;

#[derive(Params)]
struct State {
    network: Network,
    adam: Adam,
    x: Array<f32>,
    labels: Array<u32>,
    rate: Array<f32>,
    /// It is that of the network before the last step.
    loss: Array<f32>,
}

impl State {
    fn new(device: &Device, batch: usize) -> Self {
        let key = |number: usize| RandomKey::new(number as u64);
        let layer = |(k, &[inputs, outputs]): (usize, &[usize; 2])| {
            let draw = |shape: &[usize], number| {
                (Array::<f32>::uniform(device, shape, key(number)) * 2.0 - 1.0) / (inputs as f32).sqrt()
            };
            (draw(&[inputs, outputs], 2 * k), draw(&[outputs], 2 * k + 1))
        };
        let network = Vec::from_iter(WIDTHS.array_windows().enumerate().map(layer));
        let x = Array::normal(device, [batch, WIDTHS[0]], key(8));
        let labels = Array::integers(device, [batch], 0..10, key(9));
        Self {
            adam: Adam::new(&network),
            network,
            x,
            labels,
            rate: device.scalar(1e-3),
            loss: device.scalar(0.0),
        }
    }

    fn step(mut self) -> kernmill::Result<Self> {
        let (loss, gradient) = value_and_grad(&self.network, |network| {
            let layer = |x: Array<f32>, (k, (weights, bias)): (usize, &(Array<f32>, Array<f32>))| {
                if k > 0 { x.relu() } else { x }.matmul(weights) + bias
            };
            cross_entropy(&network.iter().enumerate().fold(self.x.clone(), layer), &self.labels)
        });
        eval(&(loss.clone(), gradient.clone()))?;
        self.adam.step(&mut self.network, &gradient, &self.rate)?;
        Ok(Self { loss, ..self })
    }
}

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let batch = bench.size(256, 64);
    let [steps, more] = if bench.is_on_cpu() { [1, 1] } else { [200, 10_000] };
    let expected =
        (0..3).try_fold(State::new(&Device::open("cpu")?, batch), |state, _| state.step())?.loss.item()?;
    let row = |(name, is_compiled)| {
        // A device of its own has a peak of its own.
        let device = Device::open(bench.device.name())?;
        let compiled = compile(State::step);
        let step: &dyn Fn(_) -> _ = if is_compiled { &compiled } else { &State::step };
        let mut state = Some(State::new(&device, batch));
        let mut train = |steps: u32| {
            (0..steps).try_for_each(|_| state.take().map(step).transpose().map(|next| state = next))?;
            state.as_ref().map_or(Ok(f32::NAN), |state| state.loss.item())
        };
        check(name, &[train(3)?], &[expected], 1e-3)?;
        let row = Row::measure(
            name,
            batch,
            &mut || Ok(on_host(|| train(steps).map(drop))? / f64::from(steps)),
            None,
        )?;
        let before = device.statistics();
        let host = resident();
        let loss = train(more)?;
        let after = device.statistics();
        if loss.is_nan() || loss >= expected {
            return Err(format!("{name} has not learnt: its loss is {loss}").into());
        }
        let note = format!(
            "{} launches a step; peak {}; over {} more steps: {} device allocations, host growth {}",
            (after.launches() - before.launches()) / u64::from(more),
            BinaryBytes(after.peak_bytes() as u64),
            more,
            after.allocations() - before.allocations(),
            growth_since(host),
        );
        Ok(Row { note: Some(note), ..row })
    };
    [("train", false), ("train-compiled", true)].into_iter().map(row).collect()
}
