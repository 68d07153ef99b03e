//! A wide sweep of array operations over seeded shapes, each beside a peer whose result it must match.
//!
//! `operations` has the table, and `inputs` draws the shapes and the elements. The peer of `cuda` and `cpu` is eager `pytorch`. That
//! of `wgpu` is our own `cuda`. Without those, the `cpu` device stands in.

mod inputs;
mod operations;
mod pytorch;

use std::time::Duration;

use inputs::{Inputs, Problem};
use kernmill::prelude::*;
use operations::{Compared, Operation, Outcome};
use pytorch::PyTorch;

use super::Bench;
use super::measure::{Row, on_device};
use crate::Result;

/// There are hundreds of rows, so each turn is short.
const TURN: Duration = Duration::from_millis(4);
/// How many problems each operation gets in each type.
const DRAWS: usize = 2;

enum Peer {
    PyTorch(PyTorch),
    Ours(Device),
}

impl Peer {
    fn of(device: &Device) -> Result<Self> {
        let backend = device.name().split(':').next().unwrap_or_default();
        Ok(match backend {
            "cuda" | "cpu" if let Some(pytorch) = PyTorch::start(backend) => Self::PyTorch(pytorch),
            "wgpu" if let Ok(cuda) = Device::open("cuda") => Self::Ours(cuda),
            _ => Self::Ours(Device::open("cpu")?),
        })
    }
}

/// The rows, with the worst first, and then their median.
pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let mut peer = Peer::of(&bench.device)?;
    let mut rows = Vec::from_iter(
        sweep::<f32>(bench, &mut peer, 0)?.into_iter().chain(sweep::<bf16>(bench, &mut peer, DRAWS)?),
    );
    rows.sort_by(|a, b| a.speed_up().total_cmp(&b.speed_up()));
    let median = rows.get(rows.len() / 2).ok_or("no operation has that in its name")?;
    let baseline = median.baseline.as_ref().map(|peer| (peer.name, peer.time.median_seconds));
    rows.push(Row { size: rows.len(), ..Row::once("sweep-median", median.time.median_seconds, baseline) });
    Ok(rows)
}

fn sweep<T: Float>(bench: &Bench, peer: &mut Peer, first_draw: usize) -> Result<Vec<Row>> {
    let mut rows = vec![];
    for (number, operation) in operations::all::<T>().iter().enumerate() {
        let is_chosen = bench.wants(operation.name);
        for draw in (first_draw..first_draw + DRAWS).filter(|_| is_chosen) {
            let mut rng = Rng::new(bench.seed, (2 * DRAWS * number + draw) as u64);
            let kind = bench.seed as usize + 2 * DRAWS * number + draw;
            let problem =
                (operation.problem)(&mut inputs::Shapes::new(bench.len(1 << 24, 1 << 18), kind, &mut rng));
            let element = std::any::type_name::<T>().rsplit(':').next().unwrap_or_default();
            let row = measure(bench, peer, operation, &problem).unwrap_or_else(|error| Row {
                note: Some(format!("FAILED: {error}: ")),
                is_wrong: true,
                ..Row::once(operation.name, 0.0, None)
            });
            let note = format!("{}{element}: {problem}", row.note.as_deref().unwrap_or_default());
            rows.push(Row { note: Some(note), ..row });
        }
    }
    Ok(rows)
}

fn measure<T: Float>(
    bench: &Bench,
    peer: &mut Peer,
    operation: &Operation<T>,
    problem: &Problem,
) -> Result<Row> {
    let time =
        |inputs: &Inputs<T>| on_device(inputs.x.device(), || (operation.ours)(&inputs.viewed()).evaluate());
    let inputs = Inputs::new(&bench.device, problem)?;
    let outcome = (operation.ours)(&inputs.viewed()).outcome()?;
    let row =
        |peer| Row::in_turns_of(TURN, operation.name, inputs.x.len(), &mut || time(&inputs), Some(peer));
    let (expected, row) = match peer {
        Peer::PyTorch(pytorch) => {
            (pytorch.prepare::<T>(operation.pytorch, problem)?, row(("PyTorch", &mut || pytorch.time()))?)
        }
        Peer::Ours(device) => {
            let own = Inputs::new(device, problem)?;
            let peer = if device.name().starts_with("cuda") { "cuda" } else { "cpu" };
            ((operation.ours)(&own.viewed()).outcome()?, row((peer, &mut || time(&own)))?)
        }
    };
    let tolerance = if size_of::<T>() == 2 { 3e-2 } else { 2e-3 };
    let is_wrong = !agree(&outcome, &expected, operation.compared, tolerance);
    Ok(Row { note: is_wrong.then(|| "WRONG: ".into()), is_wrong, ..row })
}

fn agree(actual: &Outcome, expected: &Outcome, compared: Compared, tolerance: f64) -> bool {
    let norm = |samples: &[f64]| samples.iter().map(|x| x * x).sum::<f64>().sqrt();
    let errors = Vec::from_iter(actual.samples.iter().zip(&expected.samples).map(|(a, b)| a - b));
    let (error, tolerance) = match compared {
        Compared::Elements => (norm(&errors), tolerance),
        // Random numbers agree only in their sizes, and the better the more there are.
        Compared::Norm => {
            ((norm(&actual.samples) - norm(&expected.samples)).abs(), 6.0 / (errors.len() as f64).sqrt())
        }
    };
    actual.len == expected.len && error <= tolerance * norm(&expected.samples)
}
