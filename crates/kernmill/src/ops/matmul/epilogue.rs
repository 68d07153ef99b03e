//! The epilogue that every kernel shares: `c = function(alpha * accumulator + beta * c, bias) + residual`.

use super::Matrix;
use crate::{Arguments, DeviceFn, Element, Number, Slice, device, device_fn};

/// The output and its epilogue, on the host. Accumulators are `S`s, and the output has `U`s.
pub struct GemmOutput<'a, S, U> {
    pub c: Matrix<&'a mut Slice<U>>,
    /// These two broadcast to the output's shape, and are empty if there is none.
    pub bias: Matrix<&'a Slice<U>>,
    pub residual: Matrix<&'a Slice<U>>,
    pub function: DeviceFn<fn(U, U) -> U>,
    pub alpha: S,
    pub beta: S,
}

/// The other buffers that an epilogue reads.
#[derive(Arguments)]
pub struct Addends<'a, U> {
    bias: &'a [U],
    residual: &'a [U],
}

/// The `function` of a product with no bias and no activation.
pub fn identity<U: Number>() -> DeviceFn<fn(U, U) -> U> {
    device_fn!(|product: U, _: U| product)
}

/// What is compiled in about an epilogue.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct EpilogueMode {
    /// The output's rows are whole, aligned vec4s. Its other strides then count vec4s.
    vec4: bool,
    /// `beta` is not zero.
    reads_c: bool,
    has_bias: bool,
    has_residual: bool,
}

/// The fields of an [`Epilogue`] that travel with a launch. [`Epilogue::new`] names them.
pub type EpilogueArgument<S> = ([usize; 2], [[usize; 3]; 3], [S; 2]);

impl<'a, S: Number, U: Number> GemmOutput<'a, S, U> {
    pub fn addends(&self) -> AddendsArguments<'a, U> {
        AddendsArguments { bias: self.bias.slice, residual: self.residual.slice }
    }

    pub fn mode(&self) -> EpilogueMode {
        EpilogueMode {
            vec4: self.c.is_vec4_along(2),
            reads_c: self.beta != S::ZERO,
            has_bias: !self.bias.slice.is_empty(),
            has_residual: !self.residual.slice.is_empty(),
        }
    }

    pub fn argument(&self) -> EpilogueArgument<S> {
        let [_, m, n] = self.c.shape;
        let unit = if self.c.is_vec4_along(2) { 4 } else { 1 };
        let c_strides = self.c.broadcast_strides().map(|stride| stride / unit);
        (
            [m, n],
            [c_strides, self.bias.broadcast_strides(), self.residual.broadcast_strides()],
            [self.alpha, self.beta],
        )
    }
}

#[derive(Clone, Copy)]
struct LayerStrides {
    layer: usize,
    row: usize,
    column: usize,
}

#[device]
impl LayerStrides {
    fn new([layer, row, column]: [usize; 3]) -> Self {
        Self { layer, row, column }
    }

    fn row_start(self, layer: usize, row: usize) -> usize {
        layer * self.layer + row * self.row
    }

    /// # Safety
    /// The element is within `matrix`.
    unsafe fn read<U: Number>(self, matrix: &[U], layer: usize, row: usize, column: usize) -> U {
        // SAFETY: the caller has promised it.
        unsafe { *matrix.get_unchecked(self.row_start(layer, row) + column * self.column) }
    }
}

/// A [`GemmOutput`], as a kernel sees it.
pub struct Epilogue<'a, S, U, F> {
    c: &'a mut [U],
    addends: Addends<'a, U>,
    function: F,
    m: usize,
    n: usize,
    c_strides: LayerStrides,
    bias_strides: LayerStrides,
    residual_strides: LayerStrides,
    alpha: S,
    beta: S,
    mode: EpilogueMode,
}

#[device]
impl<'a, S: Number, U: Number, F: Fn(U, U) -> U> Epilogue<'a, S, U, F> {
    pub fn new(
        c: &'a mut [U],
        addends: Addends<'a, U>,
        function: F,
        argument: EpilogueArgument<S>,
        mode: EpilogueMode,
    ) -> Self {
        let ([m, n], [c_strides, bias_strides, residual_strides], [alpha, beta]) = argument;
        let c_strides = LayerStrides::new(c_strides);
        let bias_strides = LayerStrides::new(bias_strides);
        let residual_strides = LayerStrides::new(residual_strides);
        Self { c, addends, function, m, n, c_strides, bias_strides, residual_strides, alpha, beta, mode }
    }

    /// Stores the results of four accumulators, from `first_column` on, which is a multiple of four. It drops those that
    /// are outside the output.
    pub fn store_vec4(&mut self, layer: usize, row: usize, first_column: usize, accumulators: [S; 4]) {
        let row_start = self.c_strides.row_start(layer, row);
        if self.mode.vec4 {
            if row < self.m && first_column < self.n {
                let first = 4 * row_start + first_column;
                let results: [U; 4] = std::array::from_fn(|j| {
                    self.result(first + j, layer, row, first_column + j, accumulators[j])
                });
                #[unroll]
                for (j, result) in results.into_iter().enumerate() {
                    // SAFETY: it is within the matrix, which the host has found to be within `c`.
                    unsafe { *self.c.get_unchecked_mut(first + j) = result };
                }
            }
        } else {
            #[unroll]
            for (j, accumulator) in accumulators.into_iter().enumerate() {
                let column = first_column + j;
                if row < self.m && column < self.n {
                    let index = row_start + column * self.c_strides.column;
                    let result = self.result(index, layer, row, column, accumulator);
                    // SAFETY: as above.
                    unsafe { *self.c.get_unchecked_mut(index) = result };
                }
            }
        }
    }

    /// The new value of `c[index]`, which is the element at these coordinates.
    fn result(&self, index: usize, layer: usize, row: usize, column: usize, accumulator: S) -> U {
        // SAFETY: the host has found the bias and the residual to be within their slices.
        let read = |strides: LayerStrides, matrix: &[U]| unsafe { strides.read(matrix, layer, row, column) };
        let bias = if self.mode.has_bias { read(self.bias_strides, self.addends.bias) } else { U::ZERO };
        // SAFETY: it is within the output.
        let old = || unsafe { *self.c.get_unchecked(index) }.cast::<S>();
        let scaled = if self.mode.reads_c {
            self.alpha * accumulator + self.beta * old()
        } else {
            self.alpha * accumulator
        };
        let result = (self.function)(scaled.cast(), bias);
        if self.mode.has_residual {
            result + read(self.residual_strides, self.addends.residual)
        } else {
            result
        }
    }
}
