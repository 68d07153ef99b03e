//! Operations on slices, written in the kernel language. Arrays have each of them too.

pub(crate) mod matmul;

pub use matmul::{Gemm, Matrix, Path, Precision};
