//! `mpirun -n 4 data_parallel` teaches a small network which quarter of a twisted plane a point is in. Each rank takes a share
//! of every batch, and all step by the mean of their gradients.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill::train::{Adam, cross_entropy};
use kernmill_mpi::{Group, Reduction};

/// Any count of ranks up to 6 divides it, and so does 8.
const BATCH: usize = 240;
const HIDDEN: usize = 32;

/// Two layers.
#[derive(Clone, Params)]
pub struct Network {
    /// Those of each layer.
    pub weights: [Array<f32>; 2],
    biases: [Array<f32>; 2],
}

impl Network {
    fn new(device: &Device, key: RandomKey) -> Self {
        let [first, second] = key.split();
        Self {
            weights: [
                Array::normal(device, [2, HIDDEN], first),
                0.2 * Array::<f32>::normal(device, [HIDDEN, 4], second),
            ],
            biases: [HIDDEN, 4].map(|len| Array::zeros(device, [len])),
        }
    }

    fn logits(&self, points: &Array<f32>) -> Array<f32> {
        (points.matmul(&self.weights[0]) + &self.biases[0]).tanh().matmul(&self.weights[1]) + &self.biases[1]
    }
}

fn labels(points: &Array<f32>) -> Array<u32> {
    let quarter = device_fn!(|x: f32, y: f32| (x + 0.3 * y * y > 0.3) as u32 + 2 * (y > 0.5 * x) as u32);
    kernmill::array::map((&points.slice((.., 0..1)), &points.slice((.., 1..2))), quarter).flatten()
}

/// The network after `steps`, and its last loss.
pub fn train(group: &Group, steps: u64) -> Result<(Network, f32)> {
    let (device, rank, share) = (group.device()?, group.rank(), BATCH / group.size());
    if !BATCH.is_multiple_of(group.size()) {
        return Err(kernmill::Error::other(format!(
            "a batch of {BATCH} cannot be shared evenly by {} ranks",
            group.size()
        )));
    }
    let mut network = group.broadcast(&Network::new(&device, RandomKey::new(rank as u64)), 0)?;
    let (mut adam, mut loss) = (Adam::new(&network), device.scalar(0.0));
    for step in 0..steps {
        let batch = Array::<f32>::normal(&device, [BATCH, 2], RandomKey::new(1000 + step));
        let points = batch.slice(rank * share..(rank + 1) * share);
        let own =
            value_and_grad(&network, |network| cross_entropy(&network.logits(&points), &labels(&points)));
        let gradient;
        (loss, gradient) = group.all_reduce(&own, Reduction::Mean)?;
        adam.step(&mut network, &gradient, 0.02)?;
    }
    Ok((network, loss.item()?))
}

fn main() -> Result<()> {
    let group = Group::world()?;
    let (network, loss) = train(&group, 300)?;
    if group.rank() == 0 {
        let points = Array::normal(&group.device()?, [1000, 2], RandomKey::new(7));
        let right = network.logits(&points).argmax_axis(-1).equal(labels(&points)).sum().item()?;
        println!(
            "{} ranks on {}: the loss is {loss:.4}, and {right} of 1000 new points are right",
            group.size(),
            points.device()
        );
    }
    Ok(())
}
