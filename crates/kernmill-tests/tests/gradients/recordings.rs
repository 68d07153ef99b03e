//! Recorded launches do what launching them does.

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::ops::{Scan, Sort};
use kernmill::prelude::*;
use kernmill_testkit::{cases, fails, marked, runs};

cases![
    nothing_runs_until_it_is_launched,
    launches_keep_their_order,
    fills_copies_and_operations_are_recorded,
    raw_kernels_are_recorded if |device| runs("cuda")(device) || runs("wgpu")(device),
    faults_name_their_line,
    waiting_and_other_devices_are_refused,
    an_array_keeps_its_value,
    a_recording_follows_its_buffers_through_arrays,
    a_recording_of_lent_slices_ends_with_the_loan,
];

fn here(mark: &str) -> String {
    marked("recordings.rs", include_str!("recordings.rs"), mark)
}

#[kernel]
fn mix(salt: u32, from: &[u32], to: &mut [u32]) {
    let i = thread::index();
    to[i] = to[i].wrapping_mul(31).wrapping_add(from[i] ^ salt);
}

async fn nothing_runs_until_it_is_launched(device: Device) -> Result<()> {
    let (mut from, mut to) = (device.upload(&[1, 2])?, device.zeros(2)?);
    let recording = device.record(|| mix(0, &from, &mut to).launch_each())?;
    assert_eq!(to.read_async().await?, [0, 0]);
    recording.launch()?;
    from.write(&[5, 6])?;
    drop(from);
    recording.launch()?;
    assert_eq!(to.read_async().await?, [36, 68]);
    assert_eq!(device.profile_async(|| recording.launch()).await?.kernels()[0].name(), "mix");
    device.record(|| Ok(()))?.launch()
}

/// Those that share no buffer may run side by side.
async fn launches_keep_their_order(device: Device) -> Result<()> {
    let (mut rng, len) = (Rng::new(1, 0), 5000);
    let pairs =
        Vec::from_iter((0..300).map(|_| [0; 2].map(|_| rng.next_u32() as usize % 8)).filter(|[a, b]| a != b));
    let (mut buffers, mut expected) =
        ((0..8).map(|_| device.zeros(len)).collect::<Result<Vec<_>>>()?, [0u32; 8]);
    let recording = device.record(|| {
        pairs.iter().zip(0..).try_for_each(|(&pair, salt)| {
            let [from, to] = buffers.get_disjoint_mut(pair).unwrap();
            mix(salt, from, to).launch_each()
        })
    })?;
    for _ in 0..3 {
        recording.launch()?;
        for (&[from, to], salt) in pairs.iter().zip(0..) {
            expected[to] = expected[to].wrapping_mul(31).wrapping_add(expected[from] ^ salt);
        }
    }
    for (buffer, expected) in buffers.iter().zip(expected) {
        assert!(buffer.read_async().await? == vec![expected; len]);
    }
    Ok(())
}

async fn fills_copies_and_operations_are_recorded(device: Device) -> Result<()> {
    let (mut x, mut bytes) = (device.upload(&[3u32, 1, 2])?, device.upload(&[9u8; 7])?);
    let recording = device.record(|| {
        let mut sorted = device.zeros(3)?;
        Sort::default().keys(&x, &mut sorted)?;
        Scan::sum().launch_in_place(&mut sorted)?;
        x.copy_from(&sorted)?;
        bytes.slice_mut(1..3).fill(0)?;
        bytes.slice_mut(4..).write(&[1, 2, 3])
    })?;
    recording.launch()?;
    bytes.fill(8)?;
    recording.launch()?;
    assert_eq!(
        (x.read_async().await?, bytes.read_async().await?),
        (vec![1, 4, 10], vec![8, 0, 0, 8, 1, 2, 3])
    );
    Ok(())
}

async fn raw_kernels_are_recorded(device: Device) -> Result<()> {
    let (one, mut x) = (device.upload(&[1u32; 2])?, device.upload(&[1u32, 2])?);
    let recording = device.record(|| {
        mix(0, &one, &mut x).launch_each()?;
        if runs("cuda")(&device) {
            let source =
                r#"extern "C" __global__ void add(unsigned *x, unsigned n) { x[threadIdx.x] += n; }"#;
            // SAFETY: `x` has an element for each thread.
            unsafe {
                device
                    .cuda_c(source)
                    .build("add")?
                    .call((&mut x, 5u32))
                    .launch(Grid::workgroups(1).of_size(2))
            }
        } else {
            let source = "
                @group(0) @binding(0) var<storage, read_write> x: array<u32>;
                @group(0) @binding(1) var<uniform> n: u32;
                @compute @workgroup_size(2) fn add(@builtin(local_invocation_index) i: u32) { x[i] += n; }";
            device.wgsl(source).build("add")?.call((&mut x, 5u32)).launch(Grid::workgroups(1))
        }
    })?;
    recording.launch().and_then(|()| recording.launch())?;
    assert_eq!(x.read_async().await?, [37 * 31 + 6, 68 * 31 + 6]);
    Ok(())
}

#[kernel]
fn count_at(at: &[u32], counts: &mut [u32]) {
    counts[at[0] as usize] += 1; // here: index
}

