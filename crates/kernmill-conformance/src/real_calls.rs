//! Functions that are not inlined.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map, marked};

cases!(
    values_and_locals_are_passed,
    slices_and_closures_are_passed,
    a_fault_within_names_its_line,
    a_large_function_is_written_once,
    nested_calls_do_not_multiply,
    barriers_go_with_calls,
    generated_code_has_rusts_names,
);

const INPUTS: [u32; 8] = [0, 1, 2, 3, 6, 77, 1000, u32::MAX];

struct Walk {
    seed: u64,
    trail: [u8; 3],
    last: Option<i16>,
}

#[device]
#[inline(never)]
fn advance(walk: &mut Walk, by: &u32, backwards: bool) -> (bool, usize, f32) {
    walk.seed = walk.seed.wrapping_mul(6364136223846793005).wrapping_add(*by as u64);
    walk.trail[*by as usize % 3] ^= (walk.seed >> 50) as u8;
    if backwards {
        return (walk.last.is_some(), 1 << 20, -1.0);
    }
    walk.last = Some((walk.seed >> 33) as i16);
    (false, (walk.seed >> 60) as usize, *by as f32)
}

async fn values_and_locals_are_passed(device: Device) -> Result<()> {
    agree!(device, INPUTS, |x: u32| {
        let mut walks = [0, 1].map(|seed| Walk { seed, trail: [1, 2, 3], last: None });
        let mut own = Walk { seed: 5, trail: [0; 3], last: None };
        let mut total = 0u32;
        for step in 0..x % 5 {
            let (seen, size, _) = advance(&mut own, &(x ^ step), step % 2 == 1);
            total +=
                seen as u32 + size as u32 + advance(&mut walks[step as usize % 2], &step, false).2 as u32;
        }
        [total, own.last.unwrap_or(9) as u32, own.trail[1] as u32, (walks[1].seed >> 32) as u32]
    });
    Ok(())
}

const TABLE: [u32; 40] = {
    let mut table = [2; 40];
    let mut k = 1;
    while k < 40 {
        table[k] = 2 * k as u32 + 1;
        k += 1;
    }
    table
};

#[device]
#[inline(never)]
fn fold_into(out: &mut [u32], from: &[u32], change: impl Fn(u32) -> u32) -> usize {
    for (k, x) in from.iter().enumerate() {
        out[k % out.len()] += change(*x);
    }
    from.len()
}

#[kernel]
fn folds(x: &[u32], out: &mut [[u32; 3]], factor: u32) {
    let i = thread::index();
    let mut local = [1; 50];
    let count = fold_into(&mut local, &x[i..], |x| x * factor) + fold_into(&mut local[2..], &TABLE, |x| x);
    fold_into(&mut out[i], &local[..count], |x| x + 1);
    fold_into(&mut out[i][1..], x, |x| x * factor);
}

async fn slices_and_closures_are_passed(device: Device) -> Result<()> {
    let x = [3, 1, 4, 1, 5];
    let mut out = device.zeros(4)?;
    folds(&device.upload(&x)?, &mut out, 10).launch_each()?;
    let expected = (0..4).map(|i| {
        let (mut local, mut row) = ([1; 50], [0; 3]);
        let count = fold_into(&mut local, &x[i..], |x| x * 10) + fold_into(&mut local[2..], &TABLE, |x| x);
        fold_into(&mut row, &local[..count], |x| x + 1);
        fold_into(&mut row[1..], &x, |x| x * 10);
        row
    });
    assert_eq!(out.read_async().await?, Vec::from_iter(expected));
    Ok(())
}

#[device]
#[inline(never)]
fn look_up(k: u32) -> u32 {
    TABLE[k as usize] // here: look up
}

#[device]
#[inline(never)]
fn look_up_twice(k: u32) -> u32 {
    look_up(look_up(k))
}

async fn a_fault_within_names_its_line(device: Device) -> Result<()> {
    agree!(device, [0, 5, 19], look_up_twice);
    let line = marked(file!(), include_str!("real_calls.rs"), "look up");
    let parts = ["the len is 40 but the index is 61", &line];
    fails(map(&device, &[1, 30], device_fn!(look_up_twice)).await, ErrorKind::Fault, &parts);
    // After the fault the function gives zero, and this would never end.
    let beyond = device_fn!(|k: u32| {
        while look_up(k) == 0 {}
        k
    });
    fails(map(&device, &[99], beyond).await, ErrorKind::Fault, &["the index is 99"]);
    Ok(())
}

