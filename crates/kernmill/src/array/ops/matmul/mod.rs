//! Matrix products of arrays.

mod product;
mod small;

use std::sync::Arc;

use kernmill_lang::abi::types::{Scalar, Type};
use product::{MatrixLayout, MatrixProduct};

use super::reduce::Keep;
use crate::array::build::handle::validate_shape;
use crate::array::build::node::as_one_graph;
use crate::array::build::view::broadcast;
use crate::array::graph::node::Node;
use crate::array::graph::rule::{Cotangent, Marks};
use crate::array::graph::strided::Dims;
use crate::ops::Precision;
use crate::ops::numbers::{Class, class};
use crate::{Array, Cast, Complex, Float, Number, Numeric, bf16, f16};

impl<T: Numeric> Array<T> {
    /// The matrix product, as NumPy's `matmul`: over the last two axes, with those before them broadcast. A
    /// vector is a row on the left and a column on the right, and its axis is dropped.
    ///
    /// The 16-bit floats accumulate in `f32`, and integers wrap. A product of complex numbers is four real ones, and one of `bool`s tells
    /// whether any pair is true. Elementwise operations that follow, with
    /// scalars and up to three other arrays, are done within the product's kernel.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let device = Device::best()?;
    /// let x = device.array(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]);
    /// let bias = device.array(&[-10.0f32, 0.0], [2]);
    /// assert_eq!((x.matmul(&x) + &bias).relu().to_vec()?, [0.0, 10.0, 5.0, 22.0]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Self {
        self.matmul_with(other, Precision::Full)
    }

    /// As [`matmul`](Self::matmul), with a choice of how `f32`s are multiplied.
    #[track_caller]
    pub fn matmul_with(&self, other: &Self, precision: Precision) -> Self {
        let (a, b) = (self.node.clone(), other.node.clone());
        macro_rules! of_numbers {
            ($($scalar:ident $ty:ty),*) => {$(
                if const { matches!(T::TYPE, Type::Scalar(Scalar::$scalar)) } {
                    return Self::of(Array::<$ty>::of(a).real_product(&Array::of(b), precision).node);
                }
            )*};
        }
        of_numbers!(U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64);
        of_numbers!(F16 f16, Bf16 bf16, F32 f32, F64 f64);
        Self::of(if const { matches!(T::TYPE, Type::Scalar(Scalar::Bool)) } {
            let [a, b] = [a, b].map(|side| Array::<bool>::of(side).cast::<u32>());
            a.real_product(&b, precision).cast::<bool>().node
        } else if const { size_of::<T>() == 8 } {
            complex_product::<f32>(&Array::of(a), &Array::of(b), precision).node
        } else {
            complex_product::<f64>(&Array::of(a), &Array::of(b), precision).node
        })
    }
}

#[track_caller]
fn complex_product<T: Float>(
    a: &Array<Complex<T>>,
    b: &Array<Complex<T>>,
    precision: Precision,
) -> Array<Complex<T>> {
    Array::attempt("matmul", a.device(), &[&a.node, &b.node], || {
        let [[a_re, a_im], [b_re, b_im]] = [a, b].map(|side| [side.re(), side.im()]);
        let times = |a: &Array<T>, b: &Array<T>| a.real_product(b, precision);
        Ok(Array::from_parts(
            &(times(&a_re, &b_re) - times(&a_im, &b_im)),
            times(&a_re, &b_im) + times(&a_im, &b_re),
        ))
    })
}

