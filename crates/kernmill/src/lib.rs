//! Write a kernel once, as an ordinary Rust function, and run it on CUDA, on wgpu or on the CPU.
//! It gives the answer that Rust would give, or an error that names the line.
//!
//! ```
//! use kernmill::prelude::*;
//!
//! #[kernel]
//! fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
//!     let i = thread::index();
//!     y[i] += a * x[i];
//! }
//!
//! fn main() -> kernmill::Result<()> {
//!     let device = Device::best()?;
//!     let x = device.upload(&[1.0f32, 2.0, 3.0])?;
//!     let mut y = device.zeros::<f32>(3)?;
//!     saxpy(2.0, &x, &mut y).launch_each()?;
//!     assert_eq!(y.read()?, [2.0, 4.0, 6.0]);
//!     Ok(())
//! }
//! ```
// What only some back ends use is dead without them.
#![cfg_attr(
    not(all(feature = "cpu", feature = "cuda", feature = "wgpu", not(target_family = "wasm"))),
    allow(dead_code)
)]

// The macros name `::kernmill`, and the library's own kernels use them.
extern crate self as kernmill;

pub mod array;
mod backend;
mod error;
mod interop;
#[cfg(all(feature = "files", not(target_family = "wasm")))]
mod io;
pub mod ops;
pub mod ptx;
pub mod raw;
mod runtime;
pub mod stream;
pub mod train;

pub use array::Array;
pub use array::compile::compile;
#[cfg(not(target_family = "wasm"))]
pub use array::grad::check_gradient;
pub use array::grad::{check_gradient_async, grad, value_and_grad, vjp};
pub use array::params::Params;
pub use backend::info::{Feature, Limits};
pub use error::{Error, ErrorKind, Result};
/// Matrices of 16 by 16 that 32 threads hold and multiply together.
///
/// They run on tensor cores from Ampere on, and in `f16` on Vulkan's cooperative matrices. Everywhere else they
/// are plain code with the same meaning, so `cpu` and `check` can test a kernel's tiling.
///
/// A *team* is 32 threads that are neighbours in `workgroup::thread_index()`, and its threads must pass the same
/// arguments. Like a barrier, each operation must be reached by the whole workgroup together. Matrix units add in
/// an order of their own, and may truncate where `f32` would round.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::fragment::{Left, Panel, Right, Sums};
///
/// #[kernel(workgroup = 32)]
/// fn square(x: &[[f16; 4]], out: &mut [[f32; 4]]) {
///     let (mut factor, mut product) = (Panel::new([1, 1]), Panel::new([1, 1]));
///     let own = [0, 32].map(|first| first + workgroup::thread_index());
///     for k in own {
///         factor.write([k / 4, k % 4], x[k]);
///     }
///     workgroup::barrier();
///     let mut sums = Sums::zero();
///     sums.add_product(&Left::load(&factor, [0, 0]), &Right::load(&factor, [0, 0]));
///     sums.store(&mut product, [0, 0]);
///     workgroup::barrier();
///     for k in own {
///         out[k] = product.read([k / 4, k % 4]);
///     }
/// }
///
/// let device = Device::best()?;
/// let (x, mut out) = (device.upload(&[[f16::ONE; 4]; 64])?, device.zeros(64)?);
/// square(&x, &mut out).launch(Grid::workgroups(1))?;
/// assert_eq!(out.read()?, [[16.0; 4]; 64]);
/// # Ok::<(), kernmill::Error>(())
/// ```
pub mod fragment {
    pub use kernmill_compiler::lang::fragment::{Factor, Left, Panel, Right, Sums, team, to_tf32};
}
pub use half::{bf16, f16};
#[cfg(not(target_family = "wasm"))]
pub use interop::dlpack::DlPack;
pub use kernmill_compiler::lang::atomic::Atomic;
pub use kernmill_compiler::lang::convert::{Cast, Numeric};
pub use kernmill_compiler::lang::data::Element;
pub use kernmill_compiler::lang::device_fn::DeviceFn;
pub use kernmill_compiler::lang::float::Float;
pub use kernmill_compiler::lang::number::Number;
pub use kernmill_compiler::lang::rng::Rng;
pub use kernmill_compiler::lang::view::{View, ViewMut};
pub use kernmill_compiler::lang::{subgroup, thread, workgroup};
pub use kernmill_compiler::math::fast;
pub use kernmill_macros::{Element, Params, device, device_fn, kernel};
pub use num_complex::Complex;
pub use runtime::buffer::{Buffer, Slice, SliceMut, SliceRef, SliceView, SliceViewMut};
pub use runtime::call::Call;
pub use runtime::device::Device;
pub use runtime::grid::Grid;
pub use runtime::profile::{KernelTime, Profile};
pub use runtime::queue::Statistics;
pub use runtime::recording::Recording;
pub use runtime::source::Target;
pub use stream::Pipeline;
/// The version of wgpu whose types are in the interface.
#[cfg(feature = "wgpu-31")]
pub use wgpu as wgpu_31;

/// What most programs need: `use kernmill::prelude::*;`.
pub mod prelude {
    pub use crate::array::{Keep, RandomKey, Setting, Step, eval};
    pub use crate::{
        Array, Atomic, Buffer, Complex, Device, Element, Feature, Float, Grid, Number, Params, Pipeline, Rng,
        Slice, Target, View, ViewMut, bf16, compile, device, device_fn, f16, fast, grad, kernel, subgroup,
        thread, value_and_grad, vjp, workgroup,
    };
}

/// What the macros' output and the `kernmill` command name. It is not an interface.
#[doc(hidden)]
pub mod __private {
    pub use kernmill_compiler::__private::*;

    pub use crate::array::params::{Change, Parts};
    pub use crate::runtime::call::for_macros::*;
    #[cfg(not(target_family = "wasm"))]
    pub use crate::runtime::disk::DiskCache;
}
