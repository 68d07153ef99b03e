//! Code that is generic over num-traits' `Float`.

use kernmill::{Device, Element, Feature, Result, device, kernel, thread};
use kernmill_testkit::{cases, has};

cases!(of_f32, of_f64 if has(Feature::F64), a_kernel_can_have_the_bound);

#[device]
fn exact<T: num_traits::Float>([x, y]: [T; 2]) -> [T; 16] {
    let half = T::from(0.5f32).unwrap();
    let pick = |test: bool| if test { T::one() } else { T::zero() };
    [
        -x * y + half / y - x % half,
        x.abs().sqrt(),
        x.signum().copysign(y),
        x.min(y).max(half) * T::neg_zero(),
        x.clamp(-half, T::from(2).unwrap()),
        x.floor() + y.ceil() * x.trunc(),
        x.round() + y.fract(),
        x.recip(),
        [x, y].iter().fold(T::neg_infinity(), |most, each| most.max(each.abs())),
        pick(x.sqrt().is_nan() == y.recip().is_finite()),
        pick(x.is_sign_negative() != y.is_normal()),
        pick(x < y && T::infinity().is_infinite()),
        T::nan(),
        T::epsilon(),
        T::min_value() / T::max_value(),
        T::min_positive_value(),
    ]
}

#[device]
fn rounded<T>([x, y]: [T; 2]) -> [T; 9]
where
    T: num_traits::Float,
{
    let (sin, cos) = x.sin_cos();
    [
        sin + cos * y.tanh(),
        x.exp() + x.exp2() + x.exp_m1(),
        x.ln() + x.log2() + x.log10() + x.ln_1p(),
        x.powf(y),
        x.powi(3).cbrt(),
        x.hypot(y).mul_add(x, y),
        x.atan2(y).to_degrees(),
        x.asin() + x.acos() + x.atanh(),
        x.sinh().asinh() + y.cosh().to_radians(),
    ]
}

async fn of_f32(device: Device) -> Result<()> {
    check!(device, Exactly, exact::<f32>);
    check!(device, Nearly, rounded::<f32>);
    Ok(())
}

async fn of_f64(device: Device) -> Result<()> {
    check!(device, Exactly, exact::<f64>);
    check!(device, Nearly, rounded::<f64>);
    Ok(())
}

struct Span<T>(T, T);

#[device]
impl<T: num_traits::Float> Span<T> {
    fn width(&self) -> T {
        (self.1 - self.0).abs()
    }
}

#[kernel]
fn widths<T: num_traits::Float + Element>(x: &mut [T]) {
    let i = thread::index();
    x[i] = Span(T::one(), x[i]).width();
}

async fn a_kernel_can_have_the_bound(device: Device) -> Result<()> {
    let mut x = device.upload(&[-2.0f32, 4.5])?;
    widths(&mut x).launch_each()?;
    assert_eq!(x.read_async().await?, [3.0, 3.5]);
    Ok(())
}
