//! Split-K: a small output does not fill a GPU, so K is cut into *partitions*, each with workgroups of its
//! own.
//!
//! A grid's z counts *layers*: the matrices of the batch, and then those again for each further partition.
//! Each layer writes a partial product to scratch memory, and a second kernel adds those up and applies the
//! epilogue.

use super::epilogue::{AddendReader, Addends, Epilogue, EpilogueArgument, EpilogueMode, GemmOutput};
use crate::ops::numbers::Unordered;
use crate::{Number, Result, Slice, device, kernel, thread};

/// How K is partitioned. Without split-K there is one partition.
#[derive(Clone, Copy)]
pub struct SplitK {
    pub k: usize,
    pub partition_len: usize,
    pub batches: usize,
}

/// A [`SplitK`]'s fields, as a kernel takes them.
pub type SplitKArgument = [usize; 3];

impl SplitK {
    pub fn partitions(self) -> usize {
        self.k.div_ceil(self.partition_len)
    }

    pub fn layers(self) -> usize {
        self.partitions() * self.batches
    }

    pub fn argument(self) -> SplitKArgument {
        [self.k, self.partition_len, self.batches]
    }
}

/// What one layer multiplies: a matrix of the batch, over a range of K.
#[derive(Clone, Copy)]
pub struct Partition {
    pub batch: usize,
    pub k_start: usize,
    pub k_end: usize,
}

#[device]
pub fn partition_of(layer: usize, [k, partition_len, batches]: SplitKArgument) -> Partition {
    let k_start = layer / batches.max(1) * partition_len;
    Partition { batch: layer % batches.max(1), k_start, k_end: k.min(k_start + partition_len).max(k_start) }
}

/// Writes the sum of `count` dense partial products, whose rows are padded to vec4s, through the epilogue.
/// With a count of zero it applies only the epilogue.
pub fn reduce<S: Number, U: Number>(
    partials: &Slice<S>,
    count: usize,
    out: &mut GemmOutput<S, U>,
) -> Result<()> {
    let [batches, m, n] = out.c.shape;
    let argument = out.argument();
    let mode = out.mode();
    let addends = out.addends();
    matmul_parts(partials, count, out.c.slice, addends, out.function.clone(), argument, mode).launch([
        n.div_ceil(4),
        m,
        batches,
    ])
}

/// The rounding error of `a + b`, by Knuth's two-sum. It is NaN unless `a + b` is finite.
#[device]
fn rounding_error<S: Number>(a: S, b: S) -> S {
    let from_b = (a + b) - a;
    (a - ((a + b) - from_b)) + (b - from_b)
}

/// The result of a compensated sum. The `error` means nothing once the sum is no longer finite.
#[device]
pub fn compensated<S: Number>(sum: S, error: S) -> S {
    if (sum + error).is_unordered() { sum } else { sum + error }
}

/// Adds the partial products in order. The sum is compensated, so that split-K costs one rounding in all.
#[kernel]
fn matmul_parts<S: Number, U: Number>(
    partials: &[S],
    count: usize,
    c: &mut [U],
    addends: Addends<U>,
    function: impl Fn(U, U, U, U) -> U,
    epilogue_argument: EpilogueArgument<S>,
    #[constant] epilogue_mode: EpilogueMode,
) {
    let [vec4_column, row, batch] = thread::position();
    let [vec4_columns, rows, batches] = thread::extent();
    let mut accumulators = [S::ZERO; 4];
    let mut errors = [S::ZERO; 4];
    for partition in 0..count {
        let layer = partition * batches + batch;
        let first = 4 * ((layer * rows + row) * vec4_columns + vec4_column);
        // SAFETY: each partial product has a vec4 for each thread.
        let terms: [S; 4] = std::array::from_fn(|j| unsafe { *partials.get_unchecked(first + j) });
        errors = std::array::from_fn(|j| errors[j] + rounding_error(accumulators[j], terms[j]));
        accumulators = std::array::from_fn(|j| accumulators[j] + terms[j]);
    }
    let results = std::array::from_fn(|j| compensated(accumulators[j], errors[j]));
    let addends = AddendReader::new(addends, epilogue_argument, epilogue_mode);
    let mut epilogue = Epilogue::new(c, function, epilogue_argument, epilogue_mode);
    epilogue.store_vec4(
        [batch, row, 4 * vec4_column],
        results,
        addends.load_vec4s(batch, row, 4 * vec4_column),
    );
}
