//! A library for Python that squares a tensor where it lies, and hands the same memory back.
//!
//!     cargo build --example dlpack
//!     python3 crates/kernmill/examples/dlpack/round_trip.py target/debug/examples/libdlpack.so

use std::ffi::c_void;

use kernmill::prelude::*;
use kernmill::{DlPack, Result};

#[kernel]
fn square(x: &mut [f32]) {
    let i = thread::index();
    x[i] *= x[i];
}

/// Takes a `DLManagedTensorVersioned` and gives one, or prints an error and gives null.
///
/// # Safety
/// `managed` is valid, and the caller gives it up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn square_in_place(managed: *mut c_void) -> *mut c_void {
    let round_trip = || -> Result<DlPack> {
        // SAFETY: by the caller, who does not touch the memory until this returns.
        let (tensor, mut x) = unsafe {
            let tensor = DlPack::from_raw(managed)?;
            (tensor.clone(), Device::best()?.import_dlpack::<f32>(&tensor)?)
        };
        square(&mut x).launch_each()?;
        x.to_dlpack(tensor.shape())
    };
    round_trip().inspect_err(|error| eprintln!("{error}")).map_or(std::ptr::null_mut(), DlPack::into_raw)
}
