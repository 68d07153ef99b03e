//! A wgpu device with no optional features, as a browser or a renderer has.
//!
//! Its kernels take other ways than those of a device that kernmill opens: 64-bit integers are computed in halves,
//! and fences keep the floats strict.

use kernmill::{Device, wgpu_31 as wgpu};
use libtest_mimic::{Failed, Trial};

use crate::support::Case;

/// None if there is no wgpu device, which the runner reports.
pub fn trials(cases: &'static [&[Case]]) -> Vec<Trial> {
    if Device::open("wgpu").is_err() {
        return vec![];
    }
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    let adapter = pollster::block_on(wgpu::Instance::default().request_adapter(&options)).unwrap();
    let (device, queue) =
        &*Box::leak(Box::new(pollster::block_on(adapter.request_device(&Default::default())).unwrap()));
    let open = || Device::from_wgpu(device, queue).unwrap();
    let trial = |case: &'static Case| {
        let title = format!("wgpu:plain::{}", case.name.split_once("::").unwrap().1);
        let run = move || pollster::block_on((case.run)(open())).map_err(Failed::from);
        Trial::test(title, run).with_ignored_flag(!(case.applies)(&open()))
    };
    cases.iter().copied().flatten().map(trial).collect()
}
