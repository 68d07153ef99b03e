//! The float functions on every device, against a reference of higher precision.
//!
//! `--nocapture` shows the tables of `docs/math.md`, and `KERNMILL_SAMPLES` sets how many inputs each
//! function gets beside its special values.

use std::f64::consts::PI;

use kernmill::prelude::*;
use kernmill::{DeviceFn, Result};
use kernmill_testkit::accuracy::{FUNCTIONS, Function, Input, Measured, Real};

/// In ULP. A wgpu driver may divide and take roots loosely, so this only catches what is broken.
const WGPU_BOUND: f64 = 16.0;

fn samples() -> usize {
    std::env::var("KERNMILL_SAMPLES").map_or(4000, |text| text.parse().expect("KERNMILL_SAMPLES is a number"))
}

/// Every device, and then `check`, which fails a launch that it has anything to report about.
fn devices() -> Vec<Device> {
    kernmill_testkit::devices().into_iter().chain(Device::open("check")).collect()
}

type Code<T> = DeviceFn<fn(T, T, i32) -> T>;

#[kernel]
fn apply<T: Float>(x: &[T], y: &[T], n: &[i32], out: &mut [T], function: impl Fn(T, T, i32) -> T) {
    let i = thread::index();
    out[i] = function(x[i], y[i], n[i]);
}

fn run<T: Float + Real>(device: &Device, code: Code<T>, inputs: &[Input<T>]) -> Result<Vec<T>> {
    let x = device.upload(&Vec::from_iter(inputs.iter().map(|input| input.x)))?;
    let y = device.upload(&Vec::from_iter(inputs.iter().map(|input| input.y)))?;
    let n = device.upload(&Vec::from_iter(inputs.iter().map(|input| input.n)))?;
    let mut out = device.upload(&vec![T::nearest(12345.0); inputs.len()])?;
    apply(&x, &y, &n, &mut out, code).launch_each()?;
    out.read()
}

fn code<T: Float>(name: &str) -> Code<T> {
    macro_rules! methods {
        ($($unary:ident)*; $($binary:ident)*) => {
            match name {
                $(stringify!($unary) => device_fn!(|x: T, _: T, _: i32| x.$unary()),)*
                $(stringify!($binary) => device_fn!(|x: T, y: T, _: i32| x.$binary(y)),)*
                "rem" => device_fn!(|x: T, y: T, _: i32| x % y),
                "powi" => device_fn!(|x: T, _: T, n: i32| x.powi(n)),
                _ => panic!("no code for `{name}`"),
            }
        };
    }
    methods! {
        signum round fract to_radians to_degrees exp exp2 exp_m1 erf ln ln_1p log2 log10 cbrt
        sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh;
        rem_euclid div_euclid copysign log powf hypot atan2
    }
}

fn is_wgpu(device: &Device) -> bool {
    device.name().starts_with("wgpu")
}

/// The inputs on which a wgpu driver's liberties do not decide the result.
fn fit_for_wgpu<T: Float + Real>(function: &Function, input: Input<T>) -> bool {
    let least_normal = 2f64.powi(2 - T::MAX_EXP);
    let flushable = |x: T| x.into() != 0.0 && x.into().abs() <= least_normal;
    let expected = function.worst(&[input], &[input.x]).expected;
    let (x, y): (f64, f64) = (input.x.into(), input.y.into());
    let flushed = flushable(input.x)
        || (function.parameters == 2 && function.name != "powi" && flushable(input.y))
        || flushable(expected)
        || (function.name.ends_with("euclid") && flushable(T::nearest(x % y)));
    // `div_euclid` is as loose as the division in it, which shows when that is nearly whole but not quite.
    let quotient = x / y;
    let doubtful = (quotient - quotient.round()).abs() <= quotient.abs() * 1e-6 && x % y != 0.0;
    let extreme = quotient.abs() > 1e5 || y.is_finite() && y.abs() > least_normal.recip();
    !(flushed || function.name == "div_euclid" && (doubtful || extreme))
}

