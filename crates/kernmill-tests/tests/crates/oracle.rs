//! Drawing inputs, and comparing the device's results with the host's.

use std::fmt::Debug;

use glam::*;
use kernmill::prelude::*;
use kernmill::{DeviceFn, Result};
use kernmill_testkit::{map, seeds};

#[derive(PartialEq)]
pub enum Agreement {
    /// The same bits, on a device that divides exactly.
    Exactly,
    /// For what goes through `sin`, `exp` or their kin.
    Nearly,
}

pub trait Draw {
    fn draw(rng: &mut Rng) -> Self;
}

impl Draw for f64 {
    /// One in four is a multiple of a half, so that there are ties and zeros.
    fn draw(rng: &mut Rng) -> Self {
        let x = 8.0 * rng.next_f64() - 4.0;
        if rng.next_u32().is_multiple_of(4) { (2.0 * x).round() / 2.0 } else { x }
    }
}

impl<T: Draw, const N: usize> Draw for [T; N] {
    fn draw(rng: &mut Rng) -> Self {
        std::array::from_fn(|_| T::draw(rng))
    }
}

macro_rules! draws {
    ($rng:ident: $($($ty:ty),* => $value:expr;)*) => {$($(
        impl Draw for $ty {
            fn draw($rng: &mut Rng) -> Self {
                $value
            }
        }
    )*)*};
}

draws! {
    rng:
    f32 => f64::draw(rng) as f32;
    // Integers are never zero, so that they can divide.
    u32 => 1 + rng.next_u32() % 20;
    i32 => u32::draw(rng) as i32 * if rng.next_u32() & 1 == 0 { 1 } else { -1 };
    Vec2, Vec3, Vec3A, Vec4, DVec4, IVec2, IVec3, UVec4, Quat, DQuat => Self::from_array(Draw::draw(rng));
    Mat2, Mat3, Mat3A, Mat4, DMat4, Affine2, Affine3A => Self::from_cols_array(&Draw::draw(rng));
}

/// The numbers in a value, as it prints them.
fn numbers(value: &impl Debug) -> Vec<f64> {
    format!("{value:?}").split(['(', ')', '[', ']', ',', ' ']).filter_map(|word| word.parse().ok()).collect()
}

pub async fn check<A: Draw + Element + Debug, R: Element + Debug>(
    device: &Device,
    agreement: Agreement,
    on_device: DeviceFn<fn(A) -> R>,
    on_host: impl Fn(A) -> R,
) -> Result<()> {
    let inputs =
        seeds(0..200, "KERNMILL_SAMPLES", "KERNMILL_SEED").map(|seed| A::draw(&mut Rng::new(seed, 0)));
    let inputs = Vec::from_iter(inputs);
    let is_exact = agreement == Agreement::Exactly && device.supports(Feature::ExactDivision);
    for (&input, actual) in inputs.iter().zip(map(device, &inputs, on_device).await?) {
        let expected = on_host(input);
        let pairs = Vec::from_iter(numbers(&actual).into_iter().zip(numbers(&expected)));
        assert!(!pairs.is_empty());
        for (k, (a, b)) in pairs.into_iter().enumerate() {
            let is_near = !is_exact && (a == b || (a - b).abs() <= 1e-3 * b.abs().max(1.0));
            let is_close = is_near || a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            assert!(
                is_close,
                "number {k} is {a} on the device and {b} on the host, for {input:?}:\n{actual:?}\n{expected:?}"
            );
        }
    }
    Ok(())
}
