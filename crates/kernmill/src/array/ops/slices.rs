//! Reductions of a slice, which are those of an array over its memory.

use crate::{Array, Element, Number, Numeric, Result, Slice};

impl<T: Element> Slice<T> {
    /// An array must never change, so the caller must enqueue all that it makes of this one before it returns.
    fn as_array(&self) -> Array<T> {
        match self.aliased() {
            Ok(buffer) => Array::stored(buffer, &[self.len()]),
            Err(error) => Array::failed(self.device(), error),
        }
    }
}

impl<T: Numeric> Slice<T> {
    /// Waits for the sum of its elements, which is computed on the device as [`Array::sum`] is.
    ///
    /// Narrow types accumulate in 32 bits. An integer sum is exact, or a fault if it does not fit its type.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let x = Device::best()?.upload(&[200u8, 100, 7])?;
    /// assert_eq!((x.sum()?, x.min()?, x.slice(1..).max()?), (307, 7, 100));
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn sum(&self) -> Result<T::Total> {
        self.as_array().sum().item()
    }

    /// As `sum`. Its work is enqueued by this call, and the future borrows nothing.
    #[track_caller]
    pub fn sum_async(&self) -> impl Future<Output = Result<T::Total>> + Send + use<T> {
        self.as_array().sum().item_async()
    }
}

impl<T: Number> Slice<T> {
    /// Waits for its least element, or NaN if there is one. An empty slice is an error.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn min(&self) -> Result<T> {
        self.as_array().min().item()
    }

    /// As `min`. Its work is enqueued by this call, and the future borrows nothing.
    #[track_caller]
    pub fn min_async(&self) -> impl Future<Output = Result<T>> + Send + use<T> {
        self.as_array().min().item_async()
    }

    /// Waits for its greatest element, or NaN if there is one. An empty slice is an error.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn max(&self) -> Result<T> {
        self.as_array().max().item()
    }

    /// As `max`. Its work is enqueued by this call, and the future borrows nothing.
    #[track_caller]
    pub fn max_async(&self) -> impl Future<Output = Result<T>> + Send + use<T> {
        self.as_array().max().item_async()
    }
}
