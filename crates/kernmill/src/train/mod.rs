//! Enough to fit a model: losses, optimisers, clipping, and files of parameters.
//!
//! ```
//! use kernmill::prelude::*;
//! use kernmill::train::{Adam, mean_squared_error};
//!
//! let device = Device::best()?;
//! let (x, y) = (device.array(&[1.0f32, 2.0, 3.0], [3]), device.array(&[3.0f32, 5.0, 7.0], [3]));
//! let mut line = (device.scalar(0.0f32), device.scalar(0.0f32));
//! let mut adam = Adam::new(&line);
//! for _ in 0..300 {
//!     let gradient = grad(&line, |(slope, offset)| mean_squared_error(&(&x * slope + offset), &y));
//!     adam.step(&mut line, &gradient, 0.2)?;
//! }
//! assert!(line.0.allclose(2.0, 0.0, 0.01)? && line.1.allclose(1.0, 0.0, 0.01)?);
//! # Ok::<(), kernmill::Error>(())
//! ```

mod adam;
mod clip;
mod cross_entropy;
mod floats;
mod loss;
mod optimiser;
mod sgd;
mod state;
mod update;

pub use adam::{Adam, AdamW};
pub use clip::{clip_by_global_norm, global_norm};
pub use cross_entropy::CrossEntropy;
pub use loss::{cross_entropy, mean_squared_error};
pub use sgd::Sgd;
pub use state::unless_faulted;

#[cfg(all(feature = "files", not(target_family = "wasm")))]
pub use crate::array::io::params::{load, save};
