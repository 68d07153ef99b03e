//! Slices and [`Params`] as bytes, for `kernmill-mpi`.
#![allow(missing_docs)]

pub use kernmill_compiler::lang::types::{Scalar, Type};

use crate::array::node::Node;
use crate::array::params::{Parts, replaced};
use crate::array::{eval, validate_shape};
use crate::{Buffer, Element, Error, Params, Result, Slice, SliceMut, SliceRef};

/// The bytes of some elements, and what they are.
pub struct Erased<B> {
    /// Its place among some `Params`, such as `layers.0.bias`.
    pub name: String,
    pub ty: &'static Type,
    pub shape: Vec<usize>,
    pub bytes: B,
}

impl<B> Erased<B> {
    pub fn with<C>(&self, bytes: C) -> Erased<C> {
        Erased { name: self.name.clone(), ty: self.ty, shape: self.shape.clone(), bytes }
    }
}

fn flat<T: Element, B>(len: usize, bytes: B) -> Erased<B> {
    Erased { name: String::new(), ty: const { &T::TYPE }, shape: vec![len], bytes }
}

pub fn slice<T: Element>(slice: &Slice<T>) -> Erased<SliceRef<'_, u8>> {
    flat::<T, _>(slice.len(), slice.raw().into_ref())
}

pub fn slice_mut<T: Element>(slice: &mut Slice<T>) -> Erased<SliceMut<'_, u8>> {
    flat::<T, _>(slice.len(), slice.raw())
}

/// Evaluates the arrays.
pub fn arrays<P: Params>(params: &P) -> Result<Vec<Erased<SliceRef<'_, u8>>>> {
    let parts = Parts::named(params);
    parts.check().and_then(|()| eval(params))?;
    let erased = |(node, name): (&&std::sync::Arc<Node>, String)| {
        let bytes = node.read()?.alias().into_ref();
        Ok(Erased { name, ty: node.ty, shape: node.shape.to_vec(), bytes })
    };
    parts.nodes.iter().zip(parts.names).map(erased).collect()
}

/// `like`, with `arrays` in place of its own. Each has its type, and as many bytes as its shape needs.
pub fn rebuilt<P: Params>(like: &P, arrays: Vec<Erased<Buffer<u8>>>) -> Result<P> {
    let node = |Erased { ty, shape, bytes, .. }: Erased<Buffer<u8>>| {
        validate_shape(&shape).map_err(Error::invalid)?;
        Ok(Node::given(&bytes.device().clone(), shape.into(), ty, Ok(bytes)))
    };
    Ok(replaced(like, arrays.into_iter().map(node).collect::<Result<Vec<_>>>()?))
}

/// Where the bytes are, if that is on the host and they can be read.
fn on_host(bytes: &Slice<u8>) -> Option<*mut u8> {
    let is_there = bytes.device().info().dlpack == Some([1, 0]) && bytes.slice(..0).read().is_ok();
    let span = bytes.span().ok().filter(|span| is_there && span.len > 0)?;
    Some(std::ptr::with_exposed_provenance_mut(bytes.device().queue().backend.address(span) as usize))
}

pub fn borrow(bytes: &Slice<u8>) -> Option<&[u8]> {
    // SAFETY: the CPU has no work in flight, and nothing writes a slice while it is borrowed.
    on_host(bytes).map(|start| unsafe { std::slice::from_raw_parts(start, bytes.len()) })
}

pub fn borrow_mut(bytes: &mut Slice<u8>) -> Option<&mut [u8]> {
    // SAFETY: the CPU has no work in flight, and the borrow is the only one.
    on_host(bytes).map(|start| unsafe { std::slice::from_raw_parts_mut(start, bytes.len()) })
}

pub fn error(kind: crate::ErrorKind, message: String) -> Error {
    Error::new(kind, message)
}
