//! Elementwise functions, and broadcasting.

use std::sync::Arc;

use kernmill_lang::device_fn::Erased;

use crate::array::build::params::{Nodes, Parts};
use crate::array::build::view::{broadcast, inverse_permutation, stretch};
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::rule::{Marks, Wanted};
use crate::array::graph::strided::Dims;
use crate::array::rules::pullback;
use crate::support::caller;
use crate::{Array, Cast, Device, DeviceFn, Element, Params, Result, Slice};

/// The other side of an operation: an array, a reference to one, or a scalar.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with an `Array<{T}>`",
    note = "both sides must have one element type: convert one with `.cast()`"
)]
pub trait Operand<T>: sealed::Operand<T> {}

/// An `&Array`, or a tuple of up to six.
///
/// For arrays of `A` and `B`, its `Function` is `fn(A, B) -> _`, its `Slices` are `(&Slice<A>, &Slice<B>)`,
/// and its `Owned` is `(Array<A>, Array<B>)`.
pub trait Arrays: sealed::Arrays + AnyArrays {}

/// A reference to any [`Params`], a slice of arrays, or a tuple of any of these.
pub trait AnyArrays: sealed::Listed {}

pub(super) mod sealed {
    use super::*;

    pub trait Operand<T> {
        /// A scalar takes this device and shape.
        fn into_array(self, device: &Device, shape: &[usize]) -> Array<T>;
    }

    pub trait Listed {
        fn nodes(&self) -> Nodes<'_>;
    }

    pub trait Arrays {
        /// A function of one element of each.
        type Function<U>;
        type Slices<'s>;
        /// The arrays themselves, in place of references.
        type Owned: Params + Send + Sync + 'static;

        fn owned(&self) -> Self::Owned;

        /// Lends the evaluated nodes' elements.
        fn lend(nodes: &[Arc<Node>], to: impl FnOnce(Self::Slices<'_>) -> Result<()>) -> Result<()>;
    }
}

macro_rules! operands {
    ($($ty:ty: |$own:ident, $device:pat_param, $shape:pat_param| $array:expr;)*) => {$(
        impl<T: Element> Operand<T> for $ty {}

        impl<T: Element> sealed::Operand<T> for $ty {
            fn into_array(self, $device: &Device, $shape: &[usize]) -> Array<T> {
                let $own = self;
                $array
            }
        }
    )*};
}

operands! {
    T: |value, device, shape| Array::constant(device, shape, value);
    Array<T>: |array, _, _| array;
    &Array<T>: |array, _, _| array.clone();
}

macro_rules! listed {
    ($([$($generics:tt)*] $ty:ty: |$own:ident| $nodes:expr),*) => {$(
        impl<$($generics)*> AnyArrays for $ty {}

        impl<$($generics)*> sealed::Listed for $ty {
            fn nodes(&self) -> Nodes<'_> {
                let $own = self;
                Nodes::from_iter($nodes)
            }
        }
    )*};
}

listed! {
    [P: Params] &P: |own| Parts::of(*own).nodes,
    [T] &[Array<T>]: |own| own.iter().map(|array| &array.node)
}

impl<A: Element> Arrays for &Array<A> {}

impl<A: Element> sealed::Arrays for &Array<A> {
    type Function<U> = fn(A) -> U;
    type Slices<'s> = &'s Slice<A>;
    type Owned = Array<A>;

    fn owned(&self) -> Array<A> {
        (*self).clone()
    }

