//! Validating an operation's arguments.

use crate::runtime::call::NARROW_INDICES;
use crate::{Device, Element, Error, ErrorKind, Result, Slice};

impl<T: Element> Slice<T> {
    /// Its length, or the error of its range.
    pub(super) fn checked_len(&self) -> Result<usize> {
        self.span().map(|_| self.len())
    }

    /// Checks that it is on `device`, and has `len` elements.
    pub(super) fn validate(&self, name: &str, device: &Device, len: usize) -> Result<()> {
        if self.checked_len()? != len {
            Err(Error::invalid(format!("`{name}` must have {len} elements, and has {}", self.len())))
        } else if self.device() != device {
            Err(Error::invalid(format!("`{name}` is on another device: copy it with `to_buffer`")))
        } else {
            Ok(())
        }
    }
}

/// How many rows of `len` make `total` elements.
pub fn rows(total: usize, len: usize) -> Result<usize> {
    match total.is_multiple_of(len) {
        true => Ok(total / len.max(1)),
        false => Err(Error::invalid(format!("{total} elements are not whole rows of {len}"))),
    }
}

/// Checks a length, for an operation that counts a row's elements in a `u32`.
pub fn countable(len: usize) -> Result<usize> {
    match len as u64 >= NARROW_INDICES {
        true => Err(Error::new(ErrorKind::Limit, format!("a length of {len} is beyond the limit of 2^31"))),
        false => Ok(len),
    }
}
