//! The methods of slices and arrays.

use std::cmp::Ordering;
use std::slice::{self, SliceIndex};

use kernmill_macros::twins;

use super::heap::Allocates;
use crate::abi::probe::InKernel;

#[twins([T])]
#[built_in(Slice)]
pub trait SliceMethods<T> {
    fn len(&self) -> usize;
    fn get<I: SliceIndex<[T]>>(&self, index: I) -> Option<&I::Output>;
    fn get_mut<I: SliceIndex<[T]>>(&mut self, index: I) -> Option<&mut I::Output>;
    fn get_unchecked<I: SliceIndex<[T]>>(&self, index: I) -> &I::Output;
    fn get_unchecked_mut<I: SliceIndex<[T]>>(&mut self, index: I) -> &mut I::Output;
    fn iter(&self) -> slice::Iter<'_, T>;
    fn iter_mut(&mut self) -> slice::IterMut<'_, T>;
    fn windows(&self, size: usize) -> slice::Windows<'_, T>;
    fn chunks(&self, size: usize) -> slice::Chunks<'_, T>;
    fn chunks_mut(&mut self, size: usize) -> slice::ChunksMut<'_, T>;
    fn chunks_exact(&self, size: usize) -> slice::ChunksExact<'_, T>;
    fn chunks_exact_mut(&mut self, size: usize) -> slice::ChunksExactMut<'_, T>;

    #[built_in(Std::Allocate)]
    fn to_vec(&self) -> Vec<T>
    where
        Vec<T>: Allocates;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn first(&self) -> Option<&T> {
        self.get(0)
    }

    fn last(&self) -> Option<&T> {
        self.get(self.len().saturating_sub(1))
    }

    fn first_mut(&mut self) -> Option<&mut T> {
        self.get_mut(0)
    }

    fn last_mut(&mut self) -> Option<&mut T> {
        self.get_mut(self.len().saturating_sub(1))
    }

    fn partition_point(&self, mut before: impl FnMut(&T) -> bool) -> usize {
        let mut low = 0;
        let mut high = self.len();
        while low < high {
            let middle = low + (high - low) / 2;
            if before(&self[middle]) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// Of equal elements it finds the last, as std's does.
    fn binary_search_by(&self, mut order: impl FnMut(&T) -> Ordering) -> Result<usize, usize> {
        let end = self.partition_point(|element| order(element).is_le());
        if end > 0 && order(&self[end - 1]).is_eq() { Ok(end - 1) } else { Err(end) }
    }

    fn binary_search(&self, value: &T) -> Result<usize, usize>
    where
        T: Ord,
    {
        self.binary_search_by(|element| element.cmp(value))
    }

    fn binary_search_by_key<B: Ord>(&self, value: &B, mut key: impl FnMut(&T) -> B) -> Result<usize, usize> {
        self.binary_search_by(|element| key(element).cmp(value))
    }

    /// Insertion sort, which is stable and suits the few elements that one thread should sort.
    fn sort_by(&mut self, mut order: impl FnMut(&T, &T) -> Ordering) {
        for end in 1..self.len() {
            for k in (0..end).rev() {
                if order(&self[k + 1], &self[k]).is_ge() {
                    break;
                }
                self.swap(k, k + 1);
            }
        }
    }

    fn sort_unstable_by(&mut self, order: impl FnMut(&T, &T) -> Ordering) {
        self.sort_by(order);
    }

    fn sort(&mut self)
    where
        T: Ord,
    {
        self.sort_by(|a, b| if *a < *b { Ordering::Less } else { Ordering::Equal });
    }

    fn sort_unstable(&mut self)
    where
        T: Ord,
    {
        self.sort();
    }

    fn sort_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        self.sort_by(|a, b| if key(a) < key(b) { Ordering::Less } else { Ordering::Equal });
    }

    fn sort_unstable_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K) {
        self.sort_by_key(key);
    }

    fn is_sorted(&self) -> bool
    where
        T: PartialOrd,
    {
        self.windows(2).all(|pair| pair[0] <= pair[1])
    }

    fn rotate_left(&mut self, middle: usize) {
        self[..middle].reverse();
        self[middle..].reverse();
        self.reverse();
    }

    fn rotate_right(&mut self, count: usize) {
        assert!(count <= self.len(), "`rotate_right` needs at most the slice's length");
        self.rotate_left(self.len() - count);
    }

    fn starts_with(&self, prefix: &[T]) -> bool
    where
        T: PartialEq,
    {
        prefix.len() <= self.len() && *prefix == self[..prefix.len()]
    }

    fn ends_with(&self, suffix: &[T]) -> bool
    where
        T: PartialEq,
    {
        suffix.len() <= self.len() && *suffix == self[self.len() - suffix.len()..]
    }

    fn split_at(&self, middle: usize) -> (&[T], &[T]) {
        (&self[..middle], &self[middle..])
    }

    fn split_at_mut(&mut self, middle: usize) -> (&mut [T], &mut [T]) {
        (&mut self[..middle], &mut self[middle..])
    }

    fn swap(&mut self, a: usize, b: usize) {
        std::mem::swap(&mut self[a], &mut self[b]);
    }

    fn reverse(&mut self) {
        for k in 0..self.len() / 2 {
            self.swap(k, self.len() - 1 - k);
        }
    }

    fn fill(&mut self, value: T)
    where
        T: Copy,
    {
        for element in self {
            *element = value;
        }
    }

    fn copy_from_slice(&mut self, source: &[T]) {
        let from = source.len();
        let to = self.len();
        assert!(from == to, "source slice length ({from}) does not match destination slice length ({to})");
        for (to, from) in self.iter_mut().zip(source) {
            *to = *from;
        }
    }

    fn contains(&self, value: &T) -> bool
    where
        T: PartialEq,
    {
        self.iter().any(|element| *element == *value)
    }
}

#[twins([T; N])]
#[built_in(Slice)]
pub trait ArrayMethods<T, const N: usize> {
    fn map<U>(self, change: impl FnMut(T) -> U) -> [U; N];

    fn as_slice(&self) -> &[T] {
        &self[..]
    }

    fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self[..]
    }
}

#[twins(InKernel<T>)]
#[built_in(Iteration)]
pub trait IntoIterMethods<T: IntoIterator> {
    fn into_iter(self) -> T::IntoIter;
}
