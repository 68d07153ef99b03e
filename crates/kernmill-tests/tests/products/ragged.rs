//! Every path over ragged shapes and layouts.

use kernmill::Result;
use kernmill::ops::{GemmPath, Precision};
use kernmill::prelude::*;
use kernmill_testkit::draw::config;
use kernmill_testkit::{cases, has, is_gpu, share, sweep, takes_full_sweeps};
use proptest::prelude::{Strategy, any, prop};
use proptest::test_runner::TestRunner;

use crate::problem::{Layout, Problem, has_path};

macro_rules! properties {
    ($($name:ident: $path:ident $ty:ident $precision:ident $(if $applies:expr)?,)*) => {
        cases![$($name if |device| has_path(GemmPath::$path)(device) $(&& $applies(device))?),*];

        $(async fn $name(device: Device) -> Result<()> {
            if GemmPath::$path == GemmPath::Fragments && device.name().starts_with("wgpu") && !is_gpu(&device) {
                return smallest_way::<$ty>(&device, GemmPath::$path, Precision::$precision).await;
            }
            each_way::<$ty>(&device, GemmPath::$path, Precision::$precision).await?;
            at_random::<$ty>(&device, GemmPath::$path, Precision::$precision);
            Ok(())
        })*
    };
}

properties! {
    blocked_f32: Blocked f32 Fma,
    blocked_f16: Blocked f16 Full,
    blocked_i32: Blocked i32 Full,
    blocked_f64: Blocked f64 Full if takes_doubles,
    vector_f32: Vector f32 Full,
    vector_bf16: Vector bf16 Full,
    fragments_f16: Fragments f16 Full,
    fragments_bf16: Fragments bf16 Full if takes_full_sweeps,
    fragments_split: Fragments f32 Full,
    fragments_tf32: Fragments f32 Tf32 if takes_full_sweeps,
    fragments_f64: Fragments f64 Full if takes_doubles,
    fragments_i8: Fragments i8 Full if takes_full_sweeps,
    hopper_i8: Hopper i8 Full,
    hopper_f16: Hopper f16 Full,
    hopper_bf16: Hopper bf16 Full,
    hopper_split: Hopper f32 Full,
    hopper_tf32: Hopper f32 Tf32,
    cpu_f32: Cpu f32 Full,
    cpu_f64: Cpu f64 Full,
    cpu_f16: Cpu f16 Full,
    cpu_bf16: Cpu bf16 Full,
}

fn takes_doubles(device: &Device) -> bool {
    takes_full_sweeps(device) && has(Feature::F64)(device)
}

/// Tiles in plain code take a driver seconds to compile.
fn is_quick<T: Number>(device: &Device, path: GemmPath) -> bool {
    let has_units = device.name().starts_with("cuda") || std::any::type_name::<T>().ends_with("::f16");
    is_gpu(device) && (path != GemmPath::Fragments || has_units)
}

/// A software driver takes minutes to compile every configuration with tiles. `cpu` and `check` run them all.
async fn smallest_way<T: Number>(device: &Device, path: GemmPath, precision: Precision) -> Result<()> {
    let layouts = [Layout::default(); 3];
    let problem = Problem { sizes: [2, 75, 69, 41], layouts, precision, finished: true };
    assert_eq!(problem.check::<T>(device, path, |number, _| number == 0).await?, 1);
    Ok(())
}

/// Each tile, with and without split-K, with the four layouts of two operands in rotation. On a GPU there are more
/// tiles than multiprocessors too, and more steps than stages.
async fn each_way<T: Number>(device: &Device, path: GemmPath, precision: Precision) -> Result<()> {
    let (small, large) = ([1, 136, 72, 136], [36, 136, 264, 72]);
    let shapes =
        if is_quick::<T>(device, path) { &[small, large, [1, 136, 264, 1160]][..] } else { &[small] };
    for (first, &[batches, m, n, k]) in shapes.iter().enumerate() {
        let (sizes, mut count) = ([batches, if path == GemmPath::Vector { 1 } else { m }, n, k], 0);
        for turn in sweep(device, 0..4) {
            let layouts = [1, 2, 4].map(|bit| Layout { transposed: turn & bit != 0, ..Layout::default() });
            let problem = Problem { sizes, layouts, precision, finished: false };
            count += problem.check::<T>(device, path, |number, _| (first + number) % 4 == turn).await?;
        }
        assert!(count > 0, "{path:?} has no configuration");
    }
    Ok(())
}

/// `PRODUCTS` asks for more, and `PROPTEST_RNG_SEED` for others.
fn at_random<T: Number>(device: &Device, path: GemmPath, precision: Precision) {
    let usual = if is_quick::<T>(device, path) || path == GemmPath::Cpu { 16 } else { 4 };
    let seed = path as usize + 8 * size_of::<T>() + 100 * precision as usize;
    let config = config(share(device, usual), seed as u64, "PRODUCTS");
    let most = if is_gpu(device) { 300usize } else { 90 };
    // Half of the sizes are whole words, which can be read wide.
    let size =
        || (1..most, 0..6usize).prop_map(|(len, kind)| [1, len, len, len.next_multiple_of(8)][kind.min(3)]);
    let gaps = prop::sample::select(vec![[0, 0, 0], [0, 0, 0], [8, 8, 0], [1, 0, 0], [0, 3, 0], [2, 1, 1]]);
    let layout = (any::<bool>(), gaps, any::<bool>()).prop_map(|(transposed, gaps, shared)| Layout {
        transposed,
        gaps,
        shared,
    });
    let strategy = (
        1..4usize,
        [size(), size(), size()],
        [layout.clone(), layout.clone(), layout],
        any::<bool>(),
        0..64usize,
    );
    let outcome =
        TestRunner::new(config).run(&strategy, |(batches, [m, n, k], layouts, finished, number)| {
            let [m, n] = if path == GemmPath::Vector { [[1, n], [m, 1]][number % 2] } else { [m, n] };
            let problem = Problem { sizes: [batches, m, n, k], layouts, finished, precision };
            assert_eq!(
                pollster::block_on(problem.check::<T>(device, path, |own, count| own == number % count))?,
                1
            );
            Ok(())
        });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
