//! Gradients that are derived from a custom operation's kernels: what a kernel may contain.

use glam::{Quat, Vec3};
use kernmill::prelude::*;
use kernmill::tile::{self, Tensor, TensorMut, Tile};
use kernmill::{AtomicNumber, Result, jvp, stop_gradient, vjp, with_derivative};
use kernmill_testkit::{Random, cases, fails, has};

cases![
    gathers_branches_and_early_returns,
    loops_of_any_length,
    local_arrays_that_are_rewritten,
    a_search_with_a_stack_needs_no_tape,
    a_value_that_is_returned_from_a_loop,
    a_tiled_product,
    all_pairs_in_a_grid_of_threads,
    shared_memory_that_is_reused,
    float_atomics,
    subgroup_sums_scans_and_shuffles if has(Feature::Subgroups),
    structs_enums_and_vectors,
    halves,
    tiles,
    what_a_branch_leaves_out_gets_zero,
    a_value_that_all_threads_store_counts_once if kernmill_testkit::unchecked,
    a_function_steers_its_own_derivative,
    a_map_of_many_floats,
    a_derivative_that_is_not_linear_is_refused,
    a_power_of_zero_and_a_rounding_to_bf16 if has(Feature::F64),
    fields_of_two_widths if has(Feature::Atomic64),
    a_barrier_that_depends_on_a_taped_broadcast,
    gathers_of_vectors,
];

pub fn floats(seed: u64, len: usize) -> Vec<f32> {
    let mut random = Random(seed);
    (0..len).map(|_| random.below(2001) as f32 / 1000.0 - 1.0).collect()
}

pub fn assert_close(actual: &[f32], expected: &[f32]) {
    let size = expected.iter().fold(1e-3f32, |most, value| most.max(value.abs()));
    let is_close = actual.iter().zip(expected).all(|(a, e)| (a - e).abs() <= 2e-3 * size);
    assert!(is_close && actual.len() == expected.len(), "{actual:?}\nshould be\n{expected:?}");
}

/// Compares both modes, in `f32`, with central differences of the same operation in `f64` on the CPU.
pub fn agrees_with_differences(
    device: &Device,
    len: usize,
    narrow: fn(&Array<f32>) -> Array<f32>,
    wide: fn(&Array<f64>) -> Array<f64>,
) -> Result<()> {
    const STEP: f64 = 1e-6;
    let (x, tangent) = (floats(1, len), floats(2, len));
    let cpu = Device::open("cpu")?;
    let change_along = |direction: &[f32]| -> Result<Vec<f32>> {
        let [up, down] = [STEP, -STEP].map(|step| {
            let moved = x.iter().zip(direction).map(|(&x, &along)| f64::from(x) + step * f64::from(along));
            wide(&cpu.array(&Vec::from_iter(moved), [len]))
        });
        ((up - down) / (2.0 * STEP)).cast().to_vec()
    };
    let expected = change_along(&tangent)?;
    let on_device = |values: &[f32]| device.array(values, [values.len()]);
    assert_close(&jvp(&on_device(&x), &on_device(&tangent), narrow).1.to_vec()?, &expected);

    let seed = floats(3, expected.len());
    let partial = |k| {
        let unit = Vec::from_iter((0..len).map(|own| f32::from(own == k)));
        Ok(change_along(&unit)?.iter().zip(&seed).map(|(change, seed)| change * seed).sum())
    };
    let expected: Vec<f32> = (0..len).map(partial).collect::<Result<_>>()?;
    assert_close(&vjp(&on_device(&x), &on_device(&seed), narrow).1.to_vec()?, &expected);
    Ok(())
}

/// Checks the operation on `$inputs` floats that gives `$outputs` by this closure.
#[macro_export]
macro_rules! differentiates {
    ($device:expr, $inputs:expr, $outputs:expr, $launch:expr) => {{
        fn operation<T: Float + AtomicNumber>(x: &Array<T>) -> Array<T> {
            Array::<T>::custom("operation", x, [$outputs], $launch)
        }
        $crate::kernels::agrees_with_differences($device, $inputs, operation, operation)
    }};
}

