//! Stable sorting.
//!
//! Kernels see a key as its bits, which a [`Ranking`] maps to an unsigned integer with the wanted order. Rows
//! that fit in shared memory take one launch: of `merge` if they are short, and else of `rows`. Longer ones take a pass of `radix`
//! for each byte of the key. Both radix sorts rank their keys by `tile`. Where only the first few are wanted, `select` finds those.

mod merge;
mod radix;
mod rows;
mod select;
mod tile;

use kernmill_lang::abi::types::{Scalar, Type};

use super::numbers::Integer;
use super::validation::{countable, rows};
use crate::backend::Sorting;
use crate::backend::ranking::Ranking;
use crate::support::caller::attempt;
use crate::{Element, Error, Number, Result, Slice, kernel, thread};

/// Gives `$body`, in which a `$key`'s bits are a `$bits`, and its rank is a `$word`.
macro_rules! as_bits {
    ($key:ty, |$bits:ident, $word:ident| $body:expr) => {
        as_bits!($key, $bits, $word, $body; u8 u32, u16 u32, u32 u32)
    };
    ($key:ty, $bits:ident, $word:ident, $body:expr; $($narrow:ident $wide:ident),*) => {
        $(if const { size_of::<$key>() == size_of::<$narrow>() } {
            type $bits = $narrow;
            type $word = $wide;
            $body
        } else)* {
            type $bits = u64;
            type $word = u64;
            $body
        }
    };
}

/// Which way a sort goes. Either way equal keys keep their order, `-0.0` equals `0.0`, and NaN comes last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// The least first.
    #[default]
    Ascending,
    /// The greatest first.
    Descending,
}

/// A stable sort of numbers, which may take values along.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::ops::{Order, Sort};
///
/// let device = Device::best()?;
/// let (keys, values) = (device.upload(&[0.5f32, 2.0, -1.0])?, device.upload(&[[1u8, 2], [3, 4], [5, 6]])?);
/// let (mut sorted, mut moved) = (device.zeros(3)?, device.zeros(3)?);
/// Sort::new(Order::Descending).with_values(&keys, &values, &mut sorted, &mut moved)?;
/// assert_eq!(sorted.read()?, [2.0, 0.5, -1.0]);
/// assert_eq!(moved.read()?, [[3, 4], [1, 2], [5, 6]]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Sort {
    order: Order,
    row_len: Option<usize>,
}

/// What moves with the keys.
pub enum SortValues<'a, V> {
    None,
    Given(&'a Slice<V>),
    /// Each key's index in its row, as a `u32`.
    Indices,
}

impl Sort {
    /// Of a whole slice.
    pub fn new(order: Order) -> Self {
        Self { order, row_len: None }
    }

    /// Sorts each `len` elements by themselves.
    #[must_use]
    pub fn row_len(self, len: usize) -> Self {
        Self { row_len: Some(len), ..self }
    }

    /// Enqueues the sort of `keys` into `sorted`, which has as many elements.
    #[track_caller]
    pub fn keys<K: Number>(&self, keys: &Slice<K>, sorted: &mut Slice<K>) -> Result<()> {
        attempt("sort", || {
            self.run::<K, u32>(keys, SortValues::None, sorted, &mut keys.device().allocate(0)?)
        })
    }

    /// As [`keys`](Self::keys), and puts each of `values` in `moved` where its key is in `sorted`.
    #[track_caller]
    pub fn with_values<K: Number, V: Element>(
        &self,
        keys: &Slice<K>,
        values: &Slice<V>,
        sorted: &mut Slice<K>,
        moved: &mut Slice<V>,
    ) -> Result<()> {
        attempt("sort", || {
            values.validate("values", keys.device(), keys.checked_len()?)?;
            moved.validate("moved", keys.device(), keys.len())?;
            self.run(keys, SortValues::Given(values), sorted, moved)
        })
    }

    /// As [`keys`](Self::keys), with the index in its row that each sorted key came from.
    #[track_caller]
    pub fn with_indices<K: Number>(
        &self,
        keys: &Slice<K>,
        sorted: &mut Slice<K>,
        indices: &mut Slice<u32>,
    ) -> Result<()> {
        attempt("sort", || {
            indices.validate("indices", keys.device(), keys.checked_len()?)?;
            self.run(keys, SortValues::Indices, sorted, indices)
        })
    }

    /// As [`with_indices`](Self::with_indices), for only the first `k` of each row.
    #[track_caller]
    pub fn top_k<K: Number>(
        &self,
        keys: &Slice<K>,
        k: usize,
        sorted: &mut Slice<K>,
        indices: &mut Slice<u32>,
    ) -> Result<()> {
        attempt("top_k", || {
            let device = keys.device();
            let len = self.row_len.unwrap_or(keys.checked_len()?);
            if k > len {
                return Err(Error::invalid(format!("k is {k}, but a row has only {len} elements")));
            }
            let total = rows(keys.checked_len()?, len)? * k;
            sorted.validate("sorted", device, total).and(indices.validate("indices", device, total))?;
            self.run_top_k(keys, k, sorted, indices)
        })
    }

    pub(crate) fn run_top_k<K: Number>(
        &self,
        keys: &Slice<K>,
        k: usize,
        sorted: &mut Slice<K>,
        indices: &mut Slice<u32>,
    ) -> Result<()> {
        let device = keys.device();
        let len = countable(self.row_len.unwrap_or(keys.len()))?;
        if sorted.is_empty() {
            return Ok(());
        } else if !select::suits(len, k) {
            let mut all = device.allocate(keys.len())?;
            let mut places = device.allocate(keys.len())?;
            self.run(keys, SortValues::Indices, &mut all, &mut places)?;
            return keep_first(&all, &places, [len, k], sorted, indices).launch_each();
        }
        let ranking = self.ranking::<K>();
        let places =
            as_bits!(K, |B, W| select::places::<B, W>(&keys.reinterpret(), [len, k], ranking.narrowed()))?;
        let mut chosen = device.allocate(places.len())?;
        follow_keys(keys, &places, [len, k], &mut chosen).launch_each()?;
        self.row_len(k).run(&chosen, SortValues::Given(&places), sorted, indices)
    }

