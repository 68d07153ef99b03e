//! Runs trials on a device.

use std::{array, fmt, iter, ops};

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};

use crate::oracle::{THREADS, Trial};

/// How many functions one kernel holds.
pub const SLOTS: usize = 4;

#[kernel]
fn apply(
    inputs: &[[[u32; 4]; SLOTS]],
    uniform: [[u32; 2]; SLOTS],
    outputs: &mut [[u32; SLOTS]],
    a: impl Fn(u32, [u32; 4], [u32; 2]) -> u32,
    b: impl Fn(u32, [u32; 4], [u32; 2]) -> u32,
    c: impl Fn(u32, [u32; 4], [u32; 2]) -> u32,
    d: impl Fn(u32, [u32; 4], [u32; 2]) -> u32,
) {
    let i = thread::index();
    outputs[i][0] = a(i as u32, inputs[i][0], uniform[0]);
    outputs[i][1] = b(i as u32, inputs[i][1], uniform[1]);
    outputs[i][2] = c(i as u32, inputs[i][2], uniform[2]);
    outputs[i][3] = d(i as u32, inputs[i][3], uniform[3]);
}

#[device]
fn idle(_thread: u32, _input: [u32; 4], _uniform: [u32; 2]) -> u32 {
    0
}

pub struct Bench(pub Device);

impl Bench {
    /// The first disagreement with the host is the error.
    pub fn compare(&self, trials: &[Trial]) -> Result<Tally, String> {
        let (sound, doomed): (Vec<_>, Vec<_>) = trials.iter().partition(|trial| trial.is_sound());
        let mut tally = Tally::default();
        for trial in doomed {
            tally += self.expect_fault(&[trial], &inputs(&[trial]), || {
                let thread = trial.threads.iter().position(|(_, result)| result.is_none());
                let thread = thread.expect("the trial is not sound");
                describe(trial, thread, trial.threads[thread].0)
            })?;
            tally.agreed += 1;
        }
        tally += self.compare_sound(&sound)?;
        Ok(tally)
    }

    fn compare_sound(&self, trials: &[&Trial]) -> Result<Tally, String> {
        let inputs = inputs(trials);
        let outputs = match self.launch(trials, &inputs) {
            Ok(outputs) => outputs,
            Err(error) if self.lacks_a_type(&error) => {
                return trials.iter().map(|&trial| self.alone_or_skipped(trial, trials.len())).sum();
            }
            Err(error) => return Err(format!("the host does not panic, but the device says: {error}")),
        };
        let mut tally = Tally { agreed: trials.len(), ..Tally::default() };
        for (slot, trial) in trials.iter().enumerate() {
            for (thread, &(input, expected)) in trial.threads.iter().enumerate() {
                let (expected, actual) = (expected.expect("the trial is sound"), outputs[thread][slot]);
                if actual != expected && self.must_agree(trial, thread, input) {
                    let input = describe(trial, thread, input);
                    return Err(format!(
                        "on {input} the host gives {expected:#x} and the device {actual:#x}"
                    ));
                }
            }
            for &(thread, input) in &trial.faults {
                let mut inputs = inputs;
                inputs[thread][slot] = input;
                tally += self.expect_fault(trials, &inputs, || describe(trial, thread, input))?;
            }
        }
        Ok(tally)
    }

    fn lacks_a_type(&self, error: &kernmill::Error) -> bool {
        error.kind() == ErrorKind::Unsupported
            && !(self.0.supports(Feature::Int64) && self.0.supports(Feature::F64))
    }

    fn must_agree(&self, trial: &Trial, thread: usize, input: [u32; 4]) -> bool {
        let is_tame = |floats: &crate::Floats| (floats.is_tame)(thread as u32, input, trial.uniform);
        !crate::is_wgpu(&self.0) || trial.case.floats.as_ref().is_none_or(is_tame)
    }

    fn alone_or_skipped(&self, trial: &Trial, group: usize) -> Result<Tally, String> {
        if group > 1 { self.compare_sound(&[trial]) } else { Ok(Tally { skipped: 1, ..Tally::default() }) }
    }

    fn expect_fault(
        &self,
        trials: &[&Trial],
        inputs: &Inputs,
        culprit: impl Fn() -> String,
    ) -> Result<Tally, String> {
        match self.launch(trials, inputs) {
            Err(error) if error.kind() == ErrorKind::Fault => Ok(Tally { faults: 1, ..Tally::default() }),
            Err(error) if self.lacks_a_type(&error) => Ok(Tally::default()),
            Err(error) => Err(error.to_string()),
            Ok(_) => Err(format!("on {} the host panics, but the device does not fault", culprit())),
        }
    }

    fn launch(&self, trials: &[&Trial], inputs: &Inputs) -> Result<Vec<[u32; SLOTS]>> {
        let [a, b, c, d] =
            array::from_fn(|slot| trials.get(slot).map_or(device_fn!(idle), |trial| (trial.case.device)()));
        let uniform = array::from_fn(|slot| trials.get(slot).map_or([0; 2], |trial| trial.uniform));
        let mut outputs = self.0.upload(&[[0x0101_0101; SLOTS]; THREADS])?;
        apply(&self.0.upload(inputs)?, uniform, &mut outputs, a, b, c, d).launch_each()?;
        outputs.read()
    }
}

type Inputs = [[[u32; 4]; SLOTS]; THREADS];

fn inputs(trials: &[&Trial]) -> Inputs {
    array::from_fn(|thread| {
        array::from_fn(|slot| trials.get(slot).map_or([0; 4], |trial| trial.threads[thread].0))
    })
}

fn describe(trial: &Trial, thread: usize, input: [u32; 4]) -> String {
    format!("case_{}({thread}, {input:?}, {:?})", trial.case.seed, trial.uniform)
}

/// Counts of functions, and of the launches that faulted as they should.
#[derive(Default)]
pub struct Tally {
    pub agreed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub faults: usize,
}

impl ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.agreed += other.agreed;
        self.failed += other.failed;
        self.skipped += other.skipped;
        self.faults += other.faults;
    }
}

impl iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut total = Self::default();
        tallies.for_each(|tally| total += tally);
        total
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agreed, failed, skipped, faults } = self;
        write!(f, "{agreed} functions agree ({faults} expected faults), {failed} differ")?;
        if *skipped > 0 {
            write!(f, ", {skipped} skipped for want of 64-bit types or exact functions")?;
        }
        Ok(())
    }
}
