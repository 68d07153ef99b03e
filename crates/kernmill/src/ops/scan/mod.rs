//! Running totals.
//!
//! A workgroup scans a tile, which is several whole rows or a part of one. What comes before a part reaches it
//! through a `chain` where workgroups may wait for each other, and otherwise from a scan of the tiles' totals.
//! Either way the order of the operations depends on the shape alone.

mod chain;
mod tile;

pub use tile::scan_threads;
use tile::{Carry, Form, scan_tiles};

use super::numbers::{is_integer, maximum, minimum};
use super::overflow::{checked_add, checked_mul, wrapping_add, wrapping_mul};
use super::rules::{attempt, rows};
use crate::{DeviceFn, Element, Feature, Grid, Number, Result, Slice, device_fn, kernel, thread};

/// A thread holds about so many bytes of a tile.
const SHARE: usize = 128;

type Operator<T> = DeviceFn<fn(T, T) -> T>;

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
    pub(crate) operator: Operator<T>,
    /// The operator again, with a fault where it overflows. A scan combines elements in groups whose totals are no
    /// results, so `operator` wraps, and this takes only the last step to each result. The first result that does not
    /// fit follows one that is exact, and so is caught.
    pub(crate) checked: Option<Operator<T>>,
    pub(crate) exclusive: bool,
    pub(crate) row: Option<usize>,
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

/// What a scan reads, if that is not its own output, and how it makes a `T` of each element.
type Input<'a, X, T> = (Option<&'a Slice<X>>, DeviceFn<fn(X) -> T>);

pub fn unchanged<T: Element>() -> DeviceFn<fn(T) -> T> {
    device_fn!(|x: T| x)
}

impl<T: Element> Scan<T> {
    /// By an associative `operator`, which need not commute. `identity` must change nothing.
    pub fn new(identity: T, operator: DeviceFn<fn(T, T) -> T>) -> Self {
        Self { identity, operator, checked: None, exclusive: false, row: None, is_sum: false }
    }

    /// For results that are known to fit. A launch that cannot fault is cheaper.
    pub(crate) fn unchecked(self) -> Self {
        Self { checked: None, ..self }
    }

    fn last_step(&self) -> Operator<T> {
        self.checked.as_ref().unwrap_or(&self.operator).clone()
    }

    /// Leaves each element out of its own result, so that the first is the identity.
    pub fn exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    /// Starts afresh after each `len` elements.
    pub fn row_len(self, len: usize) -> Self {
        Self { row: Some(len), ..self }
    }

    /// Enqueues it. `out` has as many elements as `x`.
    #[track_caller]
    pub fn launch(&self, x: &Slice<T>, out: &mut Slice<T>) -> Result<()> {
        attempt("scan", || {
            out.admit("out", x.device(), x.checked_len()?)?;
            self.run((Some(x), unchanged()), out)
        })
    }

    /// Enqueues it, with `x` as the output too.
    #[track_caller]
    pub fn launch_in_place(&self, x: &mut Slice<T>) -> Result<()> {
        attempt("scan", || self.run((None, unchanged()), x))
    }

    pub(crate) fn run<X: Element>(&self, (x, widen): Input<X, T>, out: &mut Slice<T>) -> Result<()> {
        let (device, total, size) = (out.device().clone(), out.checked_len()?, size_of::<T>().max(4));
        let len = self.row.unwrap_or(total);
        let count = rows(total, len)?;
        if total == 0 {
            return Ok(());
        }
        let rounds = if total <= 1024 { 1 } else { (SHARE / 4 / size).max(1) };
        let threads = 1 << (device.limits().shared_bytes() / (rounds.max(2) * size)).clamp(1, 256).ilog2();
        let tile = 4 * rounds * threads;
        let (tiles, in_each) = (len.div_ceil(tile), (tile / len).max(1));
        // The CPU runs workgroups in long runs, of which each would wait for the whole of the last.
        let chains = [Feature::ForwardProgress, Feature::Atomic64].iter().all(|&own| device.supports(own))
            && device.info().starts_workgroups_in_order;
        let carry = if tiles == 1 {
            Carry::None
        } else if chains {
            Carry::Chained
        } else {
            Carry::Given
        };
        let form = Form {
            carry,
            checked: self.checked.is_some(),
            exclusive: self.exclusive,
            in_place: x.is_none(),
            segmented: in_each > 1 && count > 1,
            wide: count == 1 || len.is_multiple_of(4),
        };
        let (words, none) = (T::TYPE.words(), device.allocate(0)?);
        let mut carries = device.allocate(if carry == Carry::Given { count * tiles } else { 0 })?;
        let mut slots = device.zeros(if carry == Carry::Chained { count * tiles * words } else { 0 })?;
        let mut launch = |form: Form, carries: &mut Slice<T>| {
            let (x, operator, lens) =
                (x.unwrap_or(&none), self.operator.clone(), [total, len, in_each * len]);
            scan_tiles(
                x,
                widen.clone(),
                out,
                carries,
                &mut slots,
                operator,
                self.last_step(),
                self.identity,
                lens,
                form,
                [rounds, words],
            )
            .launch(Grid::workgroups([tiles, count.div_ceil(in_each)]).of_size(threads))
        };
        if carry == Carry::Given {
            launch(Form { carry: Carry::Wanted, ..form }, &mut carries)?;
            self.clone()
                .unchecked()
                .exclusive()
                .row_len(tiles)
                .run::<T>((None, unchanged()), &mut carries)?;
        }
        launch(form, &mut carries)
    }

    /// Along the middle axis of `shape`, with a thread for each line.
    pub(crate) fn run_down<X: Element>(
        &self,
        x: &Slice<X>,
        widen: DeviceFn<fn(X) -> T>,
        [outer, len, inner]: [usize; 3],
        out: &mut Slice<T>,
    ) -> Result<()> {
        scan_columns(x, widen, out, self.last_step(), self.identity, [len, inner], self.exclusive)
            .launch(outer * inner)
    }
}

#[kernel]
fn scan_columns<X: Element, T: Element>(
    x: &[X],
    widen: impl Fn(X) -> T,
    out: &mut [T],
    operator: impl Fn(T, T) -> T,
    identity: T,
    [len, inner]: [usize; 2],
    #[constant] exclusive: bool,
) {
    let (first, mut total) = (thread::index() / inner * len * inner + thread::index() % inner, identity);
    for k in 0..len {
        let at = first + k * inner;
        let before = total;
        // An exclusive scan has no use for the last total, which need not fit.
        if !exclusive || k + 1 < len {
            total = operator(total, widen(x[at]));
        }
        out[at] = if exclusive { before } else { total };
    }
}
