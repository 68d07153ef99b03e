//! Elements as bytes, and back.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use kernmill_lang::abi::types::{Enum, Scalar, Type};

use crate::support::memory;
use crate::{Element, Error, ErrorKind, Result};

/// Padding, which Rust leaves uninitialised, comes out as zeros.
pub fn of<T: Element>(elements: &[T]) -> Result<Cow<'_, [u8]>> {
    let start = elements.as_ptr().cast::<u8>();
    let len = size_of_val(elements);
    if !T::TYPE.has_padding() {
        // SAFETY: every byte of an element without padding is initialised.
        return Ok(Cow::Borrowed(unsafe { std::slice::from_raw_parts(start, len) }));
    }
    let mut bytes = memory::filled(0, len)?;
    // SAFETY: `TYPE` says that a scalar lies wherever this is asked to read.
    let read = |offset: usize, size: usize| unsafe { std::slice::from_raw_parts(start.add(offset), size) };
    for element in (0..len).step_by(size_of::<T>()) {
        each_scalar(&T::TYPE, element, &read, &mut |scalar, offset| {
            bytes[offset..][..scalar.size()].copy_from_slice(read(offset, scalar.size()));
            true
        });
    }
    Ok(Cow::Owned(bytes))
}

/// Visits the scalars that a `ty` at `offset` holds, which for an enum depend on the tag that `read` finds.
/// It gives false once `visit` does, or at a tag that is no variant's.
fn each_scalar<'a>(
    ty: &Type,
    offset: usize,
    read: &impl Fn(usize, usize) -> &'a [u8],
    visit: &mut impl FnMut(Scalar, usize) -> bool,
) -> bool {
    let fields = match *ty {
        Type::Scalar(scalar) | Type::Atomic(scalar) => return visit(scalar, offset),
        Type::Array(item, len) => {
            return (0..len).all(|k| each_scalar(item, offset + k * item.size(), read, visit));
        }
        Type::Tuple(_) => &[],
        Type::Struct(about) => about.fields,
        Type::Enum(Enum { definition, payloads, .. }) => {
            match definition.variant_with_tag(read(offset, definition.tag.size())) {
                Some(variant) if visit(definition.tag, offset) => payloads[variant],
                _ => return false,
            }
        }
    };
    fields.iter().all(|field| each_scalar(&field.ty, offset + field.offset, read, visit))
}

/// `bytes`, which are whole elements, must hold only valid `bool`s and enums. A race between
/// narrow stores can leave others.
pub fn validate(element_type: &Type, bytes: &[u8]) -> Result<()> {
    let read = |offset: usize, size: usize| &bytes[offset..][..size];
    let mut is_valid = |scalar, offset: usize| scalar != Scalar::Bool || bytes[offset] <= 1;
    let mut elements = (0..bytes.len()).step_by(element_type.size().max(1));
    let are_valid = match element_type {
        Type::Scalar(Scalar::Bool) => bytes.iter().fold(0, |all, byte| all | byte) <= 1,
        ty => {
            !ty.has_invalid_values() || elements.all(|element| each_scalar(ty, element, &read, &mut is_valid))
        }
    };
    let message = || format!("a race has left bytes that are not a valid `{element_type}` in a buffer");
    if are_valid { Ok(()) } else { Err(Error::new(ErrorKind::Fault, message())) }
}

pub fn uninitialised<T>(elements: &mut [MaybeUninit<T>]) -> &mut [MaybeUninit<u8>] {
    // SAFETY: any memory is valid as uninitialised bytes.
    unsafe { std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(elements)) }
}
