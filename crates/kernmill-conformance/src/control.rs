//! Control flow, locals, calls and generics.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map, pairs, sentinel};

cases!(
    and_and_or_skip_their_right_side,
    a_helper_returns_early,
    a_parameter_is_a_copy,
    assignment_swaps_and_branches_give_values,
    a_literal_variable_still_changes,
    an_array_in_a_loop_starts_afresh,
    break_and_continue_hold_when_unrolled,
    loops_nest_and_leave_by_label,
    ranges_run_as_on_the_host,
    one_thread_sums_a_hundred_thousand_ones,
    arrays_are_indexed_at_run_time,
    generics_are_compiled_for_each_type_and_size,
    function_arguments_capture_values,
    recursion_is_refused,
);

#[kernel]
fn repeats(a: &[u32], out: &mut [u32]) {
    let i = thread::index();
    out[i] = (i > 0 && a[i - 1] == a[i]) as u32;
}

#[device]
fn bump(count: &mut u32) -> bool {
    *count += 1;
    true
}

async fn and_and_or_skip_their_right_side(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 3)?;
    repeats(&device.upload(&[4, 4, 9])?, &mut out).launch_each()?;
    assert_eq!(out.read_async().await?, [0, 1, 0]);
    let effects = device_fn!(|x: u32| {
        let (mut ands, mut ors) = (0, 0);
        let both = x > 0 && bump(&mut ands);
        let either = x > 0 || bump(&mut ors);
        [ands, ors, both as u32, either as u32]
    });
    assert_eq!(map(&device, &[0, 1], effects).await?, [[0, 1, 0, 1], [1, 0, 1, 1]]);
    Ok(())
}

#[device]
fn seven_if_negative(x: i32) -> i32 {
    if x < 0 {
        return 7;
    }
    x
}

async fn a_helper_returns_early(device: Device) -> Result<()> {
    assert_eq!(map(&device, &[-3, 2], device_fn!(|x| seven_if_negative(x) + 1)).await?, [8, 3]);
    Ok(())
}

#[device]
fn triple(mut v: u32) -> u32 {
    v *= 3;
    v
}

async fn a_parameter_is_a_copy(device: Device) -> Result<()> {
    assert_eq!(map(&device, &[5], device_fn!(|v| [triple(v), v])).await?, [[15, 5]]);
    Ok(())
}

async fn assignment_swaps_and_branches_give_values(device: Device) -> Result<()> {
    let swap = device_fn!(|[mut a, mut b]: [u32; 2]| {
        (a, b) = (b, a);
        [a, b]
    });
    assert_eq!(map(&device, &[[1, 2]], swap).await?, [[2, 1]]);
    let chosen: Vec<f32> =
        map(&device, &[true, false], device_fn!(|c: bool| if c { 1.0 } else { 2.0 })).await?;
    assert_eq!(chosen, [1.0, 2.0]);
    Ok(())
}

async fn a_literal_variable_still_changes(device: Device) -> Result<()> {
    let halvings = device_fn!(|mut count: u32| {
        let mut s = 4 * 4;
        while s != 0 {
            s /= 2;
            count += 1;
        }
        count
    });
    assert_eq!(map(&device, &[0], halvings).await?, [5]);
    Ok(())
}

async fn an_array_in_a_loop_starts_afresh(device: Device) -> Result<()> {
    let total = device_fn!(|[turns, k]: [u32; 2]| {
        let mut t = 0;
        for _ in 0..turns {
            let mut h = [0u32; 2];
            h[k as usize] += 1;
            t += h[1];
        }
        t
    });
    assert_eq!(map(&device, &[[3, 1], [3, 0]], total).await?, [3, 0]);
    Ok(())
}

#[device]
fn before_zero(values: [u32; 4]) -> u32 {
    let mut count = 0;
    #[unroll]
    for value in values {
        if value == 0 {
            break;
        }
        count += 1;
    }
    count
}

async fn break_and_continue_hold_when_unrolled(device: Device) -> Result<()> {
    assert_eq!(map(&device, &[[3, 1, 0, 5]], device_fn!(before_zero)).await?, [2]);
    let skipping = device_fn!(|every: u32| {
        let mut sum = 0;
        for k in 0..10 {
            if k % every == 0 {
                continue;
            }
            sum += k;
        }
        sum
    });
    assert_eq!(map(&device, &[3], skipping).await?, [27]);
    Ok(())
}

#[device]
fn search([limit, target]: [u32; 2]) -> [u32; 3] {
    let mut steps = 0;
    let found = 'outer: loop {
        'rows: for row in 0..limit {
            let mut column = 0;
            while column < limit {
                (steps, column) = (steps + 1, column + 1);
                if row * column == target {
                    break 'outer row;
                } else if column > row {
                    continue 'rows;
                } else if steps > 40 {
                    return [steps, 0, 0];
                }
            }
        }
        if steps >= target || limit == 0 {
            break 99;
        }
    };
    let sign = 'sign: {
        if found.is_multiple_of(2) {
            break 'sign 2;
        }
        1
    };
    [steps, found, sign]
}

