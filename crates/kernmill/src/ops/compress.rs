//! Stream compaction: keeping the elements at which a mask is true.
//!
//! An inclusive scan of the mask gives each kept element its place in the output, and one kernel moves it
//! there.

use super::Scan;
use super::validation::countable;
use crate::support::caller::attempt;
use crate::{Buffer, Element, Result, Slice, device_fn, kernel, thread};

/// Moves the elements of `x` at which `mask` is true to the start of `out`, in order, and writes how many
/// they are to the one element of `count`. The rest of `out`, which is as long as `x`, stays as it was.
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// let (x, mask) = (device.upload(&[7u32, 8, 9])?, device.upload(&[true, false, true])?);
/// let (mut out, mut count) = (device.zeros::<u32>(3)?, device.zeros::<u32>(1)?);
/// kernmill::ops::compress(&x, &mask, &mut out, &mut count)?;
/// assert_eq!(out.read()?, [7, 9, 0]);
/// assert_eq!(count.read()?, [2]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn compress<T: Element>(
    x: &Slice<T>,
    mask: &Slice<bool>,
    out: &mut Slice<T>,
    count: &mut Slice<u32>,
) -> Result<()> {
    attempt("compress", || {
        mask.validate("mask", x.device(), x.checked_len()?)?;
        compress_elements(x, mask, &running_counts(mask, out, count)?, out).launch(x.len())
    })
}

/// As [`compress`], for the indices at which `mask` is true.
// Inline, so that only a program which uses it builds its scan.
#[inline]
#[track_caller]
pub fn nonzero(mask: &Slice<bool>, out: &mut Slice<u32>, count: &mut Slice<u32>) -> Result<()> {
    attempt("nonzero", || compress_indices(mask, &running_counts(mask, out, count)?, out).launch(mask.len()))
}

/// Validates the outputs, writes how many elements are kept to `count`, and gives the running sum of `mask`.
fn running_counts<T: Element>(
    mask: &Slice<bool>,
    out: &Slice<T>,
    count: &mut Slice<u32>,
) -> Result<Buffer<u32>> {
    let device = mask.device();
    let len = countable(mask.checked_len()?)?;
    out.validate("out", device, len)?;
    count.validate("count", device, 1)?;
    let mut counts = device.allocate(len)?;
    Scan::sum().unchecked().run(Some(mask), device_fn!(|is_kept: bool| u32::from(is_kept)), &mut counts)?;
    if len == 0 { count.fill(0) } else { count.copy_from(&counts.slice(len - 1..)) }?;
    Ok(counts)
}

/// `counts` is the running sum of `mask`.
#[kernel]
fn compress_elements<T: Element>(x: &[T], mask: &[bool], counts: &[u32], out: &mut [T]) {
    let i = thread::index();
    if mask[i] {
        out[counts[i] as usize - 1] = x[i];
    }
}

#[kernel]
pub fn compress_indices(mask: &[bool], counts: &[u32], out: &mut [u32]) {
    let i = thread::index();
    if mask[i] {
        out[counts[i] as usize - 1] = i as u32;
    }
}
