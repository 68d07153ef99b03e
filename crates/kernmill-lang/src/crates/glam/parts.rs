//! A vector as an array of numbers, and a matrix as an array of columns.

use std::array::from_fn;

use kernmill_macros::device;

/// What can be read as `N` values. A number is `N` copies of itself, so that it can be the operand of a vector.
#[device]
pub trait Parts<P, const N: usize>: Copy {
    fn parts(self) -> [P; N];
}

#[device]
pub trait FromParts<P, const N: usize>: Parts<P, N> {
    fn from_parts(parts: [P; N]) -> Self;
}

#[device]
impl<W: Parts<P, N>, P, const N: usize> Parts<P, N> for &W {
    fn parts(self) -> [P; N] {
        W::parts(*self)
    }
}

macro_rules! numbers {
    ($($ty:ty),*) => {$(
        #[device]
        impl<const N: usize> Parts<$ty, N> for $ty {
            fn parts(self) -> [$ty; N] {
                [self; N]
            }
        }
    )*};
}

numbers!(f32, f64, i32, u32);

/// Declares the structs that kernels keep in place of glam's, some of which are SIMD registers on the host.
macro_rules! stand_ins {
    ($($name:ident { $($field:ident),* })*) => {$(
        #[device]
        #[derive(Clone, Copy, PartialEq)]
        pub struct $name<P> {
            $(pub $field: P),*
        }
    )*};
}

stand_ins! {
    Xy { x, y }
    Xyz { x, y, z }
    Xyzw { x, y, z, w }
    Columns2 { x_axis, y_axis }
    Columns3 { x_axis, y_axis, z_axis }
    Columns4 { x_axis, y_axis, z_axis, w_axis }
}

/// `change` of each part of `whole`.
#[device]
#[inline(always)]
pub fn each<W: FromParts<Q, N>, P, Q, const N: usize>(
    whole: impl Parts<P, N>,
    change: impl FnMut(P) -> Q,
) -> W {
    W::from_parts(whole.parts().map(change))
}

/// `combine` of each part of `left` and the same part of `right`.
#[device]
#[inline(always)]
pub fn pairwise<W: FromParts<R, N>, P: Copy, Q: Copy, R, const N: usize>(
    left: impl Parts<P, N>,
    right: impl Parts<Q, N>,
    combine: impl Fn(P, Q) -> R,
) -> W {
    let (left, right) = (left.parts(), right.parts());
    W::from_parts(from_fn(|k| combine(left[k], right[k])))
}

/// Combines the parts from left to right.
#[device]
#[inline(always)]
pub fn in_order<P: Copy, const N: usize>(parts: [P; N], combine: impl Fn(P, P) -> P) -> P {
    let mut total = parts[0];
    #[unroll]
    for &part in &parts[1..] {
        total = combine(total, part);
    }
    total
}

/// Combines four parts as two pairs, and fewer from left to right.
#[device]
#[inline(always)]
pub fn in_pairs<P: Copy, const N: usize>(parts: [P; N], combine: impl Fn(P, P) -> P) -> P {
    if N == 4 {
        combine(combine(parts[0], parts[1]), combine(parts[N - 2], parts[N - 1]))
    } else {
        in_order(parts, combine)
    }
}

/// The first `M` parts of `whole`, as a `W`.
#[device]
#[inline(always)]
pub fn resized<W: FromParts<P, M>, P: Copy, const N: usize, const M: usize>(whole: impl Parts<P, N>) -> W {
    let parts = whole.parts();
    W::from_parts(from_fn(|k| parts[k]))
}
