//! Which configuration a product takes, and what it says when there is none.

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::ops::{Gemm, GemmPath, Matrix, Precision};
use kernmill::prelude::*;
use kernmill_testkit::{cases, fails, is_gpu, unchecked};

use crate::problem::{Layout, Problem, has_path};

cases![
    a_long_inner_axis_is_split_unless_there_is_no_scratch,
    without_scratch_a_large_product_goes_another_way if is_gpu,
    a_path_that_cannot_do_it_is_an_error,
    a_fault_in_the_activation_names_its_line,
    a_spoiled_side_spoils_the_product,
    a_tuned_way_is_kept if unchecked,
    the_cpu_finishes_each_element_of_each_tile_once if has_path(GemmPath::Cpu),
];

/// The names of the kernels that a product of ones runs, and the most memory that it adds.
async fn of_ones<T: Number>(
    device: &Device,
    [m, n, k]: [usize; 3],
    options: impl Fn(Gemm<T>) -> Gemm<T>,
) -> Result<(Vec<String>, usize)> {
    let (a, b, mut c) =
        (device.upload(&vec![T::ONE; m * k])?, device.upload(&vec![T::ONE; k * n])?, device.zeros(m * n)?);
    let (gemm, before) =
        (options(Gemm::new(Matrix::new(&a, [m, k]), Matrix::new(&b, [k, n]))), device.statistics());
    let profile = device.profile_async(|| gemm.launch(Matrix::new_mut(&mut c, [m, n]))).await?;
    assert!(c.read_async().await? == vec![(k as u32).cast::<T>(); m * n]);
    let mut names = Vec::from_iter(profile.kernels().into_iter().map(|kernel| kernel.name().to_string()));
    names.sort();
    Ok((names, device.statistics().peak_bytes() - before.bytes_in_use()))
}

async fn a_long_inner_axis_is_split_unless_there_is_no_scratch(device: Device) -> Result<()> {
    let (bare, added) = of_ones::<i32>(&device, [5, 6, 3000], |gemm| gemm.scratch_limit(0)).await?;
    assert!(bare == ["matmul_blocked"] && added < 1024, "{bare:?} took {added} bytes");
    assert_eq!(
        of_ones::<i32>(&device, [5, 6, 3000], |gemm| gemm).await?.0,
        ["matmul_blocked", "matmul_parts"]
    );
    Ok(())
}

async fn without_scratch_a_large_product_goes_another_way(device: Device) -> Result<()> {
    let (bare, added) = of_ones::<f32>(&device, [2048; 3], |gemm| gemm.scratch_limit(1 << 20)).await?;
    assert!(bare == ["matmul_blocked"] && added < 1024, "{bare:?} took {added} bytes");
    let (usual, added) = of_ones::<f32>(&device, [2048; 3], |gemm| gemm).await?;
    assert!(usual.contains(&"matmul_tiles".into()) || !has_path(GemmPath::Hopper)(&device), "{usual:?}");
    assert!(added <= 49 << 20, "it took {added} bytes");
    Ok(())
}

async fn a_path_that_cannot_do_it_is_an_error(device: Device) -> Result<()> {
    let sizes = [4, 5, 6];
    fails(
        of_ones::<i32>(&device, sizes, |gemm| gemm.path(GemmPath::Fragments)).await,
        Unsupported,
        &["Fragments", "`i32`", "choices.rs"],
    );
    fails(
        of_ones::<f32>(&device, sizes, |gemm| gemm.path(GemmPath::Vector)).await,
        Unsupported,
        &["Vector", "[4, 6] by [6, 5]"],
    );
    let plainly =
        of_ones::<f32>(&device, sizes, |gemm| gemm.path(GemmPath::Fragments).precision(Precision::Fma)).await;
    fails(plainly, Unsupported, &["Fma"]);
    let cramped =
        of_ones::<f32>(&device, sizes, |gemm| gemm.path(GemmPath::Fragments).scratch_limit(8)).await;
    fails(cramped, Limit, &["scratch memory, beyond its limit of 8"]);
    for path in [GemmPath::Hopper, GemmPath::Cpu].into_iter().filter(|&path| !has_path(path)(&device)) {
        fails(of_ones::<f32>(&device, sizes, |gemm| gemm.path(path)).await, Unsupported, &[device.name()]);
    }
    let (x, mut c) = (device.zeros::<f32>(6)?, device.zeros(4)?);
    let (a, bias) = (Matrix::new(&x, [2, 3]), Matrix::new(&x, [1, 3]));
    fails(
        Gemm::new(a, a.transposed()).bias(bias).launch(Matrix::new_mut(&mut c, [2, 2])),
        InvalidArgument,
        &["the bias [1, 3]"],
    );
    Ok(())
}

