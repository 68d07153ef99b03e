//! Matrix products of arrays.

use super::map::broadcast;
use super::node::Op;
use super::strided::{Dims, Strided, View};
use super::{Array, admit};
use crate::ops::{Gemm, Matrix};
use crate::{Cast, Number, Slice};

/// Where a batch of matrices lies in a stored array.
#[derive(Clone, Copy)]
struct Place {
    offset: usize,
    shape: [usize; 3],
    strides: [usize; 3],
}

impl Place {
    fn within<T>(self, slice: &Slice<T>) -> Matrix<&Slice<T>> {
        let Self { shape: [count, rows, columns], strides: [apart, down, across], .. } = self;
        Matrix::new(slice, [rows, columns]).strides([down, across]).batch(count, apart)
    }
}

impl<T: Number> Array<T> {
    /// The matrix product, as NumPy's `matmul`: over the last two axes, with those before them broadcast. A
    /// vector is a row on the left and a column on the right, and its axis is dropped.
    ///
    /// The 16-bit floats accumulate in `f32`, and integers wrap.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Self {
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
                len => {
                    let ((a, left), (b, right)) = (a?.matrices(), b?.matrices());
                    Self::custom("matmul", (&a, &b), &shape, move |(a, b), c| {
                        let c = Matrix::new_mut(c, [m, n]).batch(len / (m * n), m * n);
                        Gemm::new(
                            left.within(&a.slice(left.offset..)),
                            right.within(&b.slice(right.offset..)),
                        )
                        .launch(c)
                    })
                }
            })
        })
    }

    /// An array in which these matrices lie at fixed strides, so that views of it need not be stored.
    fn matrices(&self) -> (Self, Place) {
        let (shape, last) = (self.shape(), self.rank() - 1);
        let place = |map: &Strided| {
            let batch = View::new(&shape[..last - 1], map);
            let strides = [batch.map.stride(0), map.stride(last - 1), map.stride(last)];
            let shape = [batch.shape.iter().product(), shape[last - 1], shape[last]];
            let is_plain = batch.shape.len() <= 1 && strides.iter().all(|&stride| stride >= 0);
            is_plain.then(|| Place {
                offset: map.offset as usize,
                shape,
                strides: strides.map(|stride| stride as usize),
            })
        };
        let (mut node, mut map) = (self.node.clone(), Strided::dense(shape));
        let dense = [self.len() / (shape[last - 1] * shape[last]), shape[last - 1], shape[last]];
        let mut found =
            (self.clone(), Place { offset: 0, shape: dense, strides: [dense[1] * dense[2], dense[2], 1] });
        while let (Op::View(view), Some(pending)) = (&node.op, node.pending())
            && let Some(both) = map.then(shape, view)
        {
            (node, map) = (pending.inputs[0].clone(), both);
            found = place(&map).map_or(found, |place| (Self::of(node.clone()), place));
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
        (a.cast::<S>() * b.cast::<S>()).sum_axis(axis).cast()
    }
    use super::numbers::{Class, class};
    match const { class::<T>() } {
        Class::Integer => within::<T, i32>(a, b, axis),
        Class::WideInteger => within::<T, i64>(a, b, axis),
        Class::Float => within::<T, f32>(a, b, axis),
        Class::WideFloat => within::<T, f64>(a, b, axis),
    }
}
