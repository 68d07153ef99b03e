//! std's methods on integers, the classification of floats, and random numbers.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{agree, cases, has, map, pairs};

cases!(
    methods_of_8_bit_integers_agree,
    methods_of_16_bit_integers_agree,
    methods_of_32_bit_integers_agree,
    methods_of_64_bit_integers_agree,
    methods_of_indices_agree,
    integers_are_made_of_bytes, singles_are_classified,
    doubles_are_classified if has(Feature::F64),
    halves_are_classified,
    random_numbers_are_the_hosts,
    wide_random_numbers_are_the_hosts if has(Feature::F64),
);

/// Each method is called only where it does not overflow, so that `check` can run it.
macro_rules! integer_methods {
    ($case:ident: $signed:ident $unsigned:ident) => {
        async fn $case(device: Device) -> Result<()> {
            integer_methods!(@common device, $signed);
            integer_methods!(@common device, $unsigned);
            agree!(device, integer_methods!(@edges $signed), |[a, _]: [$signed; 2]| {
                [
                    a.wrapping_abs(), a.checked_abs().unwrap_or(42), a.saturating_abs(), a.saturating_neg(),
                    a.max(-$signed::MAX).abs(), a.unsigned_abs().cast_signed(), a.signum(),
                    a.is_positive().into(), a.is_negative().into(), (a.cast_unsigned() / 2) as $signed,
                ]
            });
            agree!(device, integer_methods!(@edges $unsigned), |[a, b]: [$unsigned; 2]| {
                let signed = b as $signed;
                [
                    a.wrapping_add_signed(signed), a.checked_add_signed(signed).unwrap_or(42),
                    a.saturating_add_signed(signed), a.div_ceil(b.max(1)), (a / 2).next_multiple_of(b / 2 + 1),
                    a.is_multiple_of(b).into(), a.is_power_of_two().into(), (a / 2).next_power_of_two(),
                ]
            });
            Ok(())
        }
    };
    (@edges $ty:ident) => {
        pairs::<$ty>(&[0, 1, 2, 3, 7, 10, 100, !0, !1, !6, $ty::MIN, $ty::MIN + 1, $ty::MAX, $ty::MAX / 2 + 1, $ty::MAX / 3])
    };
    (@common $device:ident, $ty:ident) => {
        agree!($device, integer_methods!(@edges $ty), |[a, b]: [$ty; 2]| {
            let flagged = |(value, overflowed): ($ty, bool)| if overflowed { !value } else { value };
            let (n, positive) = (b as u32 % 67, a.max(1));
            let (divisor, safe) = (if b == 0 { 1 } else { b }, if a.checked_rem(b).is_some() { b } else { 1 });
            let checked = [
                a.checked_add(b), a.checked_sub(b), a.checked_mul(b), a.checked_div(b), a.checked_rem(b),
                a.checked_neg(), a.checked_pow(n), a.checked_shl(n), a.checked_shr(n),
            ];
            [
                checked.map(|value| value.unwrap_or(42)),
                [
                    a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_div(divisor),
                    a.wrapping_rem(divisor), a.wrapping_neg(), a.wrapping_pow(n), a.wrapping_shl(n), a.wrapping_shr(n),
                ],
                [
                    flagged(a.overflowing_add(b)), flagged(a.overflowing_sub(b)), flagged(a.overflowing_mul(b)),
                    flagged(a.overflowing_neg()), flagged(a.overflowing_pow(n)), a.saturating_add(b),
                    a.saturating_sub(b), a.saturating_mul(b), a.saturating_pow(n),
                ],
                [
                    a.rem_euclid(safe), a.div_euclid(safe), a.abs_diff(b) as $ty, a.midpoint(b), (a % 5).pow(n % 4),
                    positive.isqrt(), a.min(b), a.clamp(2, 100), a.cmp(&b) as $ty,
                ],
                [
                    a.count_ones(), a.count_zeros(), a.leading_zeros(), a.trailing_zeros(), a.leading_ones(),
                    a.trailing_ones(), positive.ilog2(), positive.ilog10(), positive.ilog(b.max(2)),
                ].map(|count| count as $ty),
                [a.rotate_left(n), a.rotate_right(n), a.reverse_bits(), a.swap_bytes(), 0, 0, 0, 0, 0],
            ]
        })
    };
}