#[device]
fn positive(x: f32) -> f32 {
    assert!(x > 0.0, "{x} is not positive");
    x
}

/// On a GPU each workgroup has further tiles to make after the fault.
async fn a_fault_in_the_activation_names_its_line(device: Device) -> Result<()> {
    let side = if is_gpu(&device) { 3000 } else { 20 };
    let (x, mut c) = (device.zeros::<f32>(side * 8)?, device.zeros(side * side)?);
    for &path in GemmPath::ALL.iter().filter(|&&path| path != GemmPath::Vector && has_path(path)(&device)) {
        let gemm = Gemm::new(Matrix::new(&x, [side, 8]), Matrix::new(&x, [8, side]))
            .activation(device_fn!(positive));
        gemm.path(path).launch(Matrix::new_mut(&mut c, [side, side]))?;
        fails(c.read_async().await, Fault, &["0 is not positive", "choices.rs"]);
        c.fill(0.0)?;
    }
    Ok(())
}

#[kernel]
fn overrun(x: &mut [f32]) {
    x[thread::index() + 1] = 1.0;
}

async fn a_spoiled_side_spoils_the_product(device: Device) -> Result<()> {
    let (mut x, sound) = (device.zeros(64)?, device.zeros(64)?);
    overrun(&mut x).launch_each()?;
    for &path in GemmPath::ALL.iter().filter(|&&path| path != GemmPath::Vector && has_path(path)(&device)) {
        let mut c = device.zeros(64)?;
        Gemm::new(Matrix::new(&sound, [8, 8]), Matrix::new(&x, [8, 8]))
            .path(path)
            .launch(Matrix::new_mut(&mut c, [8, 8]))?;
        fails(c.read_async().await, Fault, &["overrun"]);
    }
    Ok(())
}

async fn a_tuned_way_is_kept(device: Device) -> Result<()> {
    let sizes @ [m, n, k] = [3, 9, 700];
    let x = device.zeros::<i32>(n * k)?;
    assert_eq!(Gemm::new(Matrix::new(&x, [m, k]), Matrix::new(&x, [k, n])).tune()?, GemmPath::Blocked);
    let (compilations, tuned) =
        (device.statistics().compilations(), of_ones::<i32>(&device, sizes, |gemm| gemm).await?);
    assert_eq!(device.statistics().compilations(), compilations);
    let again = Device::open_async(device.name()).await?;
    assert_eq!(of_ones::<i32>(&again, sizes, |gemm| gemm).await?.0, tuned.0);
    Ok(())
}

async fn the_cpu_finishes_each_element_of_each_tile_once(device: Device) -> Result<()> {
    for sizes in [[2, 300, 1100, 5], [1, 1, 5000, 70], [1, 1100, 33, 3], [3, 500, 3, 3]] {
        for transposed in [false, true] {
            let layouts = [Layout { transposed, ..Layout::default() }; 3];
            let problem = Problem { sizes, layouts, precision: Precision::Full, finished: true };
            assert_eq!(problem.check::<f32>(&device, GemmPath::Cpu, |_, _| true).await?, 1);
            assert_eq!(problem.check::<bf16>(&device, GemmPath::Cpu, |_, _| true).await?, 1);
        }
    }
    Ok(())
}
