//! Loops over a batch, each compiled for the baseline and for AVX2, and chosen when the kernel is planned.

use super::mask::Blocks;
use super::registers::{BatchScratch, Register};
use crate::target::simd::Simd;

/// Where a routine reads and writes.
#[derive(Clone, Copy)]
pub struct OperandRegisters {
    pub result: Register,
    /// A routine ignores those that it has no use for.
    pub inputs: [Register; 3],
}

impl OperandRegisters {
    pub fn new(result: Register, inputs: &[Register]) -> Self {
        Self { result, inputs: std::array::from_fn(|k| inputs.get(k).copied().unwrap_or_default()) }
    }

    /// The blocks to compute when those of `span` are running. A uniform result has only one.
    #[inline(always)]
    pub fn blocks(&self, span: Blocks) -> Blocks {
        if self.result.is_uniform() { Blocks::FIRST } else { span }
    }
}

/// A loop over some blocks of a batch. It is told its registers when it runs, so most capture nothing, and are then
/// only a pointer to their code.
pub struct Routine(Box<dyn CompiledLoop>);

impl Routine {
    /// `work` must be `#[inline(always)]`, so that it is compiled for the instruction set.
    pub fn new(
        simd: Simd,
        work: impl Fn(&OperandRegisters, BatchScratch, Blocks) + Send + Sync + 'static,
    ) -> Self {
        Self(match simd {
            #[cfg(target_arch = "x86_64")]
            Simd::Avx2 | Simd::Avx512 => Box::new(WithAvx2(work)),
            _ => Box::new(WithBaseline(work)),
        })
    }

    #[inline(always)]
    pub fn run(&self, operands: &OperandRegisters, scratch: BatchScratch, span: Blocks) {
        // SAFETY: `new` uses only an instruction set that `Simd::choose` has detected.
        unsafe { self.0.run(operands, scratch, span) }
    }
}

/// A `dyn Fn` would hold a second copy of each loop, as its `FnOnce`.
trait CompiledLoop: Send + Sync {
    /// # Safety
    /// The processor has the instructions.
    unsafe fn run(&self, operands: &OperandRegisters, scratch: BatchScratch, span: Blocks);
}

macro_rules! compiled_loop {
    ($name:ident $(, $features:literal)?) => {
        struct $name<F>(F);

        impl<F: Fn(&OperandRegisters, BatchScratch, Blocks) + Send + Sync> CompiledLoop for $name<F> {
            $(#[target_feature(enable = $features)])?
            unsafe fn run(&self, operands: &OperandRegisters, scratch: BatchScratch, span: Blocks) {
                (self.0)(operands, scratch, span)
            }
        }
    };
}

compiled_loop!(WithBaseline);
#[cfg(target_arch = "x86_64")]
compiled_loop!(WithAvx2, "avx2,fma,bmi1,lzcnt,popcnt");
