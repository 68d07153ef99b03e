//! How much of a sweep over shapes or types each device runs.
//!
//! A software driver takes ten times as long as any other device, and nearly all of that goes to compiling. `check` has one
//! thread. So these two run an eighth of each sweep, unless `KERNMILL_FULL_SWEEPS` is set. GPUs and `cpu` always run all of it.

use kernmill::Device;

/// For a case that adds only more types or sizes to another.
pub fn takes_full_sweeps(device: &Device) -> bool {
    let is_slow = device.is_emulated() || device.name().starts_with("check");
    !is_slow || std::env::var_os("KERNMILL_FULL_SWEEPS").is_some()
}

/// Those of `items` that `device` is to run.
pub fn sweep<I: IntoIterator>(device: &Device, items: I) -> impl Iterator<Item = I::Item> + use<I> {
    items.into_iter().step_by(if takes_full_sweeps(device) { 1 } else { 8 })
}

/// How many of `count` random cases `device` is to run.
pub fn share(device: &Device, count: u32) -> u32 {
    sweep(device, 0..count).count() as u32
}
