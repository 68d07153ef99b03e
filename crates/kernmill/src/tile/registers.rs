//! A tile that is spread over the registers of a workgroup's threads.

use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::tile::{register, registers, same_type, unrolled};

use super::layout::{acts_for_row, column, cooperative_side, has_quads, lane, own_columns, own_rows, row};
use super::product::cooperative::Unread;
use super::share::{Share, assert_uniform_element};
use super::trial::{any, any_place, trial};
use super::{Columns, Rows, instructions};
use crate::{Element, Number, device};

/// A matrix of `M` rows and `N` columns, of which each thread of the workgroup holds a part.
///
/// `M` is a multiple of 16, and `N` of 8. Which thread runs a closure on which element is up to the device, and
/// several may run it on the same one, except in [`for_each`](Self::for_each). So a closure whose result depends on its
/// thread is refused.
#[derive(Clone, Copy)]
pub struct Tile<T, const M: usize, const N: usize> {
    /// Where the thread's rows and columns cross, a row at a time.
    pub(super) elements: Share<T>,
    /// What is still to be added to those.
    pub(super) unread: Unread,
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
        let elements = Share::new(own_rows(M) * width, |k| element(k / width, k % width));
        Self { elements, unread: if Self::may_have_unread() { Unread::zeros(M, N) } else { Unread::never() } }
    }

    #[inline(always)]
    fn may_have_unread() -> bool {
        cooperative_side() > 0
            && N.is_multiple_of(16)
            && const { matches!(T::TYPE, Type::Scalar(Scalar::F32)) }
    }

    /// The same tile with nothing unread. It refuses the kernel unless the workgroup is here together with one tile.
    #[track_caller]
    #[inline(always)]
    pub(super) fn settled(&self) -> Self {
        self.elements.assert_agreed();
        if Self::may_have_unread() {
            // SAFETY: `T` is `f32`.
            let values = unsafe { same_type(self.unread.added_to(same_type(self.elements.values), M, N)) };
            Self { elements: Share::of(values), unread: Unread::zeros(M, N) }
        } else {
            *self
        }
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
        trial(|| element(any_place()));
        Self::from_own(|i, j| element([row(M, i).whole(), column(j).whole()]))
    }

    /// `function` of each element.
    #[track_caller]
    pub fn map<U: Element>(&self, function: impl Fn(T) -> U) -> Tile<U, M, N> {
        let tile = self.settled();
        trial(|| function(any(tile.own(0, 0))));
        Tile::from_own(|i, j| function(tile.own(i, j)))
    }

    /// `function` of each element and its `[row, column]` within the tile.
    #[track_caller]
    pub fn map_indexed<U: Element>(&self, function: impl Fn(T, [usize; 2]) -> U) -> Tile<U, M, N> {
        let tile = self.settled();
        trial(|| function(any(tile.own(0, 0)), any_place()));
        Tile::from_own(|i, j| function(tile.own(i, j), [row(M, i).whole(), column(j).whole()]))
    }

    /// `function` of each element and the one in the same place of `other`.
    #[track_caller]
    pub fn zip<S: Element, U: Element>(
        &self,
        other: &Tile<S, M, N>,
        function: impl Fn(T, S) -> U,
    ) -> Tile<U, M, N> {
        let tile = self.settled();
        let other = other.settled();
        trial(|| function(any(tile.own(0, 0)), any(other.own(0, 0))));
        Tile::from_own(|i, j| function(tile.own(i, j), other.own(i, j)))
    }

    /// `function` of each element and its row's value.
    #[track_caller]
    pub fn zip_rows<S: Element, U: Element>(
        &self,
        rows: &Rows<S, M>,
        function: impl Fn(T, S) -> U,
    ) -> Tile<U, M, N> {
        let tile = self.settled();
        rows.values.assert_agreed();
        trial(|| function(any(tile.own(0, 0)), any(rows.values.get(0))));
        Tile::from_own(|i, j| function(tile.own(i, j), rows.values.get(i)))
    }

    /// `function` of each element and its column's value.
    #[track_caller]
    pub fn zip_columns<S: Element, U: Element>(
        &self,
        columns: &Columns<S, N>,
        function: impl Fn(T, S) -> U,
    ) -> Tile<U, M, N> {
        let tile = self.settled();
        columns.values.assert_agreed();
        trial(|| function(any(tile.own(0, 0)), any(columns.values.get(0))));
        Tile::from_own(|i, j| function(tile.own(i, j), columns.values.get(j)))
    }

    /// Combines the elements of each row from left to right by `operator`, which must be associative.
    #[track_caller]
    pub fn reduce_rows(&self, operator: impl Fn(T, T) -> T) -> Rows<T, M> {
        let with_opposite = |own: T, mask: u32| {
            let other = instructions::from_opposite_lane(own, mask);
            let (left, right) = if lane() as u32 & mask == 0 { (own, other) } else { (other, own) };
            operator(left, right)
        };
        let tile = self.settled();
        trial(|| operator(any(tile.own(0, 0)), any(tile.own(0, 0))));
        Rows::from_own(|i| {
            // Two of the thread's columns, and what its quad has between those and its next two.
            let run = |pair: usize| {
                let own = operator(tile.own(i, 2 * pair), tile.own(i, 2 * pair + 1));
                if has_quads() { with_opposite(with_opposite(own, 1), 2) } else { own }
            };
            let mut total = run(0);
            unrolled(1..own_columns(N) / 2, |pair| total = operator(total, run(pair)));
            total
        })
    }

    /// The same in far fewer shuffles, for an `operator` that is commutative too.
    #[track_caller]
    fn reduce_rows_in_any_order(&self, operator: impl Fn(T, T) -> T) -> Rows<T, M> {
        let tile = self.settled();
        Rows::from_own(|i| {
            // Two chains keep more instructions in flight than one.
            let mut even = tile.own(i, 0);
            let mut odd = tile.own(i, 1);
            unrolled(1..own_columns(N) / 2, |pair| {
                even = operator(even, tile.own(i, 2 * pair));
                odd = operator(odd, tile.own(i, 2 * pair + 1));
            });
            let own = operator(even, odd);
            if has_quads() {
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
        let tile = self.settled();
        unrolled(0..own_rows(M), |i| {
            if acts_for_row(M, i) {
                unrolled(0..own_columns(N), |j| {
                    action(tile.own(i, j), [row(M, i).whole(), column(j).whole()]);
                });
            }
        });
    }

    /// As [`for_each`](Self::for_each), with four neighbours in a row and the place of the first, whose column is a
    /// multiple of four. This suits a buffer that is written as `[T; 4]`s, and an `action` of much code, since that is
    /// not repeated for every element.
    #[track_caller]
    pub fn for_each_vec4(&self, mut action: impl FnMut([T; 4], [usize; 2])) {
        self.for_each_vec4_with(|_| (), |vec4, place, ()| action(vec4, place));
    }

    /// The same, and `action` also gets what `load` gives for that place. Several loads start before any is waited for.
    #[track_caller]
    #[inline(always)]
    pub(crate) fn for_each_vec4_with<L: Copy>(
        &self,
        load: impl Fn([usize; 2]) -> L,
        mut action: impl FnMut([T; 4], [usize; 2], L),
    ) {
        let tile = self.settled();
        let count = own_rows(M) * own_columns(N) / 4;
        let at_once = Self::vec4s_at_once();
        let vec4s = |round: usize| registers(at_once, |k| tile.own_vec4(round * at_once + k));
        let mut chosen = registers(at_once, |_| [tile.own(0, 0); 4]);
        #[unroll(never)]
        for round in 0..count / at_once {
            let [i, first_vec4] = Self::place_of_vec4(round * at_once);
            let spacing = if has_quads() { 16 } else { 4 };
            let place = |k: usize| [row(M, i).whole(), 4 * first_vec4 + k * spacing];
            let loaded = registers(at_once, |k| load(place(k)));
            // Registers take only constant indices, which this search gives.
            unrolled(0..count / at_once, |constant_round| {
                if round == constant_round {
                    chosen = vec4s(constant_round);
                }
            });
            let chosen = chosen;
            if acts_for_row(M, i) {
                unrolled(0..at_once, |k| action(register(chosen, k), place(k), register(loaded, k)));
            }
        }
    }

    /// How many copies there are of an action on vec4s. Those of one round are evenly spaced in one row.
    #[inline(always)]
    fn vec4s_at_once() -> usize {
        let columns = own_columns(N);
        if has_quads() && columns.is_multiple_of(32) {
            8
        } else if columns.is_multiple_of(16) {
            4
        } else {
            1
        }
    }

    /// In a quad's layout a thread has only pairs of neighbours. Of each two pairs, an even lane keeps the first and an
    /// odd lane the second, and the two lanes swap the rest.
    #[track_caller]
    #[inline(always)]
    fn own_vec4(&self, number: usize) -> [T; 4] {
        let own = |k: usize| self.elements.get(4 * number + k);
        if !has_quads() {
            return [own(0), own(1), own(2), own(3)];
        }
        let is_even = lane().is_multiple_of(2);
        let choose = |of_even: T, of_odd: T| if is_even { of_even } else { of_odd };
        let swapped = |k: usize| instructions::from_opposite_lane(choose(own(2 + k), own(k)), 1);
        let (first, second) = (swapped(0), swapped(1));
        [choose(own(0), first), choose(own(1), second), choose(first, own(2)), choose(second, own(3))]
    }

    /// Which of the thread's rows that vec4 is in, and its number within that row.
    #[inline(always)]
    fn place_of_vec4(number: usize) -> [usize; 2] {
        if !has_quads() {
            [number / (N / 4), number % (N / 4)]
        } else if N.is_multiple_of(16) {
            [number / (N / 16), 4 * (number % (N / 16)) + 2 * (lane() % 2) + lane() / 2 % 2]
        } else {
            let pair = 2 * number + lane() % 2;
            [pair / (N / 8), 2 * (pair % (N / 8)) + lane() / 2 % 2]
        }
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
