//! To and from the `ndarray` crate.

use ndarray::{ArrayD, ArrayRef, Dimension};

use crate::support::memory;
use crate::{Array, Device, Element, Error, Result};

impl<T: Element> Array<T> {
    /// A copy of an `ndarray` array or view, of any layout.
    #[track_caller]
    pub fn from_ndarray<D: Dimension>(device: &Device, array: &ArrayRef<T, D>) -> Self {
        match array.as_slice() {
            Some(elements) => device.array(elements, array.shape()),
            None => match memory::collected(array.iter().copied()) {
                Ok(elements) => device.array(&elements, array.shape()),
                Err(error) => Self::failed(device, error),
            },
        }
    }

    /// Waits for it, and copies it to the host.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        self.shaped(self.to_vec()?)
    }

    /// As `to_ndarray`.
    #[track_caller]
    pub fn to_ndarray_async(&self) -> impl Future<Output = Result<ArrayD<T>>> + Send {
        let reading = self.to_vec_async();
        async move { self.shaped(reading.await?) }
    }

    fn shaped(&self, elements: Vec<T>) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), elements)
            .map_err(|error| Error::invalid(format!("to_ndarray: {error}")))
    }
}