fn measure<T: Float + Real>(device: &Device, function: &Function) -> Result<Measured<T>> {
    let mut inputs = function.inputs::<T>(samples());
    if is_wgpu(device) {
        inputs.retain(|&input| fit_for_wgpu(function, input));
    }
    Ok(function.worst(&inputs, &run(device, code(function.name), &inputs)?))
}

/// A Markdown table, and what in it is beyond its bound.
struct Table {
    text: String,
    failures: Vec<String>,
}

impl Table {
    fn new(heads: impl IntoIterator<Item = String>) -> Self {
        let heads = Vec::from_iter(heads);
        Self { text: format!("| {} |\n|{}", heads.join(" | "), "---|".repeat(heads.len())), failures: vec![] }
    }

    fn row(&mut self, name: &str, note: &str) {
        self.text += &format!("\n| `{name}` | {note} |");
    }

    fn cell(&mut self, text: &str) {
        self.text += &format!(" {text} |");
    }

    fn worst_ulp<T: Float + Real>(&mut self, device: &Device, function: &Function) {
        let title = format!("{} of {} on {}", function.name, std::any::type_name::<T>(), device.name());
        if size_of::<T>() == 8 && !device.supports(Feature::F64) {
            return self.cell("skipped");
        }
        let bound = if is_wgpu(device) { WGPU_BOUND } else { function.bound };
        match measure::<T>(device, function) {
            Ok(worst) => {
                self.cell(&format!("{:.2}", worst.ulp));
                self.failures.extend((worst.ulp > bound).then(|| format!("{title}: {worst:?}")));
            }
            Err(error) => {
                self.cell("error");
                self.failures.push(format!("{title}: {error}"));
            }
        }
    }

    #[track_caller]
    fn finish(self) {
        println!("\n{}\n", self.text);
        assert!(self.failures.is_empty(), "{}", self.failures.join("\n"));
    }
}

#[test]
fn functions_keep_their_bounds() -> Result<()> {
    let devices = devices();
    let columns =
        devices.iter().flat_map(|device| ["f32", "f64"].map(|ty| format!("{} {ty}", device.name())));
    let mut table = Table::new(["Function".into(), "Bound".into()].into_iter().chain(columns));
    for function in FUNCTIONS {
        table.row(function.name, &function.bound.to_string());
        for device in &devices {
            table.worst_ulp::<f32>(device, function);
            table.worst_ulp::<f64>(device, function);
        }
    }
    table.finish();
    Ok(())
}

struct Fast {
    name: &'static str,
    code: Code<f32>,
    truth: fn(f64) -> f64,
    /// Sampled evenly if it starts below zero, and otherwise evenly in its logarithm.
    range: [f64; 2],
    /// The error is relative to the result, or to this if that is smaller.
    floor: f64,
    bound: f64,
}

fn fast_functions() -> [Fast; 9] {
    macro_rules! rows {
        ($($name:ident: $truth:expr, $range:expr, $floor:literal, $bound:literal;)*) => {[$(Fast {
            name: concat!("fast::", stringify!($name)),
            code: device_fn!(|x: f32, _: f32, _: i32| fast::$name(x)),
            truth: $truth,
            range: $range,
            floor: $floor,
            bound: $bound,
        }),*]};
    }
    // The bounds are WGSL's for its built-ins, which are the loosest.
    rows! {
        exp2: f64::exp2, [-125.0, 125.0], 0.0, 4e-5;
        exp: f64::exp, [-80.0, 80.0], 0.0, 4e-5;
        log2: f64::log2, [1e-37, 1e37], 1.0, 1e-6;
        ln: f64::ln, [1e-37, 1e37], 1.0, 1e-6;
        sin: f64::sin, [-PI, PI], 1.0, 5e-4;
        cos: f64::cos, [-PI, PI], 1.0, 5e-4;
        tanh: f64::tanh, [-50.0, 50.0], 1.0, 2e-6;
        recip: f64::recip, [1e-37, 1e37], 0.0, 4e-7;
        recip_sqrt: |x| x.sqrt().recip(), [1e-37, 1e37], 0.0, 4e-7;
    }
}

