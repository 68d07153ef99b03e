//! Products of many small matrices, or of a long one by a small one, which would leave most of a tile empty.
//!
//! A thread computes one element of the result, or four neighbours, straight from the cache.

use super::product::MatrixLayout;
use crate::array::graph::primitive::{Primitive, PrimitiveLaunch};
use crate::ops::numbers::{Class, class, multiply_add};
use crate::ops::{DIVIDEND_LIMIT, Divisor};
use crate::{Device, Number, Result, kernel, thread};

/// A smaller result is not worth a kernel for each inner size.
const FEWEST_OUTPUTS: usize = 1 << 14;

pub fn suits(device: &Device, a: MatrixLayout, b: MatrixLayout) -> bool {
    let (depth, shorter_side) = (a.columns, a.rows.min(b.columns));
    let is_small = match device.info().target.traits().is_gpu {
        true => depth <= 8 || depth <= 32 && shorter_side <= 16,
        false => depth == 1 || depth.max(shorter_side) <= 4,
    };
    is_small && (FEWEST_OUTPUTS..DIVIDEND_LIMIT).contains(&(a.batches * a.rows * b.columns))
}

pub fn product<T: Number>(a: MatrixLayout, b: MatrixLayout) -> impl Primitive {
    move |call: &PrimitiveLaunch| match const { class::<T>() } {
        Class::Integer => launch::<T, i32>(a, b, call),
        Class::WideInteger => launch::<T, i64>(a, b, call),
        Class::Float => launch::<T, f32>(a, b, call),
        Class::WideFloat => launch::<T, f64>(a, b, call),
    }
}

/// It accumulates in `S`.
fn launch<T: Number, S: Number>(a: MatrixLayout, b: MatrixLayout, call: &PrimitiveLaunch) -> Result<()> {
    let has_vec4s = b.column_stride == 1
        && [b.columns, b.row_stride, b.batch_stride].iter().all(|len| len.is_multiple_of(4));
    let run = if has_vec4s { 4 } else { 1 };
    let strides = [
        [a.batch_stride, a.row_stride, a.column_stride],
        [b.batch_stride / run, b.row_stride / run, b.column_stride],
    ];
    let mut c = call.output::<T>(0);
    let threads = c.len() / run;
    let lens = [a.rows, b.columns / run].map(Divisor::new);
    matmul_small::<T, S>(
        &a.elements(&call.inputs[0])?,
        &b.elements(&call.inputs[1])?,
        strides,
        lens,
        [a.columns, run],
        &mut c,
    )
    .launch(threads)
}

/// A thread computes a `run` of neighbours. B's strides count such runs.
#[kernel]
#[allow(clippy::needless_range_loop)]
fn matmul_small<T: Number, S: Number>(
    a: &[T],
    b: &[T],
    [a_strides, b_strides]: [[usize; 3]; 2],
    [rows, runs_in_row]: [Divisor; 2],
    #[constant] [depth, run]: [usize; 2],
    c: &mut [T],
) {
    let [line, column] = runs_in_row.divide(thread::index());
    let [batch, row] = rows.divide(line);
    let a_first = batch * a_strides[0] + row * a_strides[1];
    let b_first = batch * b_strides[0] + column * b_strides[2];
    let mut sums = [S::ZERO; 4];
    #[unroll]
    for k in 0..depth {
        // SAFETY: the host has taken the strides from views of these slices.
        let left = unsafe { *a.get_unchecked(a_first + k * a_strides[2]) }.cast::<S>();
        #[unroll]
        for j in 0..run {
            // SAFETY: as above.
            let right = unsafe { *b.get_unchecked(run * (b_first + k * b_strides[1]) + j) }.cast::<S>();
            sums[j] = multiply_add(left, right, sums[j]);
        }
    }
    #[unroll]
    for j in 0..run {
        c[run * thread::index() + j] = sums[j].cast();
    }
}
