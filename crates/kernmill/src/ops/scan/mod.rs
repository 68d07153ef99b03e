//! Scans, or prefix sums.
//!
//! A workgroup scans a *tile*, which is several whole rows or a part of one. A part also needs its *carry*,
//! the total of all that comes before it in the row. On a GPU with 64-bit atomics, `look_back`
//! gets that within the same launch. Elsewhere the scan is reduce-then-scan: one launch finds the tiles'
//! totals, those are scanned, and a last launch scans the tiles. Either way the order of the operations
//! depends on the shape alone.

mod look_back;
mod tile;

pub use tile::scan_threads;
use tile::{Carry, ScanMode, scan_tiles};

use super::numbers::{BinaryFn, is_integer, maximum, minimum};
use super::overflow::{checked_add, checked_mul, wrapping_add, wrapping_mul};
use super::validation::rows;
use crate::support::caller::attempt;
use crate::{DeviceFn, Element, Feature, Grid, Number, Result, Slice, device_fn, kernel, thread};

/// A thread holds about so many bytes of a tile.
const BYTES_PER_THREAD: usize = 128;

/// Room in shared memory for the look-back's flag and broadcasts.
const FLAG_BYTES: usize = 64;

/// Each element combined with all that come before it.
///
/// A float's result is the same from run to run on one device.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::ops::Scan;
///
/// let device = Device::best()?;
/// let (x, mut out) = (device.upload(&[3, 1, 4, 1, 5, 9])?, device.zeros(6)?);
/// Scan::sum().exclusive().row_len(3).launch(&x, &mut out)?;
/// assert_eq!(out.read()?, [0, 3, 4, 0, 1, 6]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a scan is computed only when it is launched"]
pub struct Scan<T> {
    pub(crate) identity: T,
    pub(crate) operator: BinaryFn<T>,
    /// The operator again, with a fault where it overflows. A partial total may overflow though every result
    /// fits, so `operator` wraps, and this one takes only the last step to each result. That is enough: the
    /// first result that does not fit follows one that is exact, and so is caught.
    pub(crate) checked: Option<BinaryFn<T>>,
    pub(crate) exclusive: bool,
    pub(crate) row_len: Option<usize>,
    pub(crate) is_sum: bool,
}

impl<T: Number> Scan<T> {
    /// By `+`, in `T` itself. An integer result that does not fit is a fault.
    pub fn sum() -> Self {
        if const { is_integer::<T>() } {
            let checked = Some(device_fn!(self::checked_add));
            return Self { is_sum: true, checked, ..Self::new(T::ZERO, device_fn!(self::wrapping_add)) };
        }
        Self { is_sum: true, ..Self::new(T::ZERO, device_fn!(|a: T, b: T| a + b)) }
    }

    /// By `*`, likewise.
    pub fn product() -> Self {
        if const { is_integer::<T>() } {
            let checked = Some(device_fn!(self::checked_mul));
            return Self { checked, ..Self::new(T::ONE, device_fn!(self::wrapping_mul)) };
        }
        Self::new(T::ONE, device_fn!(|a: T, b: T| a * b))
    }

    /// The least so far, or NaN from the first on. Its identity is infinity, or an integer's `MAX`.
    pub fn min() -> Self {
        Self::new(f64::INFINITY.cast(), device_fn!(self::minimum))
    }

    /// The greatest so far, likewise.
    pub fn max() -> Self {
        Self::new(f64::NEG_INFINITY.cast(), device_fn!(self::maximum))
    }
}

/// The `widen` of a scan that takes its elements as they are.
pub fn unchanged<T: Element>() -> DeviceFn<fn(T) -> T> {
    device_fn!(|x: T| x)
}

impl<T: Element> Scan<T> {
    /// By an associative `operator`, which need not commute. `identity` must change nothing.
    pub fn new(identity: T, operator: DeviceFn<fn(T, T) -> T>) -> Self {
        Self { identity, operator, checked: None, exclusive: false, row_len: None, is_sum: false }
    }

    /// For results that are known to fit. A launch that cannot fault is cheaper.
    pub(crate) fn unchecked(self) -> Self {
        Self { checked: None, ..self }
    }

    /// The operator for the last step to each result.
    fn last_step(&self) -> BinaryFn<T> {
        self.checked.as_ref().unwrap_or(&self.operator).clone()
    }

    /// Leaves each element out of its own result, so that the first is the identity.
    pub fn exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    /// Starts afresh after each `len` elements.
    pub fn row_len(self, len: usize) -> Self {
        Self { row_len: Some(len), ..self }
    }

    /// Enqueues it. `out` has as many elements as `x`.
    #[track_caller]
    pub fn launch(&self, x: &Slice<T>, out: &mut Slice<T>) -> Result<()> {
        attempt("scan", || {
            out.validate("out", x.device(), x.checked_len()?)?;
            self.run(Some(x), unchanged(), out)
        })
    }

