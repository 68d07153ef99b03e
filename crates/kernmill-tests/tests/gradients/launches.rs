//! Gradients that are derived from a custom operation's kernels: what its closure may do, and what is refused.

use std::sync::{Arc, Mutex};

use kernmill::ErrorKind::*;
use kernmill::array::{Custom, Output};
use kernmill::prelude::*;
use kernmill::{AtomicNumber, Result, jvp, recompute_loop, stop_gradient};
use kernmill_testkit::{cases, fails, marked, runs};

use crate::differentiates;
use crate::kernels::{assert_close, floats};

cases![
    scratch_buffers_copies_and_updates_in_place,
    an_order_that_atomics_chose_is_kept,
    an_indirect_grid,
    several_outputs_and_one_array_twice,
    a_captured_buffer_may_change_before_the_gradient_is_read,
    it_works_under_compile,
    a_long_loop_keeps_the_root_of_its_steps,
    a_full_tape_says_how_to_make_room,
    a_fault_spoils_the_gradient,
    what_has_no_derivative_is_refused,
    what_the_journal_cannot_see_is_refused,
    raw_wgsl_is_refused if runs("wgpu"),
    inline_ptx_is_refused if runs("cuda"),
    forward_mode_goes_through_arrays_too,
];

fn here(mark: &str) -> String {
    marked("launches.rs", include_str!("launches.rs"), mark)
}

#[kernel]
fn diffuse<T: Float>(from: &[T], to: &mut [T]) {
    let i = thread::index();
    to[i] += (from[(i + 1) % from.len()] * from[i]).sin();
}

#[kernel]
fn square_in_place<T: Float>(x: &mut [T]) {
    x[thread::index()] *= x[thread::index()];
}

async fn scratch_buffers_copies_and_updates_in_place(device: Device) -> Result<()> {
    differentiates!(&device, 12, 12, |x, out| {
        let mut scratch = x.to_buffer(x.device())?;
        for _ in 0..3 {
            diffuse(&scratch, out).launch_each()?;
            square_in_place(&mut scratch).launch_each()?;
            diffuse(out, &mut scratch).launch_each()?;
        }
        let (left, mut right) = scratch.split_at_mut(6);
        diffuse(&left, &mut right).launch_each()?;
        right.slice_mut(..2).fill(T::ZERO)?;
        out.slice_mut(1..3).write(&[T::ONE; 2])?;
        out.slice_mut(8..).copy_from(&right.slice(1..5))?;
        diffuse(&scratch, out).launch_each()
    })
}

#[kernel]
fn compact_cubes(x: &[f32], count: &[Atomic<u32>], out: &mut [f32]) {
    let own = x[thread::index()];
    if own > 0.0 {
        out[count[0].fetch_add(1) as usize] = own * own * own;
    }
}

async fn an_order_that_atomics_chose_is_kept(device: Device) -> Result<()> {
    let x = floats(1, 5000);
    let gradient = grad(&device.array(&x, [5000]), |x| {
        let cubes = Array::<f32>::custom("compact", x, [5000], |x, out| {
            compact_cubes(x, &mut x.device().zeros(1)?, out).launch(x.len())
        });
        cubes.square().sum()
    });
    assert_close(&gradient.to_vec()?, &Vec::from_iter(x.iter().map(|x| 6.0 * x.max(0.0).powi(5))));
    Ok(())
}

async fn an_indirect_grid(device: Device) -> Result<()> {
    differentiates!(&device, 9, 9, |x, out| {
        out.copy_from(x)?;
        square_in_place(out).launch(Grid::indirect(&x.device().upload(&[5])?))
    })
}

#[kernel]
fn product_and_rank(x: &[f32], y: &[f32], product: &mut [f32], is_less: &mut [u32], quotient: &mut [f32]) {
    let i = thread::index();
    product[i] = x[i] * y[i] * y[i];
    is_less[i] = u32::from(x[i] < y[i]);
    quotient[i] = x[i] / y[i];
}

