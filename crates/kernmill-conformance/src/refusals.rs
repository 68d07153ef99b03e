//! What rustc accepts but a kernel cannot honour. Each is an error on its line before anything runs.

use std::ops::Deref;

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map, marked, runs};

cases!(
    recursion_is_refused_through_other_functions,
    unmarked_enums_with_fields_are_refused,
    drop_and_deref_are_refused,
    an_unmarked_iterator_is_refused,
    reversing_part_of_a_map_is_refused,
    an_iterator_cannot_outlive_its_iteration,
    a_closure_cannot_outlive_the_value_that_it_took,
    unmarked_comparisons_are_refused,
    a_capitalised_function_is_refused,
    constants_that_cannot_be_read_are_refused,
    run_time_choices_of_memory_are_refused,
    nesting_beyond_wgsls_limit_is_refused,
);

#[device]
fn is_even(n: u32) -> bool {
    n == 0 || is_odd(n - 1)
}

#[device]
fn is_odd(n: u32) -> bool {
    n != 0 && is_even(n - 1) // here: cycle
}

async fn recursion_is_refused_through_other_functions(device: Device) -> Result<()> {
    let line = marked(file!(), include_str!("refusals.rs"), "cycle");
    fails(map(&device, &[3], device_fn!(is_even)).await, ErrorKind::Compile, &["calls itself", &line]);
    Ok(())
}

#[derive(Clone, Copy)]
enum Token {
    Number(u32),
    End,
}

const SEVEN: Token = Token::Number(7);

#[device]
fn value_of(token: Token) -> u32 {
    if let Token::Number(n) = token { n } else { 0 }
}

async fn unmarked_enums_with_fields_are_refused(device: Device) -> Result<()> {
    use Token::Number;
    refused!(device, "an enum with fields", |x| value_of(Number(x)));
    let constants = device_fn!(|x: u32| value_of(if x > 0 { SEVEN } else { Token::End }));
    fails(map(&device, &[1], constants).await, ErrorKind::Compile, &["put `#[device]` on its type"]);
    Ok(())
}

struct Guard(u32);

impl Drop for Guard {
    fn drop(&mut self) {}
}

struct Wrapper([u32; 2]);

impl Deref for Wrapper {
    type Target = [u32; 2];

    fn deref(&self) -> &[u32; 2] {
        &self.0
    }
}

#[derive(Clone, Copy)]
enum Axis {
    Y = 1,
}

impl Deref for Axis {
    type Target = u8;

    fn deref(&self) -> &u8 {
        &9
    }
}

struct Ring([u32; 2]);

async fn drop_and_deref_are_refused(device: Device) -> Result<()> {
    refused!(device, "it has a `Drop`", |x| Guard(x).0);
    refused!(device, "it has a `Deref`", |x| (*Wrapper([x, 2]))[0]);
    refused!(device, "it has a `Deref`", |x| x + *Axis::Y as u32);
    Ok(())
}

struct Countdown(u32);

impl Iterator for Countdown {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        self.0 = self.0.checked_sub(1)?;
        Some(self.0)
    }
}

async fn an_unmarked_iterator_is_refused(device: Device) -> Result<()> {
    refused!(device, "`#[device] impl Iterator`", |x| Countdown(x).sum());
    refused!(device, "`#[device] impl Iterator`", |x| Countdown(x).next().unwrap_or(0));
    refused!(device, "`#[device] impl Iterator`", |x| (0..2).zip(Countdown(x)).count() as u32);
    Ok(())
}

async fn reversing_part_of_a_map_is_refused(device: Device) -> Result<()> {
    refused!(device, "put the `map` last", |x| (0..4).map(|k| k + x).take(2).rev().sum());
    refused!(device, "put the `map` last", |x| (0..4).map(|k| k + x).skip(2).rev().sum());
    refused!(device, "put the `map` last", |x| (0..4).map(|k| k + x).zip(0..2).rev().count() as u32);
    refused!(device, "put the `map` last", |x| (0..2).zip((0..4).map(|k| k + x)).rev().count() as u32);
    refused!(device, "put the `map` last", |x| (0..4).map(|k| k + x).take(2).map(|k| 2 * k).rev().sum());
    agree!(device, [1], |x: u32| (0..4).take(3).zip(1..9).map(|(a, b)| a * b + x).rev().take(2).sum::<u32>());
    Ok(())
}

