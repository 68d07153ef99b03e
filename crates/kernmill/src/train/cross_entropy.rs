//! Cross-entropy.
//!
//! A language model's logits are the largest array of its step, so this stores nothing of their size but their gradient,
//! and writes that over them if nothing else has them. The forward pass reads them once, and keeps a few numbers for each row.

use std::sync::Arc;

use kernmill_lang::device_fn::Erased;
use kernmill_lang::number::Arithmetic;

use crate::array::build::primitive::{ArrayType, PrimitiveSignature};
use crate::array::build::reduce::AxisSet;
use crate::array::graph::node::Node;
use crate::array::graph::primitive::{PrimitiveLaunch, Updating};
use crate::array::graph::reduce::Algebra;
use crate::array::graph::rule::{Cotangent, Marks};
use crate::array::{Keep, apply, map};
use crate::{
    Array, Element, Float, Integer, Number, Result, View, ViewMut, device, device_fn, kernel, thread,
};

const NAME: &str = "cross_entropy";
/// The class of a row whose label is ignored.
const IGNORED: u32 = u32::MAX;
/// The gradient of fewer logits is left to fuse with what follows.
const FEWEST_TO_OVERWRITE: usize = 1 << 16;

/// The options of PyTorch's `cross_entropy`. The classes are along the last axis of the logits, and the labels have the other axes.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::train::CrossEntropy;
///
/// let device = Device::best()?;
/// let (logits, labels) = (Array::<f32>::zeros(&device, [2, 4]), device.array(&[3, -100], [2]));
/// let losses = CrossEntropy::default().ignore_label(-100).smoothing(0.1).each(&logits, &labels);
/// assert!(losses.allclose(device.array(&[4f32.ln(), 0.0], [2]), 1e-5, 0.0)?);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CrossEntropy {
    ignored: Option<i64>,
    weights: Option<Array<f32>>,
    smoothing: f64,
}

/// What the forward pass keeps of one row.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct RowTerms<W: Element> {
    /// The greatest logit, and the logarithm of the sum of the powers after that is taken from each.
    top: W,
    log_sum: W,
    /// That of its class.
    weight: W,
    loss: W,
    class: u32,
}

/// How the loss is divided between a row's own class and all classes alike.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Shares<W: Element> {
    own: W,
    each: W,
}

/// What the gradient of one row's logits is made from.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct RowSeeds<W: Element> {
    top: W,
    log_sum: W,
    shares: Shares<W>,
    total_weight: W,
    class: u32,
}

/// Combines two pairs of a greatest logit and the sum of the other logits' powers relative to that. Leaving the greatest one's
/// power of 1 out keeps the loss accurate where a class is nearly certain.
#[device]
fn merged<W: Float>(a: [W; 2], b: [W; 2]) -> [W; 2] {
    let ([top, rest], [lower, more]) = if a[0] >= b[0] { (a, b) } else { (b, a) };
    let ratio = if lower == top { W::ONE } else { (lower - top).exp() };
    [top, (W::ONE + more).mul_add(ratio, rest)]
}

/// The gradient of the logit of one `class`, from the `logarithm` of its probability.
#[device]
fn logit_gradient<W: Float>(logarithm: W, class: u32, weight: W, row: RowSeeds<W>) -> W {
    let probability = logarithm.exp();
    // The probability less one would cancel where the class is nearly certain.
    let own = if class == row.class { logarithm.exp_m1() } else { probability };
    let gradient = row.shares.own * own + row.shares.each * probability.mul_add(row.total_weight, -weight);
    if row.class == IGNORED { W::ZERO } else { gradient }
}

/// A thread replaces `N` neighbours. `weights` is empty if all are 1.
#[kernel]
fn cross_entropy_gradient<T: Float, const N: usize>(
    rows: View<RowSeeds<T::Working>, 1>,
    weights: &[T::Working],
    #[constant] has_weights: bool,
    mut logits: ViewMut<[T; N], 2>,
) {
    let [run, number] = thread::position();
    let (row, own) = (rows[[number]], logits[[number, run]]);
    logits[[number, run]] = std::array::from_fn(|k| {
        let class = N * run + k;
        let weight = if has_weights { weights[class] } else { T::Working::ONE };
        logit_gradient(own[k].cast::<T::Working>() - row.top - row.log_sum, class as u32, weight, row)
            .cast::<T>()
    });
}

impl CrossEntropy {
    /// A row with this label has no loss and no gradient, and does not count in the mean. PyTorch's default is -100.
    pub fn ignore_label(self, label: i64) -> Self {
        Self { ignored: Some(label), ..self }
    }

    /// A factor for each class's loss. The mean is then over the labels' weights. No gradient can be taken with respect to them.
    pub fn weights(self, weights: &Array<f32>) -> Self {
        Self { weights: Some(weights.clone()), ..self }
    }

