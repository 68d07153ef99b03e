//! `attention [TOKENS [HEADS]]` times attention that is written with tiles, and checks some rows against `f64`.

mod kernel;

use std::error::Error;

use kernel::attention;
use kernmill::prelude::*;
use kernmill::tile::TilePath;

const SIZE: usize = 128;
const RUNS: u32 = 10;

fn argument(number: usize, name: &str, default: usize) -> Result<usize, String> {
    std::env::args()
        .nth(number)
        .map_or(Ok(default), |text| text.parse())
        .map_err(|error| format!("{name}: {error}"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let tokens = argument(1, "TOKENS", 1000)?;
    let heads = argument(2, "HEADS", 4)?;
    let device = Device::best()?;
    let shape = [heads, tokens, SIZE];
    let random =
        |seed| Array::<f32>::normal(&device, shape, RandomKey::new(seed)).cast::<bf16>().into_buffer();
    let (q, k, v) = (random(1)?, random(2)?, random(3)?);
    let mut out = device.zeros(q.len())?;

    let path = TilePath::best(&device);
    let grid =
        |rows: usize| Grid::workgroups([tokens.div_ceil(rows), heads]).of_size([path.threads(rows), 1]);
    let mut launch = |_| {
        let [q, k, v] = [&q, &k, &v].map(|input| input.tensor(shape));
        let out = out.tensor_mut(shape);
        match path {
            TilePath::Hopper => attention::<192, 128, SIZE>(q, k, v, out).launch(grid(192)),
            TilePath::Mma => attention::<64, 64, SIZE>(q, k, v, out).launch(grid(64)),
            _ => attention::<64, 16, SIZE>(q, k, v, out).launch(grid(64)),
        }
    };
    (0..RUNS).try_for_each(&mut launch)?;
    let time = device.time(|| (0..RUNS).try_for_each(launch))? / RUNS;

    let last_head = |x: &Slice<bf16>| -> kernmill::Result<Vec<f64>> {
        Ok(x.slice(x.len().saturating_sub(tokens * SIZE)..).read()?.into_iter().map(f64::from).collect())
    };
    let worst = worst_error(&last_head(&q)?, &last_head(&k)?, &last_head(&v)?, &last_head(&out)?);
    let rate = 4e-9 * (q.len() * tokens) as f64 / time.as_secs_f64().max(1e-9);
    println!(
        "{tokens} tokens in {time:.2?}, {rate:.1} GFLOP/s, worst sampled error {worst:.1e}, on {device}"
    );
    if worst < 2e-2 { Ok(()) } else { Err("the result is wrong".into()) }
}

/// Over a few rows of one head.
fn worst_error(q: &[f64], k: &[f64], v: &[f64], out: &[f64]) -> f64 {
    let mut errors = vec![];
    for (query, found) in q.chunks(SIZE).zip(out.chunks(SIZE)).rev().step_by(q.len() / SIZE / 7 + 1) {
        let score =
            |key: &[f64]| key.iter().zip(query).map(|(k, q)| k * q).sum::<f64>() / (SIZE as f64).sqrt();
        let weights = Vec::from_iter(k.chunks(SIZE).map(|key| score(key).exp()));
        let total: f64 = weights.iter().sum();
        for (column, found) in found.iter().enumerate() {
            let exact: f64 =
                v.chunks(SIZE).zip(&weights).map(|(value, weight)| value[column] * weight / total).sum();
            errors.push((exact - found).abs());
        }
    }
    errors.into_iter().max_by(f64::total_cmp).unwrap_or(0.0)
}
