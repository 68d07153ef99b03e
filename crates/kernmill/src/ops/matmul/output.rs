//! How kernels turn their sums into the output.

use super::Matrix;
use crate::ops::numbers::Unordered;
use crate::{DeviceFn, Element, Number, Result, Slice, device, device_fn, kernel, thread};

/// What is compiled in of an output.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Form {
    /// Its rows lie in whole fours, which its other strides count.
    wide: bool,
    /// `beta` is not zero.
    reads: bool,
    /// The bias is not empty.
    biased: bool,
}

/// The rows and columns; the strides of the output and of the bias; `alpha` and `beta`.
pub type Place<S> = ([usize; 2], [[usize; 3]; 2], [S; 2]);

/// `c = finish(alpha * sum + beta * c, bias)`.
pub struct Output<'a, S, U> {
    pub c: Matrix<&'a mut Slice<U>>,
    /// It has the output's shape, unless `finish` ignores it.
    pub bias: Matrix<&'a Slice<U>>,
    pub finish: DeviceFn<fn(U, U) -> U>,
    pub factors: [S; 2],
}

pub fn unfinished<U: Number>() -> DeviceFn<fn(U, U) -> U> {
    device_fn!(|product: U, _: U| product)
}

impl<S: Number, U: Number> Output<'_, S, U> {
    pub fn describe(&self) -> (Place<S>, Form) {
        let (wide, [_, m, n]) = (self.c.lies_in_fours(2), self.c.shape);
        let strides = self.c.steps().map(|stride| if wide { stride / 4 } else { stride });
        (
            ([m, n], [strides, self.bias.steps()], self.factors),
            Form { wide, reads: self.factors[1] != S::ZERO, biased: !self.bias.slice.is_empty() },
        )
    }

    /// Writes the sum of `count` dense parts, whose rows are padded to fours. There may be none.
    pub fn gather(&mut self, parts: &Slice<S>, count: usize) -> Result<()> {
        let ((place, form), [batches, m, n]) = (self.describe(), self.c.shape);
        matmul_parts(parts, count, self.c.slice, self.bias.slice, self.finish.clone(), place, form).launch([
            n.div_ceil(4),
            m,
            batches,
        ])
    }
}

/// A kernel's side of an [`Output`].
pub struct Sink<'a, S, U, F> {
    pub c: &'a mut [U],
    pub bias: &'a [U],
    pub finish: F,
    pub place: Place<S>,
    pub form: Form,
}

#[device]
impl<S: Number, U: Number, F: Fn(U, U) -> U> Sink<'_, S, U, F> {
    /// Writes those of four sums that are in the output, from the column `4 * four` on.
    pub fn put(&mut self, [z, row, four]: [usize; 3], sums: [S; 4]) {
        let ([m, n], [strides, _], _) = self.place;
        let first = z * strides[0] + row * strides[1];
        if self.form.wide {
            if row < m && 4 * four < n {
                let at = 4 * (first + four);
                let results: [U; 4] =
                    std::array::from_fn(|j| self.result(at + j, [z, row, 4 * four + j], sums[j]));
                #[unroll]
                for (j, result) in results.into_iter().enumerate() {
                    // SAFETY: it is within the matrix, which the host has found to be within `c`.
                    unsafe { *self.c.get_unchecked_mut(at + j) = result };
                }
            }
        } else {
            #[unroll]
            for (j, sum) in sums.into_iter().enumerate() {
                let column = 4 * four + j;
                if row < m && column < n {
                    let at = first + column * strides[2];
                    let result = self.result(at, [z, row, column], sum);
                    // SAFETY: as above.
                    unsafe { *self.c.get_unchecked_mut(at) = result };
                }
            }
        }
    }

    fn result(&self, at: usize, [z, row, column]: [usize; 3], sum: S) -> U {
        let (_, [_, strides], [alpha, beta]) = self.place;
        let beside = z * strides[0] + row * strides[1] + column * strides[2];
        // SAFETY: it is within the bias, which the host has found to be within its slice.
        let bias = if self.form.biased { unsafe { *self.bias.get_unchecked(beside) } } else { U::ZERO };
        // SAFETY: it is within the output.
        let before = || unsafe { *self.c.get_unchecked(at) }.cast::<S>();
        let scaled = if self.form.reads { alpha * sum + beta * before() } else { alpha * sum };
        (self.finish)(scaled.cast(), bias)
    }
}

/// Knuth's two-sum. It is NaN unless `a + b` is finite.
#[device]
fn rounded_away<S: Number>(a: S, b: S) -> S {
    let from_b = (a + b) - a;
    (a - ((a + b) - from_b)) + (b - from_b)
}

/// A sum with what its additions rounded away, which means nothing once the sum has left the finite numbers.
#[device]
pub fn corrected<S: Number>(sum: S, lost: S) -> S {
    if (sum + lost).is_unordered() { sum } else { sum + lost }
}

/// Adds up the parts in order, keeping what each addition rounds away, so that parts cost one rounding in all.
#[kernel]
fn matmul_parts<S: Number, U: Number>(
    parts: &[S],
    count: usize,
    c: &mut [U],
    bias: &[U],
    finish: impl Fn(U, U) -> U,
    place: Place<S>,
    #[constant] form: Form,
) {
    let ([four, row, batch], [width, height, batches]) = (thread::position(), thread::extent());
    let (mut sums, mut lost) = ([S::ZERO; 4], [S::ZERO; 4]);
    for part in 0..count {
        let at = 4 * (((part * batches + batch) * height + row) * width + four);
        // SAFETY: each part has a four for each thread.
        let terms: [S; 4] = std::array::from_fn(|j| unsafe { *parts.get_unchecked(at + j) });
        lost = std::array::from_fn(|j| lost[j] + rounded_away(sums[j], terms[j]));
        sums = std::array::from_fn(|j| sums[j] + terms[j]);
    }
    let sums = std::array::from_fn(|j| corrected(sums[j], lost[j]));
    Sink { c, bias, finish, place, form }.put([batch, row, four], sums);
}
