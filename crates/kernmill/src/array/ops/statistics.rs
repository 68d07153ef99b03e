//! Extremes, means and spreads, and softmax and its kin.

use std::sync::Arc;

use kernmill_lang::device_fn::Erased;

use super::map::map;
use super::map::sealed::Operand as _;
use super::reduce::sealed::Axes as _;
use super::reduce::{Axes, Keep};
use crate::array::build::handle::Made;
use crate::array::build::reduce::AxisSet;
use crate::array::graph::node::Node;
use crate::array::graph::reduce::Algebra::Commutative;
use crate::array::rules::pullback;
use crate::ops::numbers::{BinaryFn, Unordered, maximum, minimum};
use crate::{Array, Element, Float, Number, device, device_fn};

/// An element, and its place among those that are reduced.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Placed<T: Element> {
    value: T,
    place: u32,
}

/// A NaN beats all, and the first of equals wins. Otherwise `a` wins if it is `ahead`.
#[device]
fn better<T: Number>(a: Placed<T>, b: Placed<T>, ahead: bool) -> Placed<T> {
    let a_nan = a.value.is_unordered();
    let b_nan = b.value.is_unordered();
    let level = if a_nan || b_nan { a_nan == b_nan } else { a.value == b.value };
    let wins = if level { a.place < b.place } else { a_nan || !b_nan && ahead };
    if wins { a } else { b }
}

impl<T: Number> Array<T> {
    reductions! {
        /// The greatest element, or NaN if there is one. There must be some.
        max, max_axis -> T = |x, axes| x.nonempty_along(axes)?.greatest(axes).chosen_from(x, axes);
        /// The least element, or NaN if there is one. There must be some.
        min, min_axis -> T = |x, axes| x.nonempty_along(axes)?.least(axes).chosen_from(x, axes);
        /// The flat index of the first greatest element, or of the first NaN.
        argmax, argmax_axis -> u32 = |x, axes| {
            let greater = device_fn!(|a: Placed<T>, b: Placed<T>| better(a, b, a.value > b.value));
            x.place_of(axes, f64::NEG_INFINITY, greater)?
        };
        /// The flat index of the first least element, or of the first NaN.
        argmin, argmin_axis -> u32 = |x, axes| {
            let lesser = device_fn!(|a: Placed<T>, b: Placed<T>| better(a, b, a.value < b.value));
            x.place_of(axes, f64::INFINITY, lesser)?
        };
    }

    /// The maximum, as a constant to gradients.
    pub(super) fn greatest(&self, axes: AxisSet) -> Self {
        self.stop_gradient().combined(axes, f64::NEG_INFINITY.cast(), &device_fn!(self::maximum), Commutative)
    }

    /// The minimum, as a constant to gradients.
    pub(super) fn least(&self, axes: AxisSet) -> Self {
        self.stop_gradient().combined(axes, f64::INFINITY.cast(), &device_fn!(self::minimum), Commutative)
    }

    /// Gives an extreme its gradient, which the elements of `all` that tie for it share equally.
    fn chosen_from(self, all: &Self, axes: AxisSet) -> Self {
        let input = all.clone();
        self.with_cotangents(&[&all.node], move |best, seed, wanted| {
            let spread = |node: &Arc<Node>| node.spread(axes, input.shape());
            let is_tied = device_fn!(|x: T, best: T| x == best || x.is_unordered());
            let ties = input.zip("max", Self::of(spread(&best.node)), is_tied, false);
            let count = ties.total(axes.kept());
            count.check()?;
            // The gradient is that of the mean of the ties, of which this is one term.
            let term = Erased::new(&device_fn!(|x: T, is_tied: bool, count: u32| match is_tied {
                true if const { size_of::<T>() == 8 } => x / count.cast::<T>(),
                true => (x.cast::<f32>() / count as f32).cast::<T>(),
                false => T::ZERO,
            }));
            let operands = [input.node.clone(), ties.node, spread(&count.node)];
            pullback::cotangent(&term, None, &operands, best.node.ty, &seed.moved(spread), wanted)
        })
    }

    fn nonempty_along(&self, axes: AxisSet) -> Result<&Self, String> {
        if axes.count(self.shape()) > 0 {
            Ok(self)
        } else {
            Err("there are no elements to choose among".into())
        }
    }

    fn place_of(&self, axes: AxisSet, worst: f64, operator: BinaryFn<Placed<T>>) -> Made<u32> {
        if self.nonempty_along(axes).map(|_| axes.count(self.shape()))? > u32::MAX as usize {
            return Err("its indices would not fit a `u32`".into());
        }
        let along: Vec<_> =
            (0..self.rank()).map(|axis| if axes.has(axis) { self.shape()[axis] } else { 1 }).collect();
        let placed = self.stop_gradient().zip(
            "argmax",
            Array::<u32>::places(self.device(), &along),
            device_fn!(|value: T, place: u32| Placed { value, place }),
            false,
        );
        let best =
            placed.combined(axes, Placed { value: worst.cast(), place: u32::MAX }, &operator, Commutative);
        Ok(best.map(device_fn!(|best: Placed<T>| best.place)))
    }
}

