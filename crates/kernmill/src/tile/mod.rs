//! Tiles: small matrices that a workgroup loads, multiplies, changes and stores as a whole.
//!
//! A kernel that is written with them uses the tensor cores and TMA where the device has those, and plain loops
//! elsewhere. `docs/tiles.md` teaches them by programs.
//!
//! ```
//! # use kernmill::prelude::*;
//! use kernmill::tile::{self, Tensor, TensorMut, Tile};
//!
//! #[kernel(workgroup = 128)]
//! fn matmul(a: Tensor<f16, 2>, b: Tensor<f16, 2>, mut c: TensorMut<f32, 2>) {
//!     let [x, y] = workgroup::position();
//!     let mut sum = Tile::<f32, 64, 64>::splat(0.0);
//!     tile::pipeline(
//!         2,
//!         0..a.shape()[1].div_ceil(32),
//!         |k| (a.region::<64, 32>([64 * y, 32 * k]), b.region::<32, 64>([32 * k, 64 * x])),
//!         |_, (a, b)| sum.add_matmul(a, b),
//!     );
//!     c.store([64 * y, 64 * x], &sum);
//! }
//!
//! let device = Device::best()?;
//! let a = device.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(f16::from_f32))?;
//! let mut c = device.zeros::<f32>(4)?;
//! matmul(a.tensor([2, 3]), a.tensor([2, 3]).transposed(), c.tensor_mut([2, 2])).launch(Grid::workgroups([1, 1]))?;
//! assert_eq!(c.read()?, [14.0, 32.0, 32.0, 77.0]);
//! # Ok::<(), kernmill::Error>(())
//! ```
//!
//! The whole workgroup must reach each operation together, with the same coordinates. A closure's result must not
//! depend on the thread that calls it. A kernel that might break either rule is refused.
//!
//! Nothing here that is for kernels can be called on the host.

pub(crate) mod argument;
mod copy;
pub(crate) mod instructions;
mod layout;
mod lines;
mod number;
mod path;
mod product;
mod region;
mod registers;
mod ring;
mod runs;
mod share;
mod shared;
mod source;
mod tensor;
mod trial;

pub use argument::{SliceTensor, SliceTensorMut};
pub use lines::{Columns, Rows};
pub use number::Multiplicand;
pub use path::TilePath;
pub use product::{LeftOperand, Resident, matmul};
pub use region::Region;
pub use registers::Tile;
pub use ring::pipeline;
pub use runs::{RUN_LEN, Runs};
pub use shared::Shared;
pub use source::{Gather, Source, gather};
pub use tensor::{Tensor, TensorMut};
