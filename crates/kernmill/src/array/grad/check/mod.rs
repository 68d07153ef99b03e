//! Gradients against central differences. The sums are taken on the host, in `f64`.

mod floats;
mod trial;

use std::panic::Location;
use std::sync::Arc;

use floats::Floats;
use trial::Trial;

use super::pull;
use crate::array::build::params::{Parts, name_among, replaced};
use crate::array::graph::node::Node;
use crate::support::caller::{Line, blame};
use crate::{Error, Params, Result, Rng};

/// So many of an array's floats are moved one at a time, before all are moved together.
const SINGLES: usize = 8;
/// A move that is lost in rounding is made again at four times its length, up to this many times.
const MOST_LENGTHENINGS: usize = 6;
const ROUNDING_ADVICE: &str = "take any large constant out of the results, or check in `f64`";

/// Waits, and compares the gradient of `function`, which may give any arrays, with central differences.
///
/// It moves several floats of each array of `params`, one at a time, and then all in a random direction. The
/// error names the first move on which the two differ by more than rounding explains: about 1e-5 in `f64`,
/// and 1e-2 in `f32`. `function` must be smooth near `params`. For the second order, check a function that
/// takes a gradient.
///
/// Rounding is judged by the size of the results. Where they are large beside their changes, the moves are
/// lengthened until rounding is under a quarter of the change, and if no move gets that far it is an error. A
/// result that is the small difference of large terms may fail though it is right: check it elsewhere, or in
/// `f64`.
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
    async move {
        let arrays = nodes_of(params)?;
        let function = |arrays: &NodeList| nodes_of(&function(&replaced(params, arrays.iter().cloned())));
        let name = |array| name_among(params, array);
        GradientChecker::new(&arrays, &function, &name, line).await?.check().await
    }
}

/// The arrays of any [`Params`]. The checker works on these, so that it is built once and not for each type
/// of them.
type NodeList = Vec<Arc<Node>>;

fn nodes_of(params: &impl Params) -> Result<NodeList> {
    let parts = Parts::of(params);
    parts.check().map(|()| parts.nodes.into_iter().cloned().collect())
}

/// From a half to one, with either sign.
fn random_weight(rng: &mut Rng) -> f64 {
    let unit = rng.next_f64() - 0.5;
    unit + 0.5f64.copysign(unit)
}

/// A function, and the gradient of a randomly weighted sum of its results.
struct GradientChecker<'a> {
    function: &'a dyn Fn(&NodeList) -> Result<NodeList>,
    /// How a message speaks of each of the parameters' arrays.
    name: &'a dyn Fn(usize) -> String,
    line: Line,
    points: Vec<Floats>,
    gradients: Vec<Floats>,
    /// One for each float of the results.
    weights: Vec<f64>,
    /// That of the coarsest float among the parameters and the results.
    epsilon: f64,
    rng: Rng,
}

/// A move of one of the parameters' arrays.
struct Move {
    array: usize,
    /// The one float that moves. Without it they all do.
    single: Option<usize>,
    /// How far each float goes, both ways.
    steps: Vec<f64>,
}

impl Move {
    fn scale(&mut self, factor: f64) {
        self.steps.iter_mut().for_each(|step| *step *= factor);
    }
}

impl<'a> GradientChecker<'a> {
    async fn new(
        params: &NodeList,
        function: &'a dyn Fn(&NodeList) -> Result<NodeList>,
        name: &'a dyn Fn(usize) -> String,
        line: Line,
    ) -> Result<Self> {
        let mut rng = Rng::new(0, 0);
        let mut weights = vec![];
        let (_, gradients) = pull("check_gradient", line, params, name, function, |result| {
            let zeros = |node: &Arc<Node>| Floats::new(node, vec![0; node.len * node.ty.size()]);
            let zeros = Vec::from_iter(Parts::of(result).nodes.into_iter().map(zeros));
            let is_one = zeros.iter().map(Floats::len).sum::<usize>() == 1;
            let mut weight = |_, _| if is_one { 1.0 } else { random_weight(&mut rng) };
            weights.extend(zeros.iter().map(|array| array.changed(&mut weight)));
            Ok(weights.iter().map(Floats::upload).collect())
        });
        let gradients = Floats::read(&gradients).await?;
        let points = Floats::read(params).await?;
        let epsilon = points.iter().chain(&weights).map(Floats::epsilon).fold(0.0, f64::max);
        let weights = weights.iter().flat_map(Floats::values).collect();
        Ok(Self { function, name, line, points, gradients, weights, epsilon, rng })
    }

    async fn check(mut self) -> Result<()> {
        let mut has_moved = false;
        let mut has_told = false;
        for array in 0..self.points.len() {
            let len = self.points[array].len();
            let count = len.min(SINGLES);
            let singles = (0..count).map(|k| Some(k * (len - 1) / (count - 1).max(1)));
            let mut last = None;
            for single in singles.chain((len > 1).then_some(None)) {
                let mut along = self.first_move(array, single);
                let trial = self.shorten_until_agreed(&mut along).await?;
                last = Some((along, trial));
            }
            if let Some((along, trial)) = last {
                has_moved = true;
                has_told |= if self.gradients[array].values().all(|derivative| derivative == 0.0) {
                    self.confirm_flat(along, trial).await?
                } else {
                    self.lengthen_past_rounding(along, trial).await?
                };
            }
        }
        // One array may have no effect, as a bias has none before a softmax. If none has any, nothing was
        // checked.
        if has_moved && !has_told {
            return Err(self.error(format!(
                "the results change by no more than their rounding, so differences cannot tell whether the \
                 gradient is right: {ROUNDING_ADVICE}"
            )));
        }
        Ok(())
    }

