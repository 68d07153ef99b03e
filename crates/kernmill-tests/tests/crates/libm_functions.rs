//! Each of libm's functions, in both widths.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{cases, has};
use libm::*;

cases!(of_f32, of_f64 if has(Feature::F64));

macro_rules! every_function {
    ($case:ident $ty:ident: $($exact:ident)*; $($exact_of_two:ident)*; $($rounded:ident)*; $($rounded_of_two:ident)*; $fma:ident $sincos:ident) => {
        async fn $case(device: Device) -> Result<()> {
            check!(device, Exactly, |[x, y]: [$ty; 2]| [$($exact(x),)* $($exact_of_two(x, y)),*]);
            check!(device, Nearly, |[x, y]: [$ty; 2]| {
                [$($rounded(x),)* $($rounded_of_two(x, y),)* $fma(x, y, y), $sincos(x).0, $sincos(x).1]
            });
            Ok(())
        }
    };
}

every_function!(
    of_f32 f32: fabsf floorf ceilf truncf roundf rintf roundevenf sqrtf; copysignf fminf fmaxf fdimf fmodf;
    cbrtf expf exp2f expm1f logf log2f log10f log1pf sinf cosf tanf asinf acosf atanf sinhf coshf tanhf asinhf acoshf atanhf erff;
    hypotf powf atan2f; fmaf sincosf
);
every_function!(
    of_f64 f64: fabs floor ceil trunc round rint roundeven sqrt; copysign fmin fmax fdim fmod;
    cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf;
    hypot pow atan2; fma sincos
);
