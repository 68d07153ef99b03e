//! One table of the elementwise operations, each beside what it means on the host. In `f64` it checks their
//! gradients too.

use kernmill::Integer;
use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::arrays::{LAYOUTS, Sample, close, random, viewed};
use kernmill_testkit::gradients::has_gradients;
use kernmill_testkit::{cases, has, takes_full_sweeps};
use ndarray::{ArrayD, Zip};

cases![
    of_bool,
    of_u8,
    of_i8 if takes_full_sweeps,
    of_u16 if takes_full_sweeps,
    of_i16,
    of_u32,
    of_i32,
    of_u64 if |device| takes_full_sweeps(device) && has(Feature::Int64)(device),
    of_i64 if has(Feature::Int64),
    of_f16,
    of_bf16 if takes_full_sweeps,
    of_f32,
    of_f64 if |device| takes_full_sweeps(device) && has(Feature::F64)(device),
    of_complex_f32,
    of_complex_f64 if |device| takes_full_sweeps(device) && has(Feature::F64)(device),
    of_structs_arrays_and_enums,
];

/// Each two broadcast together.
const SHAPES: [[&[usize]; 2]; 7] = [
    [&[3, 67], &[3, 67]],
    [&[5, 3, 7], &[3, 1]],
    [&[36, 44], &[44]],
    [&[1027], &[]],
    [&[2, 1, 3, 1, 2, 3, 1, 4], &[2, 3, 2, 1, 3, 5, 1]],
    [&[12, 1, 8], &[20, 8]],
    [&[48, 24], &[48, 24]],
];

type Operation<'a, T, U> = &'a dyn Fn(&Array<T>, &Array<T>) -> Array<U>;

/// Takes each row over the next shapes and layouts in turn.
struct Table {
    device: Device,
    turn: usize,
}

impl Table {
    async fn row<T: Sample, U: Sample>(
        &mut self,
        name: &str,
        operation: Operation<'_, T, U>,
        meaning: &dyn Fn(T, T) -> U,
    ) -> Result<()> {
        self.turn += 1;
        let [a, b] = [0, 1].map(|k| random::<T>(SHAPES[self.turn % SHAPES.len()][k], 2 * self.turn + k));
        let shape = (&a.map(|_| 0u8) + &b.map(|_| 0u8)).raw_dim();
        let expected: ArrayD<U> = Zip::from(a.broadcast(shape.clone()).unwrap())
            .and_broadcast(&b)
            .map_collect(|&a, &b| meaning(a, b));
        let actual =
            operation(&viewed(&self.device, &a, self.turn), &viewed(&self.device, &b, self.turn / 3));
        if const { T::STEP == f64::EPSILON && U::STEP > 0.0 } {
            let pairs = random::<T>(&[40], 1).into_iter().zip(random::<T>(&[40], 2));
            let (a, b): (Vec<_>, Vec<_>) =
                pairs.filter(|&(a, b)| meaning(a, b).parts()[0].is_finite()).take(5).unzip();
            let params = [a, b].map(|own| self.device.array(&own, [5]));
            has_gradients(&self.device, name, &params, |[a, b]| operation(a, b)).await;
        }
        close(name, &actual.broadcast_to(expected.shape()), &expected, 8.0, 0.25).await
    }
}

/// `in f64` says that the meaning is worked out in that type, and then rounded.
macro_rules! rows {
    ($table:ident, |$a:ident, $b:ident: $ty:ty| $($operation:expr => $meaning:expr;)*) => {$(
        #[allow(unused_variables)]
        $table.row(stringify!($operation), &|$a: &Array<$ty>, $b: &Array<$ty>| $operation, &|$a: $ty, $b: $ty| $meaning).await?;
    )*};
    ($table:ident, in $wide:ty, |$a:ident, $b:ident: $ty:ty| $($operation:expr => $meaning:expr;)*) => {
        rows! { $table, |$a, $b: $ty| $($operation => { let [$a, $b] = [$a, $b].map(Number::cast::<$wide>); $meaning }.cast::<$ty>();)* }
    };
}

