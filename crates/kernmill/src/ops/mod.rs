//! Operations on slices, written in the kernel language. Arrays have each of them too.

pub(crate) mod bins;
pub(crate) mod compress;
pub(crate) mod convolve;
pub(crate) mod fft;
pub(crate) mod matmul;
pub(crate) mod numbers;
mod rules;
pub(crate) mod scan;
pub(crate) mod sort;
#[cfg(all(test, feature = "cpu"))]
mod tests;

pub use bins::{Side, bincount, histogram, searchsorted};
pub use compress::{compress, nonzero};
pub use convolve::{Convolution, Method, Mode};
pub use fft::{Fft, Real, Signal};
pub use matmul::{Gemm, Matrix, Path, Precision};
pub(crate) use rules::{attempt, blame};
pub use scan::Scan;
pub use sort::{Order, Sort};
