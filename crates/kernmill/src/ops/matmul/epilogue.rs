//! The epilogue that every kernel shares: `c = function(alpha * accumulator + beta * c, addends..)`.
//!
//! An *addend* is any other matrix that the function takes an element of, such as a bias or a residual.

use super::Matrix;
use crate::{Arguments, DeviceFn, Element, Number, Slice, device, device_fn};

/// With these, a kernel has the seven buffers that any device can bind.
pub const MOST_ADDENDS: usize = 3;

/// Takes an element of the product, and one of each addend.
pub type EpilogueFunction<U> = DeviceFn<fn(U, U, U, U) -> U>;

/// The output and its epilogue, on the host. Accumulators are `S`s, and the output has `U`s.
pub struct GemmOutput<'a, S, U> {
    pub c: Matrix<&'a mut Slice<U>>,
    /// They broadcast to the output's shape. One that is absent is empty.
    pub addends: [Matrix<&'a Slice<U>>; MOST_ADDENDS],
    pub function: EpilogueFunction<U>,
    pub alpha: S,
    pub beta: S,
}

/// The addends' buffers.
#[derive(Arguments)]
pub struct Addends<'a, U> {
    pub first: &'a [U],
    pub second: &'a [U],
    pub third: &'a [U],
}

/// The `function` of a product with no bias and no activation.
pub fn identity<U: Number>() -> EpilogueFunction<U> {
    device_fn!(|product: U, _: U, _: U, _: U| product)
}

/// What is compiled in about an epilogue.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct EpilogueMode {
    /// The output's rows are whole, aligned vec4s. Its other strides then count vec4s.
    vec4: bool,
    /// `beta` is not zero.
    reads_c: bool,
    has_addend: [bool; MOST_ADDENDS],
    /// As `vec4`.
    addend_is_vec4: [bool; MOST_ADDENDS],
}

/// The fields of an [`Epilogue`] that travel with a launch. [`Epilogue::new`] names them.
pub type EpilogueArgument<S> = ([usize; 2], [usize; 3], [[usize; 3]; MOST_ADDENDS], [S; 2]);

/// In vec4s, if its rows are made of those.
fn strides_in_units<S>(matrix: &Matrix<S>) -> [usize; 3] {
    let unit = if matrix.is_vec4_along(2) { 4 } else { 1 };
    matrix.broadcast_strides().map(|stride| stride / unit)
}

impl<'a, S: Number, U: Number> GemmOutput<'a, S, U> {
    pub fn addends(&self) -> AddendsArguments<'a, U> {
        let [first, second, third] = self.addends.map(|addend| addend.slice);
        AddendsArguments { first, second, third }
    }

    pub fn mode(&self) -> EpilogueMode {
        EpilogueMode {
            vec4: self.c.is_vec4_along(2),
            reads_c: self.beta != S::ZERO,
            has_addend: self.addends.map(|addend| !addend.slice.is_empty()),
            addend_is_vec4: self.addends.map(|addend| addend.is_vec4_along(2)),
        }
    }

    pub fn argument(&self) -> EpilogueArgument<S> {
        let [_, m, n] = self.c.shape;
        (
            [m, n],
            strides_in_units(&self.c),
            self.addends.each_ref().map(strides_in_units),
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
}

/// Four neighbours in a row of each addend.
pub type AddendVec4s<U> = [[U; 4]; MOST_ADDENDS];

/// The addends, as a kernel sees them.
pub struct AddendReader<'a, U> {
    buffers: Addends<'a, U>,
    strides: [[usize; 3]; MOST_ADDENDS],
    m: usize,
    n: usize,
    mode: EpilogueMode,
}

#[device]
impl<'a, U: Number> AddendReader<'a, U> {
    pub fn new<S: Number>(
        buffers: Addends<'a, U>,
        argument: EpilogueArgument<S>,
        mode: EpilogueMode,
    ) -> Self {
        let ([m, n], _, strides, _) = argument;
        Self { buffers, strides, m, n, mode }
    }

    /// From `first_column` on, which is a multiple of four. It takes no branch, so that many loads can be in flight, and
    /// gives any elements for those that are outside the output.
    pub fn load_vec4s(&self, layer: usize, row: usize, first_column: usize) -> AddendVec4s<U> {
        let place = [layer, row.min(self.m - 1), first_column];
        let Addends { first, second, third } = self.buffers;
        [self.load_vec4(0, first, place), self.load_vec4(1, second, place), self.load_vec4(2, third, place)]
    }

    #[inline(always)]
    fn load_vec4(&self, number: usize, addend: &[U], [layer, row, first_column]: [usize; 3]) -> [U; 4] {
        let strides = LayerStrides::new(self.strides[number]);
        let row_start = strides.row_start(layer, row);
        std::array::from_fn(|j| {
            let index = if self.mode.addend_is_vec4[number] {
                4 * (row_start + first_column.min(self.n - 1) / 4) + j
            } else {
                row_start + (first_column + j).min(self.n - 1) * strides.column
            };
            // SAFETY: it is within the matrix, which the host has found to be within its slice.
            if self.mode.has_addend[number] { unsafe { *addend.get_unchecked(index) } } else { U::ZERO }
        })
    }
}

/// The rest of a [`GemmOutput`], as a kernel sees it.
pub struct Epilogue<'a, S, U, F> {
    c: &'a mut [U],
    function: F,
    m: usize,
    n: usize,
    c_strides: LayerStrides,
    alpha: S,
    beta: S,
    mode: EpilogueMode,
}

#[device]
impl<'a, S: Number, U: Number, F: Fn(U, U, U, U) -> U> Epilogue<'a, S, U, F> {
    pub fn new(c: &'a mut [U], function: F, argument: EpilogueArgument<S>, mode: EpilogueMode) -> Self {
        let ([m, n], c_strides, _, [alpha, beta]) = argument;
        Self { c, function, m, n, c_strides: LayerStrides::new(c_strides), alpha, beta, mode }
    }

    /// Stores the results of four accumulators, from `first_column` on, which is a multiple of four. It drops those that
    /// are outside the output.
    pub fn store_vec4(
        &mut self,
        [layer, row, first_column]: [usize; 3],
        accumulators: [S; 4],
        addends: AddendVec4s<U>,
    ) {
        let row_start = self.c_strides.row_start(layer, row);
        let own_addends = |j: usize| [addends[0][j], addends[1][j], addends[2][j]];
        if self.mode.vec4 {
            if row < self.m && first_column < self.n {
                let first = 4 * row_start + first_column;
                let results: [U; 4] =
                    std::array::from_fn(|j| self.result(first + j, accumulators[j], own_addends(j)));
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
                    let result = self.result(index, accumulator, own_addends(j));
                    // SAFETY: as above.
                    unsafe { *self.c.get_unchecked_mut(index) = result };
                }
            }
        }
    }

    /// The new value of `c[index]`.
    fn result(&self, index: usize, accumulator: S, [first, second, third]: [U; MOST_ADDENDS]) -> U {
        // SAFETY: it is within the output.
        let old = || unsafe { *self.c.get_unchecked(index) }.cast::<S>();
        let scaled = if self.mode.reads_c {
            self.alpha * accumulator + self.beta * old()
        } else {
            self.alpha * accumulator
        };
        (self.function)(scaled.cast(), first, second, third)
    }
}
