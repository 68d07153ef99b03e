//! Users' own impls of `Index`, `Iterator`, `Sum`, `Clone` and the comparisons.

use std::cmp::{Ordering, Reverse};
use std::iter::Sum;
use std::ops::{Index, IndexMut};

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map, marked, pairs};

cases!(
    a_marked_index_reads_and_writes,
    a_marked_index_faults_on_its_own_line,
    a_marked_iterator_has_every_adaptor,
    a_marked_iterator_runs_backwards,
    a_marked_sum_adds_up_structs,
    a_marked_clone_is_called_wherever_it_is_nested,
    derived_orders_go_field_by_field,
    a_marked_equality_is_called_wherever_it_is_nested,
    slices_of_any_length_compare,
);

const SMALL: [u32; 6] = [0, 1, 2, 3, 7, 12];

struct Ring([u32; 4]);

#[device]
impl Index<usize> for Ring {
    type Output = u32;

    fn index(&self, k: usize) -> &u32 {
        &self.0[k % 4]
    }
}

#[device]
impl IndexMut<usize> for Ring {
    fn index_mut(&mut self, k: usize) -> &mut u32 {
        &mut self.0[k % 4]
    }
}

struct Rows<'a> {
    cells: &'a [u32],
    width: usize,
}

#[device]
impl Index<(usize, usize)> for Rows<'_> {
    type Output = u32;

    fn index(&self, (row, column): (usize, usize)) -> &u32 {
        &self.cells[row * self.width + column] // here: cell
    }
}

#[device]
fn first_two<C: Index<usize, Output = u32>>(cells: &C) -> u32 {
    cells[0] + 10 * cells[1]
}

async fn a_marked_index_reads_and_writes(device: Device) -> Result<()> {
    agree!(device, SMALL, |x: u32| {
        let mut ring = Ring([1, 2, 3, 4]);
        ring[x as usize] += 10;
        ring[x as usize + 5] = ring[6].pow(2);
        [ring[0], ring[5], ring[10], ring[15], first_two(&ring), first_two(&[x, 3])]
    });
    agree!(device, SMALL, |x: u32| Rows { cells: &[1, 2, x, 4, 5, 6], width: 3 }[(x as usize % 2, 2)]);
    Ok(())
}

async fn a_marked_index_faults_on_its_own_line(device: Device) -> Result<()> {
    let beyond = device_fn!(|x: u32| Rows { cells: &[1, 2], width: 2 }[(x as usize, 0)]);
    let line = marked(file!(), include_str!("std_traits.rs"), "cell");
    fails(map(&device, &[1], beyond).await, ErrorKind::Fault, &[&line]);
    Ok(())
}

struct Collatz(u32);

#[device]
impl Iterator for Collatz {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        if self.0 <= 1 {
            return None;
        }
        self.0 = if self.0 & 1 == 0 { self.0 / 2 } else { 3 * self.0 + 1 };
        Some(self.0)
    }
}

#[device]
fn digest(items: impl Iterator<Item = u32>) -> u32 {
    items.fold(0, |hash: u32, item| hash.wrapping_mul(31).wrapping_add(item))
}

async fn a_marked_iterator_has_every_adaptor(device: Device) -> Result<()> {
    agree!(device, SMALL, |x: u32| {
        let mut steps = Collatz(x);
        let first = steps.next().unwrap_or(0);
        let some = digest(steps.by_ref().take(2));
        let mut rest = 0;
        for step in steps {
            rest += step;
        }
        [first, some, rest, Collatz(x).count() as u32, Collatz(x).max().unwrap_or(0), Collatz(x).sum()]
    });
    agree!(device, SMALL, |x: u32| {
        [
            digest(Collatz(x).skip(1).step_by(2).filter(|k| k % 3 > 0)),
            digest(Collatz(x).zip(Collatz(x + 2)).map(|(a, b)| a * b)),
            digest((0..4).zip(Collatz(x).filter(|k| k & 1 == 1)).map(|(a, b)| a + b)),
            digest(Collatz(x).chain(Collatz(3)).enumerate().map(|(k, a)| k as u32 ^ a)),
            digest((0..x).flat_map(|k| Collatz(k + 1).take(3))),
            digest(Collatz(x).skip_while(|&k| k < 20).take_while(|&k| k > 4)),
            digest(Collatz(x).map_while(|k| k.checked_sub(5))),
        ]
    });
    Ok(())
}

struct Evens {
    from: u32,
    to: u32,
}

#[device]
impl Iterator for Evens {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        (self.from < self.to).then(|| {
            self.from += 1;
            2 * (self.from - 1)
        })
    }
}

#[device]
impl DoubleEndedIterator for Evens {
    fn next_back(&mut self) -> Option<u32> {
        (self.from < self.to).then(|| {
            self.to -= 1;
            2 * self.to
        })
    }
}

