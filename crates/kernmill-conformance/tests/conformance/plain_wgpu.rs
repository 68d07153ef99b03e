//! A wgpu device with no optional features, as a browser or a renderer has.
//!
//! Its kernels take other ways than those of a device that kernmill opens: 64-bit integers are computed in halves,
//! and fences keep the floats strict.

use kernmill::{Device, wgpu_31 as wgpu};
use kernmill_testkit::Case;
use kernmill_testkit::runner::{Trial, trials_on};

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
    let open = || Device::from_wgpu(device, queue);
    trials_on("wgpu:plain", &open().unwrap(), open, cases)
}
