//! Host memory whose size the user decides. Where `Vec` would abort for the lack of it, these give an error.

use crate::{Error, ErrorKind, Result};

pub fn lacking(bytes: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("the host has no memory for {bytes} more bytes"))
}

/// An empty `Vec` with room for `len` items.
pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| lacking(len.saturating_mul(size_of::<T>())))?;
    Ok(items)
}

pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut items = with_capacity(len)?;
    items.resize(len, value);
    Ok(items)
}

pub fn copied<T: Clone>(items: &[T]) -> Result<Vec<T>> {
    let mut copy = with_capacity(items.len())?;
    copy.extend_from_slice(items);
    Ok(copy)
}

pub fn collected<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut all = with_capacity(items.len())?;
    all.extend(items);
    Ok(all)
}
