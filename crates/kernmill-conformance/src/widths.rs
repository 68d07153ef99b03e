//! `usize` and `isize` have the host's values, in whichever width the compiler computes them.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map, pairs, sentinel, unchecked};

cases!(
    a_spatial_hash_is_the_hosts,
    limits_and_bit_counts_are_the_hosts,
    a_float_keeps_its_low_bits_as_a_wide_integer,
    arithmetic_on_small_and_large_indices_is_the_hosts,
    casts_to_and_from_floats_are_the_hosts,
    a_negative_offset_wraps_to_a_huge_index,
    variables_and_arrays_grow_past_32_bits,
    one_kernel_serves_launches_that_fit_and_launches_that_do_not,
    an_index_past_32_bits_is_out_of_bounds if |_| usize::BITS == 64,
    a_range_may_cross_32_bits if unchecked,
    nth_jumps_over_any_number_of_items,
);

const EDGES: [u64; 14] = [
    0,
    1,
    2,
    31,
    32,
    33,
    1021,
    (1 << 31) - 1,
    1 << 31,
    (1 << 32) - 1,
    1 << 32,
    0x1234_5678_9ABC,
    1 << 63,
    !0,
];

async fn a_spatial_hash_is_the_hosts(device: Device) -> Result<()> {
    agree!(device, pairs(&[0u32, 1, 58, 59, 100, 4000, u32::MAX]), |[i, j]: [u32; 2]| {
        (((i as usize).wrapping_mul(73856093) ^ (j as usize).wrapping_mul(19349663)) % 1021) as u32
    });
    Ok(())
}

async fn limits_and_bit_counts_are_the_hosts(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 77, u32::MAX], |x: u32| {
        let i = x as usize;
        let counts =
            [usize::BITS - i.leading_zeros(), i.trailing_zeros(), i.count_zeros(), (!i).count_ones()];
        let limits = [
            usize::MAX - i,
            i.saturating_mul(i),
            i.rotate_right(7),
            (isize::MIN + 1) as usize,
            i.swap_bytes(),
        ];
        let checks =
            [i.checked_add(1).is_some(), i.checked_mul(i).is_some(), i.wrapping_sub(1) == usize::MAX];
        counts.iter().sum::<u32>() as u64
            ^ limits.iter().fold(0, |all: u64, &limit| all.rotate_left(9) ^ limit as u64)
            ^ checks.iter().fold(0, |all, &check| 2 * all + check as u64)
    });
    Ok(())
}

#[device]
fn operations(a: usize, b: usize) -> [u64; 12] {
    let (x, y) = (a as isize, b as isize);
    let unsigned = [
        a.wrapping_sub(b).wrapping_mul(b),
        a.checked_div(b).unwrap_or(7),
        a.checked_rem(b).unwrap_or(7),
        a.wrapping_shl(b as u32),
        a.wrapping_shr(b as u32),
        a.wrapping_sub(b).min(a.wrapping_add(b)),
        (a.wrapping_sub(b) < b) as usize,
    ];
    let signed = [
        x.checked_div(y).unwrap_or(7),
        x.checked_rem(y).unwrap_or(7),
        x.wrapping_shr(b as u32),
        x.wrapping_sub(y).max(y),
        x.saturating_mul(y),
    ];
    std::array::from_fn(|k| if k < 7 { unsigned[k % 7] as u64 } else { signed[(k + 3) % 5] as u64 })
}

/// From each type, the ranges allow a different share of the work in 32 bits.
async fn arithmetic_on_small_and_large_indices_is_the_hosts(device: Device) -> Result<()> {
    agree!(device, pairs(&EDGES), |[a, b]: [u64; 2]| operations(a as usize, b as usize));
    agree!(device, pairs(&EDGES), |[a, b]: [u64; 2]| operations(a as u32 as usize, b as u32 as usize));
    agree!(device, pairs(&EDGES), |[a, b]: [u64; 2]| operations(a as i32 as usize, b as i32 as usize));
    agree!(device, pairs(&EDGES), |[a, b]: [u64; 2]| operations(a as u8 as usize, b as i8 as usize));
    Ok(())
}

