//! Timing, by the method of `kernmill bench`.

use std::time::{Duration, Instant};

use wgpu::BufferUsages;

use crate::gpu::{Gpu, Kernel};

/// An idle GPU slows its clock.
const WARM_UP: Duration = Duration::from_millis(150);

/// Warms up, and then measures for three times as long.
pub fn median_seconds(mut sample: impl FnMut() -> f64) -> f64 {
    let mut sample_for = |duration| {
        let start = Instant::now();
        let mut samples = vec![sample()];
        while start.elapsed() < duration {
            samples.push(sample());
        }
        samples
    };
    sample_for(WARM_UP);
    let mut samples = sample_for(3 * WARM_UP);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The wall-clock seconds of `work`.
pub fn on_host(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The device's seconds for one launch, among five in a row so that it does not wait for the host.
pub fn on_device(gpu: &Gpu, kernel: &Kernel) -> f64 {
    const LAUNCHES: u32 = 5;
    let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
    let timestamps = gpu.device.create_query_set(&descriptor);
    let mut commands = gpu.encoder();
    let mut pass = commands.begin_compute_pass(&wgpu::ComputePassDescriptor {
        label: None,
        timestamp_writes: Some(wgpu::ComputePassTimestampWrites {
            query_set: &timestamps,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        }),
    });
    (0..LAUNCHES).for_each(|_| kernel.launch(&mut pass));
    drop(pass);

    let resolved = gpu.buffer(size_of::<[u64; 2]>(), BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
    commands.resolve_query_set(&timestamps, 0..2, &resolved, 0);
    let ticks: Vec<u64> = gpu.read(commands, &resolved);
    let nanoseconds = (ticks[1] - ticks[0]) as f64 * f64::from(gpu.queue.get_timestamp_period());
    nanoseconds / 1e9 / f64::from(LAUNCHES)
}

pub fn report(name: &str, seconds: f64) {
    println!("{name:28}{:12.2} us", seconds * 1e6);
}

/// Also gives the `work` in billions a second.
pub fn report_rate(name: &str, seconds: f64, work: usize, unit: &str) {
    println!("{name:28}{:12.2} us{:10.2} {unit}", seconds * 1e6, work as f64 / seconds / 1e9);
}