async fn numbers<T: Number + Sample>(table: &mut Table) -> Result<()> {
    let [two, five]: [T; 2] = [2, 5].map(Number::cast);
    rows! { table, |a, b: T|
        a + b => a + b;
        a.abs() + five - b.abs().minimum(five) => magnitude(a) + five - if magnitude(b) > five { five } else { magnitude(b) };
        a * b => a * b;
        a.square() => a * a;
        a.equal(b) => a == b;
        a.not_equal(two) => a != two;
        a.less(b) => a < b;
        a.less_equal(b) => a <= b;
        a.greater(b) => a > b;
        a.greater_equal(two) => a >= two;
        a.maximum(b) => if a > b { a } else { b };
        a.fmin(b) => if a < b { a } else { b };
        a.relu() => if a > T::ZERO { a } else { T::ZERO };
        a.clamp(T::ONE, two) => if a < T::ONE { T::ONE } else if a > two { two } else { a };
        a.less(b).select(a, five) => if a < b { a } else { five };
        a.cast::<f32>() => a.cast::<f32>();
        a.cast::<i16>() => a.cast::<i16>();
        a.cast::<bool>() => a != T::ZERO;
        a.less(b).cast::<T>() => if a < b { T::ONE } else { T::ZERO };
        kernmill::array::map((a, &b.less(two)), device_fn!(|x: T, low: bool| if low { x + five } else { x })) => if b < two { a + five } else { a };
    }
    // No divisor is zero.
    let apart = |b: T| if b == T::ZERO { five } else { b };
    let nonzero = |b: &Array<T>| b.equal(T::ZERO).select(five, b);
    let floor = |a: T, b: T| (a.cast::<f64>() / apart(b).cast::<f64>()).floor();
    rows! { table, |a, b: T|
        a / nonzero(b) => a / apart(b);
        a % nonzero(b) => a % apart(b);
        a.floor_divide(nonzero(b)) => floor(a, b).cast::<T>();
        a.remainder(nonzero(b)) => (a.cast::<f64>() - floor(a, b) * apart(b).cast::<f64>()).cast::<T>();
    }
    Ok(())
}

fn magnitude<T: Number>(x: T) -> T {
    x.cast::<f64>().abs().cast()
}

async fn floats<T: Float + Sample>(table: &mut Table) -> Result<()> {
    numbers::<T>(table).await?;
    macro_rules! as_in_std {
        ($($name:ident($($b:ident)?))*) => { rows! { table, in f64, |a, other: T| $(a.$name($({ let $b = other; $b })?) => a.$name($({ let $b = other; $b })?);)* } };
    }
    as_in_std!(signum() sqrt() recip() floor() ceil() trunc() round() round_ties_even() fract() to_radians() to_degrees());
    as_in_std!(exp() exp2() exp_m1() ln() log2() log10() ln_1p() cbrt() sin() cos() tan() asin() acos() atan());
    as_in_std!(sinh() cosh() tanh() asinh() acosh() atanh() copysign(b) rem_euclid(b) powf(b) hypot(b) atan2(b) log(b));
    rows! { table, in f64, |a, b: T|
        -a => -a;
        a - b => a - b;
        a.powi(3) => a * a * a;
        a.mul_add(b, T::ONE) => a * b + 1.0;
        a.div_euclid(T::ONE + T::ONE) => a.div_euclid(2.0);
        a.erf() => libm::erf(a);
        a.sigmoid() => 1.0 / (1.0 + (-a).exp());
        a.gelu() => a / 2.0 * libm::erfc(-a / 2f64.sqrt());
    }
    rows! { table, |a, b: T|
        a.sqrt().is_nan() => a < T::ZERO;
        a.floor().ln().is_infinite() => a.floor() == T::ZERO;
        a.floor().ln().is_finite() => a >= T::ONE;
        a.sqrt().maximum(b) => if a < T::ZERO { T::NAN } else if a.sqrt() > b { a.sqrt() } else { b };
        b.minimum(a.sqrt()) => if a < T::ZERO { T::NAN } else if a.sqrt() < b { a.sqrt() } else { b };
        a.sqrt().fmax(b) => if a.sqrt() > b { a.sqrt() } else { b };
    }
    Ok(())
}

async fn integers<T: Integer + Sample>(table: &mut Table) -> Result<()> {
    numbers::<T>(table).await?;
    rows! { table, |a, b: T| a & b => a & b; a | b => a | b; a ^ b => a ^ b; !a => !a; }
    Ok(())
}

/// What only a named type has: scalars on the left, and assignment.
macro_rules! per_type {
    ($($case:ident: $ty:ty, $generic:ident, |$a:ident, $b:ident| { $($rows:tt)* })*) => {$(
        async fn $case(device: Device) -> Result<()> {
            let (table, big) = (&mut Table { device, turn: stringify!($case).bytes().map(usize::from).sum() }, <$ty as Sample>::from_unit(0.9999));
            $generic::<$ty>(table).await?;
            rows! { table, |$a, $b: $ty|
                big - $a => big - $a;
                { let mut sum = $a + $b; sum += big; sum -= $a; sum } => $a + $b + big - $a;
                $($rows)*
            }
            Ok(())
        }
    )*};
}