    fn lend(nodes: &[Arc<Node>], to: impl FnOnce(Self::Slices<'_>) -> Result<()>) -> Result<()> {
        to(&nodes[0].elements()?)
    }
}

macro_rules! tuples {
    ($(($($part:ident $k:tt),*))*) => {$(
        listed!([$($part: AnyArrays),*] ($($part,)*): |own| [$(own.$k.nodes()),*].into_iter().flatten());

        impl<$($part: Element),*> Arrays for ($(&Array<$part>,)*) {}

        impl<$($part: Element),*> sealed::Arrays for ($(&Array<$part>,)*) {
            type Function<U> = fn($($part),*) -> U;
            type Slices<'s> = ($(&'s Slice<$part>,)*);
            type Owned = ($(Array<$part>,)*);

            fn owned(&self) -> Self::Owned {
                ($(self.$k.clone(),)*)
            }

            fn lend(nodes: &[Arc<Node>], to: impl FnOnce(Self::Slices<'_>) -> Result<()>) -> Result<()> {
                to(($(&*nodes[$k].elements::<$part>()?,)*))
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// `function` of each element of several arrays, which are broadcast together.
///
/// ```
/// # use kernmill::prelude::*;
/// # let device = Device::best()?;
/// let (x, n) = (device.array(&[2.0f32, 3.0], [2]), device.array(&[3], []));
/// let cubes = kernmill::array::map((&x, &n), device_fn!(|x: f32, n: i32| x.powi(n)));
/// assert_eq!(cubes.to_vec()?, [8.0, 27.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn map<A: Arrays, U: Element>(arrays: A, function: DeviceFn<A::Function<U>>) -> Array<U> {
    apply("map", &arrays.nodes(), Erased::new(&function), false)
}

/// If the function `faults`, that is blamed on the caller.
#[track_caller]
pub(crate) fn apply<U: Element>(
    operation: &'static str,
    inputs: &[&Arc<Node>],
    function: Erased,
    faults: bool,
) -> Array<U> {
    let device = &inputs[0].device;
    let line = faults.then_some(caller::line());
    Array::attempt(operation, device, inputs, || {
        let shape = inputs[1..]
            .iter()
            .try_fold(inputs[0].shape.clone(), |shape, input| broadcast(shape, &input.shape))?;
        let op = NodeOp::Map(function, line);
        let stretched = inputs.iter().map(|input| stretch(input, &shape));
        let Some(order) = common_order(inputs, &shape) else {
            return Ok(Array::lazy(device, &shape, op, stretched));
        };
        let shape = Dims::from_iter(order.iter().map(|&axis| shape[axis]));
        let result = Array::<U>::lazy(device, &shape, op, stretched.map(|input| input.permuted(&order)));
        Ok(Array::of(result.node.permuted(&inverse_permutation(&order))))
    })
}

/// If the inputs that have the whole `shape` are all permuted alike, the order of the axes in which they lie.
///
/// An elementwise result is then laid out in that order too. So images whose channels lie last, or heads that are views of
/// one projection, keep their layout through any steps, and are never transposed.
fn common_order(inputs: &[&Arc<Node>], shape: &[usize]) -> Option<Dims> {
    let is_constant = |node: &Node| {
        matches!(node.op, NodeOp::Map(..)) && node.pending().is_some_and(|own| own.inputs().is_empty())
    };
    let mut whole = inputs.iter().filter(|input| input.shape[..] == *shape && !is_constant(input));
    let order = whole.next()?.source_order()?;
    whole.all(|other| other.source_order().as_ref() == Some(&order)).then_some(order)
}

impl<T: Element> Array<T> {
    /// `function` of each element. It fuses like any other operation.
    ///
    /// An element may be computed in several kernels, and has the same bits in each. So the function is
    /// rounded as written even if it is marked `fast_math`, and it is an error for it to use `thread`,
    /// `workgroup` or `subgroup`.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let x = Device::best()?.array(&[1.5f32, 4.0], [2]);
    /// let gain = 2.0f32;
    /// assert_eq!(x.map(device_fn!(|x: f32| (x * gain) as u32)).to_vec()?, [3, 8]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn map<U: Element>(&self, function: DeviceFn<fn(T) -> U>) -> Array<U> {
        self.mapped("map", function)
    }

    /// As `map`, by another name.
    #[track_caller]
    pub(super) fn mapped<U: Element>(
        &self,
        operation: &'static str,
        function: DeviceFn<fn(T) -> U>,
    ) -> Array<U> {
        apply(operation, &[&self.node], Erased::new(&function), false)
    }

    /// As [`map`](Self::map), for a smooth `function` whose branches only guard its arithmetic, as an activation's do.
    ///
    /// Its gradient then leaves no element out, and no kernels are spent on following which are.
    #[track_caller]
    pub fn map_smoothly<U: Element>(&self, function: DeviceFn<fn(T) -> U>) -> Array<U> {
        let erased = Erased::new(&function);
        self.in_source_order("map", |x| {
            let input = [x.node.clone()];
            x.map(function).with_cotangents(&[&x.node], move |output, seed, wanted| {
                let wanted = Wanted { marks: Marks::None, ..wanted };
                pullback::cotangent(&erased, None, &input, output.node.ty, seed, wanted)
            })
        })
    }

    /// Does an elementwise operation that has a rule of its own in the [order that it lies in](common_order).
    #[track_caller]
    pub(super) fn in_source_order<U: Element>(
        &self,
        operation: &'static str,
        make: impl FnOnce(&Self) -> Array<U>,
    ) -> Array<U> {
        self.then(operation, || {
            let Some(order) = self.node.source_order() else { return Ok(make(self)) };
            let result = make(&Self::of(self.node.permuted(&order)));
            result.check()?;
            Ok(Array::of(result.node.permuted(&inverse_permutation(&order))))
        })
    }

    /// Each element as another type. [`Cast`] has the rules.
    #[track_caller]
    pub fn cast<U: Element>(&self) -> Array<U>
    where
        T: Cast<U>,
    {
        self.converted(T::conversion())
    }

    /// As `map`, for a function that changes nothing if the types are the same.
    #[track_caller]
    pub(super) fn converted<U: Element>(&self, function: DeviceFn<fn(T) -> U>) -> Array<U> {
        match (self as &dyn std::any::Any).downcast_ref::<Array<U>>() {
            Some(same) => same.clone(),
            None => self.mapped("cast", function),
        }
    }

    pub(crate) fn operand<U>(&self, operand: impl Operand<U>) -> Array<U> {
        operand.into_array(self.device(), self.shape())
    }

    #[track_caller]
    pub(super) fn zip<U: Element, R: Element>(
        &self,
        operation: &'static str,
        other: impl Operand<U>,
        function: DeviceFn<fn(T, U) -> R>,
        faults: bool,
    ) -> Array<R> {
        apply(operation, &[&self.node, &self.operand(other).node], Erased::new(&function), faults)
    }

    #[track_caller]
    pub(super) fn zip_two<U: Element>(
        &self,
        operation: &'static str,
        second: impl Operand<U>,
        third: impl Operand<U>,
        function: DeviceFn<fn(T, U, U) -> U>,
    ) -> Array<U> {
        apply(
            operation,
            &[&self.node, &self.operand(second).node, &self.operand(third).node],
            Erased::new(&function),
            false,
        )
    }
}
