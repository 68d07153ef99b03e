//! Evaluating arrays, and taking their elements elsewhere.

use std::sync::Arc;

use super::map::AnyArrays;
use crate::array::build::handle::complaint;
use crate::array::fuse;
use crate::array::graph::node::Node;
use crate::support::caller;
use crate::{Array, Buffer, Device, Element, Result, SliceRef};

/// Enqueues the work that these arrays need, without waiting. They keep their elements from then on, and
/// what they share is computed once. It takes any `&Params`, such as an `&Array`, a slice of arrays, or a tuple of any of these.
///
/// ```
/// # use kernmill::prelude::*;
/// let x = Device::best()?.array(&[1.0f32, 3.0], [2]).square();
/// let (least, greatest) = (x.min(), x.max());
/// eval((&least, &greatest))?;
/// assert_eq!((least.item()?, greatest.item()?), (1.0, 9.0));
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn eval(arrays: impl AnyArrays) -> Result<()> {
    let _caller = caller::enter(caller::line());
    fuse::evaluate(&arrays.nodes())
}

impl Node {
    /// Enqueues its work, and lends its bytes to something outside the graph.
    #[track_caller]
    pub fn read(self: &Arc<Self>) -> Result<&Buffer<u8>> {
        let _caller = caller::enter(caller::line());
        if let Err(reason) = self.validate_reading() {
            return Err(complaint("read", &[self], reason));
        }
        fuse::evaluate(&[self]).and_then(|()| self.bytes())
    }
}

impl<T: Element> Array<T> {
    /// Enqueues its work, and lends its elements in row-major order, for a kernel to read.
    #[track_caller]
    pub fn buffer(&self) -> Result<SliceRef<'_, T>> {
        self.node.read().and_then(|_| self.node.elements())
    }

    /// Enqueues its work, and gives its elements in row-major order. It copies them only if another array has
    /// them too.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// #[kernel]
    /// fn double(x: &mut [u32]) {
    ///     x[thread::index()] *= 2;
    /// }
    ///
    /// let mut x = (Device::best()?.array(&[1u32, 2], [2]) + 1).into_buffer()?;
    /// double(&mut x).launch_each()?;
    /// assert_eq!(x.into_array([2]).sum().item()?, 10);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn into_buffer(self) -> Result<Buffer<T>> {
        let buffer = self.node.read()?.alias().retyped_as(self.len());
        drop(self);
        buffer.thawed()
    }

    /// Waits for it, and returns its elements in row-major order, or the error that it carries.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.buffer()?.read()
    }

    /// As `to_vec`. Its work is enqueued by this call, and the future borrows nothing.
    #[track_caller]
    pub fn to_vec_async(&self) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        let reading = match self.buffer() {
            Ok(buffer) => Ok(buffer.read_async()),
            Err(error) => Err(error),
        };
        async move { reading?.await }
    }

    /// Waits for it, and returns its one element.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn item(&self) -> Result<T> {
        Ok(self.single()?.to_vec()?[0])
    }

    /// As `item`.
    #[track_caller]
    pub fn item_async(&self) -> impl Future<Output = Result<T>> + Send + use<T> {
        let reading = match self.single() {
            Ok(own) => Ok(own.to_vec_async()),
            Err(error) => Err(error),
        };
        async move { Ok(reading?.await?[0]) }
    }

    #[track_caller]
    fn single(&self) -> Result<&Self> {
        if self.node.len == 1 {
            Ok(self)
        } else {
            Err(complaint("item", &[&self.node], "it must have exactly one element"))
        }
    }

    /// The same array on `device`. From another device it waits, and goes by way of the host. That is a read,
    /// and so has no gradient.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Self {
        if device == self.device() { self.clone() } else { self.arrived(device, self.to_vec()) }
    }

    /// As `to_device`.
    #[track_caller]
    pub fn to_device_async(&self, device: &Device) -> impl Future<Output = Self> + Send {
        let reading = if device == self.device() { None } else { Some(self.to_vec_async()) };
        async move {
            match reading {
                Some(reading) => self.arrived(device, reading.await),
                None => self.clone(),
            }
        }
    }

    fn arrived(&self, device: &Device, elements: Result<Vec<T>>) -> Self {
        match elements.and_then(|elements| device.upload(&elements)) {
            Ok(buffer) => Self::stored(buffer, self.shape()),
            Err(error) => Self::failed(device, error),
        }
    }
}
