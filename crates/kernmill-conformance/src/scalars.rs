//! Operators, casts and literals on every scalar type.

use std::num::Wrapping;

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{agree, cases, compare, has, map, pairs, unchecked};

cases!(
    narrow_integers_wrap_and_shift_as_in_a_release_build if unchecked,
    wide_integers_wrap_and_shift_as_in_a_release_build if unchecked,
    division_truncates,
    doubles_round_as_on_the_host if has(Feature::F64),
    floats_saturate_when_cast,
    narrow_casts_agree_with_the_host,
    wide_casts_agree_with_the_host if has(Feature::F64),
    a_constant_zero_divisor_in_a_dead_branch_is_harmless,
    extreme_literals_keep_their_bits,
    nan_is_seen_by_tests_and_ignored_by_min_and_max,
    exact_float_methods_agree_with_the_host,
    halves_compute_and_round_as_in_the_half_crate,
    booleans_combine_and_compare,
    byte_swaps_and_carries_survive_a_drivers_idioms,
    the_last_bit_of_a_wide_result_is_a_factor,
);

/// The plain operators, against `Wrapping` and the `wrapping_` methods on the host.
macro_rules! operators_agree {
    ($device:expr, $($ty:ident),*) => {$({
        let inputs = pairs(&[0, 1, 2, 7, 8, 31, 33, 65, 100, $ty::MAX / 3, $ty::MAX - 1, $ty::MAX, $ty::MIN, $ty::MIN + 1, !0, !6]);
        let on_device = device_fn!(|[a, b]: [$ty; 2]| {
            let divides = b != 0 && !(a == $ty::MIN && b == !0);
            let (quotient, remainder) = if divides { (a / b, a % b) } else { (0, 0) };
            let order = (a < b) as $ty + 2 * (a <= b) as $ty + 4 * (a == b) as $ty + 8 * (a > b) as $ty;
            [a + b, a - b, a * b, a << b, a >> b, a & b, a | b, a ^ b, !a, a.min(b), a.max(b), quotient, remainder, order]
        });
        compare(&inputs, &map(&$device, &inputs, on_device).await?, |[a, b]| {
            let (x, y, by) = (Wrapping(a), Wrapping(b), b as u32);
            let (quotient, remainder) = a.checked_div(b).zip(a.checked_rem(b)).unwrap_or_default();
            let order = [3, 6, 8][(a.cmp(&b) as i32 + 1) as usize];
            let [sum, difference, product] = [x + y, x - y, x * y].map(|result| result.0);
            [sum, difference, product, a.wrapping_shl(by), a.wrapping_shr(by), a & b, a | b, a ^ b, !a, a.min(b), a.max(b), quotient, remainder, order]
        });
    })*};
}

async fn narrow_integers_wrap_and_shift_as_in_a_release_build(device: Device) -> Result<()> {
    operators_agree!(device, u8, i8, u16, i16, u32, i32);
    assert_eq!(map(&device, &[i8::MIN, 5], device_fn!(|x: i8| -x)).await?, [i8::MIN, -5]);
    Ok(())
}

async fn wide_integers_wrap_and_shift_as_in_a_release_build(device: Device) -> Result<()> {
    operators_agree!(device, u64, i64);
    Ok(())
}

async fn division_truncates(device: Device) -> Result<()> {
    let all = device_fn!(|[a, b]: [i32; 2]| [a % b, a / b, a.rem_euclid(b)]);
    assert_eq!(
        map(&device, &[[-7, 3], [7, -3], [-7, 2]], all).await?,
        [[-1, -2, 2], [1, -2, 1], [-1, -3, 1]]
    );
    Ok(())
}

async fn floats_saturate_when_cast(device: Device) -> Result<()> {
    assert_eq!(map(&device, &[-1.5, 5e9, f32::NAN], device_fn!(|x: f32| x as u32)).await?, [0, u32::MAX, 0]);
    assert_eq!(
        map(&device, &[3e9, -3e9, f32::NAN], device_fn!(|x: f32| x as i32)).await?,
        [i32::MAX, i32::MIN, 0]
    );
    assert_eq!(map(&device, &[300.0], device_fn!(|x: f32| x as u8)).await?, [255]);
    Ok(())
}

