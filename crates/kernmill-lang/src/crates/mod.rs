//! Twins for other crates, each behind a feature. They are written with `#[foreign]`, as a user's would be.

#[cfg(feature = "glam")]
pub mod glam;
#[cfg(feature = "libm")]
mod libm;
#[cfg(feature = "num-traits")]
pub mod num_traits;

/// The twins of free functions, for a body that calls one by its name.
pub mod functions {
    #[cfg(feature = "glam")]
    pub use super::glam::functions::*;
    #[cfg(feature = "libm")]
    pub use super::libm::twins::__functions::*;
}
