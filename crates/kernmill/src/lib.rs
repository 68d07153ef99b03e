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
//!
//! Start at [`Device`], [`kernel`] and [`Array`].
//!
//! | Cargo feature | Default | Gives |
//! |---|---|---|
//! | `cpu`, `cuda`, `wgpu` | On | That back end |
//! | `files` | On | npy, npz and safetensors |
//! | `wgpu-31`, `ndarray-17` | Off | That version of that crate's types in the interface |
//! | `glam-0_34`, `libm-0_2`, `num-traits-0_2` | Off | That version of that crate in kernels |
// What only some back ends use is dead without them.
#![cfg_attr(
    not(all(feature = "cpu", feature = "cuda", feature = "wgpu", not(target_family = "wasm"))),
    allow(dead_code)
)]

// The macros name `::kernmill`, and the library's own kernels use them.
extern crate self as kernmill;

/// A struct of figures, each read by a method of its name.
macro_rules! figures {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* $field:ident: $ty:ty,)* }) => {
        $(#[$meta])*
        pub struct $name { $(pub(crate) $field: $ty,)* }

        impl $name {
            $($(#[$doc])* pub fn $field(&self) -> $ty { self.$field })*
        }
    };
}

pub mod array;
mod backend;
mod interop;
pub mod ops;
pub mod ptx;
pub mod raw;
mod runtime;
pub mod stream;
mod support;
pub mod tile;
pub mod train;

#[doc(inline)]
pub use array::Array;
pub use array::build::params::Params;
pub use array::compile::compile;
#[cfg(not(target_family = "wasm"))]
pub use array::grad::check_gradient;
pub use array::grad::{
    Loss, check_gradient_async, grad, jvp, recompute, recompute_loop, value_and_grad, vjp,
};
pub use backend::info::{Feature, Limits};
pub use half::{bf16, f16};
#[cfg(not(target_family = "wasm"))]
pub use interop::dlpack::DlPack;
#[cfg(not(target_family = "wasm"))]
pub use interop::untyped;
pub use kernmill_lang::atomic::{Atomic, AtomicNumber};
pub use kernmill_lang::convert::{Cast, Numeric};
pub use kernmill_lang::data::Element;
pub use kernmill_lang::derivative::{stop_gradient, with_derivative};
pub use kernmill_lang::device_fn::DeviceFn;
pub use kernmill_lang::fast;
pub use kernmill_lang::float::Float;
pub use kernmill_lang::foreign;
pub use kernmill_lang::number::Number;
pub use kernmill_lang::rng::Rng;
pub use kernmill_lang::view::{View, ViewMut};
pub use kernmill_lang::{subgroup, thread, workgroup};
/// Lets kernels take a struct of slices, by value or by reference.
///
/// Its fields may be slices, views, values and other such structs. For a `Scene` it declares a `SceneArguments`,
/// which the host passes by value, and whose fields are what a kernel's parameters of those types would take. That is
/// `Copy` unless the kernel can write through it. A field that is a `Mesh<'a>` needs `MeshArguments` in scope too.
///
/// ```
/// # use kernmill::prelude::*;
/// #[derive(Arguments)]
/// struct Sparse<'a> {
///     starts: &'a [u32],
///     values: &'a [f32],
///     scale: f32,
/// }
///
/// #[kernel]
/// fn sum_rows(matrix: &Sparse, out: &mut [f32]) {
///     let row = thread::index();
///     for k in matrix.starts[row]..matrix.starts[row + 1] {
///         out[row] += matrix.scale * matrix.values[k as usize];
///     }
/// }
///
/// let device = Device::best()?;
/// let starts = device.upload(&[0u32, 2, 3])?;
/// let values = device.upload(&[1.0f32, 2.0, 4.0])?;
/// let mut out = device.zeros::<f32>(2)?;
/// sum_rows(SparseArguments { starts: &starts, values: &values, scale: 10.0 }, &mut out).launch_each()?;
/// assert_eq!(out.read()?, [30.0, 40.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
pub use kernmill_macros::Arguments;
/// Lets buffers hold, and kernels take, a `#[repr(C)]` struct, or an enum with a `repr` and a variant that
/// is 0. An enum with fields needs `#[device]` too, above the `#[derive]`.
///
/// ```
/// # use kernmill::prelude::*;
/// #[derive(Clone, Copy, Element)]
/// #[repr(C)]
/// struct Particle {
///     position: f32,
///     velocity: f32,
/// }
///
/// #[kernel]
/// fn drift(particles: &mut [Particle], time: f32) {
///     let i = thread::index();
///     particles[i].position += time * particles[i].velocity;
/// }
///
/// let mut particles = Device::best()?.upload(&[Particle { position: 1.0, velocity: 4.0 }])?;
/// drift(&mut particles, 0.5).launch_each()?;
/// assert_eq!(particles.read()?[0].position, 3.0);
/// # Ok::<(), kernmill::Error>(())
/// ```
pub use kernmill_macros::Element;
/// Lets gradients, optimisers and `compile` take a struct whose fields are all `Params`.
pub use kernmill_macros::Params;
/// Makes a function, an `impl` block or a trait callable from kernels. The host can still call it.
///
/// Above a struct's `#[derive]`, it lets kernels use the derived `PartialEq` and `Default`. Above an enum's,
/// it also lets them use the variants that have fields.
///
/// Its floats round as they are written. `#[device(fast_math)]` lets its own operations fuse and reorder.
///
/// ```
/// # use kernmill::prelude::*;
/// #[device]
/// fn collatz(n: u32) -> u32 {
///     if n % 2 == 0 { n / 2 } else { 3 * n + 1 }
/// }
///
/// #[kernel]
/// fn advance(x: &mut [u32]) {
///     let i = thread::index();
///     x[i] = collatz(x[i]);
/// }
///
/// let mut x = Device::best()?.upload(&[6u32, 7])?;
/// advance(&mut x).launch_each()?;
/// assert_eq!(x.read()?, [collatz(6), collatz(7)]);
/// # Ok::<(), kernmill::Error>(())
/// ```
pub use kernmill_macros::device;
/// Makes a kernel's function argument from a `#[device]` function or a closure.
///
/// What the closure captures is copied, and travels with the launch as the other arguments do.
///
/// ```
/// # use kernmill::prelude::*;
/// #[kernel]
/// fn apply(x: &mut [f32], f: impl Fn(f32) -> f32) {
///     let i = thread::index();
///     x[i] = f(x[i]);
/// }
///
/// let mut x = Device::best()?.upload(&[1.0f32, 2.0])?;
/// let gain = 3.0f32;
/// apply(&mut x, device_fn!(|value: f32| value * gain)).launch_each()?;
/// assert_eq!(x.read()?, [3.0, 6.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
pub use kernmill_macros::device_fn;
/// Supplies kernels with device versions of another crate's functions, methods and operators.
///
/// It goes on a module. In there, write each as it would be written in that crate: methods in an `impl Type` block,
/// operators in an impl of their trait, and a free function under `#[of(path)]`. The host goes on calling the
/// originals, so each body must compute what its original does. A kernel or `#[device]` item that calls them names the
/// module in `with = ..`.
///
/// ```
/// # use kernmill::prelude::*;
/// # mod geometry {
/// #     #[derive(Clone, Copy)]
/// #     pub struct Point { pub x: f32, pub y: f32 }
/// #     impl Point { pub fn norm(self) -> f32 { (self.x * self.x + self.y * self.y).sqrt() } }
/// #     pub fn diagonal(side: f32) -> Point { Point { x: side, y: side } }
/// # }
/// #[kernmill::foreign]
/// mod on_device {
///     use crate::geometry::{self, Point};
///
///     impl Point {
///         fn norm(self) -> f32 {
///             (self.x * self.x + self.y * self.y).sqrt()
///         }
///     }
///
///     #[of(geometry::diagonal)]
///     fn diagonal(side: f32) -> Point {
///         Point { x: side, y: side }
///     }
/// }
///
/// #[kernel(with = on_device)]
/// fn measure(out: &mut [f32]) {
///     out[0] = geometry::diagonal(0.0).norm() + geometry::Point { x: 3.0, y: 4.0 }.norm();
/// }
///
/// # fn main() -> kernmill::Result<()> {
/// let mut out = Device::best()?.zeros(1)?;
/// measure(&mut out).launch(1)?;
/// assert_eq!(out.read()?, [5.0]);
/// # Ok(())
/// # }
/// ```
pub use kernmill_macros::foreign;
/// Turns a function into a kernel.
///
/// Calling it on the host gives a `Call`, which runs when it is launched. Each parameter takes its
/// counterpart on the host:
///
/// | In the kernel | Pass |
/// |---|---|
/// | `&[T]`; `&mut [T]` | `&buffer`; `&mut buffer`, or a range of one |
/// | `&[Atomic<T>]` | `&mut buffer` |
/// | `View<T, N>`; `ViewMut<T, N>` | `buffer.view(shape)`; `buffer.view_mut(shape)` |
/// | `View<Atomic<T>, N>` | `buffer.view_mut(shape)` |
/// | `Scene` or `&Scene`, with `#[derive(Arguments)]` | `SceneArguments { .. }` |
/// | `impl Fn(A) -> R` | `device_fn!(..)` |
/// | A number, array, tuple, `Option` or `Element` | the value |
///
/// `#[kernel(workgroup = 256)]` or `#[kernel(workgroup = [16, 16])]` fixes the workgroup's size.
/// `#[constant]` on a value parameter compiles its value in, and `#[unroll]` on a loop unrolls it. Floats
/// round as they are written, unless `#[kernel(fast_math)]` lets the kernel's own operations fuse and
/// reorder.
///
/// ```
/// # use kernmill::prelude::*;
/// #[kernel]
/// fn sum_runs(x: &[u32], out: &mut [u32], #[constant] run: usize) {
///     let i = thread::index();
///     #[unroll]
///     for k in 0..run {
///         out[i] += x[i * run + k];
///     }
/// }
///
/// let device = Device::best()?;
/// let (x, mut out) = (device.upload(&[1u32, 2, 3, 4])?, device.zeros::<u32>(2)?);
/// sum_runs(&x, &mut out, 2).launch_each()?;
/// assert_eq!(out.read()?, [3, 7]);
/// # Ok::<(), kernmill::Error>(())
/// ```
pub use kernmill_macros::kernel;
/// The version of ndarray whose types are in the interface.
#[cfg(feature = "ndarray-17")]
pub use ndarray as ndarray_17;
pub use num_complex::Complex;
pub use ops::numbers::Integer;
pub use runtime::buffer::{Buffer, Slice, SliceMut, SliceRef, SliceView, SliceViewMut};
pub use runtime::call::Call;
pub use runtime::device::Device;
pub use runtime::grid::{Grid, IndirectGrid, IntoGrid};
pub use runtime::profile::{KernelTime, Profile};
pub use runtime::queue::Statistics;
pub use runtime::recording::Recording;
pub use runtime::source::Target;
#[doc(inline)]
pub use stream::Pipeline;
#[cfg(not(target_family = "wasm"))]
pub use support::disk::DiskCache;
pub use support::error::{Error, ErrorKind, Result};
/// The version of wgpu whose types are in the interface.
#[cfg(feature = "wgpu-31")]
pub use wgpu as wgpu_31;

/// What most programs need: `use kernmill::prelude::*;`.
pub mod prelude {
    pub use crate::array::{Keep, RandomKey, Setting, Step, VectorTotals, eval};
    pub use crate::{
        Arguments, Array, Atomic, Buffer, Complex, Device, Element, Feature, Float, Grid, Number, Params,
        Pipeline, Rng, Slice, Target, View, ViewMut, bf16, compile, device, device_fn, f16, fast, grad,
        kernel, subgroup, thread, value_and_grad, vjp, workgroup,
    };
}

/// What the macros' output names. It is not an interface.
#[doc(hidden)]
pub mod __private {
    pub use kernmill_lang::__private::*;

    pub use crate::array::build::params::{Change, Parts};
    pub use crate::runtime::call::for_macros::*;
}
