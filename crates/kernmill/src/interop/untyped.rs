//! Slices and [`Params`] as bytes, for a library that sends or stores them whatever their types.
//!
//! ```
//! # use kernmill::prelude::*;
//! use kernmill::untyped;
//!
//! let device = Device::best()?;
//! let model = (device.array(&[1.0f32, 2.0], [2]), device.array(&[7u8], [1]));
//! let mut received = vec![];
//! for array in untyped::arrays(&model)? {
//!     let message: Vec<u8> = array.bytes.read()?;
//!     received.push(array.with(device.upload(&message)?));
//! }
//! assert!(received[0].element.is_made_of::<f32>());
//! let (weights, _) = untyped::rebuilt(&model, received)?;
//! assert_eq!(weights.to_vec()?, [1.0, 2.0]);
//! # Ok::<(), kernmill::Error>(())
//! ```

use std::fmt;
use std::sync::Arc;

use kernmill_lang::abi::types::{Scalar, Type};

use crate::array::build::handle::validate_shape;
use crate::array::build::params::{Parts, replaced};
use crate::array::eval;
use crate::array::graph::node::Node;
use crate::backend::info::AddressSpace;
use crate::{Buffer, Element, Error, Params, Result, Slice, SliceMut, SliceRef};

/// An [`Element`](trait@Element) type that is known only at run time. It displays as its name.
#[derive(Clone, Copy)]
pub struct ElementType(&'static Type);

impl ElementType {
    /// The bytes of one element.
    pub fn size(self) -> usize {
        self.0.size()
    }

    /// Whether it is the number or `bool` `T`, a complex number of those, or an array of any of these.
    pub fn is_made_of<T: Element>(self) -> bool {
        matches!(T::TYPE, Type::Scalar(wanted) if self.scalar() == Some(wanted))
    }

    /// Whether it is a complex number, or an array of them.
    pub fn is_complex(self) -> bool {
        self.innermost().complex_part().is_some()
    }

    fn scalar(self) -> Option<Scalar> {
        match self.innermost() {
            Type::Scalar(scalar) => Some(*scalar),
            other => other.complex_part(),
        }
    }

    fn innermost(self) -> &'static Type {
        if let Type::Array(element, _) = self.0 { Self(element).innermost() } else { self.0 }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The bytes of some elements, and what they are.
#[derive(Debug)]
#[non_exhaustive]
pub struct Untyped<B> {
    /// Its place among some `Params`, such as `layers.0.bias`. A slice has none.
    pub name: String,
    /// The type of its elements.
    pub element: ElementType,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// Its elements in row-major order.
    pub bytes: B,
}

impl<B> Untyped<B> {
    /// The same description, of other bytes.
    pub fn with<C>(&self, bytes: C) -> Untyped<C> {
        Untyped { name: self.name.clone(), element: self.element, shape: self.shape.clone(), bytes }
    }

    fn flat<T: Element>(len: usize, bytes: B) -> Self {
        Self { name: String::new(), element: ElementType(const { &T::TYPE }), shape: vec![len], bytes }
    }
}

/// A slice's own bytes.
pub fn slice<T: Element>(slice: &Slice<T>) -> Untyped<SliceRef<'_, u8>> {
    Untyped::flat::<T>(slice.len(), slice.raw().into_ref())
}

/// As [`slice()`], for writing. If that leaves an invalid `bool` or enum, reading the slice is an error.
pub fn slice_mut<T: Element>(slice: &mut Slice<T>) -> Untyped<SliceMut<'_, u8>> {
    Untyped::flat::<T>(slice.len(), slice.raw())
}

/// Evaluates the arrays, and lends the bytes of each.
pub fn arrays<P: Params>(params: &P) -> Result<Vec<Untyped<SliceRef<'_, u8>>>> {
    let parts = Parts::named(params);
    parts.check().and_then(|()| eval(params))?;
    let untyped = |(node, name): (&&Arc<Node>, String)| {
        let bytes = node.read()?.alias().into_ref();
        Ok(Untyped { name, element: ElementType(node.ty), shape: node.shape.to_vec(), bytes })
    };
    parts.nodes.iter().zip(parts.names).map(untyped).collect()
}

/// `like`, with `arrays` in place of its own, in the order of [`arrays()`]. Their shapes may differ, but not
/// their types.
pub fn rebuilt<P: Params>(like: &P, arrays: Vec<Untyped<Buffer<u8>>>) -> Result<P> {
    let refuse = |reason: String| Error::invalid(format!("rebuilt: {reason}"));
    let parts = Parts::of(like);
    if arrays.len() != parts.nodes.len() {
        return Err(refuse(format!("it needs {} arrays, but was given {}", parts.nodes.len(), arrays.len())));
    }
    let node = |(number, (array, old)): (usize, (Untyped<Buffer<u8>>, &&Arc<Node>))| {
        let Untyped { element, shape, bytes, .. } = array;
        if element.size() != old.ty.size() || element.to_string() != old.ty.to_string() {
            return Err(refuse(format!("array {number} must be of `{}`, and not of `{element}`", old.ty)));
        }
        let needed = validate_shape(&shape).map_err(refuse)? as u128 * element.size() as u128;
        if needed != bytes.len() as u128 {
            let what = format!("array {number} is {shape:?} of `{element}`");
            return Err(refuse(format!("{what}, and so needs {needed} bytes, but has {}", bytes.len())));
        }
        // An array must never change.
        let device = bytes.device().clone();
        let bytes = if bytes.storage().has_other_users() { bytes.to_buffer(&device)? } else { bytes };
        Ok(Node::given(&device, shape.into(), old.ty, Ok(bytes)))
    };
    let nodes = arrays.into_iter().zip(&parts.nodes).enumerate().map(node);
    Ok(replaced(like, nodes.collect::<Result<Vec<_>>>()?))
}

/// Where the bytes are, if that is on the host, they are not spoiled, and only a borrow of the slice reaches
/// them.
fn host_address(bytes: &Slice<u8>) -> Option<*mut u8> {
    let is_there = bytes.device().info().address_space == AddressSpace::Host
        && !bytes.storage().has_other_users()
        && !bytes.is_empty()
        && bytes.slice(..0).read().is_ok();
    let address = bytes.address().ok().filter(|_| is_there)?;
    Some(std::ptr::with_exposed_provenance_mut(address as usize))
}

/// The bytes themselves, without a copy, if they are in the host's memory.
///
/// It gives `None` for a GPU's slice, for an empty one, and for one that a fault has spoiled or that a
/// recording or another library uses. [`Slice::read`] then gives the bytes or the error.
pub fn on_host(bytes: &Slice<u8>) -> Option<&[u8]> {
    // SAFETY: the CPU has no work in flight, and nothing writes the slice while it is borrowed.
    host_address(bytes).map(|start| unsafe { std::slice::from_raw_parts(start, bytes.len()) })
}

/// As [`on_host`], for writing.
pub fn on_host_mut(bytes: &mut Slice<u8>) -> Option<&mut [u8]> {
    // SAFETY: the CPU has no work in flight, and the borrow is the only one.
    host_address(bytes).map(|start| unsafe { std::slice::from_raw_parts_mut(start, bytes.len()) })
}
