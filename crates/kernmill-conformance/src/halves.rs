//! Two parts of one buffer, in one launch, copy or operation.

use kernmill::ops::{self, Convolution, Fft, Gemm, Matrix, Mode, Order, Scan, Sort};
use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, runs, unchecked};

cases!(
    one_half_is_read_and_the_other_written,
    both_halves_are_written,
    halves_may_meet_inside_a_word,
    three_parts_may_have_different_types,
    atomics_share_a_buffer_with_plain_elements,
    a_half_is_copied_to_the_other,
    a_recording_goes_back_and_forth,
    a_grid_may_be_in_the_other_half,
    a_fault_in_one_half_spoils_both,
    a_bad_split_is_an_error,
    what_one_binding_cannot_do_is_refused if runs("wgpu"),
    raw_wgsl_takes_both_halves if runs("wgpu"),
    scans_sorts_and_bins_take_both_halves,
    products_and_transforms_take_both_halves,
);

#[kernel]
fn add<T: Number>(x: &[T], y: &mut [T]) {
    y[thread::index()] += x[thread::index()];
}

async fn one_half_is_read_and_the_other_written(device: Device) -> Result<()> {
    // The long ones are done four at a time if their halves are aligned.
    let lens: &[u32] = if unchecked(&device) { &[0, 3, 300_000, 300_001] } else { &[0, 3] };
    for &len in lens {
        let mut buffer = device.upload(&Vec::from_iter(0..2 * len))?;
        let (mut left, mut right) = buffer.split_at_mut(len as usize);
        add(&left, &mut right).launch_each()?;
        add(&right, &mut left).launch_each()?;
        let expected = (0..len).map(|i| 3 * i + len).chain((0..len).map(|i| 2 * i + len));
        assert!(buffer.read_async().await?.into_iter().eq(expected), "{len}");
    }
    // The same kernel still takes separate buffers.
    let mut y = device.upload(&[1u32, 2, 3])?;
    add(&device.upload(&[10, 20, 30])?, &mut y).launch_each()?;
    assert_eq!(y.read_async().await?, [11, 22, 33]);
    Ok(())
}

#[kernel]
fn exchange<T: Element>(a: &mut [T], b: &mut [T]) {
    let i = thread::index();
    (a[i], b[i]) = (b[i], a[i]);
}

async fn swaps_halves<T: Element + PartialEq + std::fmt::Debug>(
    device: &Device,
    mut host: Vec<T>,
) -> Result<()> {
    let half = host.len() / 2;
    let mut buffer = device.upload(&host)?;
    let (mut left, mut right) = buffer.split_at_mut(half);
    exchange(&mut right, &mut left).launch_each()?;
    host.rotate_left(half);
    assert_eq!(buffer.read_async().await?, host);
    Ok(())
}

async fn both_halves_are_written(device: Device) -> Result<()> {
    swaps_halves(&device, (0..10).map(|i| [i as f32, 1.0, 2.0, -i as f32]).collect()).await?;
    swaps_halves(&device, (0..6).map(|i| u64::MAX / 7 * i).collect()).await
}

async fn halves_may_meet_inside_a_word(device: Device) -> Result<()> {
    swaps_halves(&device, (0..2u8).collect()).await?;
    swaps_halves(&device, (0..250u8).collect()).await?;
    swaps_halves(&device, (0..14u16).map(|i| f16::from_f32(i.into())).collect()).await?;

    let mut buffer = device.upload(&[9u8; 7])?;
    let (mut left, mut right) = buffer.split_at_mut(3);
    right.write(&[4, 5, 6, 7])?;
    left.fill(0)?;
    assert_eq!(right.read_async().await?, [4, 5, 6, 7]);
    assert_eq!(buffer.read_async().await?, [0, 0, 0, 4, 5, 6, 7]);
    Ok(())
}

#[kernel]
fn convert(from: &[u32], floats: &mut [f32], bytes: &mut [u8]) {
    let i = thread::index();
    floats[i] = from[i] as f32;
    bytes[i] = from[i] as u8;
}

