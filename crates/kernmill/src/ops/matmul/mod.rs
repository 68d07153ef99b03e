//! Matrix products.
//!
//! `plan` chooses a way by `estimate`, and `job` carries it out with the kernel of one path. All kernels share `input` and
//! `output`.

mod blocked;
mod estimate;
mod fragments;
mod hopper;
mod input;
mod job;
mod launch;
mod matrix;
mod options;
mod output;
mod pack;
mod plan;
#[cfg(all(test, feature = "cpu"))]
mod tests;
#[cfg(not(target_family = "wasm"))]
mod tune;
mod vector;

use std::sync::OnceLock;

use kernmill_compiler::lang::device_fn::{Erased, Operands, operands};
pub use matrix::Matrix;
pub use options::{GemmPath, Precision};
pub use plan::Plan;

use crate::{DeviceFn, Number, Slice, device_fn};

/// The scratch memory that a product may take, unless it is told otherwise.
const SCRATCH: u64 = 4 << 30;

/// `c = activation(alpha * a * b + beta * c + bias)`, for each matrix of a batch.
///
/// The 16-bit floats accumulate in `f32`, and are rounded before the bias is added. Integers wrap.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::ops::{Gemm, Matrix};
///
/// let device = Device::best()?;
/// let (a, mut c) = (device.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?, device.zeros(4)?);
/// let (a, bias) = (Matrix::new(&a, [2, 3]), device.upload(&[-10.0, 0.5])?);
/// Gemm::new(a, a.transposed())
///     .alpha(0.5)
///     .bias(Matrix::new(&bias, [1, 2]))
///     .activation(device_fn!(|x: f32| x.max(0.0)))
///     .launch(Matrix::new_mut(&mut c, [2, 2]))?;
/// assert_eq!(c.read()?, [0.0, 16.5, 6.0, 39.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a product is computed only when it is launched"]
pub struct Gemm<'a, T> {
    a: Matrix<&'a Slice<T>>,
    b: Matrix<&'a Slice<T>>,
    alpha: T,
    beta: T,
    bias: Option<Matrix<&'a Slice<T>>>,
    finish: Finish,
    precision: Precision,
    path: Option<GemmPath>,
    scratch: usize,
    /// The one way that it may go.
    plan: Option<Plan>,
    /// The plan of the first launch that shares this, which the later ones follow.
    first_plan: Option<&'a OnceLock<Plan>>,
}

/// What follows the product.
#[derive(Clone)]
enum Finish {
    /// After the bias, if there is one.
    Activation(Option<Erased>),
    /// A chain, of the product and the bias.
    Steps(Vec<(Erased, Operands)>),
}

impl<'a, T: Number> Gemm<'a, T> {
    /// The product of `a` and `b`. A batch of one stands for as many as the output has.
    pub fn new(a: Matrix<&'a Slice<T>>, b: Matrix<&'a Slice<T>>) -> Self {
        let (bias, precision, path, plan) = Default::default();
        let (finish, scratch) = (Finish::Activation(None), SCRATCH.try_into().unwrap_or(usize::MAX));
        Self {
            a,
            b,
            alpha: T::ONE,
            beta: T::ZERO,
            bias,
            finish,
            precision,
            path,
            scratch,
            plan,
            first_plan: None,
        }
    }

    /// The product's factor, in place of one.
    pub fn alpha(self, alpha: T) -> Self {
        Self { alpha, ..self }
    }

    /// The factor of what is in the output, in place of zero. With zero that is not read, and may be NaN.
    pub fn beta(self, beta: T) -> Self {
        Self { beta, ..self }
    }

    /// What is added within the same kernel. An axis of length one stands for the output's, so one row has a
    /// value for each column.
    pub fn bias(self, bias: Matrix<&'a Slice<T>>) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// What each element goes through last, within the same kernel.
    pub fn activation(self, activation: DeviceFn<fn(T) -> T>) -> Self {
        Self { finish: Finish::Activation(Some(Erased::new(&activation))), ..self }
    }

    /// How `f32`s are multiplied, in place of [`Precision::Full`].
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Forces a path. One that cannot do this product on this device is an error.
    pub fn path(self, path: GemmPath) -> Self {
        Self { path: Some(path), ..self }
    }

    /// The most scratch memory that it may take, in place of 4 GiB. If the fastest way needs more, or more than
    /// the device has free, it goes a way that needs none.
    pub fn scratch_limit(self, bytes: usize) -> Self {
        Self { scratch: bytes, ..self }
    }

    /// A copy for each way that it could go, which goes only that way. The suite tests each, so it is public.
    #[doc(hidden)]
    pub fn ways(&self) -> Vec<Self> {
        let is_empty = self.shape().contains(&0) || self.a.shape[2] == 0;
        let plans = if is_empty { vec![] } else { self.upright().problem().plans(self.a.slice.device()) };
        plans.into_iter().map(|plan| Self { plan: Some(plan), ..self.clone() }).collect()
    }

    /// In place of adding the bias and an activation.
    pub(crate) fn followed_by(self, steps: Vec<(Erased, Operands)>) -> Self {
        Self { finish: Finish::Steps(steps), ..self }
    }

    /// Has all launches that share `first_plan` add in one order.
    pub(crate) fn repeatable(self, first_plan: &'a OnceLock<Plan>) -> Self {
        Self { first_plan: Some(first_plan), ..self }
    }

    fn steps(&self) -> Vec<(Erased, Operands)> {
        match &self.finish {
            Finish::Steps(steps) => steps.clone(),
            Finish::Activation(activation) => {
                let add =
                    self.bias.map(|_| (Erased::new(&device_fn!(|x: T, bias: T| x + bias)), operands([0, 1])));
                let last = operands([if add.is_some() { 2 } else { 0 }]);
                add.into_iter().chain(activation.clone().map(|activation| (activation, last))).collect()
            }
        }
    }

    /// The smallest output that it can have.
    fn shape(&self) -> [usize; 3] {
        let batches =
            [self.a, self.b].into_iter().chain(self.bias).map(|side| side.shape[0]).find(|&count| count != 1);
        [batches.unwrap_or(1), self.a.shape[1], self.b.shape[2]]
    }
}

impl<T: Number> std::fmt::Debug for Gemm<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} * {:?} * {:?} + {} * c", self.alpha, self.a, self.b, self.beta)?;
        self.plan.map_or(Ok(()), |plan| write!(f, " by {plan:?}"))
    }
}
