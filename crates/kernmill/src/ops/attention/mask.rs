//! Which keys a query sees, and what becomes of their scores.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::validation::AttentionShape;
use super::{Attention, ScoreFunction};
use crate::ops::divisor::Divisor;
use crate::tile::Multiplicand;
use crate::{Element, device, device_fn};

/// A sum of a few positions then fits in an `i32`.
pub const MOST_TOKENS: usize = 1 << 28;

/// What every kernel is told about the attention that it computes.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Problem {
    queries: u32,
    keys: u32,
    before: u32,
    after: u32,
    /// How many query heads share a head of keys.
    pub group: Divisor,
    pub scale: f32,
}

/// What is compiled in about it.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct ProblemMode {
    has_lengths: bool,
    has_queries_last: bool,
    /// Scores are scaled before the user's function. Without one, a positive scale joins the exponential's factor.
    pub scales_first: bool,
}

impl<T: Multiplicand<Accumulator = f32>> Attention<'_, T> {
    pub(super) fn problem(&self, shape: AttentionShape) -> Problem {
        Problem {
            queries: shape.queries as u32,
            keys: shape.keys as u32,
            before: self.before.min(2 * MOST_TOKENS) as u32,
            after: self.after.min(2 * MOST_TOKENS) as u32,
            group: Divisor::new(shape.group()),
            scale: self.scale,
        }
    }

    /// Roughly, and without the `lengths`.
    pub(super) fn mean_keys_seen(&self, shape: AttentionShape) -> usize {
        let middle = shape.keys.min(shape.queries / 2);
        let earlier = if self.has_queries_last { shape.keys - middle } else { middle };
        self.before.min(earlier) + self.after.min(shape.keys - earlier)
    }

    pub(super) fn mode(&self) -> ProblemMode {
        ProblemMode {
            has_lengths: self.lengths.is_some(),
            has_queries_last: self.has_queries_last,
            scales_first: self.score.is_some() || !(1e-10..1e10).contains(&self.scale),
        }
    }

    pub(super) fn score_function(&self) -> ScoreFunction {
        self.score.clone().unwrap_or_else(|| device_fn!(|score: f32, _: [usize; 4]| score))
    }
}

/// The kernels work on *logits*, which are the final scores divided by `unit`.
#[derive(Clone, Copy)]
pub struct Scaling {
    scale: f32,
    scales_first: bool,
    pub unit: f32,
}

#[device]
impl Scaling {
    pub fn new(problem: Problem, mode: ProblemMode) -> Self {
        let Problem { scale, .. } = problem;
        Self { scale, scales_first: mode.scales_first, unit: if mode.scales_first { 1.0 } else { scale } }
    }

    /// What the score function takes, for a product of a query and a key.
    pub fn score(self, product: f32) -> f32 {
        if self.scales_first { product * self.scale } else { product }
    }

    /// e to the power of the score that `logit` stands for. Subtract first, so that large scores lose nothing.
    pub fn exp(self, logit: f32) -> f32 {
        crate::fast::exp2(logit * (self.unit * LOG2_E))
    }
}

/// For one sequence of the batch.
#[derive(Clone, Copy)]
pub struct Mask {
    queries: i32,
    keys: i32,
    /// A query sees the keys for which `key - query` is from this on,
    start: i32,
    /// and below this.
    end: i32,
}

#[device]
impl Mask {
    #[track_caller]
    pub fn new(problem: Problem, mode: ProblemMode, lengths: &[u32], batch: usize) -> Self {
        let most = problem.keys;
        let length = if mode.has_lengths { lengths[batch] } else { most };
        assert!(length <= most, "sequence {batch} has a length of {length}, but there are {most} keys");
        let keys = length.min(most) as i32;
        let queries = problem.queries as i32;
        let offset = if mode.has_queries_last { keys - queries } else { 0 };
        Self { queries, keys, start: offset - problem.before as i32, end: offset + problem.after as i32 + 1 }
    }

    /// How many keys from this one on are not padding.
    pub fn keys_from(self, key: usize) -> usize {
        (self.keys - key as i32).max(0) as usize
    }

    /// It is cheapest for many keys of one query.
    pub fn sees(self, query: usize, key: usize) -> bool {
        let query = query as i32;
        let end = if query < self.queries { (query + self.end).min(self.keys) } else { 0 };
        (query + self.start <= key as i32) & ((key as i32) < end)
    }

    /// The same, and cheapest for many queries of one key.
    pub fn is_seen_by(self, key: usize, query: usize) -> bool {
        let key = key as i32;
        let end = if key < self.keys { (key - self.start + 1).min(self.queries) } else { 0 };
        (key - self.end < query as i32) & ((query as i32) < end)
    }

    /// Whether a whole tile needs no mask. The rest lies between its two extreme corners.
    pub fn sees_all(self, queries: Range<usize>, keys: Range<usize>) -> bool {
        self.sees(queries.start, keys.end - 1) & self.sees(queries.end - 1, keys.start)
    }

    /// The tiles of `width` keys in which some of the `queries` see one.
    pub fn key_tiles(self, queries: Range<usize>, width: usize) -> Range<usize> {
        let last = (queries.end as i32).min(self.queries) - 1;
        tiles(queries.start as i32 + self.start, (last + self.end).min(self.keys), width)
    }

    /// The tiles of `width` queries in which one sees some of the `keys`.
    pub fn query_tiles(self, keys: Range<usize>, width: usize) -> Range<usize> {
        let last = (keys.end as i32).min(self.keys) - 1;
        let end = if last < keys.start as i32 { 0 } else { (last - self.start + 1).min(self.queries) };
        tiles(keys.start as i32 - self.end + 1, end, width)
    }
}

/// Those that cover the positions `start..end`.
#[device]
fn tiles(start: i32, end: i32, width: usize) -> Range<usize> {
    let start = start.max(0);
    let end = if start < end { end as u32 } else { 0 }.div_ceil(width as u32);
    (start as u32 / width as u32).min(end) as usize..end as usize
}