macro_rules! mixer {
    ($(#[$attribute:meta])* $name:ident: $($shift:literal)*) => {
        #[device]
        $(#[$attribute])*
        fn $name(mut a: u32, mut b: u32) -> u32 {
            $(
                a = (a ^ b >> $shift).wrapping_mul(0x9e37_79b1);
                b = (b.wrapping_add(a) ^ a << $shift) | 1;
            )*
            a ^ b
        }
    };
}

mixer!(mix: 1 2 3 4 5 6 7 9 10 11 12 13 14 15 17 18 19 20 21 22 23 25 26 27 28 29 30 31);
mixer!(#[inline(always)] mix_inline: 1 2 3 4 5 6 7 9 10 11 12 13 14 15 17 18 19 20 21 22 23 25 26 27 28 29 30 31);

/// It has calls in a row, on both sides of branches, and in loops that are left in each way.
#[device]
fn mix_all_over(x: u32) -> u32 {
    let first = mix(mix(x, 1), mix(2, x));
    let mut total = if first & 1 == 0 { mix(first, 3) } else { mix(mix(first, 4), first) };
    'outer: for i in 0..x % 4 {
        let mut left = i + 1;
        while mix(total, left) & 7 != 0 {
            total = mix(total, i);
            left -= 1;
            match total % 5 {
                0 => continue 'outer,
                1 => break 'outer,
                2 => return mix(total, first),
                _ if left == 0 => break,
                _ => {}
            }
        }
        total ^= mix(i, left);
    }
    mix(total, first) ^ first
}

#[kernel]
fn mix_each(x: &mut [u32]) {
    let i = thread::index();
    x[i] = mix_all_over(x[i]);
}

#[kernel]
fn mix_each_inline(x: &mut [u32]) {
    let a = mix_inline(mix_inline(mix_inline(x[0], 1), 2), mix_inline(mix_inline(x[1], 3), 4));
    x[0] = mix_inline(mix_inline(mix_inline(a, 5), 6), mix_inline(mix_inline(a, 7), 8));
}

async fn a_large_function_is_written_once(device: Device) -> Result<()> {
    let inputs = Vec::from_iter(0..200);
    let mut x = device.upload(&inputs)?;
    let wgsl = mix_each(&mut x).source(Target::Wgsl)?;
    assert_eq!(wgsl.matches("mix_fn0(").count(), 2, "one definition and one call:\n{wgsl}");
    assert_eq!(mix_each(&mut x).source(Target::Ptx)?.matches(".func ").count(), 1);
    assert!(!mix_each_inline(&mut x).source(Target::Ptx)?.contains(".func "));
    mix_each(&mut x).launch_each()?;
    assert_eq!(x.read_async().await?, Vec::from_iter(inputs.into_iter().map(mix_all_over)));
    Ok(())
}

macro_rules! levels {
    ($inner:ident) => {};
    ($inner:ident $outer:ident $($rest:ident)*) => {
        #[device]
        fn $outer(a: u32, b: u32) -> u32 {
            if a % 2 == 0 { $inner(a / 2, b) } else if b % 2 == 0 { $inner(b / 2, a) } else { $inner(a / 3, !b) }
        }
        levels!($outer $($rest)*);
    };
}

levels!(mix level1 level2 level3 level4 level5 level6 level7 level8 level9 level10);

/// Inlined, it would have 3^10 copies of `mix`.
async fn nested_calls_do_not_multiply(device: Device) -> Result<()> {
    agree!(device, INPUTS, |x: u32| level10(x, x / 7));
    Ok(())
}

#[device]
#[inline(never)]
fn from_next_thread(tile: &mut [u32; 8], value: u32) -> u32 {
    let t = workgroup::thread_index();
    tile[t] = value;
    workgroup::barrier();
    let next = tile[(t + 1) % 8];
    workgroup::barrier();
    next
}

#[device]
#[inline(never)]
fn own_cell(tile: &[u32; 8]) -> u32 {
    tile[workgroup::thread_index()] + thread::index() as u32
}

#[kernel(workgroup = 8)]
fn pass_round(x: &mut [u32]) {
    let tile = workgroup::shared::<[u32; 8]>();
    let i = thread::index();
    let next = from_next_thread(tile, x[i]);
    x[i] = 100 * next + own_cell(tile);
}

#[kernel(workgroup = 8)]
fn pass_often(x: &mut [u32], k: u32) {
    let tile = workgroup::shared::<[u32; 8]>();
    for _ in 0..look_up(k) {
        x[thread::index()] = from_next_thread(tile, x[thread::index()]);
    }
}

async fn barriers_go_with_calls(device: Device) -> Result<()> {
    let mut x = device.upload(&[1, 2, 3, 4, 5, 6, 7, 8])?;
    pass_round(&mut x).launch(Grid::workgroups(1))?;
    assert_eq!(x.read_async().await?, [201, 303, 405, 507, 609, 711, 813, 115]);
    pass_often(&mut x, 1).launch(Grid::workgroups(1))?;
    assert_eq!(x.read_async().await?, [507, 609, 711, 813, 115, 201, 303, 405]);
    Ok(())
}

#[kernel]
fn named(x: &mut [u32]) {
    let größe = x[0] / 3;
    let mut r#loop = 0;
    for step in 0..größe {
        r#loop += look_up(step);
    }
    x[1] = r#loop;
}

async fn generated_code_has_rusts_names(device: Device) -> Result<()> {
    let mut x = device.upload(&[9, 0])?;
    for target in [Target::Wgsl, Target::Ptx] {
        let source = named(&mut x).source(target)?;
        assert!(
            ["gr__e_", "loop_x", "step_", "look_up_fn"].iter().all(|name| source.contains(name)),
            "{source}"
        );
    }
    named(&mut x).launch(1)?;
    assert_eq!(x.read_async().await?, [9, 10]);
    Ok(())
}