#[kernel]
fn wander<T: Float>(x: &[T], out: &mut [T]) {
    let i = thread::index();
    out[i] = x[i].sin();
    if x[i] < (-0.5).cast() {
        return;
    }
    let mut at = i;
    'walk: for step in 0..6 {
        at = (at * 7 + step) % x.len();
        for k in 0..at % 4 {
            if k == 1 {
                continue 'walk;
            } else if x[at] > 0.8.cast() {
                break 'walk;
            }
            out[i] *= x[at].exp();
        }
        out[i] += x[at] * x[i];
    }
}

async fn gathers_branches_and_early_returns(device: Device) -> Result<()> {
    differentiates!(&device, 37, 37, |x, out| wander(x, out).launch_each())
}

/// A pendulum, which forgets nothing of how it started.
#[kernel]
fn swing<T: Float>(x: &[T], out: &mut [T]) {
    let i = thread::index();
    let (mut angle, mut speed) = (x[i], T::ZERO);
    let mut left = [0, 1, 31, 32, 33, 700, 20_000][i];
    let step = (2.0 / (left as f32 + 10.0)).cast();
    while left > 0 {
        speed -= (angle - angle * angle * angle * x[7]) * step;
        angle += speed * step;
        left -= 1;
    }
    out[i] = angle;
}

async fn loops_of_any_length(device: Device) -> Result<()> {
    differentiates!(&device, 8, 7, |x, out| swing(x, out).launch_each())
}

/// Sorts by insertion, and then smooths in place.
#[kernel]
fn sort_and_smooth<T: Float>(x: &[T], len: usize, out: &mut [T]) {
    let i = thread::index();
    let mut own = [T::ZERO; 12];
    for k in 0..len {
        let mut at = k;
        while at > 0 && own[at - 1] > x[i + k] {
            own[at] = own[at - 1];
            at -= 1;
        }
        own[at] = x[i + k];
    }
    for k in 1..len {
        own[k] = (own[k] * own[k - 1]).cos();
    }
    out[i] = own[len - 1] + own[i % len];
}

async fn local_arrays_that_are_rewritten(device: Device) -> Result<()> {
    differentiates!(&device, 20, 9, |x, out| sort_and_smooth(x, 11, out).launch_each())
}

/// The least and the last square distance to a node of the tree that `x` is, where a node that is far hides its children.
#[kernel]
fn search<T: Float>(x: &[T], out: &mut [T]) {
    let i = thread::index();
    let (mut least, mut last) = (x[i].abs() + T::ONE, x[i]);
    let mut stack = [0; 8];
    let mut depth = 1;
    while depth > 0 {
        depth -= 1;
        let node = stack[depth];
        let square = (x[node] - x[i] - 0.1.cast()).powi(2);
        if square < least {
            least = square;
        }
        for child in (2 * node + 1..2 * node + 3).filter(|&child| child < x.len() && square < 2.0.cast()) {
            stack[depth] = child;
            depth += 1;
            last = square * x[child];
        }
    }
    out[i] = least * last;
}

async fn a_search_with_a_stack_needs_no_tape(device: Device) -> Result<()> {
    differentiates!(&device, 31, 31, |x, out| search(x, out).tape_words(0).launch_each())
}

#[device]
fn product_until_small<T: Float>(x: &[T], first: usize) -> T {
    let mut product = T::ONE;
    for &factor in &x[first..] {
        if product.abs() < 0.1.cast() {
            return product * x[first];
        }
        product *= factor;
    }
    T::ZERO
}

#[kernel]
fn products_until_small<T: Float>(x: &[T], out: &mut [T]) {
    out[thread::index()] =
        (0..thread::index()).fold(T::ZERO, |sum, first| sum + product_until_small(x, first));
}

async fn a_value_that_is_returned_from_a_loop(device: Device) -> Result<()> {
    differentiates!(&device, 16, 16, |x, out| products_until_small(x, out).launch_each())
}

#[kernel(workgroup = [8, 8])]
fn square<T: Float>(a: &[T], n: usize, c: &mut [T]) {
    let [left, right] = workgroup::shared::<[[[T; 8]; 8]; 2]>();
    let ([column, row], [x, y]) = (thread::position(), workgroup::thread_position());
    let mut sum = T::ZERO;
    for start in (0..n).step_by(8) {
        left[y][x] = if row < n && start + x < n { a[row * n + start + x] } else { T::ZERO };
        if start + y < n && column < n {
            right[y][x] = a[(start + y) * n + column];
        } else {
            right[y][x] = T::ZERO;
        }
        workgroup::barrier();
        for k in 0..8 {
            sum += left[y][k] * right[k][x];
        }
        workgroup::barrier();
    }
    if row < n && column < n {
        c[row * n + column] = sum;
    }
}

