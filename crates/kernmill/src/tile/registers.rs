//! A tile that is spread over the registers of a workgroup's threads.

use kernmill_lang::tile::unrolled;

use super::layout::{acts_for_row, column, lane, own_columns, own_rows, row, uses_mma};
use super::share::{Share, assert_uniform_element};
use super::{Columns, Rows, instructions};
use crate::{Element, Number, device};

/// A matrix of `M` rows and `N` columns, of which each thread of the workgroup holds a part.
///
/// `M` is a multiple of 16, and `N` of 8. Which thread runs a closure on which element is up to the device, and
/// several may run it on the same one, except in [`for_each`](Self::for_each).
#[derive(Clone, Copy)]
pub struct Tile<T, const M: usize, const N: usize> {
    /// Where the thread's rows and columns cross, a row at a time.
    pub(super) elements: Share<T>,
}

#[device]
impl<T: Element, const M: usize, const N: usize> Tile<T, M, N> {
    /// `element` takes the numbers of one of the thread's own rows and columns.
    #[track_caller]
    #[inline(always)]
    pub(super) fn from_own(element: impl Fn(usize, usize) -> T) -> Self {
        const {
            assert!(
                M > 0 && N > 0 && M.is_multiple_of(16) && N.is_multiple_of(8),
                "a tile's rows must be a multiple of 16, and its columns a multiple of 8"
            );
        };
        let width = own_columns(N);
        Self { elements: Share::new(own_rows(M) * width, |k| element(k / width, k % width)) }
    }

    #[inline(always)]
    pub(super) fn own(&self, i: usize, j: usize) -> T {
        self.elements.get(i * own_columns(N) + j)
    }

    /// `value`, which is the same in every thread, in every place.
    #[track_caller]
    pub fn splat(value: T) -> Self {
        assert_uniform_element(value);
        Self::from_own(|_, _| value)
    }

    /// `element([row, column])` in each place.
    #[track_caller]
    pub fn from_fn(element: impl Fn([usize; 2]) -> T) -> Self {
        Self::from_own(|i, j| element([row(M, i).whole(), column(j).whole()]))
    }

    /// `function` of each element.
    #[track_caller]
    pub fn map<U: Element>(&self, function: impl Fn(T) -> U) -> Tile<U, M, N> {
        self.elements.assert_agreed();
        Tile::from_own(|i, j| function(self.own(i, j)))
    }

    /// `function` of each element and its `[row, column]` within the tile.
    #[track_caller]
    pub fn map_indexed<U: Element>(&self, function: impl Fn(T, [usize; 2]) -> U) -> Tile<U, M, N> {
        self.elements.assert_agreed();
        Tile::from_own(|i, j| function(self.own(i, j), [row(M, i).whole(), column(j).whole()]))
    }

    /// `function` of each element and the one in the same place of `other`.
    #[track_caller]
    pub fn zip<S: Element, U: Element>(
        &self,
        other: &Tile<S, M, N>,
        function: impl Fn(T, S) -> U,
    ) -> Tile<U, M, N> {
        self.elements.assert_agreed();
        other.elements.assert_agreed();
        Tile::from_own(|i, j| function(self.own(i, j), other.own(i, j)))
    }

    /// `function` of each element and its row's value.
    #[track_caller]
    pub fn zip_rows<S: Element, U: Element>(
        &self,
        rows: &Rows<S, M>,
        function: impl Fn(T, S) -> U,
    ) -> Tile<U, M, N> {
        self.elements.assert_agreed();
        rows.values.assert_agreed();
        Tile::from_own(|i, j| function(self.own(i, j), rows.values.get(i)))
    }

    /// `function` of each element and its column's value.
    #[track_caller]
    pub fn zip_columns<S: Element, U: Element>(
        &self,
        columns: &Columns<S, N>,
        function: impl Fn(T, S) -> U,
    ) -> Tile<U, M, N> {
        self.elements.assert_agreed();
        columns.values.assert_agreed();
        Tile::from_own(|i, j| function(self.own(i, j), columns.values.get(j)))
    }

    /// Combines the elements of each row from left to right by `operator`, which must be associative.
    #[track_caller]
    pub fn reduce_rows(&self, operator: impl Fn(T, T) -> T) -> Rows<T, M> {
        let with_opposite = |own: T, mask: u32| {
            let other = instructions::from_opposite_lane(own, mask);
            let (left, right) = if lane() as u32 & mask == 0 { (own, other) } else { (other, own) };
            operator(left, right)
        };
        self.elements.assert_agreed();
        Rows::from_own(|i| {
            // Two of the thread's columns, and what its quad has between those and its next two.
            let run = |pair: usize| {
                let own = operator(self.own(i, 2 * pair), self.own(i, 2 * pair + 1));
                if uses_mma() { with_opposite(with_opposite(own, 1), 2) } else { own }
            };
            let mut total = run(0);
            unrolled(1..own_columns(N) / 2, |pair| total = operator(total, run(pair)));
            total
        })
    }

    /// The same in far fewer shuffles, for an `operator` that is commutative too.
    #[track_caller]
    fn reduce_rows_in_any_order(&self, operator: impl Fn(T, T) -> T) -> Rows<T, M> {
        self.elements.assert_agreed();
        Rows::from_own(|i| {
            // Two chains keep more instructions in flight than one.
            let mut even = self.own(i, 0);
            let mut odd = self.own(i, 1);
            unrolled(1..own_columns(N) / 2, |pair| {
                even = operator(even, self.own(i, 2 * pair));
                odd = operator(odd, self.own(i, 2 * pair + 1));
            });
            let own = operator(even, odd);
            if uses_mma() {
                let of_pair = operator(own, instructions::from_opposite_lane(own, 1));
                operator(of_pair, instructions::from_opposite_lane(of_pair, 2))
            } else {
                own
            }
        })
    }

    /// Has exactly one thread call `action` with each element and its `[row, column]`. It may write to a buffer, or
    /// add to an atomic. A local that it changes is that thread's own.
    #[track_caller]
    pub fn for_each(&self, mut action: impl FnMut(T, [usize; 2])) {
        self.elements.assert_agreed();
        unrolled(0..own_rows(M), |i| {
            if acts_for_row(M, i) {
                unrolled(0..own_columns(N), |j| {
                    action(self.own(i, j), [row(M, i).whole(), column(j).whole()]);
                });
            }
        });
    }
}

#[device]
impl<T: Number, const M: usize, const N: usize> Tile<T, M, N> {
    /// Each element as a `U`.
    #[track_caller]
    pub fn cast<U: Number>(&self) -> Tile<U, M, N> {
        self.map(|x| x.cast::<U>())
    }

    /// The sum of each row.
    #[track_caller]
    pub fn sum_rows(&self) -> Rows<T, M> {
        self.reduce_rows_in_any_order(|a, b| a + b)
    }

    /// The greatest of each row. A NaN gives way to a number.
    #[track_caller]
    pub fn max_rows(&self) -> Rows<T, M> {
        self.reduce_rows_in_any_order(|a, b| a.max(b))
    }
}