impl Array<bool> {
    reductions! {
        /// Whether any element is true.
        any, any_axis -> bool = |x, axes| {
            x.cast::<u32>().combined(axes, 0, &device_fn!(|a: u32, b: u32| a | b), Commutative).cast()
        };
        /// Whether every element is true.
        all, all_axis -> bool = |x, axes| {
            x.cast::<u32>().combined(axes, 1, &device_fn!(|a: u32, b: u32| a & b), Commutative).cast()
        };
    }
}

impl<T: Float> Array<T> {
    reductions! {
        /// The mean, which is NaN if there are no elements.
        mean, mean_axis -> T = |x, axes| x.working().average(axes, 0).cast();
        /// The mean of the squares about the mean, as is NumPy's default.
        variance, variance_axis -> T = |x, axes| x.working().corrected_variance(axes, 0).cast();
        /// The square root of the [`variance`](Self::variance).
        std, std_axis -> T = |x, axes| x.working().deviation(axes, 0).cast();
        /// The sum of the squares about the mean, over the count less one: NumPy's `ddof=1`.
        sample_variance, sample_variance_axis -> T = |x, axes| x.working().corrected_variance(axes, 1).cast();
        /// The square root of the [`sample_variance`](Self::sample_variance).
        sample_std, sample_std_axis -> T = |x, axes| x.working().deviation(axes, 1).cast();
        /// `ln(sum(exp(x)))`, with no overflow on the way.
        logsumexp, logsumexp_axis -> T = |x, axes| {
            let (top, shifted) = x.working().shifted(axes.kept());
            (shifted.log_of_powers(axes.kept()) + top).reshape(axes.result(x.shape())).cast()
        };
    }

    /// `exp(x) / sum(exp(x))` along `axis`, with no overflow on the way.
    #[track_caller]
    pub fn softmax(&self, axis: isize) -> Self {
        self.then("softmax", || {
            let axes = Keep(axis).among(self.rank())?;
            let powers = self.working().shifted(axes).1.exp();
            Ok((&powers * powers.total(axes).recip()).cast())
        })
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays accurate where that is tiny or nearly one.
    #[track_caller]
    pub fn log_softmax(&self, axis: isize) -> Self {
        self.then("log_softmax", || {
            let axes = Keep(axis).among(self.rank())?;
            let shifted = self.working().shifted(axes).1;
            Ok((&shifted - shifted.log_of_powers(axes)).cast())
        })
    }

    pub(super) fn working(&self) -> Array<T::Working> {
        self.cast()
    }

    fn average(&self, axes: AxisSet, correction: usize) -> Self {
        let total = self.total(axes);
        let count = axes.count(self.shape()).saturating_sub(correction) as u64;
        // A driver need not honour a division by zero.
        match count {
            0 if self.is_empty() => T::NAN.into_array(self.device(), total.shape()),
            0 => total.map(device_fn!(|total: T| if total > T::ZERO && !total.is_nan() {
                T::INFINITY
            } else {
                T::NAN
            })),
            _ => total / count.cast::<T>(),
        }
    }

    /// The variance, with `correction` taken from the count.
    fn corrected_variance(&self, axes: AxisSet, correction: usize) -> Self {
        (self - self.average(axes.kept(), 0)).square().average(axes, correction)
    }

    /// The standard deviation. Where the elements are equal it has a kink, and its gradient is zero, as in
    /// PyTorch.
    fn deviation(&self, axes: AxisSet, correction: usize) -> Self {
        if !self.node.is_tracked() {
            return self.corrected_variance(axes, correction).sqrt();
        }
        // The variance cannot tell whether they are equal: a rounded mean leaves it above zero, and tiny
        // squares underflow. The range can, and the differences are measured in units of it.
        let kept = axes.kept();
        let range = self.greatest(kept) - self.least(kept);
        let unit = range.map(device_fn!(|range: T| if range > T::ZERO { range.min(T::MAX) } else { T::ONE }));
        let spread = ((self - self.average(kept, 0)) / &unit).square().average(kept, correction);
        let root = device_fn!(|spread: T, range: T, unit: T| {
            if range == T::ZERO && !spread.is_nan() { T::ZERO } else { unit * spread.sqrt() }
        });
        map((&spread, &range, &unit), root).reshape(axes.result(self.shape()))
    }

    /// `ln(sum(exp(x)))` of elements that have been [`shifted`](Self::shifted). The greatest one's power is
    /// 1, beside which the others' would be rounded away, so the two kinds are added apart.
    fn log_of_powers(&self, axes: AxisSet) -> Self {
        let powers = self.map_smoothly(device_fn!(|x: T| {
            let power = x.exp();
            if x == T::ZERO { [power, T::ZERO] } else { [T::ZERO, power] }
        }));
        Array::<[T; 2]>::of(powers.node.summed(axes)).map(device_fn!(|sums: [T; 2]| {
            let [ones, rest] = sums;
            // Only a row with no finite greatest element has no ones.
            (ones - T::ONE + rest).ln_1p()
        }))
    }

    /// The greatest element if it is finite, or else zero, and each element less that.
    fn shifted(&self, axes: AxisSet) -> (Self, Self) {
        let top = self.greatest(axes).map(device_fn!(|top: T| if top.is_finite() { top } else { T::ZERO }));
        (top.clone(), self - top)
    }
}