async fn a_tiled_product(device: Device) -> Result<()> {
    // With no room on the tape, it must do without one.
    differentiates!(&device, 121, 121, |a, c| square(a, 11, c).tape_words(0).launch(Grid::covering([11, 11])))
}

#[kernel]
fn repel<T: Float>(x: &[T], out: &mut [T]) {
    let ([column, row], [width, _]) = (thread::position(), thread::extent());
    let own = x[column] + x[row];
    for (j, &other) in x.iter().enumerate() {
        if j != column {
            out[row * width + column] += (own - other) / ((own - other).powi(2) + T::ONE);
        }
    }
}

async fn all_pairs_in_a_grid_of_threads(device: Device) -> Result<()> {
    differentiates!(&device, 41, 41 * 5, |x, out| repel(x, out).launch([41, 5]))
}

/// The softmax of each workgroup's elements, by two trees in one array.
#[kernel]
fn softmax<T: Float>(x: &[T], len: usize, out: &mut [T]) {
    let partial = workgroup::shared_slice::<T>(len);
    let (i, t) = (thread::index(), workgroup::thread_index());
    let mut reduce = |own: T, is_max: bool| {
        partial[t] = own;
        let mut stride = len / 2;
        while stride > 0 {
            workgroup::barrier();
            if t < stride {
                partial[t] = if is_max {
                    partial[t].max(partial[t + stride])
                } else {
                    partial[t] + partial[t + stride]
                };
            }
            stride /= 2;
        }
        workgroup::broadcast(partial[t])
    };
    let weight = (x[i] - reduce(x[i], true)).exp();
    out[i] = weight / reduce(weight, false);
}

async fn shared_memory_that_is_reused(device: Device) -> Result<()> {
    differentiates!(&device, 32, 32, |x, out| softmax(x, 16, out).launch(Grid::workgroups(2).of_size(16)))
}

/// Splats each point between two bins, first in shared memory.
#[kernel(workgroup = 16)]
fn splat<T: Float + AtomicNumber>(x: &[T], bins: &[Atomic<T>]) {
    let own = workgroup::shared::<[Atomic<T>; 8]>();
    let place = (x[thread::index()] + T::ONE) * 3.3.cast();
    let left = place.floor();
    own[left.cast::<u32>() as usize].fetch_add(left + T::ONE - place);
    own[left.cast::<u32>() as usize + 1].fetch_sub(left - place);
    workgroup::barrier();
    let t = workgroup::thread_index();
    if t < 8 {
        bins[t].fetch_add(own[t].load().powi(2));
    }
}

async fn float_atomics(device: Device) -> Result<()> {
    differentiates!(&device, 48, 8, |x, bins| splat(x, bins).launch(Grid::workgroups(3)))
}

/// Its workgroups are no larger than any subgroup, so the result is the same on every device.
#[kernel(workgroup = 4)]
fn exchange<T: Float>(x: &[T], out: &mut [T]) {
    let own = x[thread::index()];
    let neighbour = subgroup::shuffle(own, subgroup::thread_index() / 2);
    out[thread::index()] =
        subgroup::sum(own * own) * subgroup::exclusive_sum(neighbour) + subgroup::scan(own, |a, b| a * b);
}