#[test]
fn fast_functions_are_close_in_their_ranges() -> Result<()> {
    let devices = devices();
    let columns = devices.iter().map(|device| device.name().into());
    let mut table = Table::new(["Function".into(), "Range and error".into()].into_iter().chain(columns));
    for Fast { name, code, truth, range: [low, high], floor, bound } in fast_functions() {
        let (count, even) = (samples(), low < 0.0);
        let point = |part: f64| if even { low + (high - low) * part } else { low * (high / low).powf(part) };
        let points = (0..=count).map(|k| point(k as f64 / count as f64) as f32);
        let inputs = Vec::from_iter(points.map(|x| Input { x, y: x, n: 0 }));
        let range = if even { format!("±{}", high as f32) } else { format!("{low:e} to {high:e}") };
        table.row(name, &format!("{range}, {}", if floor == 0.0 { "relative" } else { "absolute below 1" }));
        for device in &devices {
            let errors = inputs.iter().zip(run(device, code.clone(), &inputs)?).map(|(input, result)| {
                let expected = truth(input.x.into());
                (f64::from(result) - expected).abs() / expected.abs().max(floor)
            });
            let worst = errors.max_by(|a, b| a.abs().total_cmp(&b.abs())).expect("there are samples");
            table.cell(&format!("{worst:.1e}"));
            if worst.is_nan() || worst > bound {
                table.failures.push(format!("{name} on {} errs by {worst:e}", device.name()));
            }
        }
    }
    table.finish();
    Ok(())
}

fn results(device: &Device, name: &str, arguments: &[(f32, f32)]) -> Result<Vec<f32>> {
    run(device, code(name), &Vec::from_iter(arguments.iter().map(|&(x, y)| Input { x, y, n: 0 })))
}

#[test]
fn what_built_in_functions_get_wrong_is_right() -> Result<()> {
    for device in devices() {
        let tanh = results(&device, "tanh", &[(44.0, 0.0), (100.0, 0.0), (-100.0, 0.0)])?;
        assert_eq!(tanh, [1.0, 1.0, -1.0], "on {device}");
        let sin = results(&device, "sin", &[(1e6, 0.0)])?[0];
        assert!((sin - -0.349_993_5).abs() < 1e-7, "{sin} on {device}");
        let powers = results(&device, "powf", &[(-3.0, 2.0), (-2.0, 3.0), (-8.0, 0.5), (0.0, 0.0)])?;
        assert_eq!(format!("{powers:?}"), "[9.0, -8.0, NaN, 1.0]", "on {device}");
    }
    Ok(())
}

#[test]
fn div_euclid_of_a_multiple_is_whole_however_the_device_divides() -> Result<()> {
    let pairs = Vec::from_iter((1..100).flat_map(|y| (-50..50).map(move |k| ((k * y) as f32, y as f32))));
    let expected = Vec::from_iter(pairs.iter().map(|&(x, y)| x.div_euclid(y)));
    for device in devices() {
        assert!(results(&device, "div_euclid", &pairs)? == expected, "on {device}");
    }
    Ok(())
}

#[test]
fn a_constant_may_be_either_side_of_min_and_max() -> Result<()> {
    let inputs = [f64::NAN, -3.0, 0.5, 3.0].map(|x| Input { x, y: x, n: 0 });
    for device in devices().iter().filter(|device| device.supports(Feature::F64)) {
        let confine = device_fn!(|x: f64, _: f64, _: i32| 1f64.min(x.max(-1.0)).max(f64::NAN));
        assert_eq!(run(device, confine, &inputs)?, [-1.0, -1.0, 0.5, 1.0], "on {device}");
    }
    Ok(())
}

#[test]
fn erf_keeps_its_slope_beside_the_subnormals() -> Result<()> {
    for device in devices() {
        let erf = results(&device, "erf", &[(4.146_228_6e-38, 0.0)])?[0];
        assert!((f64::from(erf) / 4.678_518e-38 - 1.0).abs() < 2e-7, "{erf} on {device}");
    }
    Ok(())
}
