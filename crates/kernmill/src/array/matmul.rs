//! Matrix products of arrays.

use std::sync::{Arc, OnceLock};

use super::fuse::Following;
use super::grad::cotangent::{Cotangent, Marks};
use super::map::broadcast;
use super::node::{Node, Op};
use super::strided::{Dims, Strided, View};
use super::{Array, Keep, admit};
use crate::ops::matmul::Plan;
use crate::ops::{Gemm, Matrix, Precision};
use crate::runtime::caller::{self, Line};
use crate::{Buffer, Cast, Number, Result, Slice, SliceRef};

/// Where a batch of matrices lies in a stored array.
#[derive(Clone, Copy)]
pub struct Place {
    offset: usize,
    shape: [usize; 3],
    strides: [usize; 3],
}

impl Place {
    /// For a `shape` of at least two axes, if `map` takes its batch in even steps and goes nowhere backwards.
    pub fn of(shape: &[usize], map: &Strided) -> Option<Self> {
        let (last, batch) = (shape.len() - 1, View::new(&shape[..shape.len() - 2], map));
        let strides = [batch.map.stride(0), map.stride(last - 1), map.stride(last)];
        (batch.shape.len() <= 1 && strides.iter().all(|&stride| stride >= 0)).then(|| Self {
            offset: map.offset as usize,
            shape: [batch.shape.iter().product(), shape[last - 1], shape[last]],
            strides: strides.map(|stride| stride as usize),
        })
    }

    fn dense(shape @ [_, rows, columns]: [usize; 3]) -> Self {
        Self { offset: 0, shape, strides: [rows * columns, columns, 1] }
    }

    /// The whole batch as one tall matrix, if its rows are evenly spaced.
    fn stacked(self) -> Option<Self> {
        let Self { shape: [count, rows, columns], strides: [apart, down, _], .. } = self;
        (apart == rows * down).then_some(Self { shape: [1, count * rows, columns], ..self })
    }

    fn within<T>(self, slice: &Slice<T>) -> Matrix<&Slice<T>> {
        let Self { shape: [count, rows, columns], strides: [apart, down, across], .. } = self;
        Matrix::new(slice, [rows, columns]).strides([down, across]).batch(count, apart)
    }

    fn start<T: Number>(self, node: &Node) -> Result<SliceRef<'_, T>> {
        Ok(node.bytes()?.alias().retyped_as::<T>(node.len).into_range(self.offset))
    }
}

/// Fills the buffer from a product's inputs, with the steps that follow.
type Launch = fn(&Product, &[Arc<Node>], Following, Buffer<u8>) -> Result<()>;

/// The product of a node's two inputs.
///
/// One that was computed with an epilogue is not stored, and may be computed again. The first launch settles all that
/// decides the order of its sums, so that a later one has the same bits whatever its epilogue, the tuning or the free
/// memory.
#[derive(Clone)]
pub struct Product {
    left: Place,
    right: Place,
    precision: Precision,
    line: Line,
    launch: Launch,
    is_stacked: OnceLock<bool>,
    plan: OnceLock<Plan>,
}

impl Product {
    fn new<T: Number>(left: Place, right: Place, precision: Precision, line: Line) -> Self {
        let launch = Self::launch_as::<T>;
        Self { left, right, precision, line, launch, is_stacked: OnceLock::new(), plan: OnceLock::new() }
    }

    /// Whether the batch is multiplied as one tall matrix.
    fn is_stacked(&self, following: &Following) -> bool {
        *self.is_stacked.get_or_init(|| {
            self.right.strides[0] == 0 && self.left.stacked().is_some() && can_stack(following)
        })
    }

    /// Whether `following` can be its epilogue.
    pub fn can_take(&self, following: &Following) -> bool {
        !self.is_stacked(following) || can_stack(following)
    }

    pub fn launch(&self, inputs: &[Arc<Node>], following: Following, output: Buffer<u8>) -> Result<()> {
        (self.launch)(self, inputs, following, output)
    }

    fn launch_as<T: Number>(
        &self,
        inputs: &[Arc<Node>],
        following: Following,
        output: Buffer<u8>,
    ) -> Result<()> {
        let Self { mut left, mut right, .. } = *self;
        let shape = [left.shape[0], left.shape[1], right.shape[2]];
        let mut beside = following.bias.as_ref().map_or(Place::dense(shape), |(_, place)| *place);
        if self.is_stacked(&following) {
            left = left.stacked().unwrap_or(left);
            beside = beside.stacked().unwrap_or(beside);
            right.shape[0] = 1;
        }
        let a = left.start(&inputs[0])?;
        let b = right.start(&inputs[1])?;
        let bias = following.bias.as_ref().map(|(node, _)| beside.start(node)).transpose()?;
        let gemm = Gemm::new(left.within(&a), right.within(&b)).precision(self.precision);
        let gemm = gemm.followed_by(following.steps).repeatable(&self.plan);
        let gemm = bias.iter().fold(gemm, |gemm, bias| gemm.bias(beside.within(bias)));
        let mut output = output.retyped_as::<T>(shape.iter().product());
        let [count, m, n] = beside.shape;
        gemm.launch_for("matmul", self.line, Matrix::new_mut(&mut output, [m, n]).batch(count, m * n))
    }
}

