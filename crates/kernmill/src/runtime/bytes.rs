//! Elements as bytes, and back.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use kernmill_compiler::lang::types::{Scalar, Type};

use super::memory;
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
    let mut scalars = vec![];
    T::TYPE.leaves(0, &mut |ty, offset| scalars.push((offset, ty.size())));
    for element in (0..len).step_by(size_of::<T>()) {
        for &(offset, size) in &scalars {
            // SAFETY: `TYPE` says that a scalar lies here.
            bytes[element + offset..][..size]
                .copy_from_slice(unsafe { std::slice::from_raw_parts(start.add(element + offset), size) });
        }
    }
    Ok(Cow::Owned(bytes))
}

/// `bytes`, which are whole elements, must hold only valid `bool`s and enums. A race between
/// narrow stores can leave others.
pub fn validate(element_type: &'static Type, bytes: &[u8]) -> Result<()> {
    let mut valid = true;
    if element_type.has_invalid_values() {
        element_type.leaves(0, &mut |ty, offset| {
            let allowed: &[i64] = match ty {
                Type::Scalar(Scalar::Bool) => &[0, 1],
                Type::Enum(_, _, values) => values,
                _ => return,
            };
            let is_allowed = |own: &[u8]| allowed.iter().any(|value| value.to_le_bytes().starts_with(own));
            valid &= bytes
                .chunks_exact(element_type.size())
                .all(|element| is_allowed(&element[offset..][..ty.size()]));
        });
    }
    let message = || format!("a race has left bytes that are not a valid `{element_type}` in a buffer");
    if valid { Ok(()) } else { Err(Error::new(ErrorKind::Fault, message())) }
}

pub fn uninitialised<T>(elements: &mut [MaybeUninit<T>]) -> &mut [MaybeUninit<u8>] {
    // SAFETY: any memory is valid as uninitialised bytes.
    unsafe { std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(elements)) }
}
