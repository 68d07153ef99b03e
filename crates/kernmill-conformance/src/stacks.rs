//! Local arrays that are used as stacks, whose fills the compiler removes, and arrays that only look like stacks.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map};

cases!(
    a_stack_gives_back_what_was_pushed,
    a_stack_faults_when_it_is_full_or_empty,
    a_fill_shows_wherever_nothing_was_pushed,
    a_stack_that_is_filled_again_forgets_its_contents,
);

/// Each is a script, whose digits in base 4 are read from the low end.
fn scripts() -> Vec<u32> {
    (0..1024).chain((1..200u32).map(|k| k.wrapping_mul(0x9E37_79B9) >> 12)).collect()
}

/// Visits a binary tree in which the node `n` has the children `2n + 1` and `2n + 2`.
#[device]
fn visit<const ROOM: usize>(nodes: u32) -> u32 {
    let mut stack = [0u32; ROOM];
    let mut depth = 1;
    let mut hash = 0u32;
    while depth > 0 {
        depth -= 1;
        let node = stack[depth];
        hash = hash.wrapping_mul(31).wrapping_add(node);
        if 2 * node + 2 < nodes {
            stack[depth] = 2 * node + 2;
            stack[depth + 1] = 2 * node + 1;
            depth += 2;
        }
    }
    hash
}

/// A 1 pushes, a 2 pops, and a 3 does `other` to the stack and its depth. What is left is popped at the end.
#[device]
fn run(mut script: u32, other: impl Fn(&mut [u32; 40], &mut u32) -> u32) -> u32 {
    let mut stack = [77u32; 40];
    let mut depth = 0u32;
    let mut hash = 0u32;
    while script != 0 {
        hash = hash.wrapping_mul(31);
        if script % 4 == 1 {
            stack[depth as usize] = script;
            depth += 1;
        } else if script % 4 == 2 && depth != 0 {
            depth -= 1;
            hash ^= stack[depth as usize];
        } else if script % 4 == 3 {
            hash ^= other(&mut stack, &mut depth);
        }
        script /= 4;
    }
    (0..depth).fold(hash, |hash, k| hash.wrapping_mul(31) ^ stack[k as usize])
}

async fn a_stack_gives_back_what_was_pushed(device: Device) -> Result<()> {
    agree!(device, Vec::from_iter(0..100), |nodes: u32| [visit::<8>(nodes), visit::<100>(nodes)]);
    agree!(device, scripts(), |script: u32| run(script, |_, _| 0));
    Ok(())
}

async fn a_stack_faults_when_it_is_full_or_empty(device: Device) -> Result<()> {
    agree!(device, [15], |nodes: u32| visit::<4>(nodes));
    let full = map(&device, &[17], device_fn!(|nodes: u32| visit::<4>(nodes))).await;
    fails(full, ErrorKind::Fault, &["the len is 4 but the index is 4"]);
    let pop = device_fn!(|script: u32| run(script, |stack, depth| {
        *depth = depth.wrapping_sub(1);
        stack[*depth as usize]
    }));
    fails(map(&device, &[0b11_11_01], pop).await, ErrorKind::Fault, &["the index is 4294967295"]);
    Ok(())
}

async fn a_fill_shows_wherever_nothing_was_pushed(device: Device) -> Result<()> {
    agree!(device, scripts(), |script: u32| run(script, |stack, depth| stack[*depth as usize]));
    agree!(device, scripts(), |script: u32| run(script, |stack, _| stack[1]));
    // It pushes two, and writes only one of them.
    agree!(device, scripts(), |script: u32| run(script, |stack, depth| {
        stack[*depth as usize + 1] = 5;
        *depth += 2;
        0
    }));
    agree!(device, scripts(), |script: u32| run(script, |stack, depth| {
        if script > 500 {
            stack[*depth as usize] = 5;
        }
        *depth += 1;
        0
    }));
    // The depth wraps, and comes back above what was written.
    agree!(device, scripts(), |script: u32| run(script, |stack, depth| {
        let below = depth.wrapping_sub(1);
        *depth = if below > 1000 { 3 } else { below };
        stack[0]
    }));
    Ok(())
}

/// The depth outlives each array.
#[device]
#[allow(clippy::explicit_counter_loop, reason = "the depth must be a variable")]
fn push_onto_fresh_stacks(rounds: u32) -> u32 {
    let mut depth = 0;
    let mut hash = 0u32;
    for round in 0..rounds {
        let mut stack = [round + 100; 20];
        stack[depth] = round;
        depth += 1;
        hash = (0..depth).fold(hash, |hash, k| hash.wrapping_mul(31) ^ stack[k]);
    }
    hash
}

async fn a_stack_that_is_filled_again_forgets_its_contents(device: Device) -> Result<()> {
    agree!(device, Vec::from_iter(0..=20), push_onto_fresh_stacks);
    agree!(device, scripts(), |script: u32| run(script, |stack, _| {
        *stack = [script; 40];
        0
    }));
    Ok(())
}
