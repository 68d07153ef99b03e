//! Matrix products (GEMM).
//!
//! `launch` validates a product. `configuration` lists the kernels, tiles and split-K partitions that could
//! compute it, and takes the one that `tune` has timed or that `estimate` rates best. `job` then carries that
//! out: `pack` copies any operand that tensor cores cannot read as it is, one kernel multiplies, and
//! `split_k` adds up any partial products.
//!
//! The kernels are `tiles`, for tensor cores, and `blocked` and `vector`, which load A and B by `operand`.
//! All store C by `epilogue`. `native` hands a product to the
//! CPU's own routine.

mod blocked;
mod configuration;
mod epilogue;
mod estimate;
mod job;
mod launch;
mod matrix;
mod native;
mod operand;
mod options;
mod pack;
mod schedule;
mod split_k;
#[cfg(all(test, feature = "cpu"))]
mod tests;
mod tiles;
mod tiling;
#[cfg(not(target_family = "wasm"))]
mod tune;
mod vector;

use std::sync::OnceLock;

pub use configuration::{Configuration, multiprocessors};
pub use epilogue::MOST_ADDENDS;
use kernmill_lang::device_fn::{Erased, Operands, operands};
pub use matrix::Matrix;
pub use options::{GemmPath, Precision};

use crate::tile::Multiplicand;
use crate::{DeviceFn, Number, Slice, device_fn};

/// The numbers of these two among the addends.
const BIAS: usize = 0;
const RESIDUAL: usize = 1;
/// The scratch memory that a product may take, unless it is told otherwise.
const SCRATCH_LIMIT: u64 = 4 << 30;

/// `c = activation(alpha * a * b + beta * c + bias) + residual`, for each matrix of a batch.
///
/// `a` and `b` have `T`s, and the rest `U`s. The 16-bit floats accumulate in `f32`, and are rounded to `U`
/// before the bias is added. Integers wrap.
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
pub struct Gemm<'a, T, U = T> {
    a: Matrix<&'a Slice<T>>,
    b: Matrix<&'a Slice<T>>,
    alpha: U,
    beta: U,
    /// The bias, the residual, and one more that only a chain takes.
    addends: [Option<Matrix<&'a Slice<U>>>; MOST_ADDENDS],
    epilogue: EpilogueSteps,
    precision: Precision,
    path: Option<GemmPath>,
    scratch_limit: usize,
    forced_configuration: Option<Configuration>,
    /// The configuration of the first launch that shares this, which the later ones follow.
    first_configuration: Option<&'a OnceLock<Configuration>>,
}

/// What the epilogue does to each element, after `alpha` and `beta`.
#[derive(Clone)]
enum EpilogueSteps {
    /// It adds any bias, applies any activation, and adds any residual.
    Activation(Option<Erased>),
    /// It runs a [chain](kernmill_lang::device_fn::chain) of functions, of the product and the
    /// addends.
    Chain(Vec<(Erased, Operands)>),
}

impl<'a, T: Number> Gemm<'a, T> {
    /// The product of `a` and `b`. A batch of one stands for as many as the output has.
    pub fn new(a: Matrix<&'a Slice<T>>, b: Matrix<&'a Slice<T>>) -> Self {
        Self::of(a, b)
    }
}

impl<'a, T: Multiplicand> Gemm<'a, T, T::Accumulator> {
    /// As [`new`](Gemm::new), with an output of the type that it accumulates in: `f32` for the 16-bit floats, and `i32`
    /// for `i8`.
    pub fn widening(a: Matrix<&'a Slice<T>>, b: Matrix<&'a Slice<T>>) -> Self {
        Self::of(a, b)
    }
}

impl<'a, T: Number, U: Number> Gemm<'a, T, U> {
    fn of(a: Matrix<&'a Slice<T>>, b: Matrix<&'a Slice<T>>) -> Self {
        Self {
            a,
            b,
            alpha: U::ONE,
            beta: U::ZERO,
            addends: [None; MOST_ADDENDS],
            epilogue: EpilogueSteps::Activation(None),
            precision: Precision::default(),
            path: None,
            scratch_limit: SCRATCH_LIMIT.try_into().unwrap_or(usize::MAX),
            forced_configuration: None,
            first_configuration: None,
        }
    }

    /// The product's factor, in place of one.
    pub fn alpha(self, alpha: U) -> Self {
        Self { alpha, ..self }
    }

