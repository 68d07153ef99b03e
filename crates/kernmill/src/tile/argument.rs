//! What the host passes for a kernel's tensors.

use std::fmt;
use std::panic::Location;

use kernmill_compiler::sorting::sort;
use kernmill_lang::abi::impls::Impls;
use kernmill_lang::tile::Known;

use super::copy::BOX_LINES;
use super::shared::{CHUNK_BYTES, PANEL_BYTES};
use super::{Tensor, TensorMut, TilePath};
use crate::ptx::TensorMap;
use crate::runtime::call::for_macros::{
    Argument, Parameter, end_struct, pass_slice, pass_slice_mut, pass_value,
};
use crate::{Call, Number, Slice};

/// TMA's coordinates are signed, and a tile may reach beyond its tensor.
pub(super) const LONGEST_TMA_AXIS: usize = 1 << 30;

/// A slice with a shape and strides: the argument for a kernel's [`Tensor`] parameter.
#[derive(Clone, Copy)]
pub struct SliceTensor<'a, T, const N: usize> {
    pub(crate) slice: &'a Slice<T>,
    pub(crate) layout: TensorLayout<N>,
}

/// A slice with a shape and strides: the argument for a kernel's [`TensorMut`] parameter.
pub struct SliceTensorMut<'a, T, const N: usize> {
    pub(crate) slice: &'a mut Slice<T>,
    pub(crate) layout: TensorLayout<N>,
}

#[derive(Clone, Copy)]
pub struct TensorLayout<const N: usize> {
    pub shape: [usize; N],
    pub strides: [usize; N],
    /// Some order of axes that it was given was no permutation.
    is_misordered: bool,
    caller: &'static Location<'static>,
}

impl<T: Number> Slice<T> {
    /// Its first elements with `N` axes, the last fastest. `N` is from 2 to 5.
    #[track_caller]
    pub fn tensor<const N: usize>(&self, shape: [usize; N]) -> SliceTensor<'_, T, N> {
        SliceTensor { slice: self, layout: TensorLayout::contiguous(shape) }
    }

    /// As [`tensor`](Self::tensor), for writing. Its strides must give each element a place of its own.
    #[track_caller]
    pub fn tensor_mut<const N: usize>(&mut self, shape: [usize; N]) -> SliceTensorMut<'_, T, N> {
        SliceTensorMut { slice: self, layout: TensorLayout::contiguous(shape) }
    }
}

impl<T: Number, const N: usize> SliceTensor<'_, T, N> {
    /// Whether TMA and `cp.async` can read it.
    pub(crate) fn has_aligned_lines(&self) -> bool {
        self.layout.has_aligned_lines(self.slice)
    }
}

impl<T, const N: usize> SliceTensorMut<'_, T, N> {
    /// The same tensor, for one launch of several.
    pub fn reborrow(&mut self) -> SliceTensorMut<'_, T, N> {
        SliceTensorMut { slice: self.slice, layout: self.layout }
    }
}

macro_rules! layout_methods {
    ($($name:ident),*) => {$(
        impl<T, const N: usize> $name<'_, T, N> {
            /// The length of each axis.
            pub fn shape(&self) -> [usize; N] {
                self.layout.shape
            }

            /// The same shape, with so many elements from one place to the next along each axis.
            pub fn strides(mut self, strides: [usize; N]) -> Self {
                self.layout.strides = strides;
                self
            }

            /// The same elements, with the old axis `axes[k]` as axis `k`.
            pub fn permute(mut self, axes: [usize; N]) -> Self {
                self.layout.permute(axes);
                self
            }

            /// The same elements, with the last two axes swapped.
            pub fn transposed(self) -> Self {
                let mut axes = std::array::from_fn(|axis| axis);
                axes.swap(N - 2, N - 1);
                self.permute(axes)
            }
        }

        impl<T, const N: usize> fmt::Debug for $name<'_, T, N> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:?} with the strides {:?}", self.layout.shape, self.layout.strides)
            }
        }
    )*};
}

