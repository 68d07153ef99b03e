//! Derivatives of device functions and of whole kernels.
//!
//! [`forward`] mode gives each value a *tangent*: its derivative along one direction of the inputs. [`reverse`] mode gives
//! each an *adjoint*: the derivative of one weighted sum of the outputs with respect to that value. Both take the chain
//! rule from `rules`.
//!
//! A kernel's derivative is another kernel, which is launched later. It has a *shadow* for each buffer, shared array and
//! local array, with a tangent or an adjoint in the place of each float. The *primal* is the original computation. The
//! derivative repeats as little of that as it needs, and writes none of its buffers.
//!
//! | Module | Answers |
//! |---|---|
//! | `structure` | How does it run without `break`? |
//! | `activity` | What depends on the inputs? |
//! | `usefulness` | What do the outputs depend on? |
//! | `refusals` | Is there a derivative at all? |
//! | `replay` | Which loads give the same value if the primal is run again? The `tape` keeps the others' values. |
//! | `slice` | Which statements of the primal must be run again? |
//! | `carrying`, `loops` | Which loops need no checkpoints, and what do the others keep? |
//! | [`linearity`] | Is a user's own derivative linear in its seed? |
//! | [`plan`] | All of those together |
//! | [`shadows`] | How do threads add to a shadow with few atomics? |
//!
//! The derivatives of an `f16` or a `bf16`, which is kept as its bits, are `F32`s.

mod activity;
mod carrying;
pub mod forward;
pub mod linearity;
mod loops;
pub mod plan;
mod refusals;
mod replay;
pub mod reverse;
mod rules;
pub mod shadows;
mod slice;
mod structure;
mod tangent;
pub mod tape;
mod usefulness;

pub use activity::{BufferActivity, Dependence};
use kernmill_lang::abi::description::Describer;
pub use tangent::Tangent;

use crate::Result;
use crate::ir::{IrBuilder, Ty, Value};

/// Writes the body of a function of scalars, and gives its result.
pub type Inliner = fn(&mut IrBuilder, Describer, &[Value]) -> Result<Option<Value>>;

/// The type of the tangents and adjoints of a `ty`.
pub fn derivative_ty(ty: Ty) -> Ty {
    if ty.is_float() { ty } else { Ty::F32 }
}
