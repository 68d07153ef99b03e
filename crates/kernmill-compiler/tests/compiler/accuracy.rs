//! The functions of `math`, run on the host. `--nocapture` shows the worst error of each.

use std::f64::consts::FRAC_PI_2;
use std::mem::transmute_copy;

use kernmill_lang::abi::intrinsic::Family;
use kernmill_lang::abi::intrinsic::Math;
use kernmill_lang::abi::types::Scalar;
use kernmill_lang::math::{Visitor, on_host, without_branch};
use kernmill_testkit::accuracy::{FUNCTIONS, Function, Input, Real};

const SAMPLES: usize = if cfg!(debug_assertions) { 40_000 } else { 2_000_000 };

struct Apply<'a, T> {
    inputs: &'a [Input<T>],
    takes_integer: bool,
}

impl<T: Real> Visitor for Apply<'_, T> {
    type Output = Vec<T>;

    fn visit<A: Copy, B: Copy, R: Copy>(self, function: impl Fn(A, B) -> R + Copy) -> Vec<T> {
        // SAFETY: each is a number or `()`, for which all bits are valid, and `transmute_copy` checks sizes.
        let call = |input: &Input<T>| unsafe {
            let second = if self.takes_integer { transmute_copy(&input.n) } else { transmute_copy(&input.y) };
            transmute_copy(&function(transmute_copy(&input.x), second))
        };
        self.inputs.iter().map(call).collect()
    }
}

/// The function that is the method of this name.
fn row(method: &str) -> Math {
    let is_it = |function: &Math| format!("{function:?}").to_lowercase() == method.replace('_', "");
    Math::ALL.iter().copied().find(is_it).expect("the table has it")
}

fn apply<T: Real>(name: Math, inputs: &[Input<T>]) -> Vec<T> {
    let ty = if size_of::<T>() == 4 { Scalar::F32 } else { Scalar::F64 };
    on_host(name, ty, Apply { inputs, takes_integer: name == Math::Powi }).expect("the table has it")
}

fn keeps_bound<T: Real>(function: &Function, inputs: &[Input<T>]) -> bool {
    let worst = function.worst(inputs, &apply(row(function.name), inputs));
    let name = function.name;
    let ty = std::any::type_name::<T>();
    println!(
        "{name:10} {ty} {:.2} ULP: {:?} for {:?} at {:?}",
        worst.ulp, worst.result, worst.expected, worst.input
    );
    worst.ulp <= function.bound
}

fn sweep<T: Real>() {
    let failed: Vec<_> = FUNCTIONS.iter().filter(|f| !keeps_bound::<T>(f, &f.inputs(SAMPLES))).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn f32_functions_keep_their_bounds() {
    sweep::<f32>();
}

#[test]
fn f64_functions_keep_their_bounds() {
    sweep::<f64>();
}

#[test]
fn circular_functions_keep_their_bounds_beside_quarter_turns() {
    fn check<T: Real>() {
        let turns = (1..20_000).map(|quarters| T::nearest(f64::from(quarters) * FRAC_PI_2));
        let inputs: Vec<_> = turns.map(|x| Input { x, y: x, n: 0 }).collect();
        let mut circular = FUNCTIONS.iter().filter(|f| ["sin", "cos", "tan"].contains(&f.name));
        assert!(circular.all(|f| keeps_bound(f, &inputs)));
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn rows_without_a_branch_agree_below_their_limit() {
    fn check<T: Real>(ty: Scalar) {
        for function in FUNCTIONS {
            let Some((near, limit)) = without_branch(row(function.name), ty) else { continue };
            let mut inputs = function.inputs::<T>(SAMPLES);
            inputs.retain(|input| input.x.into().abs() < limit);
            let bits = |name| apply(name, &inputs).into_iter().map(|result| result.into().to_bits());
            assert!(bits(near).eq(bits(row(function.name))), "{near:?} of {ty:?}");
        }
    }
    check::<f32>(Scalar::F32);
    check::<f64>(Scalar::F64);
}

#[test]
fn whole_results_are_exact() {
    fn check<T: Real>(name: &str, x: f64, y: f64, expected: f64) {
        let input = Input { x: T::nearest(x), y: T::nearest(y), n: y as i32 };
        assert_eq!(apply(row(name), &[input])[0].into(), expected, "{name} of {input:?}");
    }
    let both = |name, x, y, expected| {
        check::<f32>(name, x, y, expected);
        check::<f64>(name, x, y, expected);
    };
    for base in -200..=200_i32 {
        for n in 0..=24 {
            let Some(power) = base.checked_pow(n).filter(|power| power.unsigned_abs() <= 1 << 24) else {
                break;
            };
            let base = f64::from(base);
            let n = f64::from(n);
            let power = f64::from(power);
            both("powf", base, n, power);
            both("powi", base, n, power);
            match (base, n) {
                (2.0, _) => {
                    both("exp2", n, 0.0, power);
                    both("log2", power, 0.0, n);
                }
                (10.0, _) => both("log10", power, 0.0, n),
                (_, 3.0) => both("cbrt", power, 0.0, base),
                _ => {}
            }
        }
    }
    both("hypot", 3.0, -4.0, 5.0);
    both("tanh", -100.0, 0.0, -1.0);
    both("erf", f64::INFINITY, 0.0, 1.0);
    both("exp_m1", f64::NEG_INFINITY, 0.0, -1.0);
    for name in ["exp", "cos", "cosh"] {
        both(name, 0.0, 0.0, 1.0);
    }
}

#[test]
fn fast_functions_are_accurate_on_the_host() {
    let x = 0.75_f64;
    let results = [x.exp2(), x.log2(), x.sin(), x.cos(), x.recip(), x.sqrt().recip()];
    for (name, expected) in ["exp2", "log2", "sin", "cos", "recip", "recip_sqrt"].into_iter().zip(results) {
        let result = apply(row(&format!("fast_{name}")), &[Input { x: x as f32, y: 0.0, n: 0 }])[0];
        assert!((f64::from(result) / expected - 1.0).abs() < 3e-7, "{name}");
    }
}
