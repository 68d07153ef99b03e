//! Operations on slices, written in the kernel language. Arrays have each of them too, but for attention.
//!
//! ```
//! # use kernmill::prelude::*;
//! let device = Device::best()?;
//! let (x, edges) = (device.upload(&[0.5f32, 1.5, 2.0, 9.0])?, device.upload(&[0.0f32, 1.0, 2.0])?);
//! let mut counts = device.zeros::<u32>(2)?;
//! kernmill::ops::histogram(&x, &edges, &mut counts)?;
//! assert_eq!(counts.read()?, [1, 2]);
//! # Ok::<(), kernmill::Error>(())
//! ```

mod attention;
pub(crate) mod bins;
#[cfg(all(test, feature = "cpu"))]
mod cards;
pub(crate) mod compress;
pub(crate) mod convolve;
mod divisor;
pub(crate) mod fft;
pub(crate) mod matmul;
pub(crate) mod numbers;
pub(crate) mod overflow;
pub(crate) mod scan;
pub(crate) mod sort;
#[cfg(all(test, feature = "cpu"))]
mod stand_in;
#[cfg(all(test, feature = "cpu"))]
mod tests;
mod validation;

pub use attention::{Attention, AttentionGradients};
pub use bins::{Side, bincount, histogram, searchsorted};
pub use compress::{compress, nonzero};
pub use convolve::{Convolution, Method, Mode};
pub(crate) use divisor::DIVIDEND_LIMIT;
pub use divisor::Divisor;
pub use fft::{Fft, Real, Signal};
pub use matmul::{Gemm, GemmPath, Matrix, Precision};
pub use scan::Scan;
pub use sort::{Order, Sort};