fn products(x: &Array<f32>, y: &Array<f32>) -> (Array<f32>, Array<u32>, Array<f32>) {
    Custom::new("products", (x, y), (Output::new([1]), Output::new([1]), Output::new([1]))).compute(
        |(x, y), (product, is_less, quotient)| {
            product_and_rank(x, y, product, is_less, quotient).launch_each()
        },
    )
}

async fn several_outputs_and_one_array_twice(device: Device) -> Result<()> {
    let x = device.array(&[2.0f32], [1]);
    assert_eq!(grad(&x, |x| products(x, x).0.sum()).to_vec()?, [12.0]);
    assert_eq!(grad(&x, |x| products(x, &x.stop_gradient()).0.sum()).to_vec()?, [4.0]);
    let both = grad(&(x.clone(), &x * 2.0), |(x, y)| {
        let (product, is_less, quotient) = products(x, y);
        (product * is_less.cast::<f32>() + quotient).sum()
    });
    assert_eq!((both.0.to_vec()?, both.1.to_vec()?), (vec![16.25], vec![15.875]));
    Ok(())
}

#[kernel]
fn multiply(x: &[f32], y: &[f32], out: &mut [f32]) {
    out[thread::index()] = x[thread::index()] * y[thread::index()];
}

async fn a_captured_buffer_may_change_before_the_gradient_is_read(device: Device) -> Result<()> {
    let factor = Arc::new(Mutex::new(device.upload(&[3.0f32])?));
    let captured = factor.clone();
    let (value, gradient) = value_and_grad(&device.array(&[2.0f32], [1]), |x| {
        Array::<f32>::custom("scale", x, [], move |x, out| {
            multiply(x, &captured.lock().unwrap(), out).launch_each()
        })
    });
    assert_eq!(value.item()?, 6.0);
    factor.lock().unwrap().fill(100.0)?;
    assert_eq!(gradient.to_vec()?, [3.0]);
    Ok(())
}

/// `x + x²`, through a buffer that is overwritten.
fn grow(x: &Array<f32>) -> Array<f32> {
    let squares = Array::custom("square", x, x.shape(), |x, out| {
        out.copy_from(x)?;
        square_in_place(out).launch_each()
    });
    x + squares
}

async fn it_works_under_compile(device: Device) -> Result<()> {
    let gradient = compile(|x: Array<f32>| grad(&x, |x| grow(&grow(x)).sum()));
    for x in [1.0f32, 2.0, -3.0] {
        let expected = (1.0 + 2.0 * (x + x * x)) * (1.0 + 2.0 * x);
        assert_eq!(gradient(device.array(&[x; 3], [3])).to_vec()?, [expected; 3]);
    }
    Ok(())
}

#[kernel]
fn decay(x: &[f32], out: &mut [f32]) {
    let own = x[thread::index()];
    out[thread::index()] = own - 0.01 * own * own;
}

async fn a_long_loop_keeps_the_root_of_its_steps(device: Device) -> Result<()> {
    const LEN: usize = 1 << 12;
    let peak_of = |steps: usize| {
        let device = Device::open(device.name())?;
        let gradient = grad(&device.array(&[1.0f32; LEN], [LEN]), |x| {
            let step =
                |_, x: &Array<f32>| Array::custom("decay", x, [LEN], |x, out| decay(x, out).launch_each());
            recompute_loop(x, steps, step).sum()
        });
        let (_, expected) = (0..steps)
            .fold((1.0f32, 1.0), |(x, gradient), _| (x - 0.01 * x * x, gradient * (1.0 - 0.02 * x)));
        assert_close(&gradient.to_vec()?[..1], &[expected]);
        Ok::<_, kernmill::Error>(device.statistics().peak_bytes() / (4 * LEN))
    };
    let arrays = peak_of(400)?;
    assert!(arrays <= 4 * 20, "400 steps kept {arrays} arrays");
    Ok(())
}

#[kernel]
fn halve_until_small(x: &mut [f32]) {
    while x[0] > 1.0 {
        x[0] = x[0].sqrt() * 0.5; // here: tape
    }
}

