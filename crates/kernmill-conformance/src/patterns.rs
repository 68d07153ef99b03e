//! Patterns, and the control flow that is built on them.

use std::convert::Infallible;

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map, pairs};

cases!(
    arms_take_ranges_guards_and_alternatives,
    a_guard_is_tried_for_each_way_of_matching,
    a_let_or_a_parameter_may_name_variants,
    arrays_and_slices_are_taken_apart,
    let_works_in_conditions_and_with_else,
    the_question_mark_returns_none,
    assignment_takes_values_apart,
    bindings_through_references_write_back,
);

const LIMIT: i32 = 40;

#[device]
fn classify([a, b]: [i32; 2]) -> [i32; 5] {
    let mut tries = 0;
    let size = match a {
        i32::MIN..-5 => 0,
        -5 | -1 | 1 => 1,
        n @ (2..=9 | 20) if n > b => n,
        LIMIT => 3,
        10..LIMIT => 4,
        41.. => 5,
        _ => 6,
    };
    let pair = match (a, b) {
        (0, x) | (x, 0) => x,
        (x, _) | (_, x)
            if {
                tries += 1;
                x % 2 == 0
            } =>
        {
            x + 100
        }
        (..0, ..) => -1,
        _ => -2,
    };
    let float = match a as f32 / 2.0 {
        0.0 => 0,
        -1.0..1.0 => 1,
        _ => 2,
    };
    [size, pair, tries, float, matches!((a as u8, b > 0), (b'\t'..=b' ', true) | (255, _)) as i32]
}

async fn arms_take_ranges_guards_and_alternatives(device: Device) -> Result<()> {
    agree!(device, pairs(&[i32::MIN, -6, -5, -1, 0, 1, 2, 9, 10, 20, 39, 40, 41]), classify);
    Ok(())
}

#[device]
#[allow(clippy::manual_range_patterns, reason = "the overlaps are what is tested")]
fn count_tries([a, b]: [u32; 2]) -> [u32; 3] {
    let mut tries = 0;
    let mut is_third = || {
        tries += 1;
        tries == 3
    };
    let arm = match (a, b) {
        (0, _) | (_, 0) if is_third() => 1,
        (0..3 | 1..4, 0..2 | 0..3) if is_third() => 2,
        _ => 3,
    };
    let bound = match Some((a, b)) {
        Some((x, 0..2) | (_, x)) if x > 1 => x,
        _ => 9,
    };
    [arm, tries, bound]
}

async fn a_guard_is_tried_for_each_way_of_matching(device: Device) -> Result<()> {
    agree!(device, pairs(&[0u32, 1, 2, 3]), count_tries);
    refused!(device, "separate arms", |x| matches!([(x, 0); 2], [(a, 0) | (0, a), (b, 0) | (0, b)] if a > b)
        as u32);
    Ok(())
}

#[device]
fn either((Ok(value) | Err(value)): Result<u32, u32>) -> u32 {
    let Ok(same) = Ok::<_, Infallible>(value);
    same
}

async fn a_let_or_a_parameter_may_name_variants(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 2], |x: u32| either(if x == 1 { Ok(x + 10) } else { Err(x) }));
    Ok(())
}

#[device]
fn ends(values: &[u32]) -> u32 {
    match values {
        [] => 0,
        [only] => *only,
        [1, second] => 10 + second,
        [first, middle @ .., last] => 100 * first + 10 * middle.iter().sum::<u32>() + last,
    }
}

async fn arrays_and_slices_are_taken_apart(device: Device) -> Result<()> {
    agree!(device, pairs(&[0u32, 1, 2, 3, 4]), |[a, len]: [u32; 2]| {
        let mut values = [a, 5, len, 7];
        let [head, tail @ ..] = values;
        let [_, middle @ .., last] = &mut values;
        *middle = [*last, head];
        let (mut rest, mut total) = (&values[..], 0);
        while let [first, others @ ..] = rest {
            (rest, total) = (others, total * 10 + first);
        }
        [ends(&values[..len as usize]), tail[a as usize % 3], total]
    });
    Ok(())
}

#[device]
fn smaller(x: u32) -> Option<u32> {
    if x > 2 { Some(x - 3) } else { None }
}

#[device]
fn conditions([a, b]: [u32; 2]) -> [u32; 3] {
    let chained = if let Some(x) = smaller(a)
        && x > 0
        && let Some(y) = smaller(b + x)
    {
        x * 100 + y
    } else if let Some(0) = smaller(b) {
        1
    } else {
        2
    };
    let (mut rest, mut turns) = (a, 0);
    while let Some(next) = smaller(rest)
        && next != b
    {
        rest = next;
        let Some(1..) = smaller(next) else { continue };
        turns += 1;
    }
    let Some(x) = smaller(b) else { return [chained, turns, 99] };
    [chained, turns, x]
}

async fn let_works_in_conditions_and_with_else(device: Device) -> Result<()> {
    agree!(device, pairs(&[0, 2, 3, 4, 6, 13]), conditions);
    Ok(())
}

#[device]
fn follow(links: &[u32], mut at: u32, steps: u32) -> Option<u32> {
    for _ in 0..steps {
        at = *links.get(at as usize)?;
    }
    smaller(at)?.checked_sub(1)
}

async fn the_question_mark_returns_none(device: Device) -> Result<()> {
    agree!(device, pairs(&[0u32, 1, 2, 4, 9]), |[at, steps]: [u32; 2]| {
        let inner = |x| Some(smaller(x)? + 1);
        [follow(&[2, 4, 1, 0, 7], at, steps).unwrap_or(99), inner(at).unwrap_or(99)]
    });
    Ok(())
}

struct Point {
    x: u32,
    y: u32,
}

struct Pair(u32, u32);

async fn assignment_takes_values_apart(device: Device) -> Result<()> {
    agree!(device, pairs(&[0u32, 1, 2]), |[mut a, mut b]: [u32; 2]| {
        let (mut v, late, other);
        v = [10, 20, 30];
        (v[a as usize], v[b as usize]) = (v[b as usize], v[a as usize] + 1);
        [a, _, b] = [b, 0, a];
        Point { y: late, x: v[0] } = Point { x: a + v[0], y: b };
        (Pair(a, other), _) = (Pair(b + 4, a), 0);
        [v[0], v[1], v[2], a, late, other]
    });
    Ok(())
}

async fn bindings_through_references_write_back(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 5], |a: u32| {
        let mut state = (Point { x: a, y: 2 }, smaller(a));
        let (Point { x, y }, maybe) = &mut state;
        *x += *y;
        if let Some(value) = maybe {
            *value += 10;
        }
        let Point { ref mut y, x: copy } = state.0;
        *y = copy * 2;
        let &(Point { x, .. }, _) = &state;
        [x, state.0.y, state.1.unwrap_or(0)]
    });
    Ok(())
}
