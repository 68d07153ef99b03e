//! One value for each of a tile's rows, or for each of its columns.

use kernmill_lang::tile::unrolled;

use super::layout::{acts_for_row, column, leads_rows, own_columns, own_rows, row};
use super::share::{Share, assert_uniform_element};
use super::trial::{any, any_index, trial};
use crate::{Element, device};

/// A value for each row of a [`Tile`](super::Tile) of `M` rows. It is held by the threads that hold that row.
#[derive(Clone, Copy)]
pub struct Rows<T, const M: usize> {
    pub(super) values: Share<T>,
}

#[device]
impl<T: Element, const M: usize> Rows<T, M> {
    /// `value` takes the number of one of the thread's own rows.
    #[track_caller]
    #[inline(always)]
    pub(super) fn from_own(value: impl Fn(usize) -> T) -> Self {
        const { assert!(M > 0 && M.is_multiple_of(16), "a tile's rows must be a multiple of 16") };
        Self { values: Share::new(own_rows(M), value) }
    }

    /// `value`, which is the same in every thread, for every row.
    #[track_caller]
    pub fn splat(value: T) -> Self {
        assert_uniform_element(value);
        Self::from_own(|_| value)
    }

    /// `value(row)` for each row.
    #[track_caller]
    pub fn from_fn(value: impl Fn(usize) -> T) -> Self {
        trial(|| value(any_index()));
        Self::from_own(|i| value(row(M, i).whole()))
    }

    /// `function` of each value.
    #[track_caller]
    pub fn map<U: Element>(&self, function: impl Fn(T) -> U) -> Rows<U, M> {
        self.values.assert_agreed();
        trial(|| function(any(self.values.get(0))));
        Rows::from_own(|i| function(self.values.get(i)))
    }

    /// `function` of each value and the same row's in `other`.
    #[track_caller]
    pub fn zip<S: Element, U: Element>(
        &self,
        other: &Rows<S, M>,
        function: impl Fn(T, S) -> U,
    ) -> Rows<U, M> {
        self.values.assert_agreed();
        other.values.assert_agreed();
        trial(|| function(any(self.values.get(0)), any(other.values.get(0))));
        Rows::from_own(|i| function(self.values.get(i), other.values.get(i)))
    }

    /// Has exactly one thread call `action` with each value and its row.
    #[track_caller]
    pub fn for_each(&self, mut action: impl FnMut(T, usize)) {
        self.values.assert_agreed();
        unrolled(0..own_rows(M), |i| {
            if leads_rows() && acts_for_row(M, i) {
                action(self.values.get(i), row(M, i).whole());
            }
        });
    }
}

/// A value for each column of a [`Tile`](super::Tile) of `N` columns, such as a bias.
#[derive(Clone, Copy)]
pub struct Columns<T, const N: usize> {
    pub(super) values: Share<T>,
}

#[device]
impl<T: Element, const N: usize> Columns<T, N> {
    /// `value(column)` for each column.
    #[track_caller]
    pub fn from_fn(value: impl Fn(usize) -> T) -> Self {
        const { assert!(N > 0 && N.is_multiple_of(8), "a tile's columns must be a multiple of 8") };
        trial(|| value(any_index()));
        Self { values: Share::new(own_columns(N), |j| value(column(j).whole())) }
    }
}