const FLOATS: [f64; 20] = [
    0.0,
    -0.0,
    0.99,
    -0.99,
    -1.0,
    127.5,
    -128.5,
    255.9,
    256.0,
    65535.5,
    -32769.0,
    2147483520.0,
    2147483648.0,
    -2147483648.0,
    4294967040.0,
    4294967296.0,
    1e19,
    -1e19,
    f64::INFINITY,
    f64::NAN,
];
const INTEGERS: [i64; 12] =
    [0, 1, -1, 127, 128, -129, 255, 65_535, 16_777_217, 1 << 31, i64::MAX, i64::MIN + (1 << 31) + 129];

/// Casts each of `$values`, as each source type, to the listed targets.
macro_rules! casts_agree {
    ($device:expr, $values:expr, [$($from:ident),*] => $targets:tt) => {$({
        #[derive(Clone, Copy, Debug, Element)]
        #[repr(C)]
        struct Row<A, B, C, D, E, F, G>(A, B, C, D, E, F, G);
        casts_agree!(@one $device, $values.map(|value| value as $from), $from => $targets);
    })*};
    (@one $device:expr, $inputs:expr, $from:ident => [$($to:ident),*]) => {
        #[allow(clippy::unnecessary_cast)]
        {
            agree!($device, $inputs, |x: $from| Row($(x as $to),*));
        }
    };
}

async fn narrow_casts_agree_with_the_host(device: Device) -> Result<()> {
    casts_agree!(device, INTEGERS, [u8, i8, u16, i16, u32, i32] => [u8, i8, u16, i16, u32, i32, f32]);
    casts_agree!(device, FLOATS, [f32] => [u8, i8, u16, i16, u32, i32, f32]);
    Ok(())
}

async fn wide_casts_agree_with_the_host(device: Device) -> Result<()> {
    casts_agree!(device, INTEGERS, [i8, u32, i32, u64, i64] => [i8, u32, i32, u64, i64, f32, f64]);
    casts_agree!(device, FLOATS, [f32, f64] => [i8, u32, i32, u64, i64, f32, f64]);
    Ok(())
}

#[device]
#[allow(clippy::manual_checked_ops)]
fn divide_or_nine<const D: u32>(x: u32) -> u32 {
    if D != 0 { x / D } else { 9 }
}

async fn a_constant_zero_divisor_in_a_dead_branch_is_harmless(device: Device) -> Result<()> {
    let all =
        device_fn!(|x: u32| [divide_or_nine::<0>(x), divide_or_nine::<3>(x), 0x9E3779B9u32.wrapping_mul(3)]);
    assert_eq!(map(&device, &[12], all).await?, [[9, 4, 0xDAA66D2B]]);
    Ok(())
}

async fn extreme_literals_keep_their_bits(device: Device) -> Result<()> {
    agree!(device, [1.5f32], |x: f32| [
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::NAN,
        f32::MAX,
        -0.0,
        1e-45,
        0.1,
        x - -1.0
    ]);
    agree!(device, [1i32], |x: i32| [
        i32::MIN,
        -2147483648 + x,
        i32::MAX - x,
        4_000_000_000u32 as i32,
        -1i8 as u8 as i32
    ]);
    Ok(())
}

async fn nan_is_seen_by_tests_and_ignored_by_min_and_max(device: Device) -> Result<()> {
    assert_eq!(
        map(&device, &[f32::NAN, f32::INFINITY, 0.0], device_fn!(f32::is_nan)).await?,
        [true, false, false]
    );
    agree!(device, [f32::NAN, -4.0, 4.0, 0.5], |x: f32| x.clamp(-1.0, 1.0));
    agree!(device, pairs(&[f32::NAN, -2.0, 3.0, f32::INFINITY]), |[a, b]: [f32; 2]| [a.min(b), a.max(b)]);
    Ok(())
}

async fn exact_float_methods_agree_with_the_host(device: Device) -> Result<()> {
    let inputs = [0.5, 2.5, -2.5, 0.49999997];
    assert_eq!(map(&device, &inputs, device_fn!(f32::round)).await?, [1.0, 3.0, -3.0, 0.0]);
    assert_eq!(map(&device, &inputs, device_fn!(f32::round_ties_even)).await?, [0.0, 2.0, -2.0, 0.0]);
    agree!(device, pairs(&[-7.5f32, -2.0, 0.25, 3.0, 1024.0]), |[a, b]: [f32; 2]| {
        [
            a.abs(),
            a.floor(),
            a.ceil(),
            a.trunc(),
            a.mul_add(b, 0.5),
            a % b,
            -a,
            a.copysign(b),
            (b * b).sqrt().round(),
        ]
    });
    Ok(())
}

