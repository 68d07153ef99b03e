//! Compares a random kernel's reverse mode with its forward mode, and both with central differences.
//!
//! For a tangent `t` of the inputs and a seed `s` of the outputs, `s · (J t)` must equal `(Jᵀ s) · t`. That is the *dot-product identity*.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;
use kernmill::{Result, jvp, vjp};
use kernmill_testkit::{Random, devices, open, say};

/// The lengths of the kernel's `w` and `total`.
const WEIGHTS: usize = 7;
const TOTALS: usize = 5;
const IDENTITY_TOLERANCE: f64 = 1e-9;
const DIFFERENCE_TOLERANCE: f64 = 1e-5;

/// What a generated kernel is launched on.
pub struct DerivedArguments<'a> {
    /// An input with an element for each thread.
    pub x: &'a Slice<f64>,
    /// A short input.
    pub w: &'a Slice<f64>,
    /// Indices into `x`.
    pub next: &'a Slice<u32>,
    /// An element for each thread, which it updates in place.
    pub state: &'a mut Slice<f64>,
    /// What it adds to atomically.
    pub total: &'a mut Slice<f64>,
}

/// One generated kernel.
pub struct DerivedCase {
    /// What it was generated from.
    pub seed: u64,
    /// Its text.
    pub source: &'static str,
    /// Whether it runs in whole workgroups of 32.
    pub cooperates: bool,
    /// Launches it.
    pub launch: fn(DerivedArguments, Grid) -> Result<()>,
}

/// It keeps any value within a half of zero.
#[device]
pub fn squashed(x: f64) -> f64 {
    x / (1.0 + x * x)
}

/// An enum with a float in it.
#[device]
pub fn if_positive(x: f64) -> Option<f64> {
    if x > 0.0 { Some(x) } else { None }
}

/// A real call, with two results.
#[device]
#[inline(never)]
pub fn turned(x: f64, y: f64) -> (f64, f64) {
    (0.6 * x - 0.8 * y, 0.8 * x + 0.6 * y)
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Agrees,
    /// The identity holds, but a branch flips too near the inputs for differences to say anything.
    HasKink,
    Differs,
}

/// Compares `cases` on every device or the one that `KERNMILL_DEVICE` names, prints each mismatch and a summary, and says whether all agreed.
pub fn run_derivatives(cases: &[DerivedCase]) -> bool {
    let mut agreed = true;
    let chosen = match std::env::var("KERNMILL_DEVICE") {
        Ok(name) => vec![Device::open(&name).expect("`KERNMILL_DEVICE` names a device")],
        Err(_) => devices().into_iter().chain(open("check")).collect(),
    };
    for device in chosen {
        if ![Feature::F64, Feature::Atomic64, Feature::Subgroups]
            .into_iter()
            .all(|feature| device.supports(feature))
        {
            say(format_args!(
                "{device}: the derivatives are skipped for want of `f64`, its atomics or subgroups"
            ));
            continue;
        }
        let remaining = Mutex::new(cases.iter());
        let next = || remaining.lock().expect("taking a case cannot panic").next();
        let work = || {
            let own = Device::open(device.name()).expect("it opened before");
            Vec::from_iter(std::iter::from_fn(next).map(|case| judge(&own, case)))
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
            workers.into_iter().flat_map(|worker| worker.join().expect("a worker panicked")).collect()
        });
        let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count();
        let [kinks, failed] = [Outcome::HasKink, Outcome::Differs].map(count);
        say(format_args!(
            "{device}: {} kernels' derivatives agree, {kinks} of them too near a kink for differences, and {failed} differ",
            cases.len() - failed
        ));
        agreed &= failed == 0;
    }
    agreed
}

