//! The C side is written out here from dlpack.h, as another library would have it.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

use kernmill::prelude::*;
use kernmill::{DlPack, Result};
use kernmill_testkit::open;

use crate::fails;

#[repr(C)]
#[derive(Clone, Copy)]
struct Managed {
    version: [u32; 2],
    context: *const AtomicUsize,
    deleter: unsafe extern "C" fn(*mut Managed),
    flags: u64,
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    dtype: [u8; 4],
    shape: *const [i64; 2],
    strides: *const [i64; 2],
    byte_offset: u64,
}

unsafe extern "C" fn count_deletion(managed: *mut Managed) {
    // SAFETY: the tests' tensors have a counter for their context.
    unsafe { (*(*managed).context).fetch_add(1, Ordering::Relaxed) };
}

#[kernel]
fn double(x: &mut [f32]) {
    x[thread::index()] *= 2.0;
}

#[test]
fn a_foreign_tensor_is_used_in_place_and_deleted_once_after_its_last_use() -> Result<()> {
    let (device, deletions, mut memory) = (Device::open("cpu")?, AtomicUsize::new(0), [1.0f32; 8]);
    let good = Managed {
        version: [1, 1],
        context: &deletions,
        deleter: count_deletion,
        flags: 0,
        data: memory.as_mut_ptr().cast(),
        device: [1, 0],
        ndim: 2,
        dtype: [2, 32, 1, 0],
        shape: &[2, 3],
        strides: std::ptr::null(),
        byte_offset: 4,
    };
    // SAFETY: each tensor outlives its use, and nothing else touches the memory meanwhile.
    let import = |managed: &mut Managed| unsafe {
        device.import_dlpack::<f32>(&DlPack::from_raw(std::ptr::from_mut(managed).cast())?)
    };
    let mut lent = good;
    let mut x = import(&mut lent)?;
    double(&mut x).launch_each()?;
    assert_eq!(deletions.load(Ordering::Relaxed), 0);
    drop(x);
    assert_eq!((deletions.load(Ordering::Relaxed), memory), (1, [1.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 1.0]));

    for (mut bad, part) in [
        (Managed { version: [2, 0], ..good }, "version 2.0"),
        (Managed { ndim: -1, ..good }, "-1 axes"),
        (Managed { shape: &[2, -3], ..good }, "negative"),
        (Managed { shape: &[1 << 40, 1 << 40], ..good }, "larger"),
        (Managed { strides: &[1, 2], ..good }, "strides [1, 2]"),
        (Managed { dtype: [0, 32, 1, 0], ..good }, "int32[2, 3] on the CPU): its elements are not `f32`"),
        (Managed { device: [2, 1], ..good }, "on cuda:1): it is not on cpu:0"),
        (Managed { flags: 1, ..good }, "read-only"),
        (Managed { byte_offset: 1, ..good }, "not aligned"),
    ] {
        fails(import(&mut bad), &[part]);
    }
    // The first three were never taken over.
    assert_eq!(deletions.load(Ordering::Relaxed), 7);
    // SAFETY: null is allowed.
    fails(unsafe { DlPack::from_raw(std::ptr::null_mut()) }, &["null"]);
    Ok(())
}

#[test]
fn an_exported_slice_outlives_its_buffer_and_is_never_pooled() -> Result<()> {
    for device in ["cpu", "cuda"].into_iter().filter_map(open) {
        let mut x = device.upload(&Vec::from_iter((0..300_001).map(|k| k as f32)))?;
        fails(x.to_dlpack([2, 2]), &["[2, 2]", "300001"]);
        let tensor = x.slice_mut(1..).to_dlpack([1000, 300])?;
        drop(x);
        let raw = tensor.clone().into_raw().cast::<Managed>();
        // SAFETY: the tensor is valid until its deleter is called, and only `y` uses the memory.
        let mut y = unsafe {
            assert_eq!(
                ((*raw).version[0], (*raw).dtype, *(*raw).shape, *(*raw).strides),
                (1, [2, 32, 1, 0], [1000, 300], [300, 1])
            );
            ((*raw).deleter)(raw);
            device.import_dlpack::<f32>(&DlPack::from_raw_unversioned(tensor.into_raw_unversioned())?)?
        };
        let _other = device.zeros::<f32>(300_001)?;
        double(&mut y).launch_each()?;
        assert_eq!(y.read()?, Vec::from_iter((1..300_001).map(|k| 2.0 * k as f32)));
        drop((y, _other));
        assert_eq!(device.statistics().bytes_in_use(), 0);

        let mut spoiled = device.zeros::<f32>(1)?;
        double(&mut spoiled).launch(2)?;
        fails(spoiled.to_dlpack([1]), &["index out of bounds"]);
    }
    Ok(())
}