async fn a_marked_iterator_runs_backwards(device: Device) -> Result<()> {
    agree!(device, SMALL, |x: u32| digest(Evens { from: 1, to: x }.map(|k| k + 1).rev().take(4)));
    Ok(())
}

#[derive(Clone, Copy)]
struct Money(u32);

#[device]
impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        Money(amounts.map(|amount| amount.0).sum::<u32>() + 1)
    }
}

async fn a_marked_sum_adds_up_structs(device: Device) -> Result<()> {
    agree!(device, SMALL, |x: u32| (0..x).map(|k| Money(k * k)).sum::<Money>().0);
    Ok(())
}

/// Each copy is one generation on.
struct Generation(u32);

#[device]
impl Clone for Generation {
    fn clone(&self) -> Self {
        Generation(self.0 + 1)
    }
}

#[device]
#[derive(Clone)]
struct Family {
    eldest: Generation,
    others: [Option<Generation>; 2],
}

#[device]
fn twice_removed<T: Clone>(value: &T) -> T {
    value.clone().clone()
}

async fn a_marked_clone_is_called_wherever_it_is_nested(device: Device) -> Result<()> {
    agree!(device, SMALL, |x: u32| {
        let family = Family { eldest: Generation(x), others: [None, (x > 1).then_some(Generation(50))] };
        let copy = twice_removed(&family);
        let listed = [Generation(x), Generation(2)].iter().cloned().reduce(|a, b| Generation(3 * a.0 + b.0));
        [
            family.eldest.clone().0,
            copy.eldest.0,
            copy.others[1].as_ref().map_or(0, |other| other.0),
            listed.unwrap().0,
        ]
    });
    Ok(())
}

#[device]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    major: u32,
    minor: u32,
}

#[device]
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reading {
    Missing,
    Level(f32, u32),
}

#[device]
fn reading(x: u32) -> Reading {
    if x == 0 {
        Reading::Missing
    } else {
        Reading::Level(if x == 7 { f32::NAN } else { (x / 2) as f32 }, 20 - x)
    }
}

async fn derived_orders_go_field_by_field(device: Device) -> Result<()> {
    agree!(device, pairs(&SMALL), |[x, y]: [u32; 2]| {
        // The fields are written in the other order, which must not count.
        let [a, b] = [x, y].map(|k| Version { minor: k % 3, major: k / 3 });
        let mut all = [b, Version { major: 1, minor: 0 }, a];
        all.sort();
        let (c, d) = (reading(x), reading(y));
        [
            a.cmp(&b) as i32,
            i32::from(a < b),
            i32::from((a, x) >= (b, 2)),
            i32::from(Reverse(a) < Reverse(b)),
            a.max(b).minor as i32,
            (all[0].minor + 10 * all[1].major) as i32,
            c.partial_cmp(&d).map_or(9, |order| order as i32),
            i32::from(c <= d),
        ]
    });
    Ok(())
}

/// Hours on a clock's face.
#[derive(Clone, Copy)]
struct Hour(u32);

#[device]
impl PartialEq for Hour {
    fn eq(&self, other: &Self) -> bool {
        self.0 % 12 == other.0 % 12
    }
}

#[device]
impl PartialOrd for Hour {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.0 % 12).partial_cmp(&(other.0 % 12))
    }
}

#[device]
#[derive(PartialEq)]
struct Meeting {
    room: u32,
    at: Hour,
}

#[device]
fn differ<T: PartialEq>(a: T, b: T) -> bool {
    a != b
}

async fn a_marked_equality_is_called_wherever_it_is_nested(device: Device) -> Result<()> {
    agree!(device, pairs(&SMALL), |[x, y]: [u32; 2]| {
        let (a, b) = (Hour(x), Hour(y));
        [
            Some(a) == Some(b),
            (1, [a, b]) == (1, [b, a]),
            differ(&a, &b),
            [a, Hour(3)].contains(&b),
            Meeting { room: 1, at: a } == Meeting { room: 1, at: b },
            Some((a, 1)) < Some((b, 2)),
        ]
    });
    Ok(())
}

/// On the left of `==`, zero matches anything.
struct Wildcard(u32);

#[device]
impl PartialEq for Wildcard {
    fn eq(&self, other: &Self) -> bool {
        self.0 == 0 || self.0 == other.0
    }
}

async fn slices_of_any_length_compare(device: Device) -> Result<()> {
    agree!(device, pairs(&[0u32, 1]), |[x, y]: [u32; 2]| {
        let (whole, part) = ([Wildcard(x)], [Wildcard(y)]);
        [whole.starts_with(&part), whole.ends_with(&part), whole.contains(&part[0])]
    });
    agree!(device, pairs(&[0u32, 1, 2, 3]), |[x, y]: [u32; 2]| {
        let (a, b) = (&[1, 2, x][..x as usize], &[1, 2, 3][..y as usize]);
        [a == b, a < b, a != [1], b.starts_with(a), a.ends_with(&[2])]
    });
    Ok(())
}
