//! The derivatives of the functions in the table. They are kernel code too, and so have derivatives themselves.

use kernmill_macros::{device, device_fn};

use crate::ir::Ty;
use crate::lang::description::{Callee, Describer};
use crate::lang::device_fn::Erased;
use crate::lang::float::Float;
use crate::lang::number::Number;

/// The functions that are level wherever they are continuous.
pub const STEPS: [&str; 3] = ["div_euclid", "signum", "round"];

/// The derivative of a root or a logarithm tends to zero at infinity. But an infinite `x` may be a finite value that
/// overflowed, and then that zero would hide a gradient of any size.
#[device]
fn unless_overflowed<T: Float>(x: T, derivative: T) -> T {
    if x.is_infinite() { f32::NAN.cast() } else { derivative }
}

/// Each row has a derivative for each operand, in terms of the operands `x` and `y` and the result `r`.
macro_rules! derivatives {
    (|$x:ident, $y:ident, $r:ident| $($($name:literal)|+ => $first:expr $(, $second:expr)?;)*) => {
        derivatives!(@for single f32; $x $y $r; $($($name)|+ => $first $(, $second)?;)*);
        derivatives!(@for double f64; $x $y $r; $($($name)|+ => $first $(, $second)?;)*);
    };
    (@for $function:ident $ty:ident; $x:ident $y:ident $r:ident; $($($name:literal)|+ => $first:expr $(, $second:expr)?;)*) => {
        #[allow(unused_variables)]
        fn $function(name: &str, operand: usize) -> Option<Erased> {
            use std::$ty::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E, PI};
            Some(Erased::new(&match (name, operand) {
                ("powi", 0) => return Some(Erased::new(&device_fn!(|x: $ty, n: i32, r: $ty| {
                    // One power and no use of `r`, or the code would double with each order.
                    let lower = x.powi(n.saturating_sub(1));
                    if n == 0 { 0.0 } else { n as $ty * if n == i32::MIN { lower / x } else { lower } }
                }))),
                $(
                    ($($name)|+, 0) => device_fn!(|$x: $ty, $y: $ty, $r: $ty| -> $ty { $first }),
                )*
                _ => {
                    $(if matches!(name, $($name)|+) {
                        $(return Some(Erased::new(&device_fn!(|$x: $ty, $y: $ty, $r: $ty| -> $ty { $second })));)?
                    })*
                    return None;
                }
            }))
        }
    };
}

derivatives! { |x, y, r|
    "unsigned_zero" => 1.0;
    "rem" | "rem_euclid" => 1.0, ((r - x) / y).round();
    "copysign" => if x == 0.0 { 0.0 } else { x.signum() * r.signum() }, 0.0;
    "fract" => 1.0;
    "to_radians" => PI / 180.0;
    "to_degrees" => 180.0 / PI;

    "exp" => r;
    "exp2" | "fast::exp2" => r * LN_2;
    "exp_m1" => x.exp();
    "erf" => FRAC_2_SQRT_PI * (-x * x).exp();
    "ln" => unless_overflowed(x, 1.0 / x);
    "ln_1p" => unless_overflowed(x, 1.0 / (1.0 + x));
    "log2" | "fast::log2" => unless_overflowed(x, LOG2_E / x);
    "log10" => unless_overflowed(x, LOG10_E / x);
    "log" => unless_overflowed(x, 1.0 / (x * y.ln())), -r / (y * y.ln());

    "powf" => if x == 0.0 && y == 0.0 { 0.0 } else { unless_overflowed(x, y * x.powf(y - 1.0)) },
        if x == 0.0 && y >= 0.0 { 0.0 } else { r * x.ln() };
    "cbrt" => unless_overflowed(x, 1.0 / (3.0 * r * r));
    "hypot" => if r == 0.0 { 0.0 } else { x / r }, if r == 0.0 { 0.0 } else { y / r };
    "fast::recip" => -r * r;
    "fast::recip_sqrt" => -0.5 * r * r * r;

    "sin" | "fast::sin" => x.cos();
    "cos" | "fast::cos" => -x.sin();
    "tan" => 1.0 + r * r;
    "asin" => 1.0 / ((1.0 - x) * (1.0 + x)).sqrt();
    "acos" => -1.0 / ((1.0 - x) * (1.0 + x)).sqrt();
    "atan" => 1.0 / (1.0 + x * x);
    "atan2" => if x == 0.0 && y == 0.0 { 0.0 } else { y / x.hypot(y) / x.hypot(y) },
        if x == 0.0 && y == 0.0 { 0.0 } else { -x / x.hypot(y) / x.hypot(y) };

    "sinh" => x.cosh();
    "cosh" => x.sinh();
    // `1 - r * r` would cancel in the tails, and `x.abs()` would have no derivative at zero.
    "tanh" => {
        let small = (if x < 0.0 { 2.0 * x } else { -2.0 * x }).exp();
        4.0 * small / ((1.0 + small) * (1.0 + small))
    };
    "asinh" => unless_overflowed(x, 1.0 / x.hypot(1.0));
    "acosh" => unless_overflowed(x, 1.0 / ((x - 1.0).sqrt() * (x + 1.0).sqrt()));
    "atanh" => 1.0 / ((1.0 - x) * (1.0 + x));
}

/// The derivative of `name` along one operand, as a function of both operands and the result. A function of one operand
/// has none along the second.
pub fn derivative(name: &str, ty: Ty, operand: usize) -> Option<Describer> {
    match if ty == Ty::F32 { single(name, operand) } else { double(name, operand) }?.function.callee {
        Callee::Function(function) => Some(function),
        Callee::Builtin { .. } => None,
    }
}
