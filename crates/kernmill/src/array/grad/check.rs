//! Gradients against central differences. The sums are taken on the host, in `f64`.

use std::panic::Location;
use std::sync::Arc;

use kernmill_compiler::lang::types::{Scalar, Type};

use super::pull;
use crate::array::Params;
use crate::array::node::{Line, Node};
use crate::array::params::{Parts, name_among, replaced};
use crate::array::value::{Kind, Value};
use crate::ops::blame;
use crate::{Error, Result, Rng, bf16, f16};

/// So many of an array's floats are moved one at a time, before all are moved together.
const SINGLES: usize = 8;
/// A move that disagrees is made again at a quarter of its length, up to this many in all.
const TRIALS: usize = 5;

/// Waits, and compares the gradient of `function`, which may give any arrays, with central differences.
///
/// It moves several floats of each array of `params`, one at a time, and then all in a random direction. The error
/// names the first move on which the two differ by more than rounding explains: about 1e-5 in `f64`, and 1e-2 in
/// `f32`. `function` must be smooth near `params`. Rounding is judged by the size of the results, so one that is the
/// small difference of large terms may fail though it is right: check it elsewhere, or in `f64`. For the second order,
/// check a function that takes a gradient.
///
/// ```
/// # use kernmill::prelude::*;
/// let x = Device::best()?.array(&[0.5f32, 2.0], [2]);
/// kernmill::check_gradient(&x, |x| x.sin() * x)?;
/// assert!(kernmill::check_gradient(&x, |x| x.sin() * x.stop_gradient()).is_err());
/// # Ok::<(), kernmill::Error>(())
/// ```
#[cfg(not(target_family = "wasm"))]
#[track_caller]
pub fn check_gradient<P: Params, R: Params>(params: &P, function: impl Fn(&P) -> R) -> Result<()> {
    pollster::block_on(check_gradient_async(params, function))
}

/// As `check_gradient`.
#[track_caller]
pub fn check_gradient_async<P: Params, R: Params>(
    params: &P,
    function: impl Fn(&P) -> R,
) -> impl Future<Output = Result<()>> {
    let line = Location::caller();
    async move { check(params, &function, line).await }
}

/// An array on the host.
#[derive(Clone)]
struct Floats {
    node: Arc<Node>,
    bytes: Vec<u8>,
    /// The type and first byte of each float.
    places: Vec<(Kind, usize)>,
}

impl Floats {
    fn new(node: &Arc<Node>, bytes: Vec<u8>) -> Self {
        let mut places = vec![];
        for element in 0..node.len {
            node.ty.leaves(element * node.ty.size(), &mut |leaf, at| match *leaf {
                Type::Scalar(scalar) if scalar.is_float() => {
                    places.push((Kind { scalar, complex: false }, at))
                }
                _ => {}
            });
        }
        Self { node: node.clone(), bytes, places }
    }

    async fn read(params: &impl Params) -> Result<Vec<Self>> {
        let (parts, mut all) = (Parts::of(params), vec![]);
        parts.check().and_then(|()| crate::array::fuse::evaluate(&parts.nodes))?;
        for node in parts.nodes {
            all.push(Self::new(node, node.bytes()?.read_async().await?));
        }
        Ok(all)
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        let value = |&(kind, at): &(Kind, usize)| kind.values(&self.bytes[at..][..kind.size()]);
        self.places.iter().flat_map(value).map(|value| value.parts().0)
    }

    /// With each float changed, and rounded to its type.
    fn changed(&self, mut change: impl FnMut(usize, f64) -> f64) -> Self {
        let (mut own, mut bytes) = (self.clone(), vec![]);
        for (k, (&(kind, at), value)) in self.places.iter().zip(self.values()).enumerate() {
            kind.write(Value::Float(change(k, value), 0.0), &mut bytes);
            own.bytes[at..][..kind.size()].copy_from_slice(&std::mem::take(&mut bytes));
        }
        own
    }

    fn upload(&self) -> Arc<Node> {
        let Node { device, shape, ty, .. } = &*self.node;
        Node::given(device, shape.clone(), ty, device.upload(&self.bytes))
    }

    /// That of its coarsest float.
    fn epsilon(&self) -> f64 {
        let epsilon = |&(kind, _): &(Kind, usize)| match kind.scalar {
            Scalar::F16 => f16::EPSILON.into(),
            Scalar::Bf16 => bf16::EPSILON.into(),
            Scalar::F32 => f32::EPSILON.into(),
            _ => f64::EPSILON,
        };
        self.places.iter().map(epsilon).fold(f64::EPSILON, f64::max)
    }

    fn typical(&self) -> f64 {
        (self.values().map(|value| value * value).sum::<f64>() / self.places.len() as f64).sqrt()
    }
}

/// From a half to one, with either sign.
fn weight(rng: &mut Rng) -> f64 {
    let unit = rng.next_f64() - 0.5;
    unit + 0.5f64.copysign(unit)
}

/// What one move did to the weighted sum of the results.
#[derive(Clone, Copy)]
struct Trial {
    distance: f64,
    found: f64,
    foretold: f64,
    rounding: f64,
    allowed: f64,
}

impl Trial {
    fn error(self) -> f64 {
        (self.found - self.foretold).abs() / self.distance
    }
}