    /// Its length balances curvature against rounding, for a function of ordinary size.
    fn first_move(&mut self, array: usize, single: Option<usize>) -> Move {
        let point = &self.points[array];
        let typical = Some(point.typical()).filter(|&typical| typical > 0.0).unwrap_or(1.0);
        let step = |(k, value): (usize, f64)| {
            let weight = single.map_or_else(|| random_weight(&mut self.rng), |only| f64::from(only == k));
            weight * self.epsilon.cbrt() * typical.max(value.abs())
        };
        Move { array, single, steps: point.values().enumerate().map(step).collect() }
    }

    /// Gives the trial that agreed.
    async fn shorten_until_agreed(&self, along: &mut Move) -> Result<Trial> {
        let mut trials = vec![];
        loop {
            let trial = self.attempt(along).await?;
            trials.push(trial);
            match trial::is_right(&trials) {
                Some(true) => return Ok(trial),
                Some(false) => {
                    // The very last was only to see that the one before it had settled.
                    let trial = trials[trials.len() - 2];
                    return Err(self.error(format!(
                        "{}. If the function has a kink within {:e} of the parameters, as `relu` has at \
                         zero, check elsewhere or in `f64`",
                        self.disagreement(along, trial),
                        trial.distance as f32
                    )));
                }
                None => along.scale(0.25),
            }
        }
    }

    /// Whether a move could be found that says something of the gradient.
    async fn lengthen_past_rounding(&self, mut along: Move, mut trial: Trial) -> Result<bool> {
        for _ in 0..MOST_LENGTHENINGS {
            if !trial.is_lost_in_rounding() {
                break;
            }
            along.scale(4.0);
            trial = self.attempt(&along).await?;
            if !trial.found.is_finite() {
                return Ok(false);
            }
            if !trial.is_lost_in_rounding() && !trial.agrees() {
                return Err(self.disagreement_over_long_move(&along, trial));
            }
        }
        Ok(!trial.is_lost_in_rounding())
    }

    /// Whether the results stay as they are, for an array whose gradient is zero.
    ///
    /// A derivative that the gradient has lost shows as a change that grows in step with the move. Any other
    /// grows much faster: all at once at a step or a kink, and with the cube of the move on a curve.
    async fn confirm_flat(&self, mut along: Move, mut shorter: Trial) -> Result<bool> {
        let mut has_changed = false;
        for _ in 0..MOST_LENGTHENINGS {
            has_changed |= shorter.found != 0.0;
            along.scale(4.0);
            let trial = self.attempt(&along).await?;
            if !trial.found.is_finite() {
                break;
            }
            if !trial.agrees() {
                let is_in_step = trial.found.abs() < 16.0 * shorter.found.abs();
                return if is_in_step {
                    Err(self.disagreement_over_long_move(&along, trial))
                } else {
                    Ok(true)
                };
            }
            shorter = trial;
        }
        Ok(!has_changed)
    }

    async fn attempt(&self, along: &Move) -> Result<Trial> {
        let point = &self.points[along.array];
        let gradient = &self.gradients[along.array];
        let ahead = point.changed(&mut |k, value| value + along.steps[k]);
        let behind = point.changed(&mut |k, value| value - along.steps[k]);
        let (found, size) = trial::difference(
            &self.results_with(along.array, &ahead).await?,
            &self.results_with(along.array, &behind).await?,
            &self.weights,
        );

        // Rounding has changed the steps that were asked for.
        let steps = Vec::from_iter(ahead.values().zip(behind.values()).map(|(ahead, behind)| ahead - behind));
        let distance = steps.iter().fold(0.0, |sum, &step| f64::hypot(sum, step));
        let predicted: f64 = gradient.values().zip(&steps).map(|(derivative, step)| derivative * step).sum();
        let expected = predicted.abs().max(gradient.typical() * distance);
        let rounding = 16.0 * self.epsilon * size;
        Ok(Trial {
            distance,
            found,
            predicted,
            scale: expected,
            rounding,
            allowed: 2.0 * self.epsilon.cbrt() * expected + rounding,
        })
    }

    /// Every float of the results, with `moved` in place of one array.
    async fn results_with(&self, array: usize, moved: &Floats) -> Result<Vec<f64>> {
        let node =
            |(k, point): (usize, &Floats)| if k == array { moved.upload() } else { point.node.clone() };
        let results = (self.function)(&self.points.iter().enumerate().map(node).collect())?;
        Ok(Floats::read(&results).await?.iter().flat_map(Floats::values).collect())
    }

    fn disagreement(&self, along: &Move, Trial { distance, found, predicted, .. }: Trial) -> String {
        let direction = along.single.map_or("a random direction".into(), |k| format!("float {k}"));
        let of = if self.weights.len() > 1 { " of a randomly weighted sum of the results" } else { "" };
        format!(
            "along {direction} of {}, the gradient{of} is {:e}, but differences give {:e}",
            (self.name)(along.array),
            predicted / distance,
            found / distance
        )
    }

    fn disagreement_over_long_move(&self, along: &Move, trial: Trial) -> Error {
        self.error(format!(
            "{}. Shorter moves are lost in rounding, so if the function curves much over {:e}, \
             {ROUNDING_ADVICE}",
            self.disagreement(along, trial),
            trial.distance as f32
        ))
    }

    fn error(&self, message: String) -> Error {
        blame("check_gradient", self.line, Error::invalid(message))
    }
}
