//! Operations that a back end may do in place of the library's kernels.

use kernmill_lang::abi::types::Scalar;

use super::ranking::Ranking;
use super::{Backend, Launch, Span};
use crate::Result;

/// Adds an input of the shape `[outer, len, inner]` along its middle axis, `part` elements to each result.
pub struct Sum {
    /// It has 32 or 64 bits.
    pub scalar: Scalar,
    pub input: Span,
    pub output: Span,
    pub len: usize,
    pub inner: usize,
    pub part: usize,
}

/// `c = alpha * a * b + beta * c`, in floats.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub scalar: Scalar,
    /// The same, or `f32` for the 16-bit floats.
    pub output_scalar: Scalar,
    pub batches: usize,
    /// A is `m` by `k`, and B is `k` by `n`.
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// Of A, B and C.
    pub spans: [Span; 3],
    /// For each matrix, along the batch, the rows and the columns.
    pub strides: [[usize; 3]; 3],
    pub alpha: f64,
    pub beta: f64,
    /// A kernel on a grid of `[n, m, batches]`. Each of its threads runs once its element of C is written.
    pub epilogue: Option<&'a Launch<'a>>,
}

/// A stable sort of each row of `len` keys.
pub struct Sorting {
    pub keys: Span,
    pub sorted: Span,
    /// Where each key came from in its row, unless this is empty.
    pub indices: Span,
    pub len: usize,
    pub ranking: Ranking<u64>,
}

/// A Fourier transform along an axis of `len` complex numbers that are `stride` apart. An inverse divides by
/// `len`.
pub struct Transform {
    /// The input and the output.
    pub spans: [Span; 2],
    pub len: usize,
    pub stride: usize,
    pub inverse: bool,
}

/// The operations that a device's [`NativeOperations`](super::info::NativeOperations) may list. They are
/// outside the trait so that a program which never uses one does not link its code. Those that are slow to
/// build take the type of the keys or of a number's parts, so that they are built only for the types in use.
macro_rules! native {
    ($($name:ident$(<$T:ident>)?($job:ty)),*) => {
        #[cfg_attr(not(feature = "cpu"), allow(clippy::extra_unused_type_parameters))]
        impl dyn Backend {$(
            pub fn $name$(<$T>)?(&mut self, _job: &$job) -> Result<()> {
                #[cfg(feature = "cpu")]
                return self.downcast::<super::cpu::Cpu>().and_then(|cpu| cpu.$name$(::<$T>)?(_job));
                #[cfg(not(feature = "cpu"))]
                Err(super::foreign())
            }
        )*}
    };
}

native!(sum(Sum), multiply(Product), sort<T>(Sorting), transform<T>(Transform));