async fn a_full_tape_says_how_to_make_room(device: Device) -> Result<()> {
    let gradient_with = |words| {
        grad(&device.array(&[4096.0f32], [1]), |x| {
            Array::<f32>::custom("halve", x, [], move |x, out| {
                out.copy_from(x)?;
                halve_until_small(out).tape_words(words).launch(1)
            })
        })
    };
    fails(gradient_with(3).to_vec(), Fault, &["tape is full", "3 words", "tape_words", &here("tape")]);
    _ = device.sync();
    let expected: f32 = [4096.0f32, 32.0, 8.0f32.sqrt()].iter().map(|x| 0.25 / x.sqrt()).product();
    assert_close(&[gradient_with(7).to_vec()?[0] / expected], &[1.0]);
    Ok(())
}

#[kernel]
fn follow(x: &[f32], next: &[u32], out: &mut [f32]) {
    assert!(x[0] < 5.0);
    let mut at = 0;
    while at != 1 {
        out[0] += x[at];
        at = next[at] as usize;
    }
}

async fn a_fault_spoils_the_gradient(device: Device) -> Result<()> {
    // The first list leaves its buffer, and a thread that read zeros from there on would never end.
    for (first, next, message) in [(1.0f32, 7, "index out of bounds"), (9.0, 1, "assertion failed")] {
        let next = device.array(&[next, 0u32], [2]);
        let gradient = grad(&device.array(&[first, 2.0], [2]), |x| {
            Array::<f32>::custom("follow", (x, &next), [], |(x, next), out| follow(x, next, out).launch(1))
        });
        fails(gradient.to_vec(), Fault, &[message]);
        _ = device.sync();
    }
    Ok(())
}

#[kernel]
fn negate_by_bits(x: &[f32], out: &mut [f32]) {
    out[0] = f32::from_bits(x[0].to_bits() ^ 1 << 31); // here: bits
}

#[kernel]
fn store_bits(x: &[f32], bits: &mut [u32]) {
    bits[0] = x[0].to_bits(); // here: stored bits
}

#[kernel]
fn running_total(x: &[f32], total: &[Atomic<f32>], out: &mut [f32]) {
    out[0] = total[0].fetch_add(x[0]); // here: previous
}

#[kernel]
fn greatest(x: &[f32], out: &[Atomic<f32>]) {
    out[0].fetch_max(x[0]); // here: maximum
}

#[kernel]
fn add_and_peek(x: &[f32], total: &[Atomic<f32>], out: &mut [f32]) {
    total[0].fetch_add(x[0]);
    out[0] = total[0].load(); // here: peek
}

type Launch = fn(&Slice<f32>, &mut Slice<f32>) -> Result<()>;

/// The value must be right all the same.
fn refuses(device: &Device, value: f32, parts: &[&str], launch: Launch) -> Result<()> {
    let x = device.array(&[2.0f32], [1]);
    let (result, gradient) = value_and_grad(&x, |x| Array::custom("mine", x, [], launch)); // here: operation
    assert_eq!(result.item()?, value);
    fails(
        gradient.to_vec(),
        Compile,
        &[parts, &["no gradient through", "mine", &here("operation")]].concat(),
    );
    Ok(())
}

async fn what_has_no_derivative_is_refused(device: Device) -> Result<()> {
    refuses(&device, -2.0, &["bits", &here("bits")], |x, out| negate_by_bits(x, out).launch(1))?;
    refuses(&device, 2.0, &["bits", &here("stored bits")], |x, out| {
        store_bits(x, &mut out.reinterpret_mut()).launch(1)
    })?;
    refuses(&device, 2.0, &["reinterpreted"], |x, out| {
        out.reinterpret_mut::<u32>().copy_from(&x.reinterpret())
    })?;
    refuses(&device, 0.0, &["result of an atomic", &here("previous")], |x, out| {
        running_total(x, &mut x.device().zeros(1)?, out).launch(1)
    })?;
    refuses(&device, 2.0, &["fetch_max", &here("maximum")], |x, out| greatest(x, out).launch(1))?;
    refuses(&device, 2.0, &["loaded while", &here("peek")], |x, out| {
        add_and_peek(x, &mut x.device().zeros(1)?, out).launch(1)
    })?;

    let x = device.array(&[2.0f32], [1]);
    let second = grad(&x, |x| grad(x, |x| grow(x).sum()).sum());
    fails(second.check(), InvalidArgument, &["square", "no second derivative"]);
    Ok(())
}