fn can_stack(following: &Following) -> bool {
    following.bias.as_ref().is_none_or(|(_, place)| place.stacked().is_some())
}

impl<T: Number> Array<T> {
    /// The matrix product, as NumPy's `matmul`: over the last two axes, with those before them broadcast. A
    /// vector is a row on the left and a column on the right, and its axis is dropped.
    ///
    /// The 16-bit floats accumulate in `f32`, and integers wrap. Elementwise operations that follow, with
    /// scalars and at most one other array, are done within the product's kernel.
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
        let line = caller::line();
        Self::attempt("matmul", self.device(), &[&self.node, &other.node], || {
            let a = if self.rank() == 1 { self.expanded(0)? } else { self.clone() };
            let b = if other.rank() == 1 { other.expanded(1)? } else { other.clone() };
            let (Some((left, &[m, k])), Some((right, &[inner, n]))) =
                (a.shape().split_last_chunk(), b.shape().split_last_chunk())
            else {
                return Err("each side must have at least one axis".to_string().into());
            };
            if k != inner {
                return Err(format!("the inner sizes {k} and {inner} must match").into());
            }
            let batch = broadcast(left.into(), right)?;
            let matrix = b.clone();
            let [a, b] =
                [(&a, [m, k]), (&b, [k, n])].map(|(side, own)| side.stretched(&[&batch[..], &own].concat()));
            let shape: Dims = batch
                .iter()
                .copied()
                .chain((self.rank() > 1).then_some(m))
                .chain((other.rank() > 1).then_some(n))
                .collect();
            Ok(match admit(&shape)? {
                len if len == 0 || k == 0 => Self::constant(self.device(), &shape, T::ZERO),
                // Each element is used once, so this is a reduction, and fuses as one.
                _ if m == 1 || n == 1 => if m == 1 {
                    dot(&a?.swap_axes(-1, -2), &b?, -2)
                } else {
                    dot(&a?, &b?.swap_axes(-1, -2), -1)
                }
                .reshaped(&shape),
                _ => {
                    let (a, b) = (a?, b?);
                    let ((first, left), (second, right)) = (a.matrices(), b.matrices());
                    let op = Op::Product(Box::new(Product::new::<T>(left, right, precision, line)));
                    let result = Self::lazy(self.device(), &shape, op, [first.node, second.node]);
                    result.product_of(a, if matrix.rank() == 2 { matrix } else { b }, precision)
                }
            })
        })
    }

    /// Gives it the gradient of a product. `b` has the batch of `a`, or none.
    fn product_of(self, a: Self, b: Self, precision: Precision) -> Self {
        self.with_cotangents(&[&a.node.clone(), &b.node.clone()], move |_, seed, wanted| {
            let is_left = wanted.number == 0;
            // Where one right side serves the whole batch, its gradient is one product over all the rows.
            let stacked = |node: &Arc<Node>| match node.shape[..] {
                [_, .., _, columns] if !is_left && b.rank() == 2 => {
                    node.reshaped(&[node.len / columns, columns])
                }
                _ => node.clone(),
            };
            let seed = seed.moved(stacked);
            let narrow = Self::of(seed.narrowed(a.node.ty));
            let product = if is_left {
                narrow.matmul_with(&b.swap_axes(-1, -2), precision)
            } else {
                Self::of(stacked(&a.node)).swap_axes(-1, -2).matmul_with(&narrow, precision)
            };
            product.check()?;
            let cotangent = Cotangent::unmarked(product.node);
            if seed.marks != Marks::Followed {
                return Ok(Some(cotangent));
            }
            // A row of the left side reaches only its own row of the result, and a column of the right its column.
            let kept = seed.kept().any_axis(Keep(if is_left { -1 } else { -2 }));
            Ok(Some(cotangent.only_where(&kept, Marks::Followed)))
        })
    }

    /// An array in which these matrices lie at fixed strides, so that views of it need not be stored.
    fn matrices(&self) -> (Self, Place) {
        let (shape, last) = (self.shape(), self.rank() - 1);
        let (mut node, mut map) = (self.node.clone(), Strided::dense(shape));
        let dense = [self.len() / (shape[last - 1] * shape[last]), shape[last - 1], shape[last]];
        let mut found = (self.clone(), Place::dense(dense));
        while let (Op::View(view), Some(pending)) = (&node.op, node.pending())
            && let Some(both) = map.then(shape, view)
        {
            (node, map) = (pending.inputs[0].clone(), both);
            found = Place::of(shape, &map).map_or(found, |place| (Self::of(node.clone()), place));
        }
        found
    }
}

/// The sum along `axis` of the products, which are not rounded to a narrow type first.
fn dot<T: Number>(a: &Array<T>, b: &Array<T>, axis: isize) -> Array<T> {
    fn within<T: Cast<S>, S: Number<Total = S> + Cast<T>>(
        a: &Array<T>,
        b: &Array<T>,
        axis: isize,
    ) -> Array<T> {
        (a.cast::<S>() * b.cast::<S>()).wrapping_sum(axis).cast()
    }
    use crate::ops::numbers::{Class, class};
    match const { class::<T>() } {
        Class::Integer => within::<T, i32>(a, b, axis),
        Class::WideInteger => within::<T, i64>(a, b, axis),
        Class::Float => within::<T, f32>(a, b, axis),
        Class::WideFloat => within::<T, f64>(a, b, axis),
    }
}
