//! Saying which part of an array is meant.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

/// Every so many elements of a range. With a negative step they come from its last element backwards, so
/// `Step(.., -1)` is NumPy's `::-1`, and `Step(2..7, -2)` takes 6, 4 and 2.
#[derive(Clone, Copy, Debug)]
pub struct Step<R>(pub R, pub isize);

/// A choice along each of an array's first axes: a range of `usize`, a [`Step`], or an index, which drops its
/// axis. Several go in a tuple, an array or a `Vec`. Unlike in NumPy, a range past the end is an error.
pub trait Selection: sealed::Selection {}

pub(super) mod sealed {
    use super::*;

    pub struct Choice {
        pub ends: (Bound<usize>, Bound<usize>),
        /// `None` for an index.
        pub step: Option<isize>,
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
        for (axis, Choice { ends, step }) in choices.into_iter().enumerate() {
            let (start, end) = crate::runtime::buffer::ends(ends, whole[axis]);
            if start > end || end > whole[axis] as u128 {
                let what = step.map_or(format!("index {start}"), |_| format!("range {start}..{end}"));
                return Err(format!("the {what} is not within the {} elements of axis {axis}", whole[axis]));
            }
            let start = start as usize;
            let end = end as usize;
            let stride = dense.strides[axis];
            map.offset +=
                stride * if step.is_some_and(isize::is_negative) { end as i64 - 1 } else { start as i64 };
            let Some(step) = step else { continue };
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
    (tuples $(($($part:ident $k:tt),*))*) => {
        selections! {$(
            [$($part: Selection),*] ($($part,)*): |parts, choices| ($(parts.$k.choices(choices),)*);
        )*}
    };
}

selections! {
    [] usize: |index, choices| {
        choices.push(Choice { ends: (Bound::Included(*index), Bound::Included(*index)), step: None })
    };
    [R: RangeBounds<usize>] Step<R>: |step, choices| {
        let ends = (step.0.start_bound().cloned(), step.0.end_bound().cloned());
        choices.push(Choice { ends, step: Some(step.1) })
    };
    [S: Selection, const N: usize] [S; N]: |parts, choices| {
        parts.iter().for_each(|part| part.choices(choices))
    };
    [S: Selection] Vec<S>: |parts, choices| parts.iter().for_each(|part| part.choices(choices));
}
selections!(ranges Range<usize>, RangeFrom<usize>, RangeTo<usize>, RangeFull);
selections!(ranges RangeInclusive<usize>, RangeToInclusive<usize>);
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