async fn casts_to_and_from_floats_are_the_hosts(device: Device) -> Result<()> {
    let just_past_ties = [(1 << 40) + (1 << 16) + 1, (1 << 40) + (1 << 16), (3 << 60) + (1 << 37) + 1];
    agree!(device, [&EDGES[..], &just_past_ties].concat(), |x: u64| {
        [x as usize as f32, x as isize as f32, (x as u32 as usize).wrapping_sub(2) as f32]
    });
    let floats = [0.0, -0.9, 2.5, -2.5, 4.3e9, -4.3e9, 1.7e19, 1.9e19, -9.3e18, f32::INFINITY, f32::NAN];
    agree!(device, floats, |x: f32| [x as usize as u64, x as isize as u64]);
    Ok(())
}

async fn a_negative_offset_wraps_to_a_huge_index(device: Device) -> Result<()> {
    agree!(device, [0u8, 1, 4, 5, 255], |x: u8| {
        let row = [10u64, 20, 30, 40, 50];
        [-1, 0, 1].map(|offset: isize| {
            let at = (x as isize + offset) as usize;
            row.get(at).copied().unwrap_or(at as u64 / 3)
        })
    });
    Ok(())
}

async fn variables_and_arrays_grow_past_32_bits(device: Device) -> Result<()> {
    const STEPS: [usize; 3] = [3, 1000, usize::MAX / 5];
    agree!(device, [0u32, 1, 2, 9, 40], |turns: u32| {
        let (mut power, mut small, mut found) = (1usize, [0usize; 4], usize::MAX);
        let mut large = small;
        for turn in 0..turns as usize {
            power = power.wrapping_mul(3);
            small[turn % 4] = turn % 11;
            large[turn % 4] = power.wrapping_add(STEPS[turn % 3]);
            found = if turn == 5 { turn } else { found };
        }
        let k = turns as usize % 4;
        [power / 7, small[k] / 2, large[k] / 2, found / 2].map(|value| value as u64)
    });
    Ok(())
}

#[kernel]
fn scaled_index(scale: usize, offset: isize, out: &mut [u64]) {
    let i = thread::index();
    out[i] = (i.wrapping_mul(scale).wrapping_add_signed(offset) / 3) as u64;
}

async fn one_kernel_serves_launches_that_fit_and_launches_that_do_not(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 100)?;
    for (scale, offset) in [(5, 0), (1 << 30, 0), (5, -1), (usize::MAX, isize::MAX), (7, 1)] {
        scaled_index(scale, offset, &mut out).launch_each()?;
        let expected = (0..100usize).map(|i| (i.wrapping_mul(scale).wrapping_add_signed(offset) / 3) as u64);
        assert_eq!(out.read_async().await?, Vec::from_iter(expected), "{scale}, {offset}");
    }
    Ok(())
}

async fn an_index_past_32_bits_is_out_of_bounds(device: Device) -> Result<()> {
    let element = device_fn!(|x: u32| [1u32, 2, 3][x as usize * 0x10000 + 1]);
    fails(map(&device, &[0x10000], element).await, ErrorKind::Fault, &["the index is 4294967297"]);
    Ok(())
}

async fn a_range_may_cross_32_bits(device: Device) -> Result<()> {
    agree!(device, [5u32, u32::MAX - 2], |x: u32| {
        let start = x as usize;
        (start..start.saturating_add(6)).fold(0, |sum, i| sum + (i / 2) as u64)
    });
    Ok(())
}

async fn nth_jumps_over_any_number_of_items(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 3, 200], |x: u32| {
        let (far, near, items) = (usize::MAX / 256 * x as usize, x as usize, [5u64, 6, 7, 8]);
        let (mut huge, mut bytes, mut own) = (0..far, -100..100i8, items.iter().rev());
        let first =
            [huge.nth(far / 2).map(|i| i as u64), bytes.nth(near).map(|i| i as u64), own.nth(near).copied()];
        let second = [huge.next().map(|i| i as u64), bytes.next().map(|i| i as u64), own.next().copied()];
        [first, second].map(|found| found.map(|item| item.unwrap_or(1)))
    });
    Ok(())
}

#[device]
fn low_bits_of_floats(word: u32) -> [u32; 4] {
    let large = (word as u16 as f32 * 131072.0).floor();
    [
        0xFFFF >> (large as usize % 16),
        large as u64 as u32,
        -large as i64 as u32,
        (word as f32 * 3.0) as u64 as u16 as u32,
    ]
}

async fn a_float_keeps_its_low_bits_as_a_wide_integer(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 32767, 32768, 65534, u32::MAX - 1], low_bits_of_floats);
    Ok(())
}
