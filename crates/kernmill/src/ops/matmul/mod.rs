//! Matrix products.

mod blocked;
mod matrix;

use kernmill_compiler::lang::types::{Scalar, Type};
pub use matrix::Matrix;

use crate::backend::Product;
use crate::{Error, Number, Result, Slice};

/// `c = alpha * a * b + beta * c`, for each matrix of a batch.
///
/// The 16-bit floats accumulate in `f32`, and integers wrap.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::ops::{Gemm, Matrix};
///
/// let device = Device::best()?;
/// let (a, mut c) = (device.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?, device.zeros(4)?);
/// let a = Matrix::new(&a, [2, 3]);
/// Gemm::new(a, a.transposed()).alpha(0.5).launch(Matrix::new_mut(&mut c, [2, 2]))?;
/// assert_eq!(c.read()?, [7.0, 16.0, 16.0, 38.5]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "a product is computed only when it is launched"]
pub struct Gemm<'a, T> {
    a: Matrix<&'a Slice<T>>,
    b: Matrix<&'a Slice<T>>,
    alpha: T,
    beta: T,
}

impl<'a, T: Number> Gemm<'a, T> {
    /// A batch of one stands for as many as the other side has.
    pub fn new(a: Matrix<&'a Slice<T>>, b: Matrix<&'a Slice<T>>) -> Self {
        Self { a, b, alpha: T::ONE, beta: T::ZERO }
    }

    /// The product's factor, in place of one.
    pub fn alpha(self, alpha: T) -> Self {
        Self { alpha, ..self }
    }

    /// The factor of what is in the output, in place of zero. With zero that is not read, and may be NaN.
    pub fn beta(self, beta: T) -> Self {
        Self { beta, ..self }
    }

    /// Enqueues it. No two elements of `c` may be the same.
    #[track_caller]
    pub fn launch(mut self, c: Matrix<&mut Slice<T>>) -> Result<()> {
        let line = std::panic::Location::caller();
        self.admit(&c).map_err(|rule| {
            Error::invalid(format!("gemm: {:?} by {:?} into {c:?}: {rule} ({line})", self.a, self.b))
        })?;
        if c.shape.contains(&0) {
            return Ok(());
        }
        for side in [&mut self.a, &mut self.b].into_iter().filter(|side| side.shape[0] == 1) {
            side.strides[0] = 0;
        }
        match T::TYPE {
            Type::Scalar(scalar @ (Scalar::F32 | Scalar::F64)) if c.slice.device().info().overrides => {
                self.hand_over(scalar, c)
            }
            Type::Scalar(Scalar::F64) => blocked::launch::<T, f64>(self, c),
            Type::Scalar(Scalar::U64 | Scalar::I64) => blocked::launch::<T, i64>(self, c),
            Type::Scalar(scalar) if scalar.is_float() => blocked::launch::<T, f32>(self, c),
            _ => blocked::launch::<T, i32>(self, c),
        }
    }

    fn admit(&self, c: &Matrix<&mut Slice<T>>) -> Result<(), String> {
        let (Self { a, b, .. }, [batch, m, n]) = (self, c.shape);
        a.admit("a").and(b.admit("b")).and(c.admit("c"))?;
        if [a, b].iter().any(|side| side.slice.device() != c.slice.device()) {
            Err("they must be on one device".into())
        } else if a.shape[2] != b.shape[1] {
            Err(format!("the inner sizes {} and {} must match", a.shape[2], b.shape[1]))
        } else if [a.shape[1], b.shape[2]] != [m, n] {
            Err(format!("the output must be {} by {}", a.shape[1], b.shape[2]))
        } else if [a, b].iter().any(|side| ![1, batch].contains(&side.shape[0])) {
            Err(format!("each side's batch must be 1 or the output's {batch}"))
        } else if c.may_overlap() {
            Err(format!("the output's strides {:?} may give two elements one place", c.strides))
        } else {
            Ok(())
        }
    }

    /// To a back end that has its own.
    fn hand_over(self, scalar: Scalar, c: Matrix<&mut Slice<T>>) -> Result<()> {
        let (Self { a, b, alpha, beta }, [batch, m, n]) = (self, c.shape);
        let product = Product {
            scalar,
            sizes: [batch, m, n, a.shape[2]],
            spans: [a.slice.span()?, b.slice.span()?, c.slice.span()?],
            strides: [a.strides, b.strides, c.strides],
            factors: [alpha.cast(), beta.cast()],
        };
        c.slice.device().with_queue(|queue| {
            queue.launches.run(&mut *queue.backend, "matmul", |backend| backend.multiply(&product))?;
            [a, b].iter().try_for_each(|side| {
                queue.note_copy(Some(&side.slice.storage().spoilage), &c.slice.storage().spoilage, false)
            })
        })
    }
}

impl<T: Number> std::fmt::Debug for Gemm<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} * {:?} * {:?} + {} * c", self.alpha, self.a, self.b, self.beta)
    }
}
