//! Operations whose shape depends on the data, and which therefore wait for it.

use super::map::map;
use super::read::eval;
use crate::array::build::handle::Made;
use crate::ops::Side;
use crate::ops::compress::compress_indices;
use crate::support::caller;
use crate::{Array, Element, Numeric, Result, device_fn};

/// Declares each operation, and its `async` form.
macro_rules! waiting {
    ($(
        $(#[$doc:meta])*
        $name:ident, $async_name:ident(&$own:ident $(, $argument:ident: $ty:ty)*) -> $result:ty $body:block
    )*) => {$(
        $(#[$doc])*
        ///
        /// It waits for the device, to learn its shape.
        #[cfg(not(target_family = "wasm"))]
        #[track_caller]
        pub fn $name(&$own $(, $argument: $ty)*) -> Array<$result> {
            pollster::block_on($own.$async_name($($argument),*))
        }

        #[doc = concat!("As `", stringify!($name), "`.")]
        #[track_caller]
        pub fn $async_name(&$own $(, $argument: $ty)*)
            -> impl Future<Output = Array<$result>> + Send + use<T>
        $body
    )*};
}

impl<T: Element> Array<T> {
    waiting! {
        /// Its slices along `axis` at which `mask`, which has one axis, is true. Those beyond a shorter mask
        /// are left out, as in NumPy.
        compress, compress_async(&self, mask: &Array<bool>, axis: isize) -> T {
            let fits = self.validate("compress", &[&mask.node], || match self.shape()[self.axis(axis)?] {
                len if mask.rank() == 1 && mask.len() <= len => Ok(()),
                len => Err(format!("the mask must have the shape [{len}], or be shorter")),
            });
            let own = self.clone();
            let places = mask.places_of_true("compress", fits);
            let line = caller::line();
            async move {
                let places = places.await;
                let _caller = caller::enter(line);
                own.take(&places, axis)
            }
        }

        /// As [`repeat`](Self::repeat), with a count of its own for each place along `axis`.
        repeat_each, repeat_each_async(&self, counts: &Array<u32>, axis: isize) -> T {
            let ends = Array::attempt("repeat_each", self.device(), &[&self.node, &counts.node], || {
                match self.shape()[self.axis(axis)?] {
                    len if counts.shape() == [len] => Ok(counts.cumsum(0)),
                    len => Err(format!("the counts must have the shape [{len}]").into()),
                }
            });
            let total = ends.last_count("repeat_each");
            let own = self.clone();
            let line = caller::line();
            async move {
                let total = total.await;
                let _caller = caller::enter(line);
                ends.then("repeat_each", || {
                    let places = Array::places(own.device(), &[total?]);
                    Ok(own.take(&ends.searchsorted(&places, Side::Right), axis))
                })
            }
        }

        /// Its elements at which `mask`, which has its shape, is true, along one axis: NumPy's `x[mask]`.
        extract, extract_async(&self, mask: &Array<bool>) -> T {
            let fits = self.validate("extract", &[&mask.node], || match mask.shape() == self.shape() {
                true => Ok(()),
                false => Err("the mask must have the array's shape".into()),
            });
            let own = self.flatten();
            let places = mask.places_of_true("extract", fits);
            let line = caller::line();
            async move {
                let places = places.await;
                let _caller = caller::enter(line);
                places.then("extract", || Ok(own.take(&places, 0)))
            }
        }
    }
}

impl<T: Numeric> Array<T> {
    waiting! {
        /// The indices of its elements that are not zero, in row-major order, with a row for each axis.
        nonzero, nonzero_async(&self) -> u32 {
            let shape = self.node.shape.clone();
            let places = self.not_equal(T::UNITS.0[0]).places_of_true("nonzero", Ok(()));
            async move {
                let places = places.await;
                let column = |part: &dyn Fn(usize) -> usize| {
                    let parts = Vec::from_iter((0..shape.len()).map(|axis| part(axis).max(1) as u32));
                    places.device().array(&parts, [shape.len(), 1])
                };
                let strides = column(&|axis| shape[axis + 1..].iter().product());
                let lens = column(&|axis| shape[axis]);
                let coordinate = device_fn!(|place: u32, stride: u32, len: u32| place / stride % len);
                map((&places, &strides, &lens), coordinate)
            }
        }
    }
}

impl Array<u32> {
    /// Evaluates a running count, and gives its last element, or zero if it has none.
    #[track_caller]
    fn last_count(&self, name: &'static str) -> impl Future<Output = Result<usize>> + Send + use<> {
        let may_wait = self.device().with_queue_now(name, |_| Ok(()));
        let last = match may_wait.and_then(|()| eval(self)) {
            Ok(()) => Ok(self.slice(self.node.len.saturating_sub(1)..).to_vec_async()),
            Err(error) => Err(error),
        };
        async move { Ok(last?.await?.first().map_or(0, |&count| count as usize)) }
    }
}

impl Array<bool> {
    /// The flat indices at which it is true, unless the operation is already `refused`. It is inline so that
    /// only a program which uses it builds its scan.
    #[inline]
    #[track_caller]
    pub(super) fn places_of_true(
        &self,
        name: &'static str,
        refused: Result<()>,
    ) -> impl Future<Output = Array<u32>> + Send + use<> {
        let fits = self.validate(name, &[], || match u32::try_from(self.len()) {
            Ok(_) => Ok(()),
            Err(_) => Err("its indices would not fit a `u32`".into()),
        });
        let mask =
            refused.and(fits).map_or_else(|error| Self::failed(self.device(), error), |()| self.flatten());
        let counts = mask.cumsum(0);
        let count = counts.last_count(name);
        let line = caller::line();
        async move {
            let places = async {
                let shape = [count.await?];
                let _caller = caller::enter(line);
                Made::Ok(Array::filled(name, (&mask, &counts), &shape, |(mask, counts), out| {
                    compress_indices(mask, counts, out).launch(mask.len())
                }))
            };
            let places = places.await;
            Array::attempt(name, mask.device(), &[], || places)
        }
    }
}