impl<T: Number> Array<T> {
    #[track_caller]
    fn real_product(&self, other: &Self, precision: Precision) -> Self {
        Self::attempt("matmul", self.device(), &[&self.node, &other.node], || {
            let a = if self.rank() == 1 { self.expanded(0)? } else { self.clone() };
            let b = if other.rank() == 1 { other.expanded(1)? } else { other.clone() };
            let (Some((a_batch, &[m, k])), Some((b_batch, &[inner, n]))) =
                (a.shape().split_last_chunk(), b.shape().split_last_chunk())
            else {
                return Err("each side must have at least one axis".into());
            };
            if k != inner {
                return Err(format!("the inner sizes {k} and {inner} must match").into());
            }
            let batch = broadcast(a_batch.into(), b_batch)?;
            // A vector's axis is dropped.
            let rows = (self.rank() > 1).then_some(m);
            let columns = (other.rank() > 1).then_some(n);
            let shape: Dims = batch.iter().copied().chain(rows).chain(columns).collect();
            if validate_shape(&shape)? == 0 || k == 0 {
                return Ok(Self::constant(self.device(), &shape, T::ZERO));
            }
            // Rows that share one B are one matrix, and not a batch of vectors that would each read all of it.
            if m == 1 && b.rank() == 2 && a.len() > k {
                return Ok(a.reshaped(&[a.len() / k, k]).matmul_with(&b, precision).reshaped(&shape));
            }
            let unbatched_b = (b.rank() == 2).then(|| b.clone());
            let a = a.stretched(&[&batch[..], &[m, k]].concat())?;
            let b = b.stretched(&[&batch[..], &[k, n]].concat())?;
            // With a vector, each element of the matrix is used once. So this is a reduction, and fuses as
            // one. Its operands have their axes in the order that the matrix lies in, which decides how it is split.
            let (a_source, a_layout) = a.matrices();
            let (b_source, b_layout) = b.matrices();
            if m == 1 || n == 1 {
                let lies_along_k =
                    if m == 1 { b_layout.is_column_major() } else { !a_layout.is_column_major() };
                let sums = if lies_along_k {
                    dot(&a, &b.swap_axes(-1, -2), -1)
                } else {
                    dot(&a.swap_axes(-1, -2), &b, -2)
                };
                return Ok(sums.reshaped(&shape));
            }
            let sources = [&a_source, &b_source];
            let result = if small::suits(self.device(), a_layout, b_layout) {
                Self::from_primitive("matmul", &sources, &shape, small::product::<T>(a_layout, b_layout))
            } else {
                Self::from_primitive(
                    "matmul",
                    &sources,
                    &shape,
                    MatrixProduct::<T>::new(a_layout, b_layout, precision),
                )
            };
            Ok(result.product_of(a, unbatched_b.unwrap_or(b), precision))
        })
    }

    /// Gives it the gradient of a product. `b` has the batch of `a`, or none.
    fn product_of(self, a: Self, b: Self, precision: Precision) -> Self {
        self.with_cotangents(&[&a.node.clone(), &b.node.clone()], move |_, seed, wanted| {
            let is_for_a = wanted.number == 0;
            // Where one B serves the whole batch, its gradient is one product over all the rows.
            let stacked = |node: &Arc<Node>| match node.shape[..] {
                [_, .., _, columns] if !is_for_a && b.rank() == 2 => {
                    node.reshaped(&[node.len / columns, columns])
                }
                _ => node.clone(),
            };
            let seed = seed.moved(stacked);
            let narrow = Self::of(seed.narrowed(a.node.ty));
            let product = if is_for_a {
                narrow.matmul_with(&b.swap_axes(-1, -2), precision)
            } else if b.node.source_order().is_some() {
                // B is a transpose, whose source's gradient is then written as that lies.
                narrow.swap_axes(-1, -2).matmul_with(&Self::of(stacked(&a.node)), precision).swap_axes(-1, -2)
            } else {
                Self::of(stacked(&a.node)).swap_axes(-1, -2).matmul_with(&narrow, precision)
            };
            product.check()?;
            let cotangent = Cotangent::unmarked(product.node);
            if seed.marks != Marks::Followed {
                return Ok(Some(cotangent));
            }
            // A row of A reaches only its own row of the result, and a column of B only its own column.
            let kept = seed.kept().any_axis(Keep(if is_for_a { -1 } else { -2 }));
            Ok(Some(cotangent.only_where(&kept, Marks::Followed)))
        })
    }

    /// The node in which these matrices lie at fixed strides, which is what a product reads.
    fn matrices(&self) -> (Arc<Node>, MatrixLayout) {
        self.node.furthest_source(|map| MatrixLayout::of(self.shape(), map)).expect("its own order is one")
    }
}

/// The sum along `axis` of the products, which are not rounded to a narrow type first.
fn dot<T: Number>(a: &Array<T>, b: &Array<T>, axis: isize) -> Array<T> {
    fn within<T: Cast<S>, S: Number<Total = S> + Cast<T>>(
        a: &Array<T>,
        b: &Array<T>,
        axis: isize,
    ) -> Array<T> {
        // However deep the graph, the products must not be stored.
        as_one_graph(|| (a.cast::<S>() * b.cast::<S>()).wrapping_sum(axis)).cast()
    }
    match const { class::<T>() } {
        Class::Integer => within::<T, i32>(a, b, axis),
        Class::WideInteger => within::<T, i64>(a, b, axis),
        Class::Float => within::<T, f32>(a, b, axis),
        Class::WideFloat => within::<T, f64>(a, b, axis),
    }
}
