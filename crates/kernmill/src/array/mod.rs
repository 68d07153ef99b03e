//! Arrays with NumPy's rules, which are computed when they are read, in as few kernels as will do.
//!
//! ```
//! use kernmill::prelude::*;
//!
//! let device = Device::best()?;
//! let x = device.array(&[1.0f32, 2.0, 3.0, 5.0], [2, 2]);
//! let centred = &x - x.mean_axis(Keep(-1));
//! assert_eq!((&centred * 2.0).to_vec()?, [-1.0, 1.0, -2.0, 2.0]);
//! # Ok::<(), kernmill::Error>(())
//! ```

// Each of these uses only those before it.
pub(crate) mod graph;

pub(crate) mod fuse;

pub(crate) mod build;

pub(crate) mod rules;

mod ops;

pub(crate) mod grad;

pub(crate) mod compile;

#[cfg(all(feature = "files", not(target_family = "wasm")))]
pub(crate) mod io;

pub use build::any::{AnyArray, ArrayKind};
pub use build::handle::Array;
pub use build::params::Frozen;
pub use build::setting::Setting;
#[cfg(all(feature = "files", not(target_family = "wasm")))]
pub use io::{Archive, ArchiveWriter};
#[cfg(not(target_family = "wasm"))]
pub use ops::compare::assert_allclose;
pub use ops::kernels::{Custom, CustomInputs, CustomOutputs, Output, TensorInput};
pub use ops::linear_algebra::MatrixNorm;
pub(crate) use ops::map::apply;
pub use ops::map::{AnyArrays, Arrays, Operand, map};
pub use ops::padding::Padding;
pub use ops::random::RandomKey;
pub use ops::read::eval;
pub use ops::reduce::{Axes, Keep};
pub use ops::selection::{Selection, Signed, Step};
pub use ops::shape::INFER;
pub use ops::unique::Unique;
pub use ops::vectors::VectorTotals;
pub use rules::backward::with_backward;
