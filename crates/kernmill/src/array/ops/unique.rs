//! The distinct elements of an array.

use super::map::map;
use crate::ops::Order;
use crate::ops::numbers::Unordered;
use crate::support::caller;
use crate::{Array, Number, device_fn};

/// What [`unique_all`](Array::unique_all) gives, by NumPy's names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique<T> {
    /// The distinct elements, in ascending order.
    pub values: Array<T>,
    /// The flat index at which each first comes.
    pub indices: Array<u32>,
    /// For each of the array's elements, in its shape, the index of that among the `values`.
    pub inverse_indices: Array<u32>,
    /// How often each comes.
    pub counts: Array<u32>,
}

impl<T: Number> Array<T> {
    /// Its distinct elements in ascending order, along one axis. All NaNs count as one, which is last.
    ///
    /// It waits for the device, to learn its shape.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn unique(&self) -> Self {
        pollster::block_on(self.unique_async())
    }

    /// As `unique`.
    #[track_caller]
    pub fn unique_async(&self) -> impl Future<Output = Self> + Send + use<T> {
        let sorted = self.then("unique", || Ok(self.flatten().sort(0)));
        let starts = sorted.starts_runs().places_of_true("unique", Ok(()));
        let line = caller::line();
        async move {
            let starts = starts.await;
            let _caller = caller::enter(line);
            sorted.take(&starts, 0)
        }
    }

    /// As [`unique`](Self::unique), with where and how often each comes. Only what is read is computed.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn unique_all(&self) -> Unique<T> {
        pollster::block_on(self.unique_all_async())
    }

    /// As `unique_all`.
    #[track_caller]
    pub fn unique_all_async(&self) -> impl Future<Output = Unique<T>> + Send + use<T> {
        let (sorted, order) = self.flatten().sort_with_indices(0, Order::Ascending);
        let is_start = sorted.starts_runs();
        let starts = is_start.places_of_true("unique_all", Ok(()));
        let (shape, len) = (self.node.shape.clone(), self.node.len);
        let line = caller::line();
        async move {
            let starts = starts.await;
            let _caller = caller::enter(line);
            let runs = is_start.cumsum(0) - 1;
            Unique {
                values: sorted.take(&starts, 0),
                indices: order.take(&starts, 0),
                inverse_indices: Array::zeros(order.device(), [len]).scatter(&order, runs, 0).reshape(shape),
                counts: starts.pad([(0, 1)], len as u32).diff(1, 0),
            }
        }
    }

    /// Where a sorted line's element differs from the one before.
    fn starts_runs(&self) -> Array<bool> {
        self.then("unique", || {
            let Some(last) = self.len().checked_sub(1) else { return Ok(self.equal(self)) };
            let differs = device_fn!(|before: T, own: T| own != before && !before.is_unordered());
            Ok(map((&self.slice(..last), &self.slice(1..)), differs).pad([(1, 0)], true))
        })
    }
}