async fn doubles_round_as_on_the_host(device: Device) -> Result<()> {
    let sizes = [
        0.0,
        0.25,
        0.5,
        0.49999999999999994,
        1.0,
        1.5,
        2.5,
        1e9 + 0.5,
        4503599627370495.5,
        9007199254740991.0,
        1e300,
    ];
    let inputs = sizes.map(|x: f64| [x, -x]).concat();
    agree!(device, inputs, |x: f64| [x.trunc(), x.floor(), x.ceil(), x.round(), x.round_ties_even()]);
    Ok(())
}

async fn halves_compute_and_round_as_in_the_half_crate(device: Device) -> Result<()> {
    let every: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
    agree!(device, every, |x: f16| x.to_f32());
    let midpoint = |bits| f16::from_bits(bits).to_f32().midpoint(f16::from_bits(bits + 1).to_f32());
    let ties: Vec<_> = (0..f16::MAX.to_bits())
        .map(midpoint)
        .chain([1e-30, 65520.0, 1e30, f32::MAX])
        .flat_map(|tie| [tie.next_down(), tie, tie.next_up(), -tie])
        .collect();
    agree!(device, ties.clone(), |x: f32| f16::from_f32(x * 0.5).to_f32() * 3.0);
    agree!(device, ties, |x: f32| [f16::from_f32(x).to_bits(), bf16::from_f32(-x).to_bits()]);
    let values = [-3.25, 0.1, 1.0, 2049.0, 60000.0];
    agree!(device, pairs(&values.map(f16::from_f32)), |[a, b]: [f16; 2]| [
        a + b,
        a - b,
        a * b,
        -a,
        if a < b { a } else { f16::MAX }
    ]);
    agree!(device, pairs(&values.map(bf16::from_f32)), |[a, b]: [bf16; 2]| [a + b, a * b, a.max(b)]);
    Ok(())
}

async fn booleans_combine_and_compare(device: Device) -> Result<()> {
    agree!(device, pairs(&[false, true]), |[a, b]: [bool; 2]| [
        a & b,
        a | b,
        a ^ b,
        !a,
        a == b,
        a != b,
        a >= b
    ]);
    Ok(())
}

async fn byte_swaps_and_carries_survive_a_drivers_idioms(device: Device) -> Result<()> {
    agree!(device, pairs(&[0xFFFFu32, 0x7FFF, 127, 17, 0xFFF0_0000, 0x8000_00A5]), |[a, b]: [u32; 2]| {
        let swapped = (a as u16).swap_bytes() > b as u16;
        [swapped, (a as i16).overflowing_add(b as i16).1, (a as i8).overflowing_add(b as i8).1]
    });
    for uniform in [0x8000_0000_0006u64, 0x8_0000_0401, u64::MAX - 3] {
        agree!(device, [0u64, 1 << 32, 0x81_0000_0008, u64::MAX], |a: u64| {
            [
                a.saturating_add(uniform),
                uniform.saturating_add(5),
                (uniform >> 2).next_power_of_two().swap_bytes(),
            ]
        });
    }
    Ok(())
}

async fn the_last_bit_of_a_wide_result_is_a_factor(device: Device) -> Result<()> {
    for uniform in [0x7202_E6C3_7FFF_FFFFu64, 6] {
        agree!(device, [0u32, u32::MAX], |a: u32| {
            let divisor = uniform | 1;
            let results = [((1 << 54) - 1) / divisor, ((1 << 54) - 1) % divisor, divisor >> (a & 63)];
            results.map(|x| (u32::from(a <= 0xFFFF_0001) & x as u32) * 961)
        });
    }
    // The greater number has the lesser low half.
    for uniform in [0x00FF_FFFF_5A86_1D71i64, -0x7_0000_0001] {
        agree!(device, [0x6511_A9A2_0004_0000i64, i64::MIN + 2, 6], |a: i64| {
            [a.max(uniform), a.min(uniform), (a as u64).max(uniform as u64) as i64]
                .map(|x| a * i64::from((x & 1).count_ones()))
        });
    }
    Ok(())
}
