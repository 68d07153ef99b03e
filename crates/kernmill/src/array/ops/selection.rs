//! Saying which part of an array is meant.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

/// Every so many elements of a range. With a negative step they come from its last element backwards, so
/// `Step(.., -1)` is NumPy's `::-1`, and `Step(2..7, -2)` takes 6, 4 and 2.
#[derive(Clone, Copy, Debug)]
pub struct Step<R>(pub R, pub isize);

/// An index, a range or a [`Step`] of `isize`s, in which a negative position counts from the end. `Signed(-1)` is the last
/// element, and `Signed(-3..)` the last three.
#[derive(Clone, Copy, Debug)]
pub struct Signed<S>(pub S);

/// A choice along each of an array's first axes: a range of `usize`, a [`Step`], or an index, which drops its
/// axis, or any of those as [`Signed`]. Several go in a tuple, an array or a `Vec`. Unlike in NumPy, a range past the end is an error.
pub trait Selection: sealed::Selection {}

pub(super) mod sealed {
    use super::*;

    pub struct Choice {
        /// A negative one counts from the end.
        pub ends: [Bound<i128>; 2],
        /// `None` for an index.
        pub step: Option<isize>,
    }

    impl Choice {
        pub fn of_range<T: Copy>(range: &impl RangeBounds<T>, step: isize, widen: fn(T) -> i128) -> Self {
            let ends = [range.start_bound(), range.end_bound()].map(|end| end.cloned().map(widen));
            Self { ends, step: Some(step) }
        }

        /// The positions that it spans, if they are within an axis of this length.
        fn within(&self, len: usize) -> Option<Range<usize>> {
            let resolved = |at: i128| if at < 0 { at + len as i128 } else { at };
            let [start, end] = self.ends.map(|end| end.map(resolved));
            let start = match start {
                Bound::Included(first) => first,
                Bound::Excluded(before) => before + 1,
                Bound::Unbounded => 0,
            };
            let end = match end {
                Bound::Included(last) => last + 1,
                Bound::Excluded(end) => end,
                Bound::Unbounded => len as i128,
            };
            (0 <= start && start <= end && end <= len as i128).then_some(start as usize..end as usize)
        }

        fn describe(&self, len: usize) -> String {
            let [start, end] = self.ends.map(|end| match end {
                Bound::Included(at) | Bound::Excluded(at) => Some(at),
                Bound::Unbounded => None,
            });
            let (start, end) = (start.unwrap_or(0), end.unwrap_or(len as i128));
            match (self.step, self.ends[1]) {
                (None, _) => format!("index {start}"),
                (_, Bound::Included(_)) => format!("range {start}..={end}"),
                _ => format!("range {start}..{end}"),
            }
        }
    }

    pub trait Selection {
        fn choices(&self, choices: &mut Vec<Choice>);

        /// The shape of the part, and where its elements are. The choices start at the axis `first`.
        fn locate(&self, whole: &[usize], first: usize) -> Result<(Dims, Strided), String> {
            let mut choices = vec![];
            (0..first).for_each(|_| (..).choices(&mut choices));
            self.choices(&mut choices);
            locate(choices, whole)
        }
    }

    fn locate(mut choices: Vec<Choice>, whole: &[usize]) -> Result<(Dims, Strided), String> {
        let dense = Strided::dense(whole);
        if choices.len() > whole.len() {
            return Err(format!(
                "the selection reaches {} axes, and there are {}",
                choices.len(),
                whole.len()
            ));
        }
        (choices.len()..whole.len()).for_each(|_| (..).choices(&mut choices));
        let mut shape = Dims::new();
        let mut map = Strided::default();
        for (axis, (choice @ Choice { step, .. }, &len)) in choices.iter().zip(whole).enumerate() {
            let Range { start, end } = choice.within(len).ok_or_else(|| {
                format!("the {} is not within the {len} elements of axis {axis}", choice.describe(len))
            })?;
            let stride = dense.strides[axis];
            map.offset +=
                stride * if step.is_some_and(isize::is_negative) { end as i64 - 1 } else { start as i64 };
            let Some(step) = *step else { continue };
            if step == 0 {
                return Err(format!("the step along axis {axis} is zero"));
            }
            let len = (end - start).div_ceil(step.unsigned_abs());
            shape.push(len);
            map.strides.push(if len > 1 { stride * step as i64 } else { 0 });
        }
        Ok((shape, map))
    }
}

use sealed::Choice;

use crate::array::graph::strided::{Dims, Strided};

macro_rules! selections {
    ($([$($generics:tt)*] $ty:ty: |$own:ident, $choices:ident| $add:expr;)*) => {$(
        impl<$($generics)*> Selection for $ty {}

        impl<$($generics)*> sealed::Selection for $ty {
            fn choices(&self, $choices: &mut Vec<Choice>) {
                let $own = self;
                $add;
            }
        }
    )*};
    (ranges $($ty:ty),*) => {
        selections! { $([] $ty: |range, choices| Step(range.clone(), 1).choices(choices);)* }
    };
    (signed $($ty:ty),*) => {
        selections! { $([] Signed<$ty>: |range, choices| Signed(Step(range.0.clone(), 1)).choices(choices);)* }
    };
    (tuples $(($($part:ident $k:tt),*))*) => {
        selections! {$(
            [$($part: Selection),*] ($($part,)*): |parts, choices| ($(parts.$k.choices(choices),)*);
        )*}
    };
}

selections! {
    [] usize: |index, choices| choices.push(Choice { ends: [Bound::Included(*index as i128); 2], step: None });
    [] Signed<isize>: |index, choices| choices.push(Choice { ends: [Bound::Included(index.0 as i128); 2], step: None });
    [R: RangeBounds<usize>] Step<R>: |step, choices| choices.push(Choice::of_range(&step.0, step.1, |at: usize| at as i128));
    [R: RangeBounds<isize>] Signed<Step<R>>: |own, choices| {
        choices.push(Choice::of_range(&own.0.0, own.0.1, |at: isize| at as i128))
    };
    [S: Selection, const N: usize] [S; N]: |parts, choices| {
        parts.iter().for_each(|part| part.choices(choices))
    };
    [S: Selection] Vec<S>: |parts, choices| parts.iter().for_each(|part| part.choices(choices));
}
selections!(ranges Range<usize>, RangeFrom<usize>, RangeTo<usize>, RangeFull);
selections!(ranges RangeInclusive<usize>, RangeToInclusive<usize>);
selections!(signed Range<isize>, RangeFrom<isize>, RangeTo<isize>, RangeInclusive<isize>, RangeToInclusive<isize>);
selections! {
    tuples
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