layout_methods!(SliceTensor, SliceTensorMut);

impl<const N: usize> TensorLayout<N> {
    #[track_caller]
    fn contiguous(shape: [usize; N]) -> Self {
        const { assert!(2 <= N && N <= 5, "a tensor has from 2 to 5 axes") };
        let strides = std::array::from_fn(|axis| {
            shape[axis + 1..].iter().fold(1usize, |all, &len| all.saturating_mul(len))
        });
        Self { shape, strides, is_misordered: false, caller: Location::caller() }
    }

    fn permute(&mut self, axes: [usize; N]) {
        if (0..N).all(|axis| axes.contains(&axis)) {
            self.shape = axes.map(|axis| self.shape[axis]);
            self.strides = axes.map(|axis| self.strides[axis]);
        } else {
            self.is_misordered = true;
        }
    }

    /// Checks it against a slice of `len` elements.
    pub fn validate(&self, len: usize, is_written: bool) -> Result<(), String> {
        let Self { shape, strides, caller, .. } = *self;
        let rule = if self.is_misordered {
            "`permute` must name each axis once".into()
        } else if !lies_within(&shape, &strides, len) {
            format!("it must lie within its slice's {len} elements")
        } else if is_written && may_overlap(&shape, &strides) {
            "it may give two elements one place".into()
        } else {
            return Ok(());
        };
        Err(format!("a tensor of {shape:?} with the strides {strides:?}: {rule} ({caller})"))
    }

    /// Which of the last two axes is contiguous, if either is.
    fn fast_axis(&self) -> Option<usize> {
        let last_two = [N - 1, N - 2].into_iter();
        let has_unit_stride = last_two.clone().find(|&axis| self.strides[axis] == 1 && self.shape[axis] > 1);
        has_unit_stride.or(last_two.into_iter().find(|&axis| self.shape[axis] <= 1))
    }

    /// The strides of the other axes. One that is never stepped along gets `unused`.
    fn outer_strides(&self, unused: usize) -> [usize; N] {
        let is_unused = |axis: usize| self.shape[axis] <= 1 || Some(axis) == self.fast_axis();
        std::array::from_fn(|axis| if is_unused(axis) { unused } else { self.strides[axis] })
    }

    /// Whether its lines are contiguous, and each starts on a chunk.
    fn has_aligned_lines<T: Number>(&self, slice: &Slice<T>) -> bool {
        self.fast_axis().is_some()
            && slice.span().is_ok_and(|span| span.start.is_multiple_of(CHUNK_BYTES))
            && slice.address().ok().is_none_or(|address| address.is_multiple_of(CHUNK_BYTES as u64))
            && self.outer_strides(0).iter().all(|stride| stride.is_multiple_of(CHUNK_BYTES / size_of::<T>()))
    }

    /// `None` if TMA cannot read it.
    fn tensor_map<T: Number>(&self, slice: &Slice<T>) -> Option<TensorMap> {
        let unused = CHUNK_BYTES / size_of::<T>();
        let outer_strides = self.outer_strides(unused);
        let suits_tma = TilePath::best(slice.device()) == TilePath::Hopper
            && self.has_aligned_lines(slice)
            && !outer_strides.contains(&0)
            && self.shape.iter().all(|len| (1..LONGEST_TMA_AXIS).contains(len));
        let fast_axis = self.fast_axis().filter(|_| suits_tma)?;
        let mut shape = [1; 5];
        let mut strides = [unused; 5];
        for (k, axis) in
            [fast_axis].into_iter().chain((0..N).rev().filter(|&axis| axis != fast_axis)).enumerate()
        {
            shape[k] = self.shape[axis];
            strides[k] = if k == 0 { 1 } else { outer_strides[axis] };
        }
        TensorMap::unpinned(slice, [shape, strides, [PANEL_BYTES / size_of::<T>(), BOX_LINES, 1, 1, 1]], true)
            .ok()
    }