    /// The share of each row's target, from 0 to 1, that is spread evenly over all classes.
    pub fn smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, ..self }
    }

    /// The loss of each row, in the labels' shape. A label that is no class is a fault, on this call's line.
    #[track_caller]
    pub fn each<T: Float, I: Integer>(&self, logits: &Array<T>, labels: &Array<I>) -> Array<T> {
        self.reduced(logits, labels, |losses, _| losses.reshape(labels.shape()))
    }

    /// The mean of the losses, which is NaN if every label is ignored.
    #[track_caller]
    pub fn mean<T: Float, I: Integer>(&self, logits: &Array<T>, labels: &Array<I>) -> Array<T> {
        let counts_all = self.ignored.is_none() && self.weights.is_none();
        self.reduced(logits, labels, |losses, weights| {
            if counts_all {
                return losses.mean();
            }
            let quotient = device_fn!(|sum: T::Working, count: T::Working| {
                // A driver need not honour a division by zero.
                if count == T::Working::ZERO { T::Working::NAN } else { sum / count }
            });
            let count = weights.sum();
            let sum = losses.sum();
            let divisor = count.clone();
            map((&sum, &count), quotient).with_gradient(&sum, move |_, _, seed| seed / &divisor)
        })
    }

    /// `reduce` takes each row's loss and weight.
    #[track_caller]
    fn reduced<T: Float, I: Integer>(
        &self,
        logits: &Array<T>,
        labels: &Array<I>,
        reduce: impl FnOnce(Array<T::Working>, Array<T::Working>) -> Array<T::Working>,
    ) -> Array<T> {
        let inputs = Vec::from_iter(
            [&logits.node, &labels.node].into_iter().chain(self.weights.iter().map(|weights| &weights.node)),
        );
        Array::attempt(NAME, logits.device(), &inputs, || {
            let classes = self.validate(logits.shape(), labels.shape())?;
            let logits = logits.reshape([labels.len(), classes]);
            let problem = self.problem(&logits, &labels.reshape([labels.len(), 1]));
            let weights = problem.terms.map(device_fn!(|row: RowTerms<T::Working>| row.weight));
            let losses = problem.terms.map(device_fn!(|row: RowTerms<T::Working>| row.loss));
            let input = logits.node;
            let losses = losses.with_cotangents(&[&input.clone()], move |_, seed, _| {
                problem.cotangent(&input, seed).map(Some)
            });
            Ok(reduce(losses, weights).cast())
        })
    }

    /// Gives the number of classes.
    fn validate(&self, logits: &[usize], labels: &[usize]) -> Result<usize, String> {
        let fits = |&(&classes, batch): &(&usize, &[usize])| {
            batch == labels && (1..IGNORED as usize).contains(&classes)
        };
        let (&classes, _) = logits
            .split_last()
            .filter(fits)
            .ok_or("the logits must have the labels' axes, and then one of classes")?;
        match &self.weights {
            _ if !(0.0..=1.0).contains(&self.smoothing) => {
                Err(format!("the smoothing is {}, and must be from 0 to 1", self.smoothing))
            }
            Some(weights) if weights.shape() != [classes] => {
                Err("there must be one weight for each class".into())
            }
            Some(weights) if weights.node.is_tracked() => {
                Err("the weights have no gradient: give their `stop_gradient()`".into())
            }
            _ => Ok(classes),
        }
    }

    /// For a matrix of logits, and a column of labels.
    fn problem<T: Float, I: Integer>(&self, logits: &Array<T>, labels: &Array<I>) -> LossProblem<T> {
        let (device, classes) = (logits.device(), logits.node.shape.last().copied().unwrap_or(1));
        let logits = logits.stop_gradient();
        let class = self.classes(labels, classes);
        let safe_class = class.map(device_fn!(|class: u32| if class == IGNORED { 0 } else { class }));
        let weights: Option<Array<T::Working>> = self.weights.as_ref().map(Array::cast);
        let one = device.scalar(T::Working::ONE);
        let weight = weights.as_ref().map_or(one.clone(), |weights| weights.take(&safe_class, 0));
        let total_weight =
            weights.as_ref().map_or_else(|| device.scalar((classes as u64).cast()), Array::sum);

        let pairs = logits.map(device_fn!(|x: T| [x.cast::<T::Working>(), T::Working::ZERO]));
        let nothing = [T::Working::NEG_INFINITY, -T::Working::ONE];
        let along = AxisSet::those(2, |axis| axis == 1).kept();
        let totals = pairs.combined(along, nothing, &device_fn!(self::merged), Algebra::Commutative);
        let shares = Shares::<T::Working> {
            own: (1.0 - self.smoothing).cast(),
            each: (self.smoothing / classes as f64).cast(),
        };
        let spread = if self.smoothing == 0.0 {
            device.scalar(T::Working::ZERO)
        } else {
            let term = device_fn!(|x: T, totals: [T::Working; 2], weight: T::Working| {
                weight * (totals[0] - x.cast::<T::Working>() + totals[1].ln_1p())
            });
            map((&logits, &totals, weights.as_ref().unwrap_or(&one)), term).sum_axis(Keep(1))
        };
        let row = device_fn!(|totals: [T::Working; 2],
                              chosen: T,
                              class: u32,
                              weight: T::Working,
                              spread: T::Working| {
            let (top, log_sum) = (totals[0], totals[1].ln_1p());
            let loss =
                shares.own * weight * (top - chosen.cast::<T::Working>() + log_sum) + shares.each * spread;
            let [weight, loss] = if class == IGNORED { [T::Working::ZERO; 2] } else { [weight, loss] };
            RowTerms { top, log_sum, weight, loss, class }
        });
        let terms = map((&totals, &logits.gather(&safe_class, 1), &class, &weight, &spread), row);
        LossProblem { logits, terms, weights, total_weight, shares }
    }

    /// Each label as a class, or as [`IGNORED`].
    fn classes<I: Integer>(&self, labels: &Array<I>, classes: usize) -> Array<u32> {
        let count = classes as u32;
        let last = (classes as f64 - 1.0).cast::<I>();
        let ignored = self.ignored.filter(|&label| label.cast::<I>().cast::<i64>() == label);
        let (ignores, ignored) = (ignored.is_some(), ignored.unwrap_or(0).cast::<I>());
        let class = device_fn!(|label: I| {
            let (is_class, is_ignored) = (I::ZERO <= label && label <= last, ignores && label == ignored);
            assert!(is_class || is_ignored, "cross_entropy: there are {count} classes, and no class {label}");
            if is_class && !is_ignored { label.cast::<u32>() } else { IGNORED }
        });
        apply(NAME, &[&labels.node], Erased::new(&class), true)
    }
}

