//! Reductions that leave NaN out.

use kernmill_lang::device_fn::Erased;

use super::map::{apply, map};
use super::reduce::Axes;
use crate::array::build::reduce::AxisSet;
use crate::{Array, Float, Number, device_fn};

impl<T: Float> Array<T> {
    reductions! {
        /// The sum of the elements that are not NaN.
        nansum, nansum_axis -> T = |x, axes| x.or_else(T::ZERO).sum_axis(axes);
        /// Their product.
        nanprod, nanprod_axis -> T = |x, axes| x.or_else(T::ONE).product_axis(axes);
        /// Their mean, or NaN if there are none.
        nanmean, nanmean_axis -> T = |x, axes| x.working().mean_of_numbers(axes).cast();
        /// Their [`variance`](Self::variance).
        nanvar, nanvar_axis -> T = |x, axes| x.working().variance_of_numbers(axes).cast();
        /// The square root of that.
        nanstd, nanstd_axis -> T = |x, axes| x.working().deviation_of_numbers(axes).cast();
        /// The greatest of them, or NaN if there are none.
        nanmax, nanmax_axis -> T = |x, axes| x.has_numbers(axes).select(x.or_else(T::NEG_INFINITY).max_axis(axes), T::NAN);
        /// The least of them, or NaN if there are none.
        nanmin, nanmin_axis -> T = |x, axes| x.has_numbers(axes).select(x.or_else(T::INFINITY).min_axis(axes), T::NAN);
        /// The flat index of the first greatest of them. It is a fault if there are none.
        nanargmax, nanargmax_axis -> u32 = |x, axes| x.first_place_of(&x.nanmax_axis(axes.kept()), axes);
        /// The flat index of the first least of them. It is a fault if there are none.
        nanargmin, nanargmin_axis -> u32 = |x, axes| x.first_place_of(&x.nanmin_axis(axes.kept()), axes);
    }

    /// As [`cumsum`](Self::cumsum), with 0 for each NaN.
    #[track_caller]
    pub fn nancumsum(&self, axis: isize) -> Self {
        self.then("nancumsum", || Ok(self.or_else(T::ZERO).cumsum(axis)))
    }

    /// As [`cumprod`](Self::cumprod), with 1 for each NaN.
    #[track_caller]
    pub fn nancumprod(&self, axis: isize) -> Self {
        self.then("nancumprod", || Ok(self.or_else(T::ONE).cumprod(axis)))
    }

    /// With 0 for each NaN, and the type's greatest and least numbers for the infinities.
    #[track_caller]
    pub fn nan_to_num(&self) -> Self {
        let finite = device_fn!(|x: T| match x {
            _ if x.is_finite() => x,
            _ if x.is_nan() => T::ZERO,
            _ => T::MAX.copysign(x),
        });
        self.mapped("nan_to_num", finite)
    }

    /// With `value` for each NaN.
    fn or_else(&self, value: T) -> Self {
        self.map(device_fn!(|x: T| if x.is_nan() { value } else { x }))
    }

    fn has_numbers(&self, axes: AxisSet) -> Array<bool> {
        (!self.is_nan()).any_axis(axes)
    }

    /// The sum of the `terms` over the count of this array's numbers.
    fn averaged(&self, terms: &Self, axes: AxisSet) -> Self {
        // A driver need not honour a division by zero.
        let mean = device_fn!(|sum: T, count: u32| if count == 0 { T::NAN } else { sum / count.cast::<T>() });
        map((&terms.total(axes), &(!self.is_nan()).sum_axis(axes)), mean)
    }

    fn mean_of_numbers(&self, axes: AxisSet) -> Self {
        self.averaged(&self.or_else(T::ZERO), axes)
    }

    fn centred_numbers(&self, axes: AxisSet) -> Self {
        self.is_nan().select(T::ZERO, self - self.mean_of_numbers(axes.kept()))
    }

    fn variance_of_numbers(&self, axes: AxisSet) -> Self {
        self.averaged(&self.centred_numbers(axes).square(), axes)
    }

    /// A norm has a gradient at zero, and a square root has none.
    fn deviation_of_numbers(&self, axes: AxisSet) -> Self {
        let scaled = device_fn!(|norm: T, count: u32| if count == 0 {
            T::NAN
        } else {
            norm / count.cast::<T>().sqrt()
        });
        map(
            (&self.centred_numbers(axes).vector_norm_axis(2.0, axes), &(!self.is_nan()).sum_axis(axes)),
            scaled,
        )
    }

    /// `wanted` has kept the axes, and is NaN only where all the elements are.
    fn first_place_of(&self, wanted: &Self, axes: AxisSet) -> Array<u32> {
        let places = self.equal(wanted).cast::<u32>().argmax_axis(axes);
        let checked = device_fn!(|place: u32, wanted: T| {
            assert!(!wanted.is_nan(), "every element is NaN, so there is none to choose");
            place
        });
        let wanted = wanted.stop_gradient().reshape(axes.result(self.shape()));
        apply("nanargmax", &[&places.node, &wanted.node], Erased::new(&checked), true)
    }
}