fn judge(device: &Device, case: &DerivedCase) -> Outcome {
    let problem = match panic::catch_unwind(AssertUnwindSafe(|| compare(device, case))) {
        Ok(Ok(Ok(outcome))) => return outcome,
        Ok(Ok(Err(mismatch))) => mismatch,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the compiler panicked".into(),
    };
    say(format_args!("MISMATCH on {}, seed {}: {problem}\n{}", device.name(), case.seed, case.source));
    Outcome::Differs
}

type Pair = (Array<f64>, Array<f64>);

/// The kernel runs twice, the second time on what the first has left, so that gradients pass through a scratch buffer too.
fn apply(case: &DerivedCase, (x, w): &Pair, next: &Array<u32>) -> Pair {
    let DerivedCase { launch, cooperates, .. } = *case;
    let threads = x.len();
    let grid = if cooperates { Grid::covering(threads) } else { threads.into() };
    Custom::new("random", (x, w, next), (Output::new([threads]), Output::new([TOTALS]))).compute(
        move |(x, w, next), (state, total)| {
            let mut scratch = x.to_buffer(x.device())?;
            launch(DerivedArguments { x, w, next, state: &mut scratch, total }, grid)?;
            state.copy_from(x)?;
            launch(DerivedArguments { x: &scratch, w, next, state, total }, grid)
        },
    )
}

/// The sum of the products, and that of their magnitudes.
fn dot(first: &Pair, second: &Pair) -> Result<[f64; 2]> {
    let flat = |(a, b): &Pair| Ok::<_, kernmill::Error>([a.to_vec()?, b.to_vec()?].concat());
    let products = flat(first)?.into_iter().zip(flat(second)?).map(|(a, b)| a * b);
    Ok(products.fold([0.0; 2], |[sum, size], product| [sum + product, size + product.abs()]))
}

fn compare(device: &Device, case: &DerivedCase) -> Result<Result<Outcome, String>> {
    let threads = if case.cooperates { 64 } else { 45 };
    let mut random = Random(case.seed);
    let next = Vec::from_iter((0..threads).map(|_| random.below(threads) as u32));
    let next = device.array(&next, [threads]);
    let mut pair = |short: usize| {
        let mut floats =
            |len| Vec::from_iter((0..len).map(|_| (random.bits() >> 11) as f64 / (1u64 << 52) as f64 - 1.0));
        (device.array(&floats(threads), [threads]), device.array(&floats(short), [short]))
    };
    let [inputs, tangent, seed] = [WEIGHTS, WEIGHTS, TOTALS].map(&mut pair);

    let (_, gradient) = vjp(&inputs, &seed, |inputs| apply(case, inputs, &next));
    let (_, change) = jvp(&inputs, &tangent, |inputs| apply(case, inputs, &next));
    let [[reverse, size], [forward, _]] = [dot(&gradient, &tangent)?, dot(&change, &seed)?];
    let is_close =
        |first: f64, second: f64, tolerance: f64| (first - second).abs() <= tolerance * (1.0 + size);
    if !is_close(reverse, forward, IDENTITY_TOLERANCE) {
        return Ok(Err(format!("reverse mode gives {reverse}, and forward mode {forward}")));
    }
    let loss_at = |step: f64| {
        let moved = (&inputs.0 + &tangent.0 * step, &inputs.1 + &tangent.1 * step);
        dot(&apply(case, &moved, &next), &seed).map(|[loss, _]| loss)
    };
    let difference = |step: f64| Ok::<_, kernmill::Error>((loss_at(step)? - loss_at(-step)?) / (2.0 * step));
    let [coarse, fine] = [difference(1e-6)?, difference(1e-8)?];
    Ok(if is_close(reverse, coarse, DIFFERENCE_TOLERANCE) || is_close(reverse, fine, DIFFERENCE_TOLERANCE) {
        Ok(Outcome::Agrees)
    } else if !is_close(coarse, fine, DIFFERENCE_TOLERANCE) {
        Ok(Outcome::HasKink)
    } else {
        Err(format!("both modes give {reverse}, and central differences {fine}"))
    })
}
