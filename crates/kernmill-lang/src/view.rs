//! Slices that know their shape.

use std::ops::{Index, IndexMut};

use kernmill_macros::twins;

macro_rules! view {
    ($(#[$doc:meta])* $name:ident $methods:ident: $slice:ty) => {
        $(#[$doc])*
        pub struct $name<'a, T, const N: usize> {
            elements: $slice,
            shape: [usize; N],
        }

        impl<'a, T, const N: usize> $name<'a, T, N> {
            /// A view of host memory, with which to call a `#[device]` function on the host. `None`
            /// if `shape` does not have as many elements.
            pub fn new(elements: $slice, shape: [usize; N]) -> Option<Self> {
                let len = shape.iter().try_fold(1usize, |len, &axis| len.checked_mul(axis));
                (len == Some(elements.len())).then_some(Self { elements, shape })
            }

            /// The length of each axis.
            pub fn shape(&self) -> [usize; N] {
                self.shape
            }

            /// All the elements, with the last axis fastest.
            pub fn as_slice(&self) -> &[T] {
                self.elements
            }
        }

        impl<T, const N: usize> Index<[usize; N]> for $name<'_, T, N> {
            type Output = T;

            #[track_caller]
            fn index(&self, index: [usize; N]) -> &T {
                &self.elements[flatten(index, self.shape)]
            }
        }

        #[twins($name<'a, T, N>)]
        pub trait $methods<'a, T: 'a, const N: usize> {
            fn shape(&self) -> [usize; N] {
                self.shape
            }

            fn as_slice(&self) -> &'a [T] {
                self.elements
            }
        }
    };
}

view! {
    /// A read-only slice with `N` axes, the last fastest. `m[[row, col]]` checks each axis.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// #[kernel]
    /// fn transpose(x: View<u32, 2>, mut out: ViewMut<u32, 2>) {
    ///     let [column, row] = thread::position();
    ///     out[[row, column]] = x[[column, row]];
    /// }
    ///
    /// let device = Device::best()?;
    /// let x = device.upload(&[1u32, 2, 3, 4, 5, 6])?;
    /// let mut out = device.zeros::<u32>(6)?;
    /// transpose(x.view([2, 3]), out.view_mut([3, 2])).launch_each()?;
    /// assert_eq!(out.read()?, [1, 4, 2, 5, 3, 6]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[derive(Debug)]
    View ViewMethods: &'a [T]
}

view! {
    /// A writable slice with `N` axes, the last fastest. `m[[row, col]]` checks each axis.
    #[derive(Debug)]
    ViewMut ViewMutMethods: &'a mut [T]
}

// A derive would ask that `T` be `Copy`, which an `Atomic` is not.
impl<T, const N: usize> Clone for View<'_, T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for View<'_, T, N> {}

impl<T, const N: usize> IndexMut<[usize; N]> for ViewMut<'_, T, N> {
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        &mut self.elements[flatten(index, self.shape)]
    }
}

#[track_caller]
fn flatten<const N: usize>(index: [usize; N], shape: [usize; N]) -> usize {
    assert!(
        index.iter().zip(shape).all(|(&at, len)| at < len),
        "index out of bounds: the shape is {shape:?} but the index is {index:?}"
    );
    index.into_iter().zip(shape).fold(0, |flat, (at, len)| flat * len + at)
}