    /// Adds a tensor's field `axes` to the call.
    fn pass<T: Number>(&self, call: &mut Call<'_>, slice: &Slice<T>) {
        let unit = if self.has_aligned_lines(slice) { CHUNK_BYTES / size_of::<T>() } else { 1 };
        pass_value(call, "shape", self.shape);
        pass_value(call, "strides", self.outer_strides(0).map(|stride| stride / unit));
        call.arguments.known("fast_axis", self.fast_axis().unwrap_or(N));
        call.arguments.known("unit", unit);
        let ends_on_chunk = unit > 1
            && TilePath::best(slice.device()) == TilePath::Cooperative
            && !self.shape.contains(&0)
            && self.fast_axis().is_some_and(|axis| self.shape[axis].is_multiple_of(unit));
        call.arguments.known("ends_on_chunk", ends_on_chunk.into());
        end_struct(call, "axes", "Axes", 5, no_impls);
    }
}

/// No trait's method is looked up in a tensor's value.
fn no_impls() -> Impls {
    Impls::of::<Known>()
}

/// Whether every element is at an offset below `len`.
pub fn lies_within(shape: &[usize], strides: &[usize], len: usize) -> bool {
    let last = shape.iter().zip(strides).try_fold(0usize, |last, (len, &stride)| {
        last.checked_add(len.saturating_sub(1).checked_mul(stride)?)
    });
    shape.contains(&0) || last.is_some_and(|last| last < len)
}

/// Whether some axis steps to where those with smaller strides already reach.
pub fn may_overlap(shape: &[usize], strides: &[usize]) -> bool {
    let mut axes: Vec<_> = strides.iter().zip(shape).filter(|&(_, &len)| len > 1).collect();
    sort(&mut axes);
    let step =
        |reach: usize, (&stride, len): (&usize, &usize)| (stride > reach).then(|| reach + stride * (len - 1));
    !shape.contains(&0) && axes.into_iter().try_fold(0, step).is_none()
}

#[diagnostic::do_not_recommend]
impl<T: Number, const N: usize> Parameter for Tensor<'_, T, N> {
    type Host<'call> = SliceTensor<'call, T, N>;
}

#[diagnostic::do_not_recommend]
impl<T: Number, const N: usize> Parameter for TensorMut<'_, T, N> {
    type Host<'call> = SliceTensorMut<'call, T, N>;
}

#[diagnostic::do_not_recommend]
impl<'call, T: Number, const N: usize> Argument<'call> for SliceTensor<'call, T, N> {
    fn pass(self, call: &mut Call<'call>, name: &'static str) {
        let Self { slice, layout } = self;
        pass_slice(call, name, slice);
        call.arguments.rename_last("elements");
        if let Err(problem) = layout.validate(slice.len(), false) {
            call.reject(name, problem);
        }
        layout.pass(call, slice);
        let map = layout.tensor_map(slice);
        call.arguments.known("has_map", map.is_some().into());
        match map {
            Some(map) => call.pass_tensor_map("map", map),
            // It is never read, and a map's 128 bytes would crowd the arguments.
            None => call.arguments.known("map", 0),
        }
        end_struct(call, name, "Tensor", 4, no_impls);
    }
}

#[diagnostic::do_not_recommend]
impl<'call, T: Number, const N: usize> Argument<'call> for SliceTensorMut<'call, T, N> {
    fn pass(self, call: &mut Call<'call>, name: &'static str) {
        let Self { slice, layout } = self;
        let validity = layout.validate(slice.len(), true);
        layout.pass(call, slice);
        pass_slice_mut(call, name, slice);
        call.arguments.rename_last("elements");
        if let Err(problem) = validity {
            call.reject(name, problem);
        }
        end_struct(call, name, "TensorMut", 2, no_impls);
    }
}
