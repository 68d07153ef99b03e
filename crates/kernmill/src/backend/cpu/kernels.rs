//! Compiling kernels for the CPU, and spreading a launch over its cores.

use std::ops::Range;
use std::sync::Mutex;

use kernmill_compiler::arguments::header;
use kernmill_compiler::passes::vectorise::SUBGROUP_SIZE;
use kernmill_compiler::target::batches::{Batches, CpuKernel, reserve_scratch};
use kernmill_compiler::target::interpreter::{Checker, Diagnosis, Plan};
use kernmill_compiler::target::simd::Simd;
use kernmill_compiler::target::{Program, TargetSpec};

use super::Cpu;
use crate::backend::{Compiler, Handle, Launch, own, parallel};
use crate::support::{lock, memory};
use crate::{Error, ErrorKind, Result};

/// Each core gets about this many shares of a launch, so that an uneven one still keeps all busy.
const SHARES_PER_THREAD: u64 = 32;
/// It differs from the CPU's, so that a kernel which assumes one size fails on one of them.
const SUBGROUP_SIZE_OF_CHECK: usize = 16;

pub struct CpuCompiler {
    pub simd: Simd,
    pub checks: bool,
}

impl CpuCompiler {
    pub fn target(&self) -> TargetSpec {
        let has_compiler = cfg!(target_arch = "x86_64") && self.simd != Simd::Portable;
        if has_compiler && !self.checks { TargetSpec::Native } else { TargetSpec::Interpreter }
    }
}

impl Compiler for CpuCompiler {
    fn compile(&self, program: &Program) -> Result<Handle> {
        if self.checks {
            return Ok(Box::new(Plan::new(program, self.simd, SUBGROUP_SIZE_OF_CHECK)));
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(code) = kernmill_compiler::target::native::MachineCode::new(program, self.simd) {
            code.forms().for_each(|(form, instructions)| {
                super::tools::announce(program.kernel.name, form, instructions)
            });
            return Ok(Box::new(Box::new(code) as Box<dyn CpuKernel>));
        }
        tracing::debug!(kernel = program.kernel.name, "the kernel is interpreted");
        Ok(Box::new(Box::new(Plan::new(program, self.simd, SUBGROUP_SIZE as usize)) as Box<dyn CpuKernel>))
    }
}

fn reserve_for(kernel: &dyn CpuKernel) -> Result<()> {
    if reserve_scratch(kernel.scratch_bytes()) {
        Ok(())
    } else {
        Err(memory::lacking(kernel.scratch_bytes()))
    }
}

/// A launch whose grid is run a part at a time, by whichever thread has made that part ready.
pub struct LaunchInParts<'a> {
    kernel: &'a dyn CpuKernel,
    batches: Batches<'a>,
    /// The parts of threads that found no memory, which are left to the thread that made this.
    left: Mutex<Vec<Batches<'a>>>,
}

impl<'a> LaunchInParts<'a> {
    /// `None` if the grid's rows are so short that its batches span several.
    pub fn new(launch: &Launch<'a>) -> Result<Option<Self>> {
        let kernel = &**own::<Box<dyn CpuKernel>>(launch.code)?;
        reserve_for(kernel)?;
        let batches = kernel.batches(launch.words, 1);
        Ok(batches.follow_rows().then(|| Self { kernel, batches, left: Mutex::default() }))
    }

    /// Runs the threads in these ranges of x, y and z.
    pub fn run(&self, window: [Range<usize>; 3]) {
        let part = self.batches.within(window.map(|range| range.start as u64..range.end as u64));
        if reserve_scratch(self.kernel.scratch_bytes()) {
            self.run_part(&part)
        } else {
            lock(&self.left).push(part)
        }
    }

    pub fn finish(&self) {
        lock(&self.left).iter().for_each(|part| self.run_part(part));
    }

    fn run_part(&self, part: &Batches) {
        // SAFETY: the runtime has made the arguments, and has proved what the code assumes of them.
        unsafe { self.kernel.run(part, 0..part.count()) }
    }
}

impl Cpu {
    pub(super) fn run_on_all_cores(&self, launch: &Launch) -> Result<()> {
        let kernel = &**own::<Box<dyn CpuKernel>>(launch.code)?;
        reserve_for(kernel)?;
        let batches = kernel.batches(launch.words, self.threads);
        let count = batches.count();
        let share = count.div_ceil(SHARES_PER_THREAD * self.threads as u64);
        let idle_cores =
            (launch.words[header::CORE] != 0).then(|| Mutex::new(Vec::from_iter(0..self.threads as u32)));
        let run = |k: usize| {
            // SAFETY: the runtime has made the arguments, and has proved what the code assumes of them.
            let run = |batches: &Batches| unsafe {
                kernel.run(batches, k as u64 * share..count.min((k as u64 + 1) * share))
            };
            let Some(idle_cores) = &idle_cores else { return run(&batches) };
            let mut words = launch.words.to_vec();
            words[header::CORE] =
                lock(idle_cores).pop().expect("no more shares run at once than there are cores");
            run(&batches.with_words(&words));
            lock(idle_cores).push(words[header::CORE]);
        };
        // A helper that finds no memory leaves its shares to this thread, so that a launch is never half done.
        let left = Mutex::new(vec![]);
        parallel::for_each(count.div_ceil(share) as usize, self.threads, &|k| {
            if reserve_scratch(kernel.scratch_bytes()) { run(k) } else { lock(&left).push(k) }
        });
        lock(&left).drain(..).for_each(run);
        Ok(())
    }

    /// Gives what the checker found.
    pub(super) fn run_checked(&self, launch: &Launch) -> Result<Option<Error>> {
        let plan = own::<Plan>(launch.code)?;
        reserve_for(plan)?;
        let batches = plan.batches(launch.words, 1);
        let mut checker = Checker::default();
        // SAFETY: as above.
        unsafe { plan.run_watched(&batches, 0..batches.count(), Some(&mut checker)) };
        Ok(checker.diagnose(plan, &batches, &self.name).map(|diagnosis| match diagnosis {
            Diagnosis::Mistake(message) => Error::new(ErrorKind::Fault, message),
            Diagnosis::NoMemory(message) => Error::new(ErrorKind::OutOfMemory, message),
        }))
    }
}
