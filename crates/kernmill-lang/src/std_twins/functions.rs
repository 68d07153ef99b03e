//! The free functions of std that have twins. The macro tries these by name, and `resolution` confirms
//! that the host's function really is std's.

use kernmill_macros::device;

pub use super::comparison::{max, min};
use crate::abi::built_in::intrinsics;

intrinsics! {
    Std::Swap:
    pub fn std::swap[T](a: &mut T, b: &mut T) -> ();
    Std::Replace:
    pub fn std::replace[T](place: &mut T, value: T) -> T;
    Iteration::Zip:
    pub fn std::zip[A: IntoIterator, B: IntoIterator](a: A, b: B)
        -> std::iter::Zip<A::IntoIter, B::IntoIter>;
}

#[device]
#[track_caller]
#[expect(clippy::mem_replace_with_default, reason = "this is `take`")]
pub fn take<T: Default>(place: &mut T) -> T {
    std::mem::replace(place, T::default())
}

#[device]
#[track_caller]
pub fn from_fn<T, const N: usize, F: FnMut(usize) -> T>(mut element: F) -> [T; N] {
    let mut next = 0;
    [(); N].map(|()| {
        next += 1;
        element(next - 1)
    })
}
