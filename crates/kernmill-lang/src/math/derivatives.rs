//! The derivatives of the functions in the table. They are kernel code too, and so have derivatives themselves.

use kernmill_macros::device;

use super::describer_of;
use crate::abi::description::Describer;
use crate::abi::intrinsic::Math;
use crate::abi::types::Scalar;
use crate::float::Float;
use crate::number::Number;

/// The derivative of a root or a logarithm tends to zero at infinity. But an infinite `x` may be a finite value that
/// overflowed, and then that zero would hide a gradient of any size.
#[device]
fn unless_overflowed<T: Float>(x: T, derivative: T) -> T {
    if x.is_infinite() { f32::NAN.cast() } else { derivative }
}

/// Each row has a derivative for each operand, in terms of the operands `x` and `y` and the result `r`. Every function
/// needs a row, or a place among those that have no derivative.
macro_rules! derivatives {
    (|$x:ident, $y:ident, $r:ident| none for $($none:ident)|+; $($rows:tt)*) => {
        derivatives!(@for single f32; $x $y $r; $($none)|+; $($rows)*);
        derivatives!(@for double f64; $x $y $r; $($none)|+; $($rows)*);
    };
    (
        @for $table:ident $ty:ident; $x:ident $y:ident $r:ident; $($none:ident)|+;
        $($($name:ident)|+ => $first:expr $(, $second:expr)?;)*
    ) => {
        fn $table(function: Math, operand: usize) -> Option<Describer> {
            use std::$ty::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E, PI};
            match function {
                $(Math::$none)|+ => None,
                Math::Powi if operand == 0 => derivatives!(@code $ty, i32; $x $y $r; {
                    // One power and no use of `r`, or the code would double with each order.
                    let lower = $x.powi($y.saturating_sub(1));
                    if $y == 0 { 0.0 } else { $y as $ty * if $y == i32::MIN { lower / $x } else { lower } }
                }),
                Math::Powi => None,
                $($(Math::$name)|+ => match operand {
                    0 => derivatives!(@code $ty, $ty; $x $y $r; $first),
                    $(1 => derivatives!(@code $ty, $ty; $x $y $r; $second),)?
                    _ => None,
                },)*
            }
        }
    };
    (@code $ty:ident, $second_ty:ident; $x:ident $y:ident $r:ident; $value:expr) => {{
        #[device]
        #[allow(unused_variables)]
        fn partial($x: $ty, $y: $second_ty, $r: $ty) -> $ty {
            $value
        }
        describer_of(partial, partial::twin)
    }};
}

derivatives! { |x, y, r|
    // The first four are flat wherever they are continuous. `autodiff` passes tangents through the conversions, and
    // only the interpreter makes the rest.
    none for DivEuclid | Signum | Round | StopGradient | FromF16 | ToF16 | ToBf16 | NearSin | NearCos | NearTan;

    UnsignedZero => 1.0;
    Linear => y, 0.0;
    Rem | RemEuclid => 1.0, ((r - x) / y).round();
    Copysign => if x == 0.0 { 0.0 } else { x.signum() * r.signum() }, 0.0;
    Fract => 1.0;
    ToRadians => PI / 180.0;
    ToDegrees => 180.0 / PI;

    Exp => r;
    Exp2 | FastExp2 => r * LN_2;
    ExpM1 => x.exp();
    Erf => FRAC_2_SQRT_PI * (-x * x).exp();
    Ln => unless_overflowed(x, 1.0 / x);
    Ln1p => unless_overflowed(x, 1.0 / (1.0 + x));
    Log2 | FastLog2 => unless_overflowed(x, LOG2_E / x);
    Log10 => unless_overflowed(x, LOG10_E / x);
    Log => unless_overflowed(x, 1.0 / (x * y.ln())), -r / (y * y.ln());

    Powf => if x == 0.0 && y == 0.0 { 0.0 } else { unless_overflowed(x, y * x.powf(y - 1.0)) },
        if x == 0.0 && y >= 0.0 { 0.0 } else { r * x.ln() };
    Cbrt => unless_overflowed(x, 1.0 / (3.0 * r * r));
    Hypot => if r == 0.0 { 0.0 } else { x / r }, if r == 0.0 { 0.0 } else { y / r };
    FastRecip => -r * r;
    FastRecipSqrt => -0.5 * r * r * r;

    Sin | FastSin => x.cos();
    Cos | FastCos => -x.sin();
    Tan => 1.0 + r * r;
    Asin => 1.0 / ((1.0 - x) * (1.0 + x)).sqrt();
    Acos => -1.0 / ((1.0 - x) * (1.0 + x)).sqrt();
    Atan => 1.0 / (1.0 + x * x);
    Atan2 => if x == 0.0 && y == 0.0 { 0.0 } else { y / x.hypot(y) / x.hypot(y) },
        if x == 0.0 && y == 0.0 { 0.0 } else { -x / x.hypot(y) / x.hypot(y) };

    Sinh => x.cosh();
    Cosh => x.sinh();
    // `1 - r * r` would cancel in the tails, and `x.abs()` would have no derivative at zero.
    Tanh => {
        let small = (if x < 0.0 { 2.0 * x } else { -2.0 * x }).exp();
        4.0 * small / ((1.0 + small) * (1.0 + small))
    };
    Asinh => unless_overflowed(x, 1.0 / x.hypot(1.0));
    Acosh => unless_overflowed(x, 1.0 / ((x - 1.0).sqrt() * (x + 1.0).sqrt()));
    Atanh => 1.0 / ((1.0 - x) * (1.0 + x));
}

/// The derivative of `function` along one operand, as a function of both operands and the result. A function of one
/// operand has none along the second.
pub fn derivative(function: Math, ty: Scalar, operand: usize) -> Option<Describer> {
    if ty == Scalar::F32 { single(function, operand) } else { double(function, operand) }
}
