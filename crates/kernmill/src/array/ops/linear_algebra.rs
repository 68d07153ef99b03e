//! Diagonals, triangles and norms.

use super::map::map;
use super::reduce::Axes;
use super::selection::Step;
use super::selection::sealed::Selection as _;
use crate::array::build::handle::{Made, validate_shape};
use crate::array::build::reduce::AxisSet;
use crate::array::graph::strided::Strided;
use crate::{Array, Element, Float, Number, Numeric, device_fn};

/// A norm of matrices, by the `ord` that NumPy has for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The root of the sum of the squares.
    Frobenius,
    /// The greatest sum of a column's magnitudes.
    One,
    /// The greatest sum of a row's.
    Infinity,
}

impl<T: Element> Array<T> {
    /// The rows and the columns of the matrices in its last two axes.
    fn matrix_shape(&self) -> Result<[usize; 2], String> {
        self.shape().last_chunk().copied().ok_or_else(|| "it must have at least two axes".into())
    }

    /// The elements `[i, i + offset]` of each matrix in its last two axes, as NumPy's `linalg.diagonal`. It is a view.
    #[track_caller]
    pub fn diagonal(&self, offset: isize) -> Self {
        self.then("diagonal", || {
            let [rows, columns] = self.matrix_shape()?;
            let [row, column] = first_of_diagonal(offset);
            let len = rows.saturating_sub(row).min(columns.saturating_sub(column));
            let shape = [&self.shape()[..self.rank() - 2], &[len]].concat();
            let mut strides = Strided::dense(self.shape()).strides;
            strides.truncate(self.rank() - 2);
            strides.push(if len > 1 { columns as i64 + 1 } else { 0 });
            let offset = if len > 0 { row * columns + column } else { 0 } as i64;
            Ok(self.view(&shape, &Strided { offset, strides }))
        })
    }
}

/// Its row and its column.
fn first_of_diagonal(offset: isize) -> [usize; 2] {
    if offset < 0 { [offset.unsigned_abs(), 0] } else { [0, offset.unsigned_abs()] }
}

impl<T: Numeric> Array<T> {
    /// Of a matrix, its [`diagonal`](Self::diagonal). Of a vector, the square matrix that has it there, and zeros elsewhere.
    #[track_caller]
    pub fn diag(&self, offset: isize) -> Self {
        self.then("diag", || match *self.shape() {
            [_, _] => Ok(self.diagonal(offset)),
            [len] => {
                let side = len.saturating_add(offset.unsigned_abs());
                let all = validate_shape(&[side, side])?;
                let [row, column] = first_of_diagonal(offset);
                let start = (row * side + column).min(all);
                let end = all.min(start + len * (side + 1));
                let (_, place) = Step(start..end, side as isize + 1).locate(&[all], 0)?;
                Ok(Self::of(self.node.zeros(&[side, side]).overlaid(&self.node, place)))
            }
            _ => Err("it must have one axis or two".into()),
        })
    }

    /// The sum of each matrix's main [`diagonal`](Self::diagonal).
    #[track_caller]
    pub fn trace(&self) -> Array<T::Total> {
        self.then("trace", || Ok(self.matrix_shape().map(|_| self.diagonal(0).sum_axis(-1))?))
    }

    /// Each matrix in its last two axes, with zeros below the [`diagonal`](Self::diagonal) of this `offset`.
    #[track_caller]
    pub fn triu(&self, offset: isize) -> Self {
        self.then("triu", || Ok(self.is_upper(offset)?.select(self, T::UNITS.0[0])))
    }

    /// The same, with zeros above that diagonal.
    #[track_caller]
    pub fn tril(&self, offset: isize) -> Self {
        self.then("tril", || Ok(self.is_upper(offset.saturating_add(1))?.select(T::UNITS.0[0], self)))
    }