async fn an_iterator_cannot_outlive_its_iteration(device: Device) -> Result<()> {
    let delayed = device_fn!(|n: u32| {
        let (mut previous, mut total) = (None, 0);
        for k in 0..n {
            total += previous.replace([k, n].into_iter()).map_or(0, |items| items.sum::<u32>());
        }
        total
    });
    fails(map(&device, &[3], delayed).await, ErrorKind::Compile, &["made in a loop", "refusals.rs:"]);
    Ok(())
}

#[derive(Clone, Copy)]
enum Plain {
    A,
    B,
}

#[derive(Clone, Copy, Element)]
#[repr(u8)]
enum Stored {
    A,
    B,
}

macro_rules! always_equal {
    ($($left:ty, $right:ty);*) => {$(
        impl PartialEq<$right> for $left {
            fn eq(&self, _: &$right) -> bool {
                true
            }
        }
    )*};
}

always_equal!(Ring, Ring; Plain, Plain; Stored, Stored; Axis, u32);

struct Ticket([u32; 2]);

struct Reader<'a> {
    rest: &'a [u32],
}

#[device]
fn punch(ticket: Ticket) -> u32 {
    ticket.0[0]
}

#[device]
fn replace_consumed(a: u32) -> u32 {
    let mut ticket = Ticket([a, 1]);
    let finish = || punch(ticket); // here: consumed
    ticket = Ticket([5, 6]);
    finish() + punch(ticket)
}

#[device]
fn replace_changed_field(a: u32) -> u32 {
    let mut pair = (Ticket([a, 1]), 2);
    let finish = || std::mem::replace(&mut pair.0.0[0], 3) + punch(pair.0); // here: changed
    pair.0 = Ticket([5, 6]);
    finish() + punch(pair.0) + pair.1
}

#[device]
fn advance_in_a_later_iteration(a: u32) -> u32 {
    let values = [a, 2, 3];
    let (mut reader, mut sum) = (Reader { rest: &values }, 0);
    let first = || reader.rest[0]; // here: field
    for _ in 0..a {
        sum += first();
        reader.rest = &reader.rest[1..];
    }
    sum
}

#[device]
fn choose_between_old_and_new(a: u32) -> u32 {
    let mut pair = (Ticket([a, 1]), 2);
    let first = |new: &[u32; 2]| (if a > 1 { &pair.0.0 } else { new })[0] + punch(pair.0); // here: either
    pair.0 = Ticket([5, 6]);
    first(&pair.0.0) + pair.1
}

#[device]
fn call_in_the_next_iteration(a: u32) -> u32 {
    let (mut pending, mut sum) = (None, 0);
    let mut ticket;
    for k in 0..a {
        ticket = Ticket([k, 1]);
        let finish = || punch(ticket); // here: pending
        if let Some(earlier) = pending.replace(finish) {
            sum += earlier();
        }
    }
    sum
}

async fn a_closure_cannot_outlive_the_value_that_it_took(device: Device) -> Result<()> {
    for (function, mark) in [
        (device_fn!(replace_consumed), "consumed"),
        (device_fn!(replace_changed_field), "changed"),
        (device_fn!(advance_in_a_later_iteration), "field"),
        (device_fn!(choose_between_old_and_new), "either"),
        (device_fn!(call_in_the_next_iteration), "pending"),
    ] {
        let line = marked(file!(), include_str!("refusals.rs"), mark);
        fails(map(&device, &[2], function).await, ErrorKind::Compile, &["write `move`", &line]);
    }
    Ok(())
}