/// Whether the gradient is right, once these ever shorter moves can tell.
fn verdict(trials: &[Trial]) -> Option<bool> {
    let is_close = |own: Trial| (own.found - own.foretold).abs() <= own.allowed && own.foretold.is_finite();
    match *trials {
        [only] => is_close(only).then_some(true),
        // A curve's error falls with the square of the move, and a wrong gradient's stays.
        [.., a, b, c] if 8.0 * b.error() < a.error() && 8.0 * c.error() < b.error() => Some(true),
        [.., long, short] => {
            let has_fallen = 2.0 * short.error() < long.error() || long.found.is_nan();
            let change = short.found - long.found * (short.distance / long.distance);
            match short.distance > 0.0 && is_close(short) && has_fallen {
                true => Some(true),
                false => (change.abs() <= short.rounding || trials.len() == TRIALS).then_some(false),
            }
        }
        [] => None,
    }
}

/// The change in the weighted sum, and the size of the numbers whose rounding is in it.
fn difference([ahead, behind]: &[Vec<f64>; 2], weights: &[f64]) -> (f64, f64) {
    if ahead == behind {
        return (0.0, ahead.iter().filter(|own| own.is_finite()).fold(0.0, |most, own| own.abs().max(most)));
    }
    // While some move, those that do not bring no rounding with them.
    let moved = ahead.iter().zip(behind).zip(weights).filter(|((a, b), _)| a != b);
    moved.fold((0.0, 0.0), |(sum, size), ((a, b), weight)| {
        (sum + weight * (a - b), f64::hypot(size, weight * a))
    })
}

async fn check<P: Params, R: Params>(params: &P, function: &dyn Fn(&P) -> R, line: Line) -> Result<()> {
    let (mut rng, mut weights) = (Rng::new(0, 0), vec![]);
    let (_, slopes) = pull("check_gradient", line, params, function, |result| {
        let zeros = |node: &Arc<Node>| Floats::new(node, vec![0; node.len * node.ty.size()]);
        let zeros = Vec::from_iter(Parts::of(result).nodes.into_iter().map(zeros));
        let is_one = zeros.iter().map(|own| own.places.len()).sum::<usize>() == 1;
        weights
            .extend(zeros.iter().map(|own| own.changed(|_, _| if is_one { 1.0 } else { weight(&mut rng) })));
        Ok(replaced(result, weights.iter().map(Floats::upload)))
    });
    let (slopes, points) = (Floats::read(&slopes).await?, Floats::read(params).await?);
    let epsilon = points.iter().chain(&weights).map(Floats::epsilon).fold(0.0, f64::max);
    let weights = Vec::from_iter(weights.iter().flat_map(Floats::values));
    let attempt = async |number: usize, steps: &[f64]| {
        let (point, slope, mut results) = (&points[number], &slopes[number], [vec![], vec![]]);
        let [ahead, behind] = [1.0, -1.0].map(|sign| point.changed(|k, value| value + sign * steps[k]));
        for (moved, values) in [&ahead, &behind].into_iter().zip(&mut results) {
            let node =
                |(k, own): (usize, &Floats)| if k == number { moved.upload() } else { own.node.clone() };
            let result = function(&replaced(params, points.iter().enumerate().map(node)));
            values.extend(Floats::read(&result).await?.iter().flat_map(Floats::values));
        }
        let (found, size) = difference(&results, &weights);
        let moves = Vec::from_iter(ahead.values().zip(behind.values()).map(|(ahead, behind)| ahead - behind));
        let foretold: f64 = slope.values().zip(&moves).map(|(slope, step)| slope * step).sum();
        let (distance, rounding) =
            (moves.iter().fold(0.0, |sum, &step| f64::hypot(sum, step)), 16.0 * epsilon * size);
        let allowed = 2.0 * epsilon.cbrt() * foretold.abs().max(slope.typical() * distance) + rounding;
        Ok::<_, Error>(Trial { distance, found, foretold, rounding, allowed })
    };
    for (number, point) in points.iter().enumerate() {
        let (len, scale) =
            (point.places.len(), Some(point.typical()).filter(|&own| own > 0.0).unwrap_or(1.0));
        let singles = (0..len.min(SINGLES)).map(|k| Some(k * (len - 1) / (len.min(SINGLES) - 1).max(1)));
        for single in singles.chain((len > 1).then_some(None)) {
            let step = |(k, value): (usize, f64)| match single {
                None => weight(&mut rng) * epsilon.cbrt() * scale.max(value.abs()),
                Some(only) => f64::from(only == k) * epsilon.cbrt() * scale.max(value.abs()),
            };
            let (mut steps, mut trials) = (Vec::from_iter(point.values().enumerate().map(step)), vec![]);
            let is_right = loop {
                trials.push(attempt(number, &steps).await?);
                match verdict(&trials) {
                    Some(is_right) => break is_right,
                    None => steps.iter_mut().for_each(|step| *step /= 4.0),
                }
            };
            if is_right {
                continue;
            }
            // The very last was only to see that the one before it had settled.
            let Trial { distance, found, foretold, .. } = trials[trials.len() - 2];
            let along = single.map_or("a random direction".into(), |k| format!("float {k}"));
            let of = if weights.len() > 1 { " of a randomly weighted sum of the results" } else { "" };
            let message = format!(
                "along {along} of {}, the gradient{of} is {:e}, but differences give {:e}",
                name_among(params, number),
                foretold / distance,
                found / distance
            );
            return Err(blame("check_gradient", line, Error::invalid(message)));
        }
    }
    Ok(())
}
