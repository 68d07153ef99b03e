//! Compares kernels whose threads cooperate with the host's step by step run of them.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{Random, devices, say};

const WORKGROUPS: usize = 3;

/// One generated kernel.
pub struct WorkgroupCase {
    /// What it was generated from.
    pub seed: u64,
    /// Its text, and that of its host function.
    pub source: &'static str,
    /// Those of one workgroup.
    pub threads: usize,
    /// Runs one workgroup, from its threads' words, the word that they share, and the size of a subgroup.
    pub host: fn(&mut [[u32; 3]], u32, usize),
    /// Launches the kernel with those words.
    pub launch: fn(&mut Buffer<[u32; 3]>, u32, Grid) -> Result<()>,
}

/// Compares `cases` on every device, prints each mismatch and a summary, and says whether all agreed.
pub fn run_workgroups(cases: &[WorkgroupCase]) -> bool {
    let mut agreed = true;
    for device in devices() {
        if !device.supports(Feature::Subgroups) {
            say(format_args!("{device}: the cooperating kernels are skipped for want of subgroups"));
            continue;
        }
        let differs = |case: &&WorkgroupCase| {
            let problem = compare(&device, case).unwrap_or_else(|error| Some(error.to_string()));
            problem
                .inspect(|problem| {
                    say(format_args!(
                        "MISMATCH on {}, seed {}: {problem}\n{}",
                        device.name(),
                        case.seed,
                        case.source
                    ))
                })
                .is_some()
        };
        let failed = cases.iter().filter(differs).count();
        say(format_args!("{device}: {} cooperating kernels agree, {failed} differ", cases.len() - failed));
        agreed &= failed == 0;
    }
    agreed
}

#[kernel(workgroup = 64)]
fn subgroup_size(size: &mut [u32]) {
    size[thread::index()] = subgroup::size() as u32;
}

/// The first disagreement with the host, if there is one.
fn compare(device: &Device, case: &WorkgroupCase) -> Result<Option<String>> {
    let mut size = device.zeros(64)?;
    subgroup_size(&mut size).launch(Grid::workgroups(1))?;
    let size = size.read()?[0] as usize;
    let mut random = Random(case.seed);
    for _ in 0..3 {
        let shared = random.bits() as u32;
        let mut expected =
            Vec::from_iter((0..WORKGROUPS * case.threads).map(|_| [(); 3].map(|()| random.edgy(32) as u32)));
        let mut words = device.upload(&expected)?;
        (case.launch)(&mut words, shared, Grid::workgroups(WORKGROUPS))?;
        expected.chunks_mut(case.threads).for_each(|workgroup| (case.host)(workgroup, shared, size));
        let actual = words.read()?;
        if let Some(thread) = (0..actual.len()).find(|&thread| actual[thread] != expected[thread]) {
            return Ok(Some(format!(
                "with {shared}, thread {thread} has {:?} and not {:?}",
                actual[thread], expected[thread]
            )));
        }
    }
    Ok(None)
}
