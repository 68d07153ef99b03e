//! The configurations and the PTX for NVIDIA's GPUs, on a stand-in that compiles and runs nothing. With
//! `KERNMILL_DUMP` these leave every kernel for an assembler to check.

use super::{Gemm, GemmPath, Matrix, Precision};
use crate::ops::stand_in::{Log, gpu};
use crate::{Device, Number, bf16, f16};

/// The PTX that each of the `variants` of a square product launches.
fn launched<T: Number>(
    (device, log): &(Device, Log),
    n: usize,
    variants: impl Fn(Gemm<T>) -> Vec<Gemm<T>>,
) -> Vec<String> {
    let x = device.zeros::<T>(n * n).unwrap();
    let mut c = device.zeros(n * n).unwrap();
    let launch = |gemm: Gemm<T>| {
        gemm.launch(Matrix::new_mut(&mut c, [n, n])).unwrap();
        std::mem::take(&mut *log.lock().unwrap()).concat()
    };
    variants(Gemm::new(Matrix::new(&x, [n, n]), Matrix::new(&x, [n, n]))).into_iter().map(launch).collect()
}

fn uses<T: Number>(gpu: &(Device, Log), n: usize, precision: Precision, instruction: &str) -> bool {
    launched::<T>(gpu, n, |gemm| vec![gemm.precision(precision)])[0].contains(instruction)
}

#[test]
fn each_generation_gets_its_own_instructions() {
    let [volta, ampere, hopper] = [70, 80, 90].map(|capability| gpu(capability, 1 << 40));
    assert!(!uses::<f16>(&volta, 4096, Precision::Full, "mma."));
    assert!(uses::<f16>(&ampere, 4096, Precision::Full, "m16n8k16.row.col.f32.f16"));
    assert!(uses::<f32>(&ampere, 4096, Precision::Tf32, "m16n8k8.row.col.f32.tf32"));
    assert!(uses::<f64>(&ampere, 4096, Precision::Full, "m8n8k4.row.col.f64"));
    assert!(uses::<f64>(&hopper, 4096, Precision::Full, "m16n8k8.row.col.f64"));
    assert!(uses::<f16>(&hopper, 4096, Precision::Full, "m64n256k16.f32.f16"));
    assert!(uses::<bf16>(&hopper, 4097, Precision::Full, "k16.f32.bf16"));
    assert!(uses::<f32>(&hopper, 4096, Precision::Full, "m64n128k16.f32.bf16"));
    assert!(uses::<f32>(&hopper, 4096, Precision::Tf32, "k8.f32.tf32"));
    assert!(!uses::<f32>(&hopper, 4096, Precision::Fma, "mma."));
    assert!(!uses::<f32>(&hopper, 100, Precision::Full, "mma."));
}

#[test]
fn a_device_with_no_room_for_scratch_goes_without() {
    assert!(!uses::<f32>(&gpu(90, 140 << 20), 4096, Precision::Full, "mma."));
    assert!(uses::<bf16>(&gpu(90, 70 << 20), 4097, Precision::Full, "m16n8k16"));
}

#[test]
fn no_kernel_on_tensor_cores_keeps_an_array_in_local_memory() {
    let hopper = gpu(90, 1 << 40);
    for path in [GemmPath::Fragments, GemmPath::Hopper] {
        let narrow = launched::<bf16>(&hopper, 2048, |gemm| gemm.path(path).in_each_configuration());
        let split = launched::<f32>(&hopper, 2048, |gemm| gemm.path(path).in_each_configuration());
        assert!(narrow.iter().chain(&split).all(|text| text.contains("mma") && !text.contains(".local")));
    }
}

#[test]
fn a_tuned_configuration_replaces_the_estimate_on_the_next_device_too() {
    let first = gpu(90, 1 << 41);
    let x = first.0.zeros::<f16>(1 << 20).unwrap();
    let gemm = Gemm::new(Matrix::new(&x, [1024; 2]), Matrix::new(&x, [1024; 2]));
    let blocked = gemm.in_each_configuration()[0].forced_configuration.unwrap();
    assert_eq!(blocked.path, GemmPath::Blocked);
    first.0.keep_tuned(gemm.problem().encode(), blocked.encode());
    for gpu in [first.clone(), gpu(90, 1 << 41)] {
        assert!(
            !uses::<f16>(&gpu, 1024, Precision::Full, "mma.")
                && uses::<f16>(&gpu, 1032, Precision::Full, "mma.")
        );
    }
}