async fn unmarked_comparisons_are_refused(device: Device) -> Result<()> {
    refused!(device, "compare this `Ring`", |x| (Ring([x, 0]) == Ring([0, 0])) as u32);
    refused!(device, "compare this `Ring`", |x| (Some(Ring([x, 0])) == Some(Ring([0, 0]))) as u32);
    refused!(device, "cannot tell the constants of `Plain` apart", |x| x + (Plain::A == Plain::B) as u32);
    refused!(device, "compare this `Axis`", |x: u32| (Axis::Y == x) as u32);
    let same = device_fn!(|[a, b]: [Stored; 2]| a == b);
    fails(
        map(&device, &[[Stored::A, Stored::B]], same).await,
        ErrorKind::Compile,
        &["compare this `Stored`"],
    );
    Ok(())
}

#[allow(non_snake_case)]
fn Doubled(x: u32) -> Ring {
    Ring([2 * x; 2])
}

async fn a_capitalised_function_is_refused(device: Device) -> Result<()> {
    refused!(device, "`Doubled` cannot be called", |x| Doubled(x).0[0]);
    Ok(())
}

const POINTER: fn(u32) -> u32 = |x| x;

async fn constants_that_cannot_be_read_are_refused(device: Device) -> Result<()> {
    refused!(device, "cannot see into", |x| (0..x).map(POINTER).sum());
    refused!(device, "write `|x| Some(x)`", |x| (0..x).map(Some).count() as u32);
    Ok(())
}

async fn run_time_choices_of_memory_are_refused(device: Device) -> Result<()> {
    refused!(device, "which buffer", |x: u32| (x > 0).then_some(&mut [x]).unwrap_or(&mut [1])[0]);
    refused!(device, "keep more in a buffer", |x| [x; 100_000][x as usize]);
    Ok(())
}

/// Calls `rest` within eleven branches.
#[device]
#[rustfmt::skip]
fn deeper(x: &mut [u32], rest: impl Fn(&mut [u32])) {
    x[0] += 1;
    if x[1] == 1 { x[1] = 0 } else if x[1] == 2 { x[2] = 0 } else if x[1] == 3 { x[3] = 0 } else if x[1] == 4 { x[1] = 1 }
    else if x[1] == 5 { x[2] = 1 } else if x[1] == 6 { x[3] = 1 } else if x[1] == 7 { x[1] = 2 } else if x[1] == 8 { x[2] = 2 }
    else if x[1] == 9 { x[3] = 2 } else if x[1] == 10 { x[1] = 3 } else if x[1] == 11 { x[2] = 3 } else { rest(x) }
}

#[device]
fn deep(x: &mut [u32]) {
    deeper(x, |x| deeper(x, |x| deeper(x, |x| deeper(x, |x| x[2] = 7))));
}

#[device]
fn very_deep(x: &mut [u32]) {
    deeper(x, |x| deeper(x, |x| deeper(x, deep)));
}

#[kernel]
#[rustfmt::skip]
fn nested(x: &mut [u32], #[constant] goes_on: bool) {
    deeper(x, |x| deeper(x, |x| deeper(x, |x| deeper(x, |x| deeper(x, |x| if goes_on { very_deep(x) })))));
}

async fn nesting_beyond_wgsls_limit_is_refused(device: Device) -> Result<()> {
    let mut x = device.zeros(4)?;
    nested(&mut x, false).launch(1)?;
    assert_eq!(x.read_async().await?, [5, 0, 0, 0]);
    match nested(&mut x, true).launch(1) {
        Err(refusal) if cfg!(target_family = "wasm") => {
            assert!(refusal.to_string().contains("levels of nesting"), "{refusal}")
        }
        refused if runs("wgpu")(&device) => {
            fails(refused, ErrorKind::Limit, &["levels of nesting", "refusals.rs"])
        }
        launched => assert_eq!(launched.and(x.read_async().await)?, [17, 0, 7, 0]),
    }
    Ok(())
}
