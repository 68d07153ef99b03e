//! On each line of the kernel, the host calls an unmarked method, and there is a twin of some other.
#![allow(warnings, unfulfilled_lint_expectations)]
use kernmill::prelude::*;

#[device]
trait Named {
    fn id(&self) -> u32 {
        1
    }
}

#[device]
impl<T> Named for T {}

#[device]
trait Mix {
    fn midpoint(self, other: Self) -> Self;
}

#[device]
impl Mix for f32 {
    fn midpoint(self, other: f32) -> f32 {
        self + other
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Element)]
#[repr(C)]
struct Cell(u32);

#[device]
impl Cell {
    fn max(&self, other: Cell) -> Cell {
        other
    }
}

#[device]
impl From<Cell> for u32 {
    fn from(cell: Cell) -> u32 {
        cell.0
    }
}

impl Cell {
    fn id(&self) -> u32 {
        2
    }

    fn clone(&self) -> Cell {
        Cell(3)
    }

    fn into(self) -> u32 {
        4
    }
}

trait Unmarked {
    fn len(&self) -> usize {
        5
    }

    fn count_ones(&self) -> u32 {
        6
    }
}

impl Unmarked for [u32; 2] {}
impl Unmarked for u32 {}

#[kernel]
fn calls(x: &mut [u32], cell: Cell, mut pair: [u32; 2]) {
    x[0] = cell.id();
    x[1] = 1.0f32.midpoint(2.0) as u32;
    x[2] = cell.max(Cell(x[0].id())).0;
    x[3] = cell.clone().0;
    x[4] = cell.into();
    x[5] = pair.len() as u32;
    x[6] = (&mut pair).len() as u32;
    x[7] = pair.iter().map(|word| word.count_ones()).sum();
}

fn main() {}
