//! The macros behind `kernmill`. Use them through that crate.
//!
//! A marked function stays as it was written. Beside it stands its *twin*, which holds the body
//! twice: as plain data (the *tree*), and as an unreachable *copy* in which *probes* let rustc infer
//! what syntax cannot tell: the types of literals, the values of constants and the twins of callees.
//!
//! A twin is looked up apart from its original, so the copy also repeats each call as the host makes it, and
//! checks that the two belong together.
//!
//! ```text
//! #[device]                        fn halve(x: f32) -> f32 { x * 0.5 }
//! fn halve(x: f32) -> f32 {        enum halve {}
//!     x * 0.5                      impl halve {
//! }                                    fn twin(x: f32) -> Called<f32, impl Describe> { the tree and the copy }
//!                                  }
//! ```
//!
//! | Files | Job |
//! |---|---|
//! | `kernel`, `device`, `device_fn`, `element`, `arguments`, `foreign`, `params`, `library` | One macro each |
//! | `twin`, `std_traits`, `body/` | A twin's signature, and its tree and copy |
//! | `host_body`, `kernel_parameter` | The function that the host calls |
//! | `marked_type`, `structs`, `enums`, `derives` | What kernels must know of a struct or an enum |
//! | `marking`, `decoys`, `authorship`, `std_methods` | Checking that the host and the kernel call the same function |
//! | `grouping` | Keeping the precedence of a macro's expressions |
#![allow(missing_docs, reason = "each is documented where `kernmill` exports it, so that its example runs")]

mod arguments;
mod authorship;
mod body;
mod decoys;
mod derives;
mod device;
mod device_fn;
mod element;
mod enums;
mod foreign;
mod grouping;
mod host_body;
mod kernel;
mod kernel_parameter;
mod library;
mod marked_type;
mod marking;
mod params;
mod std_methods;
mod std_traits;
mod structs;
mod twin;

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(kernel::expand(options.into(), item.into()))
}

#[proc_macro_attribute]
pub fn device(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(device::expand(options.into(), item.into()))
}

#[proc_macro_attribute]
pub fn foreign(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(foreign::expand(options.into(), item.into()))
}

#[proc_macro]
pub fn device_fn(input: TokenStream) -> TokenStream {
    finish(device_fn::expand(input.into()))
}

#[proc_macro_derive(Element)]
pub fn element(item: TokenStream) -> TokenStream {
    finish(element::expand(item.into()))
}

#[proc_macro_derive(Arguments)]
pub fn arguments(item: TokenStream) -> TokenStream {
    finish(arguments::expand(item.into()))
}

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

/// Marks a trait whose methods are built into the compiler under their names. Their bodies are for the host.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn built_in(_: TokenStream, item: TokenStream) -> TokenStream {
    finish(library::built_in(item.into()))
}

fn finish(result: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    result.unwrap_or_else(syn::Error::into_compile_error).into()
}
