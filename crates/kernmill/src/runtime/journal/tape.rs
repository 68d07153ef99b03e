//! When a launch's [tape](kernmill_compiler::autodiff::tape) is filled, and how large it is.
//!
//! A small tape is filled by the launch itself, and kept. A large one, or one whose size is a guess, would take that memory for every step
//! of a simulation. So then the buffers that the launch writes are copied first, and it is run again on the copies just before its derivative.

use kernmill_compiler::derivatives::Taping;

use super::derived::Derivatives;
use crate::runtime::call::held::HeldCall;
use crate::{Buffer, Call, Grid, Result};

/// No tape is larger unless the call asks for it.
const MOST_BYTES: u64 = 1 << 31;
/// A guess gives each thread so many words, or more if the threads are few.
const GUESSED_WORDS: u64 = 1024;
const GUESSED_TOTAL_WORDS: u64 = 1 << 24;
const MOST_GUESSED_WORDS: u64 = 1 << 20;
/// A guess for a tape that is kept is so many times smaller.
const KEPT_GUESS_DIVISOR: u64 = 16;

pub enum KeptTape {
    Filled(Tape),
    /// It has copies of the launch's writable buffers, from before the launch.
    Later(Vec<Buffer<u8>>),
}

pub struct Tape {
    words: Buffer<u8>,
    threads: u32,
    capacity: u32,
}

impl KeptTape {
    /// Launches the primal `call`, of which `held` is a copy. It gives `None` if its derivatives need no tape.
    pub fn launch(
        call: &mut Call,
        grid: Grid,
        held: &HeldCall,
        derivatives: &Derivatives,
    ) -> Result<Option<Self>> {
        let Some(taping) = &derivatives.kernels.taping else { return call.submit(grid, None).map(|()| None) };
        let written = held.buffers.iter().filter(|buffer| buffer.is_writable());
        let written_bytes: u64 = written.clone().map(|buffer| buffer.bytes.len() as u64).sum();
        let bytes =
            taping.bound.words(&held.arguments.words).and_then(|words| words.checked_mul(4 * threads(held)));
        if !taping.is_repeatable || bytes.is_some_and(|bytes| bytes <= 2 * written_bytes) {
            return Tape::fill(held, derivatives, KEPT_GUESS_DIVISOR).map(|tape| Some(Self::Filled(tape)));
        }
        let before = written.map(|buffer| copy(&buffer.bytes)).collect::<Result<_>>()?;
        call.submit(grid, None).map(|()| Some(Self::Later(before)))
    }

    /// `held` has the launch's other buffers as they were.
    pub fn filled(&self, held: &HeldCall, derivatives: &Derivatives) -> Result<Tape> {
        match self {
            Self::Filled(tape) => Ok(Tape { words: tape.words.alias(), ..*tape }),
            Self::Later(before) => {
                let mut again = held.clone();
                for (buffer, before) in
                    again.buffers.iter_mut().filter(|buffer| buffer.is_writable()).zip(before)
                {
                    buffer.bytes = copy(before)?;
                }
                Tape::fill(&again, derivatives, 1)
            }
        }
    }
}

fn copy(bytes: &Buffer<u8>) -> Result<Buffer<u8>> {
    bytes.to_buffer(bytes.device())
}

/// An indirect grid is taken to have no more threads than its longest buffer has elements. One with more is a fault.
fn threads(call: &HeldCall) -> u64 {
    let longest = call.buffers.iter().map(|buffer| buffer.bytes.len() / buffer.element.size().max(1)).max();
    let whole = longest.unwrap_or(0).next_multiple_of(call.shape.workgroup.iter().product::<u32>() as usize);
    if call.geometry.is_indirect { whole.max(1) as u64 } else { call.geometry.threads }
}

impl Tape {
    /// Launches the taping kernel in place of the primal.
    fn fill(call: &HeldCall, derivatives: &Derivatives, guess_divisor: u64) -> Result<Self> {
        let Some(Taping { kernel, bound, .. }) = &derivatives.kernels.taping else {
            unreachable!("the launch has a tape")
        };
        let device = call.buffers[0].bytes.device();
        let threads = threads(call);
        let most = MOST_BYTES.min(device.limits().buffer_bytes()) / 4 / threads;
        let guess = (GUESSED_TOTAL_WORDS / threads).clamp(GUESSED_WORDS, MOST_GUESSED_WORDS) / guess_divisor;
        let needed =
            bound.words(&call.arguments.words).filter(|&words| words <= most && !call.geometry.is_indirect);
        let capacity = call.tape_words.map(|words| words as u64).or(needed).unwrap_or(guess.min(most));
        let words = device
            .allocate::<u32>(capacity.saturating_mul(threads).max(1).try_into().unwrap_or(usize::MAX))?;
        let bytes = 4 * words.len();
        let tape =
            Self { words: words.retyped_as(bytes), threads: threads as u32, capacity: capacity as u32 };
        call.launch(tape.passed_to(call.call(&derivatives.identity(None), true)?)?, kernel)?;
        Ok(tape)
    }

    pub fn passed_to<'a>(&'a self, call: Call<'a>) -> Result<Call<'a>> {
        let mut call = call.pass_extra("tape", &self.words)?;
        call.arguments.value("tape's threads", &self.threads);
        call.arguments.value("tape's words", &self.capacity);
        Ok(call)
    }
}