async fn three_parts_may_have_different_types(device: Device) -> Result<()> {
    let len = if unchecked(&device) { 300_000 } else { 16 };
    let mut buffer = device.zeros::<u32>(2 * len + len / 4)?;
    let (mut from, mut rest) = buffer.split_at_mut(len);
    let (mut floats, mut bytes) = rest.split_at_mut(len);
    let mut floats = floats.reinterpret_mut::<f32>();
    let mut bytes = bytes.reinterpret_mut::<u8>();
    from.write(&Vec::from_iter(0..len as u32))?;
    convert(&from, &mut floats, &mut bytes).launch_each()?;
    assert!(floats.read_async().await?.into_iter().eq((0..len).map(|i| i as f32)));
    assert!(bytes.read_async().await?.into_iter().eq((0..len).map(|i| i as u8)));
    Ok(())
}

#[kernel]
fn keep_least<T: Number>(x: &[T], least: &[Atomic<i32>]) {
    least[0].fetch_min(x[thread::index()].cast::<i32>()); // here: mixed
}

async fn atomics_share_a_buffer_with_plain_elements(device: Device) -> Result<()> {
    let mut buffer = device.upload(&[5, 3, -8, 7])?;
    let (mut least, x) = buffer.split_at_mut(1);
    keep_least(&x, &mut least).launch(3)?;
    assert_eq!(buffer.read_async().await?, [-8, 3, -8, 7]);
    Ok(())
}

async fn a_half_is_copied_to_the_other(device: Device) -> Result<()> {
    for half in [1, 3, 4, 128u8] {
        let mut buffer = device.upload(&Vec::from_iter(0..=half - 1 + half))?;
        let (left, mut right) = buffer.split_at_mut(half.into());
        right.copy_from(&left)?;
        assert!(buffer.read_async().await?.into_iter().eq((0..half).chain(0..half)), "{half}");
    }
    Ok(())
}

async fn a_recording_goes_back_and_forth(device: Device) -> Result<()> {
    let mut buffer = device.upload(&[1u32, 1, 0])?;
    let recording = device.record(|| {
        let (mut pair, mut latest) = buffer.split_at_mut(2);
        let (mut a, mut b) = pair.split_at_mut(1);
        add(&a, &mut b).launch_each()?;
        add(&b, &mut a).launch_each()?;
        latest.copy_from(&a)
    })?;
    (0..3).try_for_each(|_| recording.launch())?;
    // These are Fibonacci's numbers.
    assert_eq!(buffer.read_async().await?, [21, 13, 21]);
    Ok(())
}

#[kernel(workgroup = 4)]
fn count_threads(count: &[Atomic<u32>]) {
    workgroup::barrier();
    count[0].fetch_add(1);
}

async fn a_grid_may_be_in_the_other_half(device: Device) -> Result<()> {
    let mut counts = device.upload(&[6u32, 0])?;
    let (now, mut next) = counts.split_at_mut(1);
    count_threads(&mut next).launch(Grid::indirect(&now))?;
    assert_eq!(counts.read_async().await?, [6, 8]);
    Ok(())
}

async fn a_fault_in_one_half_spoils_both(device: Device) -> Result<()> {
    let mut buffer = device.zeros::<u32>(5)?;
    let (left, mut right) = buffer.split_at_mut(2);
    add(&left, &mut right).launch_each()?;
    fails(right.read_async().await, ErrorKind::Fault, &["the len is 2 but the index is 2"]);
    right.fill(0)?;
    fails(left.read_async().await, ErrorKind::Fault, &["kernel `add`"]);
    Ok(())
}

async fn a_bad_split_is_an_error(device: Device) -> Result<()> {
    let mut buffer = device.zeros::<u32>(2)?;
    let (left, right) = buffer.split_at_mut(3);
    for half in [left, right] {
        fails(
            half.read_async().await,
            ErrorKind::InvalidArgument,
            &["3 is beyond the 2 elements", "halves.rs:"],
        );
    }
    Ok(())
}

#[kernel(workgroup = 4)]
fn wait_as_told(rounds: &[u32], out: &mut [u32]) {
    for _ in 0..rounds[0] {
        workgroup::barrier(); // here: barrier
        out[thread::index()] += 1;
    }
}

