//! Views: other shapes and orders of the same elements. They cost only index arithmetic.

use kernmill_compiler::sorting::sort_by_key;

use super::reduce::Axes;
use super::selection::Selection;
use crate::array::build::handle::{axis_among, validate_shape};
use crate::array::build::view::{broadcast, stretch};
use crate::array::graph::strided::{Dims, Strided};
use crate::{Array, Element};

/// A length that [`reshape`](Array::reshape) works out from the others, as NumPy's does for -1.
pub const INFER: usize = usize::MAX;

impl<T: Element> Array<T> {
    pub(super) fn view(&self, shape: &[usize], map: &Strided) -> Self {
        Self::of(self.node.view(shape, map))
    }

    pub(super) fn reshaped(&self, shape: &[usize]) -> Self {
        Self::of(self.node.reshaped(shape))
    }

    /// The same elements in the same order, in a shape with as many. One of its lengths may be [`INFER`].
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref();
        self.then("reshape", || match validate_shape(shape) {
            _ if shape.contains(&INFER) => Ok(self.reshaped(&inferred(shape, self.len())?)),
            Ok(len) if len == self.len() => Ok(self.reshaped(shape)),
            len => {
                Err(format!("it has {} elements, and the shape {shape:?} has {}", self.len(), len?).into())
            }
        })
    }

    /// All of its elements along one axis.
    #[track_caller]
    pub fn flatten(&self) -> Self {
        self.then("flatten", || Ok(self.reshape([self.len()])))
    }

    /// Its axes in reverse order.
    #[track_caller]
    pub fn transpose(&self) -> Self {
        self.then("transpose", || Ok(self.permuted(&(0..self.rank()).rev().collect::<Dims>())))
    }

    /// Axis `k` of the result is axis `order[k]` of this.
    #[track_caller]
    pub fn permute(&self, order: impl AsRef<[isize]>) -> Self {
        let order = order.as_ref();
        self.then("permute", || {
            let axes: Dims = order.iter().map(|&axis| self.axis(axis)).collect::<Result<_, _>>()?;
            match axes.len() == self.rank() && (0..self.rank()).all(|axis| axes.contains(&axis)) {
                true => Ok(self.permuted(&axes)),
                false => Err(format!("the order {order:?} must name each axis once").into()),
            }
        })
    }

    /// Two of its axes in each other's place.
    #[track_caller]
    pub fn swap_axes(&self, first: isize, second: isize) -> Self {
        self.then("swap_axes", || {
            let mut axes: Dims = (0..self.rank()).collect();
            axes.swap(self.axis(first)?, self.axis(second)?);
            Ok(self.permuted(&axes))
        })
    }

    /// With `axis` and the last in each other's place, which is how operations on rows reach any axis.
    pub(super) fn swapped_last(&self, axis: usize) -> Self {
        if axis + 1 >= self.rank() { self.clone() } else { self.swap_axes(axis as isize, -1) }
    }

    /// With `axes` moved to the end, and the order that moves them back.
    pub(super) fn with_last_axes<const N: usize>(
        &self,
        axes: [isize; N],
    ) -> Result<(Self, Vec<isize>), String> {
        let chosen = super::reduce::sealed::Axes::among(&axes, self.rank())?;
        let mut order = Vec::from_iter((0..self.rank()).filter(|&axis| !chosen.has(axis)));
        order.extend(axes.iter().filter_map(|&axis| self.axis(axis).ok()));
        let mut back = Vec::from_iter(0..self.rank() as isize);
        sort_by_key(&mut back, |&place| order[place as usize]);
        Ok((self.restored(&Vec::from_iter(order.into_iter().map(|axis| axis as isize))), back))
    }

    pub(super) fn restored(&self, order: &[isize]) -> Self {
        if order.is_sorted() { self.clone() } else { self.permute(order) }
    }

    fn permuted(&self, axes: &[usize]) -> Self {
        Self::of(self.node.permuted(axes))
    }

    /// Repeats it along new leading axes, and along those of length 1.
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Self {
        self.then("broadcast_to", || Ok(self.stretched(shape.as_ref())?))
    }

    pub(super) fn stretched(&self, shape: &[usize]) -> Result<Self, String> {
        validate_shape(shape)?;
        match broadcast(shape.into(), self.shape()) {
            Ok(both) if both[..] == *shape => Ok(Self::of(stretch(&self.node, shape))),
            _ => Err(format!(
                "{:?} does not broadcast to {shape:?}: counted from the last axis, \
                 each length must match or be 1",
                self.shape()
            )),
        }
    }

    /// A part of it, chosen along each of its first axes.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let x = Array::arange(&Device::best()?, 0, 12, 1).reshape([3, 4]);
    /// assert_eq!(x.slice((1.., Step(.., -2))).to_vec()?, [7, 5, 11, 9]);
    /// assert_eq!(x.slice((.., 1)).shape(), [3]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn slice(&self, selection: impl Selection) -> Self {
        self.then("slice", || {
            Ok(selection
                .locate(self.shape(), 0)
                .map(|(shape, map)| Self::of(self.node.window(&shape, &map)))?)
        })
    }

    /// As [`slice`](Self::slice), starting from `axis`.
    #[track_caller]
    pub fn slice_axis(&self, axis: isize, selection: impl Selection) -> Self {
        self.then("slice_axis", || {
            Ok(selection
                .locate(self.shape(), self.axis(axis)?)
                .map(|(shape, map)| Self::of(self.node.window(&shape, &map)))?)
        })
    }

    /// Its elements in reverse order along these axes.
    #[track_caller]
    pub fn flip(&self, axes: impl Axes) -> Self {
        self.then("flip", || {
            let chosen = axes.unkept_among(self.rank())?;
            let mut map = Strided::dense(self.shape());
            for (axis, stride) in map.strides.iter_mut().enumerate().filter(|(axis, _)| chosen.has(*axis)) {
                map.offset += *stride * (self.shape()[axis] as i64 - 1);
                *stride = -*stride;
            }
            Ok(self.view(self.shape(), &map))
        })
    }

    /// Without any axis of length 1.
    pub fn squeeze(&self) -> Self {
        self.reshape(self.shape().iter().copied().filter(|&len| len != 1).collect::<Dims>())
    }

    /// Without these axes, each of which has length 1.
    #[track_caller]
    pub fn squeeze_axis(&self, axes: impl Axes) -> Self {
        self.then("squeeze_axis", || {
            let chosen = axes.unkept_among(self.rank())?;
            match (0..self.rank()).find(|&axis| chosen.has(axis) && self.shape()[axis] != 1) {
                Some(axis) => Err(format!("axis {axis} must have length 1").into()),
                None => Ok(self.reshaped(&chosen.without(self.shape()))),
            }
        })
    }

    /// With a new axis of length 1, which is `axis` of the result.
    #[track_caller]
    pub fn expand_dims(&self, axis: isize) -> Self {
        self.then("expand_dims", || Ok(self.expanded(axis)?))
    }

    pub(super) fn expanded(&self, axis: isize) -> Result<Self, String> {
        let mut shape = self.node.shape.clone();
        shape.insert(axis_among(axis, self.rank() + 1)?, 1);
        validate_shape(&shape).map(|_| self.reshaped(&shape))
    }
}

/// `shape`, with the length in place of [`INFER`] that gives it so many `elements`.
fn inferred(shape: &[usize], elements: usize) -> Result<Dims, String> {
    let known = Dims::from_iter(shape.iter().copied().filter(|&len| len != INFER));
    if known.len() + 1 < shape.len() {
        return Err("only one length can be inferred".into());
    }
    let others = validate_shape(&known)?;
    if others == 0 || !elements.is_multiple_of(others) {
        return Err(format!("no one length goes with {known:?} to make {elements} elements"));
    }
    let whole = Dims::from_iter(shape.iter().map(|&len| if len == INFER { elements / others } else { len }));
    validate_shape(&whole).map(|_| whole)
}