#[kernel]
fn report(x: &[f32], out: &mut [f32]) {
    out[0] = stop_gradient(x[0]);
}

async fn what_the_journal_cannot_see_is_refused(device: Device) -> Result<()> {
    refuses(&device, 2.0, &["a read", &here("read")], |x, out| out.write(&x.read()?))?; // here: read
    refuses(&device, 4.0, &["another thread"], |x, out| {
        std::thread::scope(|scope| scope.spawn(|| multiply(x, x, out).launch(1)).join().unwrap())
    })?;
    refuses(&device, 4.0, &["a recording"], |x, out| {
        x.device().record(|| multiply(x, x, out).launch(1))?.launch()
    })?;
    refuses(&device, 4.0, &["arrays that are made within"], |x, out| {
        out.copy_from(&x.to_buffer(x.device())?.into_array([1]).square().buffer()?)
    })?;

    // The host may steer by what has been stopped.
    let gradient = grad(&device.array(&[2.0f32], [1]), |x| {
        Array::<f32>::custom("steered", x, [], |x, out| {
            let mut seen = x.device().zeros(1)?;
            report(x, &mut seen).launch(1)?;
            if seen.read()?[0] > 1.0 { multiply(x, x, out).launch(1) } else { Ok(()) }
        })
    });
    assert_eq!(gradient.to_vec()?, [4.0]);
    Ok(())
}

async fn raw_wgsl_is_refused(device: Device) -> Result<()> {
    const SOURCE: &str = "
        @group(0) @binding(0) var<storage> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> out: array<f32>;
        @compute @workgroup_size(1) fn double() { out[0] = 2.0 * x[0]; }";
    refuses(&device, 4.0, &["`double`", "raw kernel"], |x, out| {
        x.device().wgsl(SOURCE).build("double")?.call((x, out)).launch(Grid::workgroups(1))
    })
}

#[kernel]
fn negate_by_ptx(x: &[f32], out: &mut [f32]) {
    let mut own = x[0];
    // SAFETY: it only computes.
    unsafe { kernmill::ptx::inline("neg.f32 $0, $0;", (&mut own,)) }; // here: ptx
    out[0] = own;
}

async fn inline_ptx_is_refused(device: Device) -> Result<()> {
    refuses(&device, -2.0, &["inline PTX", &here("ptx")], |x, out| negate_by_ptx(x, out).launch(1))
}

async fn forward_mode_goes_through_arrays_too(device: Device) -> Result<()> {
    let params = (device.array(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]), device.array(&[0.0f32, 3.0], [2, 1]));
    let tangent = (device.array(&[1.0f32, 0.0, 0.0, -1.0], [2, 2]), device.array(&[2.0f32, 1.0], [2, 1]));
    let (_, (product, root, count)) = jvp(&params, &tangent, |(a, x)| {
        (
            grow(&a.matmul(x)),
            x.greater(0.0).select((x + 1.0).sqrt(), x.sqrt().slice(1..) * 0.0),
            x.greater(0.0).cast::<u32>(),
        )
    });
    assert_eq!(
        (product.to_vec()?, root.to_vec()?, count.to_vec()?),
        (vec![52.0, 175.0], vec![0.0, 0.25], vec![0, 0])
    );
    fails(
        jvp(&params.0, &params.1, |a| a.exp()).1.check(),
        InvalidArgument,
        &["jvp", "tangent", "must match"],
    );
    Ok(())
}