async fn what_one_binding_cannot_do_is_refused(device: Device) -> Result<()> {
    let here = |mark| kernmill_testkit::marked(file!(), include_str!("halves.rs"), mark);
    let mut buffer = device.zeros::<u32>(5)?;
    let (mut one, mut four) = buffer.split_at_mut(1);
    let waited = wait_as_told(&one, &mut four).launch(Grid::workgroups(1));
    fails(waited, ErrorKind::Compile, &["one part of a buffer", "`to_buffer`", &here("barrier")]);
    let mixed = keep_least(&four.reinterpret::<f32>(), &mut one.reinterpret_mut()).launch(4);
    fails(mixed, ErrorKind::Compile, &["every part of its buffer", &here("mixed")]);
    Ok(())
}

async fn raw_wgsl_takes_both_halves(device: Device) -> Result<()> {
    let source = "
        @group(0) @binding(0) var<storage, read> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3<u32>) { y[id.x] += x[id.x]; }";
    let kernel = device.wgsl(source).build("main")?;
    let mut buffer = device.upload(&[1u32, 2, 30, 40])?;
    let (mut left, mut right) = buffer.split_at_mut(2);
    kernel.call((&left, &mut right)).launch(Grid::workgroups(2))?;
    kernel.call((&right, &mut left)).launch(Grid::workgroups(2))?;
    assert_eq!(buffer.read_async().await?, [32, 44, 31, 42]);
    Ok(())
}

/// What `operation` writes in the `len` elements that follow `input` in one buffer.
async fn beside<T: Element>(
    device: &Device,
    input: &[T],
    len: usize,
    operation: impl FnOnce(&Slice<T>, &mut Slice<T>) -> Result<()>,
) -> Result<Vec<T>> {
    let mut buffer = device.zeros(input.len() + len)?;
    let (mut left, mut right) = buffer.split_at_mut(input.len());
    left.write(input)?;
    operation(&left, &mut right)?;
    right.read_async().await
}

async fn scans_sorts_and_bins_take_both_halves(device: Device) -> Result<()> {
    // The longer takes several workgroups.
    for len in [5, 9001] {
        let keys = Vec::from_iter((0..len as u32).map(|i| i * 7919 % 101));
        let totals = keys.iter().scan(0, |total, key| Some(std::mem::replace(total, *total + key)));
        let scanned = beside(&device, &keys, len, |x, out| Scan::sum().exclusive().launch(x, out)).await?;
        assert!(scanned.into_iter().eq(totals), "{len}");

        let mut sorted = keys.clone();
        sorted.sort();
        assert_eq!(
            beside(&device, &keys, len, |x, out| Sort::new(Order::Ascending).keys(x, out)).await?,
            sorted
        );

        let counts = (0..101).map(|bin| keys.iter().filter(|&&key| key == bin).count() as u32);
        assert!(beside(&device, &keys, 101, ops::bincount).await?.into_iter().eq(counts), "{len}");
    }
    let mask = device.upload(&[false, true, true])?;
    let indices = beside(&device, &[], 4, |_, out| {
        let (mut count, mut indices) = out.split_at_mut(1);
        ops::nonzero(&mask, &mut indices, &mut count)
    });
    assert_eq!(indices.await?[..3], [2, 1, 2]);
    Ok(())
}

async fn products_and_transforms_take_both_halves(device: Device) -> Result<()> {
    let x = [1.0f32, 2.0, 3.0, 4.0];
    let square = beside(&device, &x, 4, |x, out| {
        Gemm::new(Matrix::new(x, [2, 2]), Matrix::new(x, [2, 2])).launch(Matrix::new_mut(out, [2, 2]))
    });
    assert_eq!(square.await?, [7.0, 10.0, 15.0, 22.0]);

    let convolved =
        beside(&device, &x, 5, |x, out| Convolution::new([4], [2], Mode::Full).launch(x, &x.slice(..2), out));
    assert_eq!(convolved.await?, [1.0, 4.0, 7.0, 10.0, 8.0]);

    let spectrum = beside(&device, &x.map(Complex::from), 4, |x, out| Fft::new([4]).forward(x, out)).await?;
    for (actual, (re, im)) in spectrum.into_iter().zip([(10.0, 0.0), (-2.0, 2.0), (-2.0, 0.0), (-2.0, -2.0)])
    {
        assert!((actual - Complex::new(re, im)).norm() < 1e-5, "{actual}");
    }
    Ok(())
}
