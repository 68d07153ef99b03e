//! `monte_carlo` prices a European call option by simulation in `f64`, with a random stream for each
//! thread, and compares the result with Black and Scholes's closed form.

use kernmill::prelude::*;

const THREADS: usize = 1 << 14;
const PATHS_PER_THREAD: u32 = 256;

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct CallOption {
    spot: f64,
    strike: f64,
    rate: f64,
    volatility: f64,
    years: f64,
}

#[device]
impl CallOption {
    /// What the option pays, in today's money, if the market moves by `shock` standard deviations.
    fn payoff(&self, shock: f64) -> f64 {
        let drift = (self.rate - self.volatility * self.volatility / 2.0) * self.years;
        let price = self.spot * (drift + self.volatility * self.years.sqrt() * shock).exp();
        (price - self.strike).max(0.0) * (-self.rate * self.years).exp()
    }
}

impl CallOption {
    fn closed_form(&self) -> f64 {
        let normal = |x: f64| (1.0 + Float::erf(x / std::f64::consts::SQRT_2)) / 2.0;
        let spread = self.volatility * self.years.sqrt();
        let d = ((self.spot / self.strike).ln() + self.rate * self.years) / spread + spread / 2.0;
        self.spot * normal(d) - self.strike * (-self.rate * self.years).exp() * normal(d - spread)
    }
}

/// Each thread leaves the sum of its payoffs, and of their squares.
#[kernel]
fn simulate(call: CallOption, seed: u64, sums: &mut [[f64; 2]]) {
    let i = thread::index();
    let mut rng = Rng::new(seed, i as u64);
    let payoffs = (0..PATHS_PER_THREAD).map(|_| call.payoff(rng.normal_f64()));
    sums[i] = payoffs.fold([0.0; 2], |[sum, squares], payoff| [sum + payoff, squares + payoff * payoff]);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let call = CallOption { spot: 100.0, strike: 105.0, rate: 0.03, volatility: 0.25, years: 1.5 };
    let device = Device::best_with(Feature::F64)?;
    let mut sums = device.zeros(THREADS)?;
    simulate(call, 2026, &mut sums).compile(THREADS)?;
    let time = device.time(|| simulate(call, 2026, &mut sums).launch_each())?;

    let (sums, paths) = (sums.read()?, THREADS as f64 * f64::from(PATHS_PER_THREAD));
    let [mean, square] = [0, 1].map(|k| sums.iter().map(|sums| sums[k]).sum::<f64>() / paths);
    let (error, exact) = (((square - mean * mean) / paths).sqrt(), call.closed_form());
    println!(
        "{paths} paths in {time:.2?} on {device}\nsimulated {mean:.4} ± {error:.4}, closed form {exact:.4}"
    );
    if (mean - exact).abs() < 4.0 * error {
        Ok(())
    } else {
        Err("they differ by more than four standard errors".into())
    }
}