per_type! {
    of_u8: u8, integers, |a, b| { (a << (b & 3)) >> 1 => (a << (b & 3)) >> 1; }
    of_i8: i8, integers, |a, b| { (a << (b & 3)) >> 1 => (a << (b & 3)) >> 1; }
    of_u16: u16, integers, |a, b| { (a << (b & 3)) >> 1 => (a << (b & 3)) >> 1; }
    of_i16: i16, integers, |a, b| { (a << (b & 3)) >> 1 => (a << (b & 3)) >> 1; }
    of_u32: u32, integers, |a, b| { (a << (b & 3)) >> 1 => (a << (b & 3)) >> 1; }
    of_i32: i32, integers, |a, b| { (a << (b & 3)) >> 1 => (a << (b & 3)) >> 1; }
    of_u64: u64, integers, |a, b| { (a << (b & 3)) >> 1 => (a << (b & 3)) >> 1; }
    of_i64: i64, integers, |a, b| { (a << (b & 3)) >> 1 => (a << (b & 3)) >> 1; }
    of_f16: f16, floats, |a, b| {}
    of_bf16: bf16, floats, |a, b| {}
    of_f32: f32, floats, |a, b| {}
    of_f64: f64, floats, |a, b| {}
    of_complex_f32: Complex<f32>, any, |a, b| {
        a * b => a * b; a / b => a / b; -a => -a; a.conj() => a.conj(); a.norm() => a.norm(); a.norm_sqr() => a.norm_sqr(); a.arg() => a.arg();
        Array::<Complex<f32>>::from_parts(&a.im(), b.re()) => Complex::new(a.im, b.re);
        a.re().cast::<Complex<f32>>() => Complex::new(a.re, 0.0);
    }
    of_complex_f64: Complex<f64>, any, |a, b| {
        a * b => a * b; a / b => a / b; a.cast::<Complex<f32>>() => Complex::new(a.re as f32, a.im as f32);
        -a.conj() => -a.conj(); a.norm() => a.norm(); a.norm_sqr() => a.norm_sqr(); a.arg() => a.arg();
        Array::<Complex<f64>>::from_parts(&a.im(), b.re()) => Complex::new(a.im, b.re);
    }
}

async fn any<T: Sample>(table: &mut Table) -> Result<()> {
    rows! { table, |a, b: T| a.equal(a) => true; a.not_equal(b) => a != b; a.equal(b).select(b, a) => a; }
    Ok(())
}

async fn of_bool(device: Device) -> Result<()> {
    let table = &mut Table { device, turn: 0 };
    any::<bool>(table).await?;
    rows! { table, |a, b: bool| a & b => a & b; a | b => a | b; true ^ a => !a; !a => !a; a.cast::<f16>() => f16::from_f32(u8::from(a).into()); }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(u8)]
enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Marked {
    side: Side,
    at: [i32; 3],
}

#[device]
impl std::ops::Add for Marked {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { side: other.side, at: std::array::from_fn(|k| self.at[k] + other.at[k]) }
    }
}

async fn of_structs_arrays_and_enums(device: Device) -> Result<()> {
    let host = random::<i32>(&[36, 44], 0)
        .mapv(|x| Marked { side: if x < 0 { Side::Left } else { Side::Right }, at: [x, 1, -x] });
    let none = Marked { side: Side::Left, at: [0; 3] };
    for layout in 0..LAYOUTS {
        let x = viewed(&device, &host, layout);
        assert_eq!((&x + x.flip(0)).to_ndarray_async().await?, &host + &host.slice(ndarray::s![..;-1, ..]));
        assert_eq!(
            x.map(device_fn!(|x: Marked| x.at)).transpose().to_ndarray_async().await?,
            host.t().mapv(|x| x.at)
        );
        let total = x.reduce(none, device_fn!(|a: Marked, b: Marked| if b.at[1] == 0 { a } else { a + b }));
        assert_eq!(total.item_async().await?, host.iter().fold(none, |a, &b| a + b));
    }
    assert_eq!(Array::<Marked>::zeros(&device, [2]).to_vec_async().await?, [none; 2]);
    assert_eq!(Array::<[u8; 0]>::zeros(&device, [2]).flip(0).to_vec_async().await?, [[0u8; 0]; 2]);
    Ok(())
}
