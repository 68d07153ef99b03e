//! Slices whose start is an array, so that one compiled trace serves every position, as a cache of keys needs.

use kernmill_lang::device_fn::Erased;

use super::map::{apply, map};
use crate::array::build::primitive::{ArrayType, PrimitiveSignature};
use crate::array::graph::primitive::{PrimitiveLaunch, Updating};
use crate::array::graph::strided::{Strided, StridedView};
use crate::{Array, Element, device, device_fn, kernel, thread};

/// Where a window of `len` that is to begin at `start` does begin, which after a fault is at zero.
#[device]
#[track_caller]
fn checked_start(start: u32, len: u32, axis_len: u32) -> u32 {
    let fits = start <= axis_len - len;
    assert!(fits, "a window of {len} from {start} on is beyond the axis's length of {axis_len}");
    if fits { start } else { 0 }
}

/// The grid's x runs along one window, which is contiguous, and its y over the axes before.
#[kernel]
fn write_window<T: Element>(
    values: &[T],
    start: &[u32],
    [len, axis_len]: [u32; 2],
    inner: usize,
    target: &mut [T],
) {
    let [x, outer] = thread::position();
    let first = outer * axis_len as usize + checked_start(start[0], len, axis_len) as usize;
    // SAFETY: the host has made the grid of the values' shape, and the window is within the axis.
    unsafe { *target.get_unchecked_mut(first * inner + x) = *values.get_unchecked(thread::index()) };
}

impl<T: Element> Array<T> {
    /// The `len` places along `axis` from `start` on, which is an array with no axes.
    ///
    /// A window that passes the end is a fault.
    #[track_caller]
    pub fn dynamic_slice(&self, axis: isize, start: &Array<u32>, len: usize) -> Self {
        Self::attempt("dynamic_slice", self.device(), &[&self.node, &start.node], || {
            let lens = self.window(axis, start, len)?;
            let places = checked("dynamic_slice", start, lens) + Array::<u32>::places(self.device(), &[len]);
            Ok(self.take(&places, axis))
        })
    }

    /// A copy with `values` in the places along `axis` from `start` on, which is an array with no axes. The values have
    /// this array's shape, but for their length along that axis. A window that passes the end is a fault.
    ///
    /// It copies nothing if by the time that it is evaluated nothing else has this array. That holds within
    /// [`compile`](crate::compile) too, for an input of which the caller has kept no clone.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let device = Device::best()?;
    /// let mut cache = Array::<f32>::zeros(&device, [4]);
    /// let start = device.scalar(1);
    /// cache = cache.dynamic_update(0, &start, &device.array(&[5.0, 6.0], [2]));
    /// assert_eq!(cache.to_vec()?, [0.0, 5.0, 6.0, 0.0]);
    /// assert_eq!(cache.dynamic_slice(0, &(start + 1), 2).to_vec()?, [6.0, 0.0]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn dynamic_update(&self, axis: isize, start: &Array<u32>, values: &Self) -> Self {
        Self::attempt("dynamic_update", self.device(), &[&self.node, &start.node, &values.node], || {
            let own = self.axis(axis)?;
            let agrees = |other: usize| other == own || values.shape()[other] == self.shape()[other];
            if values.rank() != self.rank() || !(0..self.rank()).all(agrees) {
                return Err(format!("the values must have the array's shape, except along axis {own}").into());
            }
            let lens = self.window(axis, start, values.shape()[own])?;
            Ok(if values.is_empty() {
                self.clone()
            } else if self.node.is_tracked() || values.node.is_tracked() {
                self.update_by_selecting(own, start, values, lens)
            } else {
                self.update_in_place(own, start, values, lens)
            })
        })
    }

    /// The lengths of a window and of its axis.
    fn window(&self, axis: isize, start: &Array<u32>, len: usize) -> Result<[u32; 2], String> {
        let axis_len = self.shape()[self.axis(axis)?];
        if start.rank() > 0 {
            Err("the start must have no axes".into())
        } else if len > axis_len {
            Err(format!("a window of {len} is beyond the axis's length of {axis_len}"))
        } else {
            let axis_len = u32::try_from(axis_len).map_err(|_| "the axis's length does not fit a `u32`")?;
            Ok([len as u32, axis_len])
        }
    }

    /// This form has a gradient.
    fn update_by_selecting(&self, axis: usize, start: &Array<u32>, values: &Self, lens: [u32; 2]) -> Self {
        let len = lens[0];
        let mut along = vec![1; self.rank() - axis];
        along[0] = self.shape()[axis];
        let places = Array::<u32>::places(self.device(), &along);
        let in_window = device_fn!(|place: u32, start: u32| place.wrapping_sub(start).min(len));
        let in_window = map((&places, &checked("dynamic_update", start, lens)), in_window);
        in_window.less(len).select(values.take(&in_window.fmin(len - 1).flatten(), axis as isize), self)
    }

    fn update_in_place(&self, axis: usize, start: &Array<u32>, values: &Self, lens: [u32; 2]) -> Self {
        let inner: usize = self.shape()[axis + 1..].iter().product();
        let window = lens[0] as usize * inner;
        let grid = [window, values.len() / window];
        let if_contiguous = |map: &Strided| {
            let from_first = StridedView::new(values.shape(), &Strided { offset: 0, ..map.clone() });
            from_first.is_identity(values.len()).then_some(map.offset as usize)
        };
        let (source, offset) =
            values.node.furthest_source(if_contiguous).expect("its own order is contiguous");
        let launch = move |call: &PrimitiveLaunch| {
            let source = call.input::<T>(1)?;
            write_window(&source.slice(offset..), &call.input(2)?, lens, inner, &mut call.output(0))
                .launch(grid)
        };
        let inputs = &[&self.node, &source, &start.node];
        let signature = PrimitiveSignature {
            name: "dynamic_update",
            inputs,
            outputs: [ArrayType::of::<T>(self.shape())],
        };
        let [updated] = signature.call(Updating(launch));
        Self::of(updated)
    }
}

/// [`checked_start`] as an array.
#[inline]
fn checked(operation: &'static str, start: &Array<u32>, [len, axis_len]: [u32; 2]) -> Array<u32> {
    apply(
        operation,
        &[&start.node],
        Erased::new(&device_fn!(|start: u32| checked_start(start, len, axis_len))),
        true,
    )
}
