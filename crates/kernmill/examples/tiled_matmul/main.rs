//! `tiled_matmul [N]` multiplies two N by N matrices through 16x16 tiles in shared memory, and checks
//! the product against `f64`.

mod kernel;

use kernel::tiled_matmul;
use kernmill::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let n: usize =
        std::env::args().nth(1).map_or(Ok(1000), |n| n.parse()).map_err(|error| format!("N: {error}"))?;
    let device = Device::best()?;
    let mut c = device.zeros(n.saturating_mul(n))?;
    let mut rng = Rng::new(1, 0);
    let [a, b] = [(); 2].map(|()| (0..n * n).map(|_| rng.next_f32() - 0.5).collect::<Vec<_>>());
    let (left, right, grid) = (device.upload(&a)?, device.upload(&b)?, Grid::covering([n, n]));
    tiled_matmul(n, &left, &right, &mut c).compile(grid)?;
    let time = device.time(|| tiled_matmul(n, &left, &right, &mut c).launch(grid))?;

    let product = c.read()?;
    let error = |at: usize| {
        let exact: f64 = (0..n).map(|k| f64::from(a[at / n * n + k]) * f64::from(b[k * n + at % n])).sum();
        (exact - f64::from(product[at])).abs()
    };
    let worst = (0..n * n).rev().step_by(n / 2 + 1).map(error).fold(0.0, f64::max);
    let rate = 2e-9 * (n as f64).powi(3) / time.as_secs_f64().max(1e-9);
    println!("{n} by {n} in {time:.2?}, {rate:.1} GFLOP/s, worst sampled error {worst:.1e}, on {device}");
    if worst < 1e-3 { Ok(()) } else { Err("the product is wrong".into()) }
}
