//! The compiler's parts, each alone. They are not unit tests, which would be a second optimised build of the whole
//! crate.

// The macros name `::kernmill`.
extern crate kernmill_lang as kernmill;

mod accuracy;
mod expected;
mod golden;
mod halves;
mod inline_ptx;
mod layers;
mod math;
mod passes;
mod pipeline;
mod rng;
mod sorting;
mod type_names;
#[cfg(target_arch = "x86_64")]
mod x86;