    /// The factor of what is in the output, in place of zero. With zero that is not read, and may be NaN.
    pub fn beta(self, beta: U) -> Self {
        Self { beta, ..self }
    }

    /// What is added within the same kernel. An axis of length one stands for the output's, so one row has a
    /// value for each column.
    pub fn bias(self, bias: Matrix<&'a Slice<U>>) -> Self {
        self.addend(BIAS, bias)
    }

    /// What is added after the activation, within the same kernel. It broadcasts as the bias does.
    pub fn residual(self, residual: Matrix<&'a Slice<U>>) -> Self {
        self.addend(RESIDUAL, residual)
    }

    /// What each element goes through after the bias, within the same kernel.
    pub fn activation(self, activation: DeviceFn<fn(U) -> U>) -> Self {
        Self { epilogue: EpilogueSteps::Activation(Some(Erased::new(&activation))), ..self }
    }

    /// How `f32`s are multiplied, in place of [`Precision::Full`].
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Forces a path. One that cannot do this product on this device is an error.
    pub fn path(self, path: GemmPath) -> Self {
        Self { path: Some(path), ..self }
    }

    /// The most scratch memory that it may take, in place of 4 GiB. If the fastest configuration needs more,
    /// or more than the device has free, it takes one that needs none.
    pub fn scratch_limit(self, bytes: usize) -> Self {
        Self { scratch_limit: bytes, ..self }
    }

    /// A copy for each configuration that could compute it on this device, with that configuration forced.
    /// `Debug` shows which.
    ///
    /// These are what `tune` chooses among. Use them to choose by a measure of your own, such as accuracy on
    /// your data, or time beside other work. Which there are may change with any release.
    pub fn in_each_configuration(&self) -> Vec<Self> {
        if self.shape().contains(&0) || self.a.shape[2] == 0 {
            return vec![];
        }
        let configurations = self.oriented().problem().configurations(self.a.slice.device());
        let forced = |configuration| Self { forced_configuration: Some(configuration), ..self.clone() };
        configurations.into_iter().map(forced).collect()
    }

    pub(crate) fn addend(mut self, number: usize, addend: Matrix<&'a Slice<U>>) -> Self {
        self.addends[number] = Some(addend);
        self
    }

    /// Runs `steps` in place of the bias, the activation and the residual.
    pub(crate) fn epilogue_chain(self, steps: Vec<(Erased, Operands)>) -> Self {
        Self { epilogue: EpilogueSteps::Chain(steps), ..self }
    }

    /// Has all launches that share `first_configuration` add their terms in one order.
    pub(crate) fn repeatable(self, first_configuration: &'a OnceLock<Configuration>) -> Self {
        Self { first_configuration: Some(first_configuration), ..self }
    }

    fn epilogue_steps(&self) -> Vec<(Erased, Operands)> {
        let activation = match &self.epilogue {
            EpilogueSteps::Chain(steps) => return steps.clone(),
            EpilogueSteps::Activation(activation) => activation.clone(),
        };
        // A chain numbers its values: the product, the addends, and then each step's result.
        let adding = |number: usize| {
            self.addends[number]
                .map(|_| (Erased::new(&device_fn!(|x: U, addend: U| x + addend)), Some(1 + number as u8)))
        };
        let steps = [adding(BIAS), activation.map(|activation| (activation, None)), adding(RESIDUAL)];
        let chained = |(k, (function, addend)): (usize, (Erased, Option<u8>))| {
            let latest = if k == 0 { 0 } else { MOST_ADDENDS + k };
            (function, operands([latest as u8].into_iter().chain(addend)))
        };
        steps.into_iter().flatten().enumerate().map(chained).collect()
    }

    /// The shape of the smallest output that it can have.
    fn shape(&self) -> [usize; 3] {
        let addends = self.addends.iter().flatten().map(|addend| addend.shape[0]);
        let mut batches = [self.a.shape[0], self.b.shape[0]].into_iter().chain(addends);
        [batches.find(|&count| count != 1).unwrap_or(1), self.a.shape[1], self.b.shape[2]]
    }
}

impl<T: Number, U: Number> std::fmt::Debug for Gemm<'_, T, U> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} * {:?} * {:?} + {} * c", self.alpha, self.a, self.b, self.beta)?;
        self.forced_configuration.map_or(Ok(()), |configuration| write!(f, " by {configuration:?}"))
    }
}
