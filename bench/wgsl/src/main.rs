//! The peers of `kernmill bench --device wgpu saxpy matmul launch round-trip stream`: hand-written WGSL on
//! plain wgpu. A software adapter gets smaller sizes.
//!
//! ```sh
//! cargo run --release -p wgsl-peers
//! ```

mod gpu;
mod measure;

use std::iter;

use gpu::Gpu;
use measure::{median_seconds, on_device, on_host, report, report_rate};

/// The threads in a workgroup of every shader here.
const WORKGROUP: usize = 256;

fn main() {
    let gpu = Gpu::open();
    let adapter = gpu.device.adapter_info();
    println!("Hand-written WGSL on {}, by {}", adapter.name, adapter.backend);
    let is_software = adapter.device_type == wgpu::DeviceType::Cpu;
    let len = if is_software { 1 << 20 } else { 1 << 26 };
    let side = if is_software { 128 } else { 4096 };

    time_saxpy(&gpu, len);
    time_matmul(&gpu, side);
    time_launch(&gpu);
    time_round_trip(&gpu);
    for chunk in [1 << 12, 1 << 16, 1 << 20] {
        time_stream(&gpu, chunk, (len / chunk).min(1024));
    }
}

/// Uniform in `-1.0..1.0`.
fn random(seed: u64, len: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    iter::repeat_with(|| 2.0 * rng.f32() - 1.0).take(len).collect()
}

fn time_saxpy(gpu: &Gpu, len: usize) {
    const GRID_WIDTH: usize = 1024;
    let host_x = random(1, len);
    let host_y = random(2, len);
    let x = gpu.upload(&host_x);
    let y = gpu.upload(&host_y);
    let grid = [GRID_WIDTH as u32, (len / 4 / WORKGROUP / GRID_WIDTH) as u32];
    let saxpy = gpu.kernel(include_str!("saxpy.wgsl"), &[&x, &y], grid);

    // Halving is exact, so it makes no difference whether the driver fuses the product.
    let expected: Vec<f32> = iter::zip(host_x, host_y).map(|(x, y)| y + 0.5 * x).collect();
    assert!(gpu.read::<f32>(gpu.launches(&saxpy, 1), &y) == expected, "saxpy is wrong");
    let seconds = median_seconds(|| on_device(gpu, &saxpy));
    report_rate("saxpy, four wide", seconds, 3 * len * size_of::<f32>(), "GB/s");
}

fn time_matmul(gpu: &Gpu, side: usize) {
    const TILE: usize = 16;
    let host_a = random(1, side * side);
    let host_b = random(2, side * side);
    let a = gpu.upload(&host_a);
    let b = gpu.upload(&host_b);
    let c = gpu.upload(&vec![f32::NAN; side * side]);
    let source = format!("const SIDE = {side}u;\n{}", include_str!("matmul.wgsl"));
    // SAFETY: each buffer holds `side` rows of `side`, and the grid has only tiles that lie inside them.
    let matmul = unsafe { gpu.unchecked_kernel(&source, &[&a, &b, &c], [(side / TILE) as u32; 2]) };

    // The whole product would take the host minutes, so it checks a random column of each row.
    let product: Vec<f32> = gpu.read(gpu.launches(&matmul, 1), &c);
    let mut rng = fastrand::Rng::with_seed(3);
    for row in 0..side {
        let column = rng.usize(..side);
        let term = |k: usize| f64::from(host_a[row * side + k]) * f64::from(host_b[k * side + column]);
        let expected: f64 = (0..side).map(term).sum();
        let error = (f64::from(product[row * side + column]) - expected).abs();
        assert!(error <= 1e-3 * (1.0 + expected.abs()), "matmul is wrong at row {row}, column {column}");
    }
    let seconds = median_seconds(|| on_device(gpu, &matmul));
    report_rate("matmul, with checks off", seconds, 2 * side.pow(3), "GFLOP/s");
}

/// A submission costs many launches, so a careful program makes few.
fn time_launch(gpu: &Gpu) {
    const BATCH: u32 = 100;
    const BATCHES: u32 = 200;
    let counts = gpu.upload(&[0u32; WORKGROUP]);
    let count = gpu.kernel(include_str!("count.wgsl"), &[&counts], [1, 1]);
    let mut launches = 0;
    let mut launch_all = || {
        for _ in 0..BATCHES {
            gpu.queue.submit([gpu.launches(&count, BATCH).finish()]);
            launches += BATCH;
        }
        gpu.wait();
    };
    let seconds = median_seconds(|| on_host(&mut launch_all) / f64::from(BATCH * BATCHES));
    assert!(gpu.read::<u32>(gpu.encoder(), &counts) == [launches; WORKGROUP], "some launches were lost");
    report("launch, batched by 100", seconds);
}

/// A launch and a read of one value.
fn time_round_trip(gpu: &Gpu) {
    const TRIPS: u32 = 1000;
    let counts = gpu.upload(&[0u32; WORKGROUP]);
    let count = gpu.kernel(include_str!("count.wgsl"), &[&counts], [1, 1]);
    let staging = gpu.staging(size_of::<u32>());
    let mut launches = 0;
    let mut make_trips = || {
        for _ in 0..TRIPS {
            let mut first_count = [0u32];
            gpu.read_into(gpu.launches(&count, 1), &counts, &staging, &mut first_count);
            launches += 1;
            assert_eq!(first_count, [launches], "a launch was lost");
        }
    };
    report("round-trip", median_seconds(|| on_host(&mut make_trips) / f64::from(TRIPS)));
}

/// Each chunk is written, multiplied and read before the next one starts.
fn time_stream(gpu: &Gpu, chunk: usize, chunks: usize) {
    let input = random(1, chunk * chunks);
    let mut output = vec![f32::NAN; input.len()];
    let x = gpu.upload(&input[..chunk]);
    let y = gpu.upload(&output[..chunk]);
    let staging = gpu.staging(chunk * size_of::<f32>());
    let stage = gpu.kernel(include_str!("times_twelve.wgsl"), &[&x, &y], [(chunk / WORKGROUP) as u32, 1]);
    let mut stream_all = || {
        for (sent, received) in iter::zip(input.chunks(chunk), output.chunks_mut(chunk)) {
            gpu.queue.write_buffer(&x, 0, bytemuck::cast_slice(sent));
            gpu.read_into(gpu.launches(&stage, 1), &y, &staging, received);
        }
    };
    let seconds = median_seconds(|| on_host(&mut stream_all));
    assert!(iter::zip(&input, &output).all(|(&x, &y)| y == 12.0 * x), "the stream is wrong");
    report_rate(&format!("stream, chunks of {chunk}"), seconds, size_of_val(&input[..]), "GB/s");
}
