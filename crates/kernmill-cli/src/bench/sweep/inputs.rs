//! The shapes of a sweep's problems, and their elements, which `pytorch.py` computes in the same way.

use std::fmt;

use kernmill::prelude::*;
use serde::Serialize;

use crate::Result;

/// How `x` lies in memory.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub enum Layout {
    #[default]
    Dense,
    Transposed,
    /// It is all but the first column of a wider array.
    Sliced,
}

/// An operation has an array `x`, and may have another `y`, indices `i`, and a number `n`.
#[derive(Default, Serialize)]
pub struct Problem {
    pub x: Vec<usize>,
    pub layout: Layout,
    pub y: Vec<usize>,
    pub i: Vec<usize>,
    /// The indices are below it.
    pub limit: usize,
    /// Most of them are near zero.
    pub is_skewed: bool,
    pub n: usize,
}

impl Problem {
    pub fn of(x: impl Into<Vec<usize>>) -> Self {
        Self { x: x.into(), ..Self::default() }
    }

    /// `shape` takes the rows and the columns of `x`.
    pub fn and<const N: usize>(self, shape: impl Fn(usize, usize) -> [usize; N]) -> Self {
        Self { y: shape(self.x[0], self.x[self.x.len() - 1]).into(), ..self }
    }

    pub fn indexed(self, shape: impl Into<Vec<usize>>, limit: usize, is_skewed: bool) -> Self {
        Self { i: shape.into(), limit, is_skewed, ..self }
    }

    pub fn with(self, n: usize) -> Self {
        Self { n, ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}{}", self.x, ["", " transposed", " sliced"][self.layout as usize])?;
        if !self.y.is_empty() {
            write!(f, " and {:?}", self.y)?;
        }
        if !self.i.is_empty() {
            write!(
                f,
                " at {:?} {}below {}",
                self.i,
                if self.is_skewed { "skewed " } else { "" },
                self.limit
            )?;
        }
        if self.n > 0 { write!(f, ", n = {}", self.n) } else { Ok(()) }
    }
}

/// Draws shapes of about `len` elements. An operation's problems have consecutive kinds.
pub struct Shapes<'a> {
    pub len: usize,
    kind: usize,
    rng: &'a mut Rng,
}

impl<'a> Shapes<'a> {
    pub fn new(len: usize, kind: usize, rng: &'a mut Rng) -> Self {
        Self { len: len.max(1 << 12), kind, rng }
    }

    pub fn halved(&mut self) -> &mut Self {
        self.len /= 2;
        self
    }

    /// The one of `choices` that goes with this kind of problem.
    pub fn choose<T: Copy, const N: usize>(&self, choices: [T; N]) -> T {
        choices[self.kind % N]
    }

    /// From `least` to twice that.
    pub fn about(&mut self, least: usize) -> usize {
        (least + self.rng.next_u32() as usize % (least + 1)).max(2)
    }

    /// A square, rows that are tiny, huge or middling, or a view.
    pub fn matrix(&mut self) -> Problem {
        let side = self.len.isqrt();
        let (columns, layout) = match self.kind % 7 {
            0 => (self.about(side * 2 / 3) | 1, Layout::Dense),
            1 => (self.about(3), Layout::Dense),
            2 => (self.len / self.about(4), Layout::Dense),
            3 => (self.about(side / 2).next_multiple_of(8), Layout::Transposed),
            4 => (self.about(side / 32).next_multiple_of(8), Layout::Dense),
            5 => (self.about(side / 8), Layout::Sliced),
            _ => (self.about(8 * side) | 1, Layout::Dense),
        };
        Problem { layout, ..Problem::of([(self.len / columns).max(2), columns]) }
    }

    /// Two of one shape.
    pub fn pair(&mut self) -> Problem {
        self.matrix().and(|rows, columns| [rows, columns])
    }

    /// A matrix, with indices of its rows. `shape` takes its rows and columns.
    pub fn rows_at<const N: usize>(&mut self, shape: impl Fn(usize, usize) -> [usize; N]) -> Problem {
        let problem = self.matrix();
        let [rows, columns] = [problem.x[0], problem.x[1]];
        problem.indexed(shape(rows, columns), rows, self.choose([false, true]))
    }

    /// Many values, for a few places or for many.
    pub fn scattered(&mut self) -> Problem {
        let places = self.about(self.choose([64, self.len / 16, self.len / 16, 4]));
        let len = self.len;
        Problem::of([places]).and(|_, _| [len]).indexed(
            [len],
            places,
            self.choose([false, true, false, false]),
        )
    }

    /// So many matrices of each of two shapes that the largest of them or of their products take `len` elements.
    pub fn products(&self, [m, k, n]: [usize; 3]) -> Problem {
        let batch = (self.len / (m * k).max(k * n).max(m * n)).max(1);
        Problem::of([batch, m, k]).and(|_, _| [batch, k, n])
    }
}

pub struct Inputs<T> {
    pub x: Array<T>,
    pub y: Array<T>,
    pub i: Array<i32>,
    pub n: usize,
    stored: Array<T>,
    layout: Layout,
}

impl<T: Float> Inputs<T> {
    pub fn new(device: &Device, problem: &Problem) -> Result<Self> {
        let mut shape = problem.x.clone();
        match problem.layout {
            Layout::Dense => {}
            Layout::Transposed => shape.reverse(),
            Layout::Sliced => shape[1] += 1,
        }
        let signed = device_fn!(|bits: u32| (bits as f32 / 8_388_608.0 - 1.0).cast::<T>());
        let stored = hashes(device, &shape, 1).map(signed.clone());
        let y = hashes(device, &problem.y, 2).map(signed);
        let (limit, squarings) = (problem.limit as u64, if problem.is_skewed { 3u32 } else { 0 });
        let i = hashes(device, &problem.i, 3).map(device_fn!(|bits: u32| {
            let share = (0..squarings).fold(u64::from(bits), |share, _| (share * share) >> 24);
            ((share * limit) >> 24) as i32
        }));
        eval((&stored, &y, &i))?;
        Ok(Self { x: stored.clone(), y, i, n: problem.n, stored, layout: problem.layout })
    }

    /// `x` is a view that is made afresh, since one that has been evaluated is a copy.
    pub fn viewed(&self) -> Self {
        let stored = self.stored.clone();
        let x = match self.layout {
            Layout::Dense => stored.clone(),
            Layout::Transposed => stored.transpose(),
            Layout::Sliced => stored.slice((.., 1..)),
        };
        Self { x, y: self.y.clone(), i: self.i.clone(), stored, ..*self }
    }
}

/// 24 bits for each element.
fn hashes(device: &Device, shape: &[usize], seed: u32) -> Array<u32> {
    let hash = device_fn!(|index: u32| {
        let mut bits = index.wrapping_add(seed << 28);
        for factor in [0x2C1B_3C6Du32, 0x297A_2D39, 0x2C1B_3C6D] {
            bits = (bits ^ (bits >> 15)).wrapping_mul(factor);
        }
        bits >> 8
    });
    Array::arange(device, 0, shape.iter().product::<usize>() as u32, 1).map(hash).reshape(shape)
}