/// What the backward pass needs. None of it is on a tape.
struct LossProblem<T: Float> {
    logits: Array<T>,
    terms: Array<RowTerms<T::Working>>,
    weights: Option<Array<T::Working>>,
    total_weight: Array<T::Working>,
    shares: Shares<T::Working>,
}

impl<T: Float> LossProblem<T> {
    /// That of the `tracked` logits, from that of the rows' losses.
    fn cotangent(&self, tracked: &Arc<Node>, seed: &Cotangent) -> Result<Cotangent> {
        let shares = self.shares;
        let seeds = device_fn!(|row: RowTerms<T::Working>, seed: T::Working, total_weight: T::Working| {
            let shares = Shares { own: shares.own * row.weight * seed, each: shares.each * seed };
            RowSeeds { top: row.top, log_sum: row.log_sum, shares, total_weight, class: row.class }
        });
        let plain = Array::of(seed.clone().into_plain(self.total_weight.node.ty));
        let rows = map((&self.terms, &plain, &self.total_weight), seeds);
        let gradient = if tracked.is_tracked() || rows.node.is_tracked() {
            self.fused_gradient(&Array::<T>::of(tracked.clone()).cast::<T::Working>().log_softmax(1), &rows)
        } else if self.logits.len() < FEWEST_TO_OVERWRITE {
            let logarithm =
                device_fn!(|x: T, row: RowSeeds<T::Working>| x.cast::<T::Working>() - row.top - row.log_sum);
            self.fused_gradient(&map((&self.logits, &rows), logarithm), &rows)
        } else {
            self.gradient_in_place(&rows)
        };
        gradient.check()?;
        let cotangent = Cotangent::unmarked(gradient.node);
        Ok(if seed.marks == Marks::Followed {
            cotangent.only_where(&seed.kept(), Marks::Followed)
        } else {
            cotangent
        })
    }

    fn fused_gradient(&self, logarithms: &Array<T::Working>, rows: &Array<RowSeeds<T::Working>>) -> Array<T> {
        let device = self.logits.device();
        let classes = Array::<u32>::places(device, &self.logits.shape()[1..]);
        let weights = self.weights.clone().unwrap_or_else(|| device.scalar(T::Working::ONE));
        map((logarithms, &classes, &weights, rows), device_fn!(self::logit_gradient)).cast()
    }

    fn gradient_in_place(&self, rows: &Array<RowSeeds<T::Working>>) -> Array<T> {
        fn launch<T: Float, const N: usize>(
            call: &PrimitiveLaunch,
            [rows, classes]: [usize; 2],
            has_weights: bool,
        ) -> Result<()> {
            let mut logits = call.output::<T>(0);
            let mut runs = logits.reinterpret_mut();
            cross_entropy_gradient::<T, N>(
                call.input(1)?.view([rows]),
                &call.input(2)?,
                has_weights,
                runs.view_mut([rows, classes / N]),
            )
            .launch_each()
        }
        let shape = [self.logits.shape()[0], self.logits.shape()[1]];
        let has_weights = self.weights.is_some();
        let launch = if shape[1].is_multiple_of(4) { launch::<T, 4> } else { launch::<T, 1> };
        let weights = self.weights.as_ref().unwrap_or(&self.total_weight);
        // As an input, the terms are stored first. So a loss that is read later has no more need of the logits.
        let inputs = &[&self.logits.node, &rows.node, &weights.node, &self.terms.node];
        let signature = PrimitiveSignature { name: NAME, inputs, outputs: [ArrayType::of::<T>(&shape)] };
        let [gradient] =
            signature.call(Updating(move |call: &PrimitiveLaunch| launch(call, shape, has_weights)));
        Array::of(gradient)
    }
}
