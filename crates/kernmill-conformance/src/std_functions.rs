//! Conversions, searching and sorting, `Wrapping`, constants of every kind, and `#[unroll]`.

use std::num::Wrapping;

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{agree, cases, pairs};

cases!(
    conversions_fail_where_the_value_does_not_fit,
    slices_are_searched_sorted_and_rotated,
    scan_keeps_its_state,
    wrapping_wraps,
    byte_strings_are_tables,
    plain_structs_can_be_constants,
    const_fns_run_on_both_sides,
    a_loop_means_the_same_however_it_is_unrolled,
);

const SMALL: [u32; 6] = [0, 1, 2, 3, 7, 12];

struct Even(u32);

#[device]
impl TryFrom<u32> for Even {
    type Error = u32;

    fn try_from(x: u32) -> Result<Self, u32> {
        if x & 1 == 0 { Ok(Even(x)) } else { Err(x - 1) }
    }
}

async fn conversions_fail_where_the_value_does_not_fit(device: Device) -> Result<()> {
    let edges = [i64::MIN, -129, -128, -1, 0, 127, 128, 255, 256, 1 << 31, 1 << 32, i64::MAX];
    agree!(device, edges, |x: i64| {
        let narrow: Option<i32> = x.try_into().ok();
        [
            u8::try_from(x).map_or(-7, i64::from),
            i8::try_from(x as u64).map_or(-7, i64::from),
            u32::try_from(x as i32).map_or(-7, i64::from),
            u64::try_from(x).map_or(-7, |wide| wide as i64),
            usize::try_from(x as i16).map_or(-7, |index| index as i64),
            narrow.map_or(-7, i64::from),
        ]
    });
    agree!(device, SMALL, |x: u32| {
        let pair: Option<[u32; 2]> = [x, 5, 6][..x as usize % 4].try_into().ok();
        [Even::try_from(x).map_or_else(|below| 100 + below, |even| even.0), pair.map_or(0, |[a, b]| a * b)]
    });
    Ok(())
}

async fn slices_are_searched_sorted_and_rotated(device: Device) -> Result<()> {
    agree!(device, SMALL, |x: u32| {
        let place = |found: Result<usize, usize>| found.unwrap_or_else(|gap| 100 + gap) as u32;
        let by_key = [(0, 1), (5, 3), (2, 8)].binary_search_by_key(&x, |pair| pair.1);
        [
            place([1, 3, 4, 7, 9].binary_search(&x)),
            place([2, 2, 2, 2, 7][..].binary_search(&x)),
            place(by_key),
        ]
    });
    agree!(device, SMALL, |x: u32| {
        let mut items = [9, x, 4, 13, 6, 1];
        items.sort_by_key(|item| item % 3);
        items.rotate_left(x as usize % 7);
        items[1..].rotate_right(2);
        items
    });
    Ok(())
}

async fn scan_keeps_its_state(device: Device) -> Result<()> {
    agree!(device, SMALL, |x: u32| {
        let totals = (1..=x).scan(0, |total, k| {
            *total += k;
            (*total < 40).then_some(*total)
        });
        totals.fold(0u32, |hash, total| hash.wrapping_mul(7).wrapping_add(total))
    });
    Ok(())
}

async fn wrapping_wraps(device: Device) -> Result<()> {
    agree!(device, pairs(&[1u32, 77, 1 << 31, u32::MAX].map(Wrapping)), |[a, b]: [Wrapping<u32>; 2]| {
        let mut mixed = a * b + Wrapping(9);
        mixed ^= mixed >> 35;
        mixed += 5;
        [mixed, a - b, -a / b, !a % b, [a, b].iter().sum(), a.max(b)]
    });
    Ok(())
}

const DIGITS: &[u8] = b"0123456789abcdef";

async fn byte_strings_are_tables(device: Device) -> Result<()> {
    agree!(device, SMALL, |x: u32| {
        let word = [b'a', DIGITS[x as usize]];
        [b"kernmill\n"[x as usize % 9], word[1], u8::from(&word == b"ac"), b"xyz".len() as u8]
    });
    Ok(())
}

struct Spring {
    stiffness: u32,
    ends: [Anchor; 2],
}

struct Anchor(u32, Option<u32>);

const SPRING: Spring = Spring { stiffness: 3, ends: [Anchor(10, None), Anchor(20, Some(5))] };

#[device]
fn pull(spring: &Spring, x: u32) -> u32 {
    let anchor = &spring.ends[x as usize % 2];
    spring.stiffness * x + anchor.0 + anchor.1.unwrap_or(0)
}

#[derive(Clone, Copy)]
struct Range {
    low: u32,
    high: u32,
}

const LIMITS: Range = Range { low: 2, high: 9 };

async fn plain_structs_can_be_constants(device: Device) -> Result<()> {
    agree!(device, SMALL, |x: u32| {
        let chosen = if x > 2 { LIMITS } else { Range { low: x, ..LIMITS } };
        [x.clamp(LIMITS.low, LIMITS.high), chosen.low + chosen.high, SPRING.stiffness]
    });
    agree!(device, SMALL, |x: u32| pull(&SPRING, x));
    Ok(())
}

#[device]
const fn triangle(n: u32) -> u32 {
    n * (n + 1) / 2
}

const TENTH: u32 = triangle(10);

async fn const_fns_run_on_both_sides(device: Device) -> Result<()> {
    agree!(device, SMALL, |x: u32| triangle(x) + TENTH + const { triangle(3) });
    Ok(())
}

#[device]
fn unrolled_three_ways(n: u32) -> [u32; 3] {
    let mut hashes = [0u32; 3];
    #[unroll(4)]
    for k in 0..n {
        if k == 9 {
            break;
        }
        hashes[0] = 3 * hashes[0] + k;
    }
    #[unroll(never)]
    for k in 0..5 {
        hashes[1] = 3 * hashes[1] + k * n;
    }
    #[unroll(1)]
    while hashes[2] < n {
        hashes[2] += 5;
    }
    hashes
}

async fn a_loop_means_the_same_however_it_is_unrolled(device: Device) -> Result<()> {
    agree!(device, SMALL, unrolled_three_ways);
    Ok(())
}
