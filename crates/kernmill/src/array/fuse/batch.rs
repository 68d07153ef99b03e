//! Kernels that go through many arrays in one launch, which PyTorch calls *foreach* or *multi-tensor* kernels.
//!
//! Each array has its own buffers and its own run of workgroups. A kernel cannot choose a buffer at run time, so it has a branch
//! for each array, and a batch is as many arrays as the device can bind.

use kernmill_compiler::ir::{BinOp, Builtin, Value};
use kernmill_compiler::lower::stage::{Stage, Staged};
use kernmill_lang::data::Data;

use crate::runtime::call::{Call, NARROW_INDICES};
use crate::{Device, Grid, kernel};

/// A kernel's compile time grows with its arrays.
const MOST_ARRAYS: usize = 32;
const THREADS: usize = 128;

/// Its call only carries arguments. A generator gives the code.
#[kernel]
fn arrays() {}

pub fn new_call<'a>() -> Call<'a> {
    arrays()
}

/// How many arrays of so many buffers each fit in a launch that has one buffer more.
pub fn batch_len(device: &Device, buffers_each: usize) -> usize {
    (device.limits().buffers().saturating_sub(1) / buffers_each).min(MOST_ARRAYS)
}

/// How a batch's elements are dealt out to threads.
#[derive(Clone, Copy)]
pub struct Batch {
    arrays: usize,
    /// How many elements a thread takes.
    run: usize,
    /// Where each array's first workgroup and length are among the arguments.
    table: usize,
}

/// Writes what a thread does with one element: it takes the array's number and the element's index.
pub type ElementWriter<'a> = &'a mut dyn FnMut(&mut Stage, usize, Value) -> Staged<()>;

impl Batch {
    /// How many threads an array of this length has.
    pub fn threads(len: usize, run: usize) -> usize {
        len.div_ceil(run * THREADS) * THREADS
    }

    /// Adds the arrays' lengths to `call`, after all of its other arguments, and gives its grid.
    pub fn new(call: &mut Call, lens: &[usize], run: usize) -> (Self, Grid) {
        call.wide = lens.iter().any(|&len| len as u64 >= NARROW_INDICES / 2);
        let words = &mut call.arguments.words;
        words.resize(words.len().next_multiple_of(2), 0);
        let table = words.len();
        let mut workgroups = 0;
        for &len in lens {
            [workgroups as u64, len as u64].encode(words);
            workgroups += Self::threads(len, run) / THREADS;
        }
        (workgroups as u64).encode(words);
        call.arguments.identity.extend([lens.len(), run]);
        (Self { arrays: lens.len(), run, table }, Grid::workgroups(workgroups).of_size(THREADS))
    }

    pub fn for_each_element(self, stage: &mut Stage, write: ElementWriter) -> Staged<()> {
        let b = stage.b();
        b.kernel.cooperates = Some(b.position);
        let [thread, workgroup] = [Builtin::Local, Builtin::Group(0)].map(|builtin| {
            let value = b.builtin(builtin);
            b.to_index(value)
        });
        let run = b.index(self.run);
        (0..self.arrays).try_for_each(|array| {
            let b = stage.b();
            let [start, len, end] =
                [0, 2, 4].map(|word| b.param(b.kernel.index_ty, self.table + 4 * array + word));
            let [in_array, count] = [workgroup, end].map(|number| b.binary(BinOp::Sub, number, start));
            // Before the start, the difference wraps around.
            let is_own = b.lt(in_array, count);
            stage.when(is_own, &mut |stage| {
                let b = stage.b();
                let chunk = b.index(self.run * THREADS);
                let first = b.mul_add(in_array, chunk, thread);
                stage.repeat_rolled(run, &mut |stage, step| {
                    let b = stage.b();
                    let stride = b.index(THREADS);
                    let index = b.mul_add(step, stride, first);
                    let is_within = b.lt(index, len);
                    stage.when(is_within, &mut |stage| write(stage, array, index))
                })
            })
        })
    }
}