    /// Enqueues it, with `x` as the output too.
    #[track_caller]
    pub fn launch_in_place(&self, x: &mut Slice<T>) -> Result<()> {
        attempt("scan", || self.run(None, unchanged(), x))
    }

    /// Scans `widen` of each element of `x`, or without an `x` scans `out` in place.
    pub(crate) fn run<X: Element>(
        &self,
        x: Option<&Slice<X>>,
        widen: DeviceFn<fn(X) -> T>,
        out: &mut Slice<T>,
    ) -> Result<()> {
        let device = out.device().clone();
        let len = out.checked_len()?;
        let row_len = self.row_len.unwrap_or(len);
        let row_count = rows(len, row_len)?;
        if len == 0 {
            return Ok(());
        }
        let element_bytes = size_of::<T>().max(4);
        let vec4s = if len <= 1024 { 1 } else { (BYTES_PER_THREAD / 4 / element_bytes).max(1) };
        let threads = 1
            << ((device.limits().shared_bytes() - FLAG_BYTES) / (vec4s.max(2) * element_bytes))
                .clamp(1, 256)
                .ilog2();
        let tile_len = 4 * vec4s * threads;
        let tiles_in_row = row_len.div_ceil(tile_len);
        let rows_in_tile = (tile_len / row_len).max(1);
        // Each CPU core takes a long run of workgroups, and would wait for the whole of the run before its
        // own.
        let info = device.info();
        let can_wait = info.starts_workgroups_in_order && device.supports(Feature::ForwardProgress);
        let can_fall_back = info.target.traits().is_gpu && !info.emulated && x.is_some();
        let carry = if tiles_in_row == 1 {
            Carry::None
        } else if !device.supports(Feature::Atomic64) {
            Carry::Given
        } else if can_wait {
            Carry::LookBack
        } else if can_fall_back {
            Carry::LookBackOrFallBack
        } else {
            Carry::Given
        };
        let looks_back = matches!(carry, Carry::LookBack | Carry::LookBackOrFallBack);
        let mode = ScanMode {
            carry,
            checked: self.checked.is_some(),
            exclusive: self.exclusive,
            in_place: x.is_none(),
            segmented: rows_in_tile > 1 && row_count > 1,
            vec4: row_count == 1 || row_len.is_multiple_of(4),
        };

        let words = T::TYPE.words();
        let tiles = row_count * tiles_in_row;
        let no_input = device.allocate(0)?;
        let mut carries = device.allocate(if carry == Carry::Given { tiles } else { 0 })?;
        let mut slots = device.zeros(if looks_back { tiles * words } else { 0 })?;
        let mut launch = |mode: ScanMode, carries: &mut Slice<T>| {
            scan_tiles(
                x.unwrap_or(&no_input),
                widen.clone(),
                out,
                carries,
                &mut slots,
                self.operator.clone(),
                self.last_step(),
                self.identity,
                [len, row_len, rows_in_tile * row_len],
                mode,
                [vec4s, words],
            )
            .launch(Grid::workgroups([tiles_in_row, row_count.div_ceil(rows_in_tile)]).of_size(threads))
        };
        if carry == Carry::Given {
            launch(ScanMode { carry: Carry::Wanted, ..mode }, &mut carries)?;
            let of_totals = self.clone().unchecked().exclusive().row_len(tiles_in_row);
            of_totals.run::<T>(None, unchanged(), &mut carries)?;
        }
        launch(mode, &mut carries)
    }

    /// Scans along an axis of `len` elements that are `stride` apart, with one thread for each line.
    pub(crate) fn run_strided<X: Element>(
        &self,
        x: &Slice<X>,
        widen: DeviceFn<fn(X) -> T>,
        len: usize,
        stride: usize,
        out: &mut Slice<T>,
    ) -> Result<()> {
        scan_columns(x, widen, out, self.last_step(), self.identity, [len, stride], self.exclusive)
            .launch(x.len() / len)
    }
}

#[kernel]
fn scan_columns<X: Element, T: Element>(
    x: &[X],
    widen: impl Fn(X) -> T,
    out: &mut [T],
    operator: impl Fn(T, T) -> T,
    identity: T,
    [len, stride]: [usize; 2],
    #[constant] exclusive: bool,
) {
    let line = thread::index();
    let first = line / stride * len * stride + line % stride;
    let mut total = identity;
    for k in 0..len {
        let at = first + k * stride;
        let before = total;
        // An exclusive scan has no use for the last total, which need not fit.
        if !exclusive || k + 1 < len {
            total = operator(total, widen(x[at]));
        }
        out[at] = if exclusive { before } else { total };
    }
}