integer_methods!(methods_of_8_bit_integers_agree: i8 u8);
integer_methods!(methods_of_16_bit_integers_agree: i16 u16);
integer_methods!(methods_of_32_bit_integers_agree: i32 u32);
integer_methods!(methods_of_64_bit_integers_agree: i64 u64);

async fn methods_of_indices_agree(device: Device) -> Result<()> {
    agree!(device, pairs(&[0u32, 1, 5, 64, 1000]), |[a, b]: [u32; 2]| {
        let (a, b) = (a as usize, b as usize);
        let offset = a as isize - b as isize;
        [
            a.saturating_sub(b),
            a.checked_sub(b).map_or(9, |rest| rest + 1),
            a.abs_diff(b),
            a.div_ceil(b + 1),
            a.next_power_of_two(),
            a.pow(2).isqrt(),
            (a + 1).ilog2() as usize,
            a.checked_add_signed(offset).unwrap_or(9),
            offset.rem_euclid(7) as usize,
            offset.clamp(-3, 3).unsigned_abs(),
        ]
        .map(|n| n as u32)
    });
    Ok(())
}

async fn integers_are_made_of_bytes(device: Device) -> Result<()> {
    agree!(device, [0x0102_03F4u32, !0], |pixel: u32| {
        let [r, g, b, a] = pixel.to_le_bytes();
        [
            u32::from_le_bytes([b, g, r, a]),
            u32::from_be_bytes([r, g, b, a]),
            u16::from_be_bytes([r, pixel.to_be_bytes()[1]]).into(),
        ]
    });
    Ok(())
}

macro_rules! classified {
    ($device:ident, $ty:ident) => {
        let values =
            [$ty::from_bits(0), $ty::from_bits(1), $ty::MIN_POSITIVE, $ty::MAX, $ty::INFINITY, $ty::NAN];
        agree!($device, pairs(&[values, values.map(|x| -x)].concat()), |[x, y]: [$ty; 2]| {
            [
                x.is_nan(),
                x.is_finite(),
                x.is_infinite(),
                x.is_normal(),
                x.is_sign_negative(),
                x.is_sign_positive(),
                x.total_cmp(&y).is_lt(),
                x.total_cmp(&y).is_eq(),
                $ty::from_bits(x.to_bits() ^ 1).is_finite(),
            ]
        });
    };
}

async fn singles_are_classified(device: Device) -> Result<()> {
    classified!(device, f32);
    agree!(device, [0.0, 1e-40, -1e-45, f32::MIN_POSITIVE, f32::NAN], f32::is_subnormal);
    Ok(())
}

async fn doubles_are_classified(device: Device) -> Result<()> {
    classified!(device, f64);
    Ok(())
}

async fn halves_are_classified(device: Device) -> Result<()> {
    classified!(device, f16);
    classified!(device, bf16);
    Ok(())
}

async fn random_numbers_are_the_hosts(device: Device) -> Result<()> {
    for seed in [0, 0x0123_4567_89AB_CDEFu64] {
        agree!(device, [0u32, 1, 6, u32::MAX], |stream: u32| {
            let mut rng = Rng::new(seed, stream as u64);
            for _ in 0..stream % 7 {
                rng.next_u32();
            }
            [rng.next_u32(), rng.next_f32().to_bits(), rng.next_u32(), rng.next_u32(), rng.next_u32()]
        });
    }
    let normal =
        map(&device, &[0, 1, 2], device_fn!(|stream: u32| Rng::new(5, stream.into()).normal_f32())).await?;
    for (stream, actual) in (0..).zip(normal) {
        assert!((actual - Rng::new(5, stream).normal_f32()).abs() < 1e-4);
    }
    Ok(())
}

async fn wide_random_numbers_are_the_hosts(device: Device) -> Result<()> {
    agree!(device, pairs(&[0, 1 << 40, u64::MAX]), |[seed, stream]: [u64; 2]| {
        let mut rng = Rng::new(seed, stream);
        [rng.next_u64(), rng.next_f64().to_bits(), rng.next_u64()]
    });
    Ok(())
}
