//! Medians and quantiles, which interpolate between the sorted elements as NumPy's do by default.

use kernmill_compiler::sorting::sort_by_key;

use super::map::map;
use super::reduce::{Axes, Keep};
use crate::array::build::handle::Made;
use crate::array::build::reduce::AxisSet;
use crate::array::graph::strided::Dims;
use crate::{Array, Element, Float, Number, device, device_fn};

/// What a NaN among the elements does.
#[derive(Clone, Copy, PartialEq)]
enum Nan {
    Spreads,
    IsLeftOut,
}

/// A place among sorted elements: `fraction` of the way from one to the next.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Between<T: Element> {
    low: u32,
    fraction: T,
}

impl<T: Float> Array<T> {
    reductions! {
        /// The middle element, or the mean of the middle two. It is NaN if there is one, or if there are no elements.
        median, median_axis -> T = |x, axes| x.quantile_along(0.5, axes, Nan::Spreads)?;
        /// The [`median`](Self::median) of the elements that are not NaN.
        nanmedian, nanmedian_axis -> T = |x, axes| x.quantile_along(0.5, axes, Nan::IsLeftOut)?;
    }

    /// The value that is the share `q` of the way through its sorted elements, from 0 to 1. It is NaN where the
    /// [`median`](Self::median) is.
    #[track_caller]
    pub fn quantile(&self, q: f64) -> Self {
        self.quantile_axis(q, ..)
    }

    /// As [`quantile`](Self::quantile), along these axes.
    #[track_caller]
    pub fn quantile_axis(&self, q: f64, axes: impl Axes) -> Self {
        self.then("quantile", || self.quantile_along(q, axes.among(self.rank())?, Nan::Spreads))
    }

    /// A [`quantile_axis`](Self::quantile_axis) for each of `qs`, along a new first axis, for the price of one.
    #[track_caller]
    pub fn quantiles(&self, qs: impl AsRef<[f64]>, axes: impl Axes) -> Self {
        self.then("quantiles", || self.quantiles_along(qs.as_ref(), axes.among(self.rank())?, Nan::Spreads))
    }

    /// The [`quantile`](Self::quantile) of the elements that are not NaN.
    #[track_caller]
    pub fn nanquantile(&self, q: f64) -> Self {
        self.nanquantile_axis(q, ..)
    }

    /// As [`nanquantile`](Self::nanquantile), along these axes.
    #[track_caller]
    pub fn nanquantile_axis(&self, q: f64, axes: impl Axes) -> Self {
        self.then("nanquantile", || self.quantile_along(q, axes.among(self.rank())?, Nan::IsLeftOut))
    }

    fn quantile_along(&self, q: f64, axes: AxisSet, nan: Nan) -> Made<T> {
        self.rows_of_quantiles(&[q], axes, nan).map(|rows| rows.reshape(axes.result(self.shape())))
    }

    fn quantiles_along(&self, qs: &[f64], axes: AxisSet, nan: Nan) -> Made<T> {
        let shape = [&[qs.len()], &axes.result(self.shape())[..]].concat();
        self.rows_of_quantiles(qs, axes, nan).map(|rows| rows.transpose().reshape(shape))
    }

    /// A row for each result of the reduction, with a column for each of `qs`.
    fn rows_of_quantiles(&self, qs: &[f64], axes: AxisSet, nan: Nan) -> Made<T> {
        if let Some(q) = qs.iter().find(|q| !(0.0..=1.0).contains(*q)) {
            return Err(format!("a quantile is {q}, and must be from 0 to 1").into());
        }
        let (rows, len) = (axes.without(self.shape()).iter().product(), axes.count(self.shape()));
        if len == 0 || qs.is_empty() {
            return Ok(Self::constant(self.device(), &[rows, qs.len()], T::NAN));
        }
        let mut order = Dims::from_iter(0..self.rank());
        sort_by_key(&mut order, |&axis| axes.has(axis));
        let lines = Self::of(self.node.permuted(&order).reshaped(&[rows, len]));
        let sorted = lines.sort(-1);
        let counts = match nan {
            Nan::Spreads => self.device().scalar(len as u32).reshape([1, 1]),
            Nan::IsLeftOut => (!lines.is_nan()).sum_axis(Keep(-1)),
        };
        let places = Array::concatenate(self.device(), qs.iter().map(|&q| Self::place_among(&counts, q)), 1);
        let low = places.map(device_fn!(|place: Between<T::Working>| place.low));
        let next =
            device_fn!(|place: Between<T::Working>| place.low
                + u32::from(place.fraction > 0f32.cast::<T::Working>()));
        let [low, high] = [low, places.map(next)].map(|index| sorted.gather(&index, -1).working());
        let interpolate = device_fn!(|low: T::Working, high: T::Working, place: Between<T::Working>| {
            self::interpolate(low, high, place.fraction).cast::<T>()
        });
        let values = map((&low, &high, &places), interpolate);
        // A NaN is sorted last.
        Ok(if nan == Nan::Spreads {
            let last = sorted.slice((.., len - 1..));
            last.is_nan().select(&last, values)
        } else {
            values
        })
    }

    fn place_among(counts: &Array<u32>, q: f64) -> Array<Between<T::Working>> {
        if const { size_of::<T>() == 8 } {
            return counts.map(device_fn!(|count: u32| {
                let place = q * f64::from(count.saturating_sub(1));
                Between { low: place as u32, fraction: place.fract().cast::<T::Working>() }
            }));
        }
        // The device may have no `f64`, so this is in fixed point, with 63 bits after the point.
        let fixed = (q * (1u64 << 63) as f64) as u64;
        let [high, low] = [fixed >> 32, fixed & 0xFFFF_FFFF];
        counts.map(device_fn!(|count: u32| {
            let last = u64::from(count.saturating_sub(1));
            let place = last * high + ((last * low + (1 << 31)) >> 32);
            let fraction = (place as u32 & 0x7FFF_FFFF) as f32 / (1u32 << 31) as f32;
            Between { low: (place >> 31) as u32, fraction: fraction.cast::<T::Working>() }
        }))
    }
}

/// It gives either end exactly, and an infinity if an end with any weight is one.
#[device]
pub(super) fn interpolate<T: Float>(low: T, high: T, fraction: T) -> T {
    let (span, rest) = (high - low, T::ONE - fraction);
    if span.is_finite() {
        if fraction < rest { low + span * fraction } else { high - span * rest }
    } else if fraction == T::ZERO {
        low
    } else if rest == T::ZERO {
        high
    } else {
        low * rest + high * fraction
    }
}
