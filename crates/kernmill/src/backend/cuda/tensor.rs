//! Tensor maps, which came with CUDA 12.

use super::sys;
use crate::backend::Tensor;
use crate::{Error, Result};

#[repr(C, align(128))]
struct Map([u32; 32]);

/// Has L2 fetch 128 bytes at a time.
const PROMOTION: u32 = 2;

/// The context is current.
pub fn encode(
    address: u64,
    &Tensor { element, shape, strides, tile, swizzled, .. }: &Tensor,
) -> Result<[u32; 32]> {
    let padded =
        |lens: &[usize]| std::array::from_fn::<_, 5, _>(|k| lens.get(k).map_or(0, |&len| len as u64));
    let lens = padded(shape);
    let bytes = padded(&strides[1..]).map(|stride| stride.saturating_mul(element as u64));
    let kind = [0, 1, 2, 4][element.ilog2() as usize];
    let swizzle = if swizzled { (tile[0] * element / 16).ilog2() } else { 0 };
    let tile = padded(tile).map(|side| side as u32);
    let rank = shape.len() as u32;
    let mut map = Map([0; 32]);
    // SAFETY: the pointers are to locals, with an entry for each axis.
    let status = unsafe {
        sys::cuTensorMapEncodeTiled(
            (&raw mut map).cast(),
            kind,
            rank,
            address,
            lens.as_ptr(),
            bytes.as_ptr(),
            tile.as_ptr(),
            [1; 5].as_ptr(),
            0,
            swizzle,
            PROMOTION,
            0,
        )
    };
    match status {
        0 => Ok(map.0),
        _ => Err(Error::invalid(format!(
            "the CUDA driver refuses a tensor map of {shape:?} with the strides {strides:?}: error {status}"
        ))),
    }
}

/// Points a map at another `address`, which is aligned as its own is. The context is current.
pub fn move_to(words: &mut [u32; 32], address: u64) -> Result<()> {
    let mut map = Map(*words);
    // SAFETY: the pointer is to a local, which `encode` has filled.
    match unsafe { sys::cuTensorMapReplaceAddress((&raw mut map).cast(), address) } {
        0 => *words = map.0,
        status => {
            return Err(Error::invalid(format!("the CUDA driver cannot move a tensor map: error {status}")));
        }
    }
    Ok(())
}
