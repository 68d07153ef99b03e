//! `TryFrom`, between integers and from a slice to an array.

use kernmill_macros::foreign;

use crate::foreign::relabel;
use crate::number::Integer;

/// Stands for std's errors, which say only that a conversion failed.
struct Failure(());

#[foreign]
impl<T: Integer, S: Integer> TryFrom<S> for T {
    fn try_from(source: S) -> Result<T, Self::Error> {
        let converted: T = source.cast();
        let fits = converted.cast::<S>() == source && (converted < T::ZERO) == (source < S::ZERO);
        if fits { Ok(converted) } else { Err(relabel(Failure(()))) }
    }
}

#[foreign]
impl<'a, T: Copy, const N: usize> TryFrom<&'a [T]> for [T; N] {
    fn try_from(slice: &'a [T]) -> Result<Self, Self::Error> {
        if slice.len() == N { Ok(std::array::from_fn(|k| slice[k])) } else { Err(relabel(Failure(()))) }
    }
}

#[foreign]
impl<'a, T, const N: usize> TryFrom<&'a [T]> for &'a [T; N] {
    fn try_from(slice: &'a [T]) -> Result<Self, Self::Error> {
        if slice.len() == N { Ok(relabel(&slice[..N])) } else { Err(relabel(Failure(()))) }
    }
}
