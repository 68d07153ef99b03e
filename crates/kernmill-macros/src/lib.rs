//! The macros behind `kernmill`. Use them through that crate.
//!
//! A marked function stays as it was written. Beside it stands its *twin*, which holds the body
//! twice: as plain data (the *tree*), and as an unreachable *copy* in which *probes* let rustc infer
//! what syntax cannot tell: the types of literals, the values of constants and the twins of callees.

mod body;
mod derived;
mod device;
mod device_fn;
mod element;
mod hiding;
mod kernel;
mod library;
mod params;
mod twin;

use proc_macro::TokenStream;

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
/// | `impl Fn(A) -> R` | `device_fn!(..)` |
/// | A number, array, tuple, `Option` or `Element` | the value |
///
/// `#[kernel(workgroup = 256)]` or `#[kernel(workgroup = [16, 16])]` fixes the workgroup's size.
/// `#[constant]` on a value parameter compiles its value in, and `#[unroll]` on a loop unrolls it.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(kernel::expand(options.into(), item.into()))
}

/// Makes a function, an `impl` block or a trait callable from kernels. The host can still call it.
///
/// Above a struct's `#[derive]`, it lets kernels use the derived `PartialEq` and `Default`.
#[proc_macro_attribute]
pub fn device(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(device::expand(options.into(), item.into()))
}

/// Makes a kernel's function argument from a `#[device]` function or a closure.
///
/// What the closure captures is copied, and travels with the launch as the other arguments do.
#[proc_macro]
pub fn device_fn(input: TokenStream) -> TokenStream {
    finish(device_fn::expand(input.into()))
}

/// Lets buffers hold, and kernels take, a `#[repr(C)]` struct or a field-less enum with an integer
/// `repr`.
#[proc_macro_derive(Element)]
pub fn element(item: TokenStream) -> TokenStream {
    finish(element::expand(item.into()))
}

/// Lets gradients, optimisers and `compile` take a struct whose fields are all `Params`.
#[proc_macro_derive(Params)]
pub fn params(item: TokenStream) -> TokenStream {
    finish(params::expand(item.into()))
}

/// Gives twins to the methods of a type that is defined elsewhere.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn twins(target: TokenStream, item: TokenStream) -> TokenStream {
    finish(library::expand(target.into(), item.into()))
}

fn finish(result: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    result.unwrap_or_else(syn::Error::into_compile_error).into()
}
