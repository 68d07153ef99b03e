//! A product by the back end's own routine, which runs the epilogue on each tile while that is in the cache.

use super::Matrix;
use super::epilogue::{Addends, AddendsArguments, GemmOutput, MOST_ADDENDS};
use super::launch::scalar;
use crate::backend::{Launch, Product, Span};
use crate::{Grid, Number, Result, Slice, device, kernel, thread};

/// Without `has_steps`, the output's function is the identity.
pub fn launch<T: Number, S: Number, U: Number>(
    [a, b]: [Matrix<&Slice<T>>; 2],
    out: GemmOutput<S, U>,
    has_steps: bool,
) -> Result<()> {
    let GemmOutput { c, addends, function, alpha, beta } = out;
    let [batches, m, n] = c.shape;
    let k = a.shape[2];
    let strides = [a.broadcast_strides(), b.broadcast_strides(), c.broadcast_strides()];
    let [scalar, output_scalar] = [scalar::<T>(), scalar::<U>()];
    let [alpha, beta] = [alpha, beta].map(Number::cast);
    let product = move |spans: [Span; 3]| Product {
        scalar,
        output_scalar,
        batches,
        m,
        n,
        k,
        spans,
        strides,
        alpha,
        beta,
        epilogue: None,
    };
    let inputs = [a.slice.touch(false)?, b.slice.touch(false)?];
    if !has_steps {
        let touches = [inputs[0], inputs[1], c.slice.touch(true)?];
        return c.slice.device().run_own("matmul_cpu", &touches, move |backend, spans| {
            backend.multiply(&product([spans[0], spans[1], spans[2]]))
        });
    }
    let [first, second, third] = addends;
    let strides = [
        c.broadcast_strides(),
        first.broadcast_strides(),
        second.broadcast_strides(),
        third.broadcast_strides(),
    ];
    let short_strides = strides.map(|[.., column]| (column <= 1).then_some(column));
    let has_addend = addends.map(|addend| !addend.slice.is_empty());
    let buffers = AddendsArguments { first: first.slice, second: second.slice, third: third.slice };
    let call = matmul_cpu(c.slice, buffers, function, strides, short_strides, has_addend);
    call.launch_within(
        Grid::threads([n, m, batches].into()),
        &inputs,
        move |backend, launch: &Launch, spans| {
            let &[c, .., a, b] = spans else { unreachable!("the kernel has an output") };
            backend.multiply(&Product { epilogue: Some(launch), ..product([a, b, c]) })
        },
    )
}

/// Where this thread's element of a matrix is.
#[device]
fn own_index([batch_stride, row_stride, column_stride]: [usize; 3], short_stride: Option<usize>) -> usize {
    let [column, row, batch] = thread::position();
    batch * batch_stride + row * row_stride + column * short_stride.unwrap_or(column_stride)
}

/// The epilogue. A stride of 0 or 1 between columns is compiled in, so that a vector's lanes load together.
#[kernel]
fn matmul_cpu<T: Number>(
    c: &mut [T],
    addends: Addends<T>,
    function: impl Fn(T, T, T, T) -> T,
    strides: [[usize; 3]; 1 + MOST_ADDENDS],
    #[constant] short_strides: [Option<usize>; 1 + MOST_ADDENDS],
    #[constant] has_addend: [bool; MOST_ADDENDS],
) {
    let indices: [usize; 1 + MOST_ADDENDS] = std::array::from_fn(|j| own_index(strides[j], short_strides[j]));
    // SAFETY: the host has found the matrices to be within their slices.
    unsafe {
        let read = |j: usize, addend: &[T]| {
            if has_addend[j] { *addend.get_unchecked(indices[1 + j]) } else { T::ZERO }
        };
        let product = *c.get_unchecked(indices[0]);
        *c.get_unchecked_mut(indices[0]) =
            function(product, read(0, addends.first), read(1, addends.second), read(2, addends.third));
    }
}