    fn ranking<K: Number>(&self) -> Ranking<u64> {
        let scalar = if let Type::Scalar(scalar) = K::TYPE { scalar } else { Scalar::U32 };
        Ranking::new(scalar, self.order == Order::Descending)
    }

    pub(crate) fn run<K: Number, V: Element>(
        &self,
        keys: &Slice<K>,
        values: SortValues<V>,
        sorted: &mut Slice<K>,
        moved: &mut Slice<V>,
    ) -> Result<()> {
        sorted.validate("sorted", keys.device(), keys.checked_len()?)?;
        let len = countable(self.row_len.unwrap_or(keys.len()))?;
        let ranking = self.ranking::<K>();
        if rows(keys.len(), len)? == 0 {
            Ok(())
        } else if keys.device().info().native.sort {
            run_natively(keys, values, sorted, moved, len, ranking)
        } else {
            as_bits!(K, |B, W| run_passes::<B, W, V>(
                &keys.reinterpret(),
                values,
                &mut sorted.reinterpret_mut(),
                moved,
                len,
                ranking.narrowed()
            ))
        }
    }
}

/// The buffers of one pass over rows of `len` keys. A key's bits are a `B`, and its rank is a `W`. `moved` is
/// empty if there are no values.
struct SortPass<'a, B, W: Element, V> {
    keys: &'a Slice<B>,
    values: &'a Slice<V>,
    sorted: &'a mut Slice<B>,
    moved: &'a mut Slice<V>,
    len: usize,
    ranking: Ranking<W>,
}

/// The passes ping-pong between the outputs and scratch buffers, so that the last ends in the outputs.
fn run_passes<B: Integer, W: Integer, V: Element>(
    keys: &Slice<B>,
    values: SortValues<V>,
    sorted: &mut Slice<B>,
    moved: &mut Slice<V>,
    len: usize,
    ranking: Ranking<W>,
) -> Result<()> {
    let device = keys.device();
    let by_rows = rows::suits::<B, W>(device, len, !moved.is_empty());
    let merges = len <= merge::longest_row::<W>(device);
    let passes = if by_rows || merges { 1 } else { size_of::<B>() };
    let mut scratch_keys = device.allocate(if passes > 1 { keys.len() } else { 0 })?;
    let needs_scratch_values = passes > 1 || matches!(values, SortValues::Indices);
    let mut scratch_values = device.allocate(if needs_scratch_values { moved.len() } else { 0 })?;
    let mut to = KeysAndValues { keys: sorted, values: moved };
    let mut from = KeysAndValues { keys: &mut *scratch_keys, values: &mut *scratch_values };
    if passes % 2 == 0 {
        std::mem::swap(&mut from, &mut to);
    }
    if let SortValues::Indices = values {
        number_rows(len, &mut from.values.reinterpret_mut()).launch_each()?;
    }
    for byte in 0..passes {
        let pass = SortPass {
            keys: if byte == 0 { keys } else { &*from.keys },
            values: match values {
                SortValues::Given(values) if byte == 0 => values,
                _ => &*from.values,
            },
            sorted: to.keys,
            moved: to.values,
            len,
            ranking,
        };
        if by_rows {
            rows::launch(pass)?;
        } else if merges {
            merge::launch(pass)?;
        } else {
            radix::launch(pass, byte)?;
        }
        std::mem::swap(&mut from, &mut to);
    }
    Ok(())
}

struct KeysAndValues<'a, B, V> {
    keys: &'a mut Slice<B>,
    values: &'a mut Slice<V>,
}

/// Has the back end's own routine sort the keys. It gives their indices, by which a kernel then gathers any
/// values.
fn run_natively<K: Number, V: Element>(
    keys: &Slice<K>,
    values: SortValues<V>,
    sorted: &mut Slice<K>,
    moved: &mut Slice<V>,
    len: usize,
    ranking: Ranking<u64>,
) -> Result<()> {
    let device = keys.device();
    let places = device.allocate::<u32>(if let SortValues::Given(_) = values { keys.len() } else { 0 })?;
    let indices = if let SortValues::Indices = values { moved.touch(true)? } else { places.touch(true)? };
    device.run_own(
        "sort_cpu",
        &[keys.touch(false)?, sorted.touch(true)?, indices],
        move |backend, spans| {
            let keys = spans[0];
            let sorted = spans[1];
            let indices = spans[2];
            backend.sort::<K>(&Sorting { keys, sorted, indices, len, ranking })
        },
    )?;
    match values {
        SortValues::Given(values) => follow_keys(values, &places, [len, len], moved).launch_each(),
        _ => Ok(()),
    }
}

#[kernel]
fn number_rows(len: usize, indices: &mut [u32]) {
    indices[thread::index()] = (thread::index() % len) as u32;
}

/// Takes `k` from each row of `len`.
#[kernel]
fn follow_keys<V: Element>(values: &[V], indices: &[u32], [len, k]: [usize; 2], moved: &mut [V]) {
    let i = thread::index();
    moved[i] = values[i / k * len + indices[i] as usize];
}

#[kernel]
fn keep_first<K: Number>(
    all: &[K],
    places: &[u32],
    [len, k]: [usize; 2],
    sorted: &mut [K],
    indices: &mut [u32],
) {
    let i = thread::index();
    let from = i / k * len + i % k;
    (sorted[i], indices[i]) = (all[from], places[from]);
}