    /// Which places of a matrix are on the diagonal of this `offset`, or above it.
    fn is_upper(&self, offset: isize) -> Made<bool> {
        let [rows, columns] = self.matrix_shape()?;
        if rows.max(columns) > i32::MAX as usize {
            return Err("a side is beyond the limit of 2^31".into());
        }
        let offset = offset.clamp(-(rows as isize), columns as isize) as i32;
        let [row, column] =
            [&[rows, 1], &[1, columns]].map(|shape| Array::<i32>::places(self.device(), shape));
        Ok(map((&row, &column), device_fn!(|row: i32, column: i32| column - row >= offset)))
    }

    /// The product of each of its elements, along the rows, with each of `other`'s.
    #[track_caller]
    pub fn outer(&self, other: &Self) -> Self {
        Self::attempt("outer", self.device(), &[&self.node, &other.node], || {
            Ok(self.reshaped(&[self.len(), 1]).matmul(&other.reshaped(&[1, other.len()])))
        })
    }
}

impl<T: Float> Array<T> {
    /// `sum(|x|^order)^(1 / order)` over all of its elements, so that an `order` of 2 gives the Euclidean length. Infinity gives
    /// the greatest magnitude, negative infinity the least, and 0 the count of those that are not zero.
    #[track_caller]
    pub fn vector_norm(&self, order: f64) -> Self {
        self.vector_norm_axis(order, ..)
    }

    /// As [`vector_norm`](Self::vector_norm), along these axes.
    #[track_caller]
    pub fn vector_norm_axis(&self, order: f64, axes: impl Axes) -> Self {
        self.then("vector_norm", || Ok(self.working().norm_along(order, axes.among(self.rank())?)?.cast()))
    }

    /// The norm of each matrix in its last two axes.
    #[track_caller]
    pub fn matrix_norm(&self, norm: MatrixNorm) -> Self {
        self.then("matrix_norm", || {
            self.matrix_shape()?;
            let greatest_sum = |axis: isize| {
                self.working().vector_norm_axis(1.0, axis).vector_norm_axis(f64::INFINITY, -1).cast()
            };
            Ok(match norm {
                MatrixNorm::Frobenius => self.vector_norm_axis(2.0, [-2, -1]),
                MatrixNorm::One => greatest_sum(-2),
                MatrixNorm::Infinity => greatest_sum(-1),
            })
        })
    }

    fn norm_along(&self, order: f64, axes: AxisSet) -> Made<T> {
        let sizes = self.abs();
        let [power, root]: [T; 2] = [order, order.recip()].map(Number::cast);
        Ok(match order {
            _ if order.is_nan() => return Err("the order must not be NaN".into()),
            0.0.. if self.is_empty() => Self::zeros(self.device(), axes.result(self.shape())),
            f64::INFINITY => sizes.max_axis(axes),
            f64::NEG_INFINITY => sizes.min_axis(axes),
            0.0 => self.not_equal(T::ZERO).sum_axis(axes).cast(),
            1.0 => sizes.total(axes),
            2.0 if !self.node.is_tracked() => self.square().total(axes).sqrt(),
            _ => {
                // In units of the extreme magnitude no power leaves the range, so a norm is zero only if it truly is.
                let extreme =
                    if order > 0.0 { sizes.greatest(axes.kept()) } else { sizes.least(axes.kept()) };
                let unit =
                    extreme.map(device_fn!(|x: T| if x > T::ZERO && x.is_finite() { x } else { T::ONE }));
                // With a negative order one zero makes the norm zero, whatever the rest are.
                let is_zero = extreme.equal(T::ZERO);
                let ratios = is_zero.select(T::ONE, self / &unit);
                let powers = if order == 2.0 { ratios.square() } else { ratios.abs().powf(power) };
                let norm = device_fn!(|sum: T, unit: T, is_zero: bool| if is_zero {
                    T::ZERO
                } else {
                    unit * sum.powf(root)
                });
                map((&powers.total(axes.kept()), &unit, &is_zero), norm).reshape(axes.result(self.shape()))
            }
        })
    }
}