async fn subgroup_sums_scans_and_shuffles(device: Device) -> Result<()> {
    differentiates!(&device, 12, 12, |x, out| exchange(x, out).launch(Grid::workgroups(3)))
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Particle {
    place: Vec3,
    kind: u32,
    mass: f32,
}

#[device]
#[derive(Clone, Copy, Element)]
#[repr(C)]
enum Pull {
    Along(Vec3),
    Weight { id: u32, mass: f32 },
}

#[kernel]
fn classify(particles: &[Particle], pulls: &mut [Pull]) {
    let Particle { place, kind, mass } = particles[thread::index()];
    pulls[thread::index()] = match kind {
        0 => Pull::Along(Quat::from_rotation_z(std::f32::consts::FRAC_PI_2) * place * mass),
        id => Pull::Weight { id, mass: mass * place.length_squared() },
    };
}

#[kernel]
fn energy(pulls: &[Pull], out: &mut [f32]) {
    out[thread::index()] = match pulls[thread::index()] {
        Pull::Along(direction) => direction.x,
        Pull::Weight { id, mass } => id as f32 * mass,
    };
}

async fn structs_enums_and_vectors(device: Device) -> Result<()> {
    let particles = [0, 2].map(|kind| Particle { place: Vec3::new(1.0, 2.0, 3.0), kind, mass: 5.0 });
    let gradient = grad(&device.array(&particles, [2]), |particles| {
        let energies = Array::<f32>::custom("energy", particles, [2], |particles, out| {
            let mut pulls = particles.device().zeros(2)?;
            classify(particles, &mut pulls).launch_each()?;
            energy(&pulls, out).launch_each()
        });
        energies.sum()
    });
    let gradient = gradient.to_vec()?;
    let flat = Vec::from_iter(gradient.iter().flat_map(|own| own.place.extend(own.mass).to_array()));
    assert_close(&flat, &[0.0, -5.0, 0.0, -2.0, 20.0, 40.0, 60.0, 28.0]);
    assert!(gradient.iter().all(|own| own.kind == 0));
    Ok(())
}

#[kernel(workgroup = 4)]
fn mirrored_products(x: &[f16], out: &mut [bf16]) {
    let tile = workgroup::shared::<[f16; 4]>();
    let t = workgroup::thread_index();
    tile[t] = x[t];
    workgroup::barrier();
    out[thread::index()] = (tile[3 - t] * x[t]).cast();
}

async fn halves(device: Device) -> Result<()> {
    let x = device.array(&[1.0f32, 2.0, 3.0, 4.0].map(f16::from_f32), [4]);
    let gradient = grad(&x, |x| {
        let launch =
            |x: &Slice<f16>, out: &mut Slice<bf16>| mirrored_products(x, out).launch(Grid::workgroups(3000));
        Array::custom("products", x, [12_000], launch).cast::<f32>().sum()
    });
    // An `f16` sum of so many terms would stall long before.
    assert_eq!(gradient.cast::<f32>().to_vec()?, [24_000.0, 18_000.0, 12_000.0, 6000.0]);
    Ok(())
}

/// The softmax along each row of `a` times `b`.
#[kernel(workgroup = 32)]
fn scores(a: Tensor<f32, 2>, b: Tensor<f32, 2>, mut out: TensorMut<f32, 2>) {
    let row = 16 * workgroup::index();
    let mut product = Tile::<f32, 16, 8>::splat(0.0);
    tile::pipeline(
        2,
        0..a.shape()[1].div_ceil(8),
        |k| (a.region::<16, 8>([row, 8 * k]), b.region::<8, 8>([8 * k, 0])),
        |_, (a, b)| product.add_matmul(a, b),
    );
    let weights = product.zip_rows(&product.max_rows(), |x, max| (x - max).exp());
    out.store([row, 0], &weights.zip_rows(&weights.sum_rows(), |x, sum| x / sum));
}

async fn tiles(device: Device) -> Result<()> {
    let both = (device.array(&floats(1, 20 * 19), [20, 19]), device.array(&floats(2, 19 * 8), [19, 8]));
    let seed = device.array(&floats(3, 20 * 8), [20, 8]);
    let (_, derived) = vjp(&both, &seed, |(a, b)| {
        Array::custom("scores", (a, b), [20, 8], |(a, b), out| {
            scores(a.tensor([20, 19]), b.tensor([19, 8]), out.tensor_mut([20, 8])).launch(Grid::workgroups(2))
        })
    });
    let (_, expected) = vjp(&both, &seed, |(a, b)| a.matmul(b).softmax(1));
    assert_close(&derived.0.to_vec()?, &expected.0.to_vec()?);
    assert_close(&derived.1.to_vec()?, &expected.1.to_vec()?);
    Ok(())
}

#[kernel]
fn distances(x: &[f32], out: &mut [f32]) {
    let i = thread::index();
    for other in x {
        let distance = (x[i] - other).powi(2).sqrt();
        if distance > 0.0 {
            out[i] += distance;
        }
    }
}

#[kernel]
fn roots(x: &[f32], out: &mut [f32]) {
    out[thread::index()] = x[thread::index()].sqrt();
}

async fn what_a_branch_leaves_out_gets_zero(device: Device) -> Result<()> {
    let x = device.array(&[0.0f32, 4.0], [2]);
    let gradient = grad(&x, |x| {
        Array::<f32>::custom("distances", x, [2], |x, out| distances(x, out).launch_each()).sum()
    });
    assert_eq!(gradient.to_vec()?, [-2.0, 2.0]);

    let root = |x: &Array<f32>| Array::<f32>::custom("roots", x, [2], |x, out| roots(x, out).launch_each());
    assert_eq!(grad(&x, |x| root(&root(&x.sqrt())).slice(1..).sum()).to_vec()?[0], 0.0);
    assert!(grad(&x, |x| root(x).square().sum()).to_vec()?[0].is_nan());
    Ok(())
}

#[kernel]
fn product_by_all(x: &[f32], out: &mut [f32]) {
    out[0] = x[0] * x[1];
}

async fn a_value_that_all_threads_store_counts_once(device: Device) -> Result<()> {
    let x = device.array(&[2.0f32, 3.0], [2]);
    let gradient =
        grad(&x, |x| Array::<f32>::custom("product", x, [], |x, out| product_by_all(x, out).launch(100)));
    assert_eq!(gradient.to_vec()?, [3.0, 2.0]);
    Ok(())
}

/// A root by a trick on the bits, which has no derivative of its own.
#[device]
fn rough_root(x: f32) -> f32 {
    with_derivative(x, |x| f32::from_bits((x.to_bits() >> 1) + 0x1FC0_0000), |x, seed| seed * 0.5 / x.sqrt())
}

#[device]
fn steered(x: f32) -> f32 {
    let [sum, product] =
        with_derivative((x, 3.0 * x), |(a, b)| [a + b, a * b], |_, [sum, product]| (sum, 10.0 * product));
    rough_root(x) + stop_gradient(x * x) * x + sum + product
}

#[kernel]
fn steer(x: &[f32], out: &mut [f32]) {
    out[thread::index()] = steered(x[thread::index()]);
}

async fn a_function_steers_its_own_derivative(device: Device) -> Result<()> {
    let x = device.array(&[4.0f32], [1]);
    let by_kernel =
        |x: &Array<f32>| Array::<f32>::custom("steer", x, [], |x, out| steer(x, out).launch_each());
    let by_map = |x: &Array<f32>| x.map(device_fn!(steered)).sum();
    for function in [by_kernel, by_map] {
        let (value, gradient) = value_and_grad(&x, function);
        assert_eq!((value.item()?, gradient.to_vec()?), (130.0, vec![0.25 + 16.0 + 1.0 + 30.0]));
    }
    let second = grad(&x, |x| grad(x, |x| x.map(device_fn!(rough_root)).sum()).sum());
    assert_eq!(second.to_vec()?, [-1.0 / 32.0]);
    Ok(())
}

/// A polynomial with these coefficients, applied to its own result until that is small.
#[device]
fn iterated<T: Float>(coefficients: [T; 6]) -> T {
    let mut x = T::ONE;
    for _ in 0..50 {
        x = coefficients.iter().fold(T::ZERO, |sum, &next| sum * x * 0.3.cast() + next * 0.5.cast());
        if x.abs() < 0.05.cast() {
            break;
        }
    }
    x
}

async fn a_map_of_many_floats(device: Device) -> Result<()> {
    fn operation<T: Float>(x: &Array<T>) -> Array<T> {
        let part = |k: usize| x.slice(4 * k..4 * k + 4);
        let triple = device_fn!(|a: T, b: T, c: T| [a, b, c]);
        let [low, high] =
            [0, 3].map(|k| kernmill::array::map((&part(k), &part(k + 1), &part(k + 2)), triple.clone()));
        let joined = device_fn!(|a: [T; 3], b: [T; 3]| [a[0], a[1], a[2], b[0], b[1], b[2]]);
        kernmill::array::map((&low, &high), joined)
            .map(device_fn!(|coefficients: [T; 6]| iterated(coefficients)))
    }
    agrees_with_differences(&device, 24, operation, operation)
}

async fn a_derivative_that_is_not_linear_is_refused(device: Device) -> Result<()> {
    let x = device.array(&[2.0f32], [1]);
    macro_rules! gradient {
        ($backward:expr) => {
            grad(&x, |x| x.map(device_fn!(|x: f32| 10.0 * with_derivative(x, |x| x, $backward))).sum())
                .to_vec()
        };
    }
    let refused = [
        gradient!(|_, seed: f32| seed.clamp(-0.5, 0.5)),
        gradient!(|_, seed: f32| if seed > 0.0 { seed } else { 0.0 }),
        gradient!(|x, seed: f32| seed + x),
        gradient!(|x, _: f32| x),
    ];
    for gradient in refused {
        fails(gradient, kernmill::ErrorKind::Compile, &["linear in its seed", "kernels.rs"]);
    }
    let series = gradient!(|x: f32, seed: f32| {
        let mut term = x;
        term *= seed;
        let mut sum = 0.0;
        for k in 1..x as u32 + 2 {
            term = term / k as f32;
            sum += if x > 0.0 { term } else { 0.0 };
        }
        sum * 3.0
    });
    assert_close(&series?, &[100.0]);
    Ok(())
}

#[kernel]
fn powers(x: &[f64], out: &mut [f64]) {
    for k in 0..3 {
        out[k as usize] = x[0].powi(k);
    }
    out[3] = bf16::from_f64(x[0]).to_f64();
}

async fn a_power_of_zero_and_a_rounding_to_bf16(device: Device) -> Result<()> {
    let x = device.array(&[3.0f64], [1]);
    let operation =
        |x: &Array<f64>| Array::<f64>::custom("powers", x, [4], |x, out| powers(x, out).launch(1));
    assert_eq!(jvp(&x, &x, operation).1.to_vec()?, [0.0, 3.0, 18.0, 3.0]);
    assert_eq!(grad(&x, |x| operation(x).sum()).to_vec()?, [8.0]);
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Mixed {
    place: f64,
    mass: f32,
    charge: f32,
}

#[kernel]
fn moments(particles: &[Mixed], out: &mut [f64]) {
    let Mixed { place, mass, charge } = particles[thread::index() / 100];
    out[thread::index()] = place * f64::from(mass - 2.0 * charge);
}

async fn fields_of_two_widths(device: Device) -> Result<()> {
    let particles = device.array(&[Mixed { place: 2.0, mass: 3.0, charge: 1.0 }; 2], [2]);
    let gradient = grad(&particles, |particles| {
        Array::<f64>::custom("moments", particles, [200], |particles, out| {
            moments(particles, out).launch_each()
        })
        .sum()
    });
    assert_eq!(gradient.to_vec()?, [Mixed { place: 100.0, mass: 200.0, charge: -400.0 }; 2]);
    Ok(())
}

#[kernel(workgroup = 4)]
fn relax<T: Float>(x: &[T], out: &mut [T], rounds: usize) {
    let t = thread::index();
    let ring = workgroup::shared::<[T; 4]>();
    let mut own = x[t] * 0.2.cast() + T::ONE;
    for _ in 0..2 {
        for _ in 0..rounds {
            if workgroup::broadcast(own) < 0.01.cast() {
                break;
            }
            ring[t] = own;
            workgroup::barrier();
            own *= ring[(t + 1) % 4];
            workgroup::barrier();
        }
    }
    out[t] = own;
}

async fn a_barrier_that_depends_on_a_taped_broadcast(device: Device) -> Result<()> {
    fn operation<T: Float>(x: &Array<T>) -> Array<T> {
        Array::custom("relax", x, [4], |x, out| relax(x, out, 2).launch(Grid::workgroups(1)))
    }
    agrees_with_differences(&device, 4, operation, operation)
}

#[kernel]
fn gather_vectors<T: Float>(x: &[T], out: &mut [T]) {
    let i = thread::index();
    let [quad, pair] = [4 * (i * 7 % 5), 2 * (i * 3 % 11)];
    let last = if x[quad + 1] > T::ZERO { x[quad + 3] } else { T::ONE };
    out[i] = x[quad] * x[quad + 1] * last + x[pair] * x[pair + 1].sin();
}

/// Hopper adds to those with one instruction each. So many threads add to replicas, which have room for 24.
async fn gathers_of_vectors(device: Device) -> Result<()> {
    fn operation<T: Float>(x: &Array<T>) -> Array<T> {
        Array::custom("gather", x, [500], |x, out| gather_vectors(x, out).launch_each())
    }
    agrees_with_differences(&device, 22, operation, operation)
}