async fn loops_nest_and_leave_by_label(device: Device) -> Result<()> {
    agree!(device, pairs(&[0, 1, 2, 3, 5, 7, 12, 17, 30]), search);
    Ok(())
}

#[device]
fn walk_ranges([a, b]: [i32; 2]) -> [i32; 5] {
    let mut sums = [0i32; 5];
    for k in a..b {
        sums[0] = sums[0].wrapping_mul(3) ^ k;
    }
    for k in a..=b {
        sums[1] = sums[1].wrapping_mul(3) ^ k;
    }
    for k in (a..b).rev() {
        sums[2] = sums[2].wrapping_mul(3) ^ k;
    }
    for k in (a..b).step_by(3).rev() {
        sums[3] = sums[3].wrapping_mul(3) ^ k;
    }
    for k in a as u8..=255 {
        sums[4] += k as i32;
    }
    sums
}

async fn ranges_run_as_on_the_host(device: Device) -> Result<()> {
    agree!(device, pairs(&[-7, -1, 0, 1, 2, 9, 40]), walk_ranges);
    agree!(device, [[i32::MAX - 2, i32::MAX], [i32::MIN, i32::MIN + 4]], walk_ranges);
    Ok(())
}

#[kernel]
fn sum_alone(x: &[f32], out: &mut [f32]) {
    let mut i = 0;
    while i < x.len() {
        out[0] += x[i];
        i += 1;
    }
}

async fn one_thread_sums_a_hundred_thousand_ones(device: Device) -> Result<()> {
    let mut out = device.zeros(1)?;
    sum_alone(&device.upload(&vec![1.0; 100_000])?, &mut out).launch(1)?;
    assert_eq!(out.read_async().await?, [100_000.0]);
    Ok(())
}

#[device]
fn insertion_sort<T: Number, const N: usize>(mut values: [T; N]) -> [T; N] {
    for end in 1..N {
        let mut k = end;
        while k > 0 && values[k] < values[k - 1] {
            (values[k - 1], values[k]) = (values[k], values[k - 1]);
            k -= 1;
        }
    }
    values
}

async fn arrays_are_indexed_at_run_time(device: Device) -> Result<()> {
    let rows: Vec<[i16; 7]> =
        (0..300).map(|row| std::array::from_fn(|k| (row * 37 + k as i16 * k as i16 * 11) % 23 - 9)).collect();
    let sorted = rows.iter().copied().map(|mut row| {
        row.sort_unstable();
        row
    });
    assert_eq!(map(&device, &rows, device_fn!(insertion_sort)).await?, sorted.collect::<Vec<_>>());
    agree!(device, pairs(&[0u32, 1, 2, 199]), |[a, b]: [u32; 2]| {
        const PRIMES: [[u8; 3]; 2] = [[2, 3, 5], [7, 11, 13]];
        let mut wide = [[7u32; 200]; 2];
        wide[a as usize % 2][b as usize] = PRIMES[b as usize % 2][a as usize % 3] as u32;
        [wide[0][a as usize], wide[1][b as usize], wide[1][5]]
    });
    Ok(())
}

#[kernel]
fn polynomial<T: Float, const N: usize>(coefficients: [T; N], x: &mut [T]) {
    let (i, mut sum) = (thread::index(), T::ZERO);
    for k in (0..N).rev() {
        sum = sum * x[i] + coefficients[k];
    }
    x[i] = sum.abs().max(T::ONE);
}

async fn generics_are_compiled_for_each_type_and_size(device: Device) -> Result<()> {
    let mut x = device.upload(&[0.0f32, 2.0, -3.0])?;
    polynomial([0.5, 0.0, 2.0], &mut x).launch_each()?;
    polynomial::<f32, 2>([-1.0, 1.0], &mut x).launch_each()?;
    assert_eq!(x.read_async().await?, [1.0, 7.5, 17.5]);
    let mut halves = device.upload(&[f16::from_f32(3.0)])?;
    polynomial([f16::ONE; 3], &mut halves).launch_each()?;
    assert_eq!(halves.read_async().await?, [f16::from_f32(13.0)]);
    Ok(())
}

async fn function_arguments_capture_values(device: Device) -> Result<()> {
    for (scale, offsets) in [(2, [10, 20]), (5, [30, 40])] {
        let affine = device_fn!(|x: u32| x * scale + offsets[x as usize % 2]);
        assert_eq!(map(&device, &[1, 2], affine).await?, [scale + offsets[1], 2 * scale + offsets[0]]);
    }
    assert_eq!(map(&device, &[9.0, 16.0], device_fn!(f32::sqrt)).await?, [3.0, 4.0]);
    assert_eq!(map(&device, &[-9.0, 16.0], device_fn!(f32::abs)).await?, [9.0, 16.0]);
    Ok(())
}

#[device]
fn factorial(n: u32) -> u32 {
    if n == 0 { 1 } else { n * factorial(n - 1) }
}

async fn recursion_is_refused(device: Device) -> Result<()> {
    fails(
        map(&device, &[3], device_fn!(factorial)).await,
        ErrorKind::Compile,
        &["`factorial` calls itself", "control.rs:"],
    );
    Ok(())
}
