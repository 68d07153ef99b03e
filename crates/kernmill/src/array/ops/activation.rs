//! Smooth activations, which keep their accuracy, and their derivatives', far into both tails.

use super::math::{of_one, polynomial};
use crate::{Array, Float, Number, device, device_fn, fast};

impl<T: Float> Array<T> {
    of_one! {
        /// `1 / (1 + exp(-x))`.
        sigmoid -> T = |x: T| self::sigmoid(x.cast::<T::Working>()).cast::<T>();
    }

    /// `x` times the normal distribution up to `x`: the exact form, and not the one by `tanh`.
    #[track_caller]
    pub fn gelu(&self) -> Self {
        let function = if const { size_of::<T>() == 8 } {
            device_fn!(|x: T| self::gelu(x.cast::<f64>(), 39.0, MILLS_F64).cast::<T>())
        } else if const { size_of::<T>() == 2 } {
            device_fn!(|x: T| self::rough_gelu(x.cast::<f32>()).cast::<T>())
        } else {
            device_fn!(|x: T| self::gelu(x.cast::<f32>(), 15.0, MILLS_F32).cast::<T>())
        };
        self.then("gelu", || Ok(self.map_smoothly(function)))
    }
}

/// `-x.abs()` would have no derivative at zero.
#[device]
fn sigmoid<T: Float>(x: T) -> T {
    let small = (if x < T::ZERO { x } else { -x }).exp();
    (if x < T::ZERO { small } else { T::ONE }) / (T::ONE + small)
}

/// With `Q` for the normal distribution's tail beyond `a`, these are Chebyshev fits of
/// `(a + 4) * Q(a) * exp(a² / 2)` in `(a - 4) / (a + 4)`. They run from `a = -0.15`, so that their
/// derivatives hold at zero, to where `Q` underflows.
const MILLS_F32: [f32; 11] = [
    -5.560759e-5,
    -0.0002400074,
    0.00016984974,
    0.0016513045,
    -0.0034870014,
    -0.007546821,
    0.060396902,
    -0.18652113,
    0.3871374,
    -0.6078967,
    0.75528514,
];
const MILLS_16_BITS: [f32; 7] =
    [-0.00492193, -0.0069523565, 0.061187204, -0.1865688, 0.38702863, -0.60789514, 0.7552873];
const MILLS_F64: [f64; 24] = [
    -6.22430174788743e-10,
    -2.3161770604740807e-09,
    1.6114038624662269e-09,
    1.883477936623169e-08,
    1.3615999005380122e-08,
    -8.410597028790828e-08,
    -1.550887766898694e-07,
    2.705711081545414e-07,
    1.0214933547949045e-06,
    -6.289631016117245e-07,
    -5.920089457717138e-06,
    7.163826175104327e-07,
    3.514464720970506e-05,
    -1.9081870466147604e-06,
    -0.0002310949256320927,
    0.0001333443010398819,
    0.0016308184562945256,
    -0.0034796923663234607,
    -0.007540188966635944,
    0.06039657489088427,
    -0.18652185795966,
    0.38713740074221553,
    -0.6078966419718921,
    0.7552851304157515,
];

/// `1 + erf` would cancel for a negative `x`, so this computes the tail itself, which is zero beyond `limit`.
#[device]
fn gelu<T: Float, const N: usize>(x: T, limit: T, mills: [T; N]) -> T {
    let half = 0.5f32.cast::<T>();
    let four = 4f32.cast::<T>();
    // `x.abs()` would have no derivative at zero.
    let distance = if x < T::ZERO { -x } else { x };
    let a = if distance > limit { limit } else { distance };
    let scale = (a + four).recip();
    let ratio = scale * polynomial((a - four) * scale, mills);
    // The exponential magnifies the square's rounding error, so that is taken out again.
    let square = a * a;
    let lost = a.mul_add(a, -square);
    let excess = a * ratio * lost.mul_add(-half, T::ONE) * (-half * square).exp();
    if x < T::ZERO { -excess } else { x - excess }
}

/// The same to about 16 bits, which is all that a 16-bit result can show, in half the instructions.
#[device]
fn rough_gelu(x: f32) -> f32 {
    let distance = if x < 0.0 { -x } else { x };
    let a = if distance < 15.0 { distance } else { 15.0 };
    let scale = fast::recip(a + 4.0);
    let excess = a
        * scale
        * polynomial((a - 4.0) * scale, MILLS_16_BITS)
        * fast::exp2(a * a * (-0.5 * std::f32::consts::LOG2_E));
    if x < 0.0 { -excess } else { x - excess }
}
