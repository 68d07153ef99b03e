//! libm's functions. Each is the kernel language's own function of that meaning, and so has its accuracy.

/// Each row has the names for `f32` and for `f64`.
macro_rules! functions {
    ($($single:ident $double:ident($($argument:ident),*) $value:expr;)*) => {
        #[kernmill_macros::foreign]
        pub mod twins {
            $(
                #[of(::libm::$single)]
                fn $single($($argument: f32),*) -> f32 {
                    $value
                }

                #[of(::libm::$double)]
                fn $double($($argument: f64),*) -> f64 {
                    $value
                }
            )*

            #[of(::libm::sincosf)]
            fn sincosf(x: f32) -> (f32, f32) {
                x.sin_cos()
            }

            #[of(::libm::sincos)]
            fn sincos(x: f64) -> (f64, f64) {
                x.sin_cos()
            }
        }
    };
}

functions! {
    fabsf fabs(x) x.abs();
    copysignf copysign(x, y) x.copysign(y);
    fminf fmin(x, y) if y.is_nan() || x < y { x } else { y };
    fmaxf fmax(x, y) if x.is_nan() || x < y { y } else { x };
    fdimf fdim(x, y) if x <= y { 0.0 } else { x - y };
    fmodf fmod(x, y) x % y;
    fmaf fma(x, y, z) x.mul_add(y, z);
    floorf floor(x) x.floor();
    ceilf ceil(x) x.ceil();
    truncf trunc(x) x.trunc();
    roundf round(x) x.round();
    rintf rint(x) x.round_ties_even();
    roundevenf roundeven(x) x.round_ties_even();
    sqrtf sqrt(x) x.sqrt();
    cbrtf cbrt(x) x.cbrt();
    hypotf hypot(x, y) x.hypot(y);
    powf pow(x, y) x.powf(y);
    expf exp(x) x.exp();
    exp2f exp2(x) x.exp2();
    expm1f expm1(x) x.exp_m1();
    logf log(x) x.ln();
    log2f log2(x) x.log2();
    log10f log10(x) x.log10();
    log1pf log1p(x) x.ln_1p();
    sinf sin(x) x.sin();
    cosf cos(x) x.cos();
    tanf tan(x) x.tan();
    asinf asin(x) x.asin();
    acosf acos(x) x.acos();
    atanf atan(x) x.atan();
    atan2f atan2(y, x) y.atan2(x);
    sinhf sinh(x) x.sinh();
    coshf cosh(x) x.cosh();
    tanhf tanh(x) x.tanh();
    asinhf asinh(x) x.asinh();
    acoshf acosh(x) x.acosh();
    atanhf atanh(x) x.atanh();
    erff erf(x) x.erf();
}
