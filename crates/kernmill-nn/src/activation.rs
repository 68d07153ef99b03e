//! Activations. Each fuses with the steps around it, and into a product's kernel.

use std::f32::consts::LOG2_E;

use kernmill::prelude::*;

use crate::real::{Real, Wide};

/// `max(x, 0)`.
#[track_caller]
pub fn relu<T: Real>(x: &Array<T>) -> Array<T> {
    x.relu()
}

/// `x` times the normal distribution up to `x`, in its exact form.
#[track_caller]
pub fn gelu<T: Real>(x: &Array<T>) -> Array<T> {
    x.gelu()
}

/// Declares functions of arrays by device functions of their elements, in the wide type.
macro_rules! activations {
    ($($(#[$doc:meta])* $name:ident($($setting:ident)?) = |$x:ident| $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<T: Real>(x: &Array<T> $(, $setting: f64)?) -> Array<T> {
            $(let $setting: Wide<T> = $setting.cast();)?
            let function = device_fn!(|narrow: T| {
                let $x = narrow.cast::<Wide<T>>();
                $body.cast::<T>()
            });
            Array::operation(stringify!($name), x, || Ok(x.map_smoothly(function)))
        }
    )*};
}

activations! {
    /// GELU by way of `tanh`, as in GPT-2: PyTorch's `gelu(x, approximate="tanh")`.
    gelu_tanh() = |x| gated::<T, _>(x, twice_tanh_argument(x));
    /// `x * sigmoid(x)`, which is also called swish.
    silu() = |x| gated::<T, _>(x, x);
    /// `x`, times `slope` where it is not above zero.
    leaky_relu(slope) = |x| leaky(x, slope);
    /// `x` above zero, and otherwise `alpha * (exp(x) - 1)`.
    elu(alpha) = |x| exponential_below_zero(x, alpha);
    /// `ln(1 + exp(x))`, with no overflow on the way.
    softplus() = |x| log_one_plus_exp(x);
    /// `x * tanh(softplus(x))`.
    mish() = |x| (x * log_one_plus_exp(x).tanh());
    /// `x` within `0..=6`.
    relu6() = |x| within_six(x);
    /// `relu6(x + 3) / 6`.
    hardsigmoid() = |x| ramp(x);
    /// `x * hardsigmoid(x)`.
    hardswish() = |x| (x * ramp(x));
}

/// `x * sigmoid(gate)`. A result of 16 bits needs only the GPU's own exponential and reciprocal.
#[device]
fn gated<T: Real, W: Float>(x: W, gate: W) -> W {
    if const { size_of::<T>() == 2 } {
        let gate = gate.cast::<f32>();
        let share = fast::recip(1.0 + fast::exp2(-LOG2_E * gate));
        // The power overflows soon after this.
        return x * (if gate < -80.0 { 0.0 } else { share }).cast::<W>();
    }
    // `gate.abs()` would have no derivative at zero.
    let small = (if gate < W::ZERO { gate } else { -gate }).exp();
    let share = (W::ONE + small).recip();
    x * (if gate < W::ZERO { small * share } else { share })
}

/// `1 + tanh(u)` is `2 * sigmoid(2 * u)`, which does not cancel below zero.
#[device]
fn twice_tanh_argument<W: Float>(x: W) -> W {
    // Beyond this the gate is 0 or 1, and the cube's derivative could overflow.
    let limit = 30f32.cast::<W>();
    let x = if x > limit {
        limit
    } else if x < -limit {
        -limit
    } else {
        x
    };
    let (linear, cubic) = if const { size_of::<W>() == 8 } {
        (1.5957691216057308f64.cast::<W>(), 0.07135481627260025f64.cast::<W>())
    } else {
        (1.5957692f32.cast::<W>(), 0.07135482f32.cast::<W>())
    };
    x * (x * x).mul_add(cubic, linear)
}

#[device]
fn leaky<W: Float>(x: W, slope: W) -> W {
    if x > W::ZERO { x } else { x * slope }
}

#[device]
fn exponential_below_zero<W: Float>(x: W, alpha: W) -> W {
    if x > W::ZERO { x } else { alpha * x.exp_m1() }
}

#[device]
fn log_one_plus_exp<W: Float>(x: W) -> W {
    if x > W::ZERO { x + (-x).exp().ln_1p() } else { x.exp().ln_1p() }
}

/// Its derivative is zero on the bounds, as in PyTorch.
#[device]
fn within_six<W: Float>(x: W) -> W {
    let six = 6f32.cast::<W>();
    if x <= W::ZERO {
        W::ZERO
    } else if x >= six {
        six
    } else {
        x
    }
}

#[device]
fn ramp<W: Float>(x: W) -> W {
    within_six(x + 3f32.cast::<W>()) / 6f32.cast::<W>()
}