/// There are more launches that may fault than one page has slots for.
async fn faults_name_their_line(device: Device) -> Result<()> {
    let (good, mut at) = (device.upload(&[0])?, device.upload(&[1])?);
    let (mut sound, mut counts) = (device.zeros(2)?, device.zeros(2)?);
    let recording = device.record(|| {
        (0..600).try_for_each(|_| count_at(&good, &mut sound).launch(1))?;
        count_at(&at, &mut counts).launch(1)
    })?;
    for index in [1, 7, 0, 9] {
        at.write(&[index]).and_then(|()| counts.fill(0))?;
        recording.launch().and_then(|()| recording.launch())?;
        match counts.read_async().await {
            outcome if index > 1 => {
                fails(outcome, Fault, &[&format!("the index is {index}"), &here("index")])
            }
            outcome => assert_eq!(outcome?[index as usize], 2),
        }
    }
    assert_eq!(sound.read_async().await?, [4800, 0]);
    Ok(())
}

async fn waiting_and_other_devices_are_refused(device: Device) -> Result<()> {
    let (mut x, empty) = (device.upload(&[1u32])?, device.record(|| Ok(()))?);
    let recorded = device.record(|| x.read().map(drop)); // here: read
    fails(recorded, InvalidArgument, &["within a recording", &here("read")]);
    fails(device.record(|| device.sync().or(Ok(()))), InvalidArgument, &["within a recording"]);
    fails(device.record(|| empty.launch()), InvalidArgument, &["within a recording"]);
    fails(Device::open_async("cpu").await?.record(|| x.fill(3)), InvalidArgument, &["another device"]);
    let panicking =
        std::panic::AssertUnwindSafe(|| device.record(|| std::panic::resume_unwind(Box::new(()))));
    assert!(std::panic::catch_unwind(panicking).is_err());
    assert_eq!(x.read_async().await?, [1]);
    Ok(())
}

async fn an_array_keeps_its_value(device: Device) -> Result<()> {
    let (ramp, mut x) = (Array::arange(&device, 1u32, 3, 1), device.zeros(2)?);
    let recording = device.record(|| mix(0, &ramp.buffer()?, &mut x).launch_each())?;
    assert_eq!(ramp.to_vec_async().await?, [1, 2]);
    recording.launch()?;
    let array = x.into_array([2]);
    recording.launch()?;
    assert_eq!(array.to_vec_async().await?, [1, 2]);
    let within = device.record(|| device.upload(&[1u32])?.into_array([1]).check());
    fails(within, InvalidArgument, &["use `compile`"]);
    Ok(())
}

async fn a_recording_follows_its_buffers_through_arrays(device: Device) -> Result<()> {
    let mut source = device.upload(&[1u32, 2])?;
    let mut copy = device.zeros(2)?;
    let recording = device.record(|| copy.copy_from(&source))?;
    for round in 1..4 {
        source = source.into_array([2]).into_buffer()?;
        source.fill(round)?;
        recording.launch()?;
        let array = copy.into_array([2]);
        assert_eq!(array.sum().item_async().await?, 2 * round);
        copy = array.into_buffer()?;
    }
    Ok(())
}

async fn a_recording_of_lent_slices_ends_with_the_loan(device: Device) -> Result<()> {
    let once_recorded = || {
        let recording = std::sync::OnceLock::new();
        move |input: &Slice<u32>, output: &mut Slice<u32>| {
            let record = || input.device().record(|| output.copy_from(input)).unwrap();
            recording.get_or_init(record).launch()
        }
    };
    let copy = once_recorded();
    let stage = |input: &Slice<u32>, output: &mut Slice<u32>| copy(input, output).map(|()| 2);
    let mut items = Pipeline::builder(&device).chunk(2).in_flight(2).build(stage)?.process(1..=8);
    assert_eq!(items.by_ref().take(2).collect::<Result<Vec<_>>>()?, [1, 2]);
    fails(items.next().unwrap(), InvalidArgument, &["a pipeline's stage", "recordings.rs"]);

    let copy = std::sync::Arc::new(once_recorded());
    let copied = |elements: &[u32]| {
        let copy = copy.clone();
        Array::custom("copy", &device.array(elements, [2]), [2], move |input, output| copy(input, output))
    };
    assert_eq!(copied(&[1, 2]).to_vec_async().await?, [1, 2]);
    fails(copied(&[3, 4]).to_vec_async().await, InvalidArgument, &["a custom operation"]);

    // One of the stage's own buffers may be launched for every chunk.
    let (mut from, mut to) = (device.zeros::<u32>(2)?, device.zeros::<u32>(2)?);
    let own = device.record(|| to.copy_from(&from))?;
    let stage = |input: &Slice<u32>, output: &mut Slice<u32>| {
        from.copy_from(input)?;
        own.launch()?;
        output.copy_from(&to).map(|()| 2)
    };
    let items = Pipeline::builder(&device).chunk(2).build(stage)?.process(1..=6);
    assert_eq!(items.collect::<Result<Vec<_>>>()?, [1, 2, 3, 4, 5, 6]);
    Ok(())
}
