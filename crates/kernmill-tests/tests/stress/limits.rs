//! The ends of memory, of 32 bits, and of what a kernel means.

use kernmill::ops::Scan;
use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, runs, unchecked};

use crate::jobs::{self, Caller};

cases![
    a_full_device_loses_nothing_and_recovers if |device| has_whole_gpu(device) || cfg!(target_os = "linux") && runs("cpu")(device),
    scratch_memory_that_cannot_be_had_is_an_error if |device| cfg!(target_os = "linux") && runs("cpu")(device),
    more_than_four_billion_elements_pass if |device: &Device| has_whole_gpu(device) && device.limits().buffer_bytes() > 40 << 30,
    races_stay_within_their_arguments if unchecked,
];

fn has_whole_gpu(device: &Device) -> bool {
    std::env::var_os("STRESS_WHOLE_GPU").is_some()
        && !device.is_emulated()
        && (runs("cuda")(device) || runs("wgpu")(device))
}

async fn a_full_device_loses_nothing_and_recovers(device: Device) -> Result<()> {
    let (case, is_host) = ("limits::a_full_device_loses_nothing_and_recovers", runs("cpu")(&device));
    if is_host
        && crate::ran_apart(&device, case, "ulimit -v 2000000; VK_DRIVER_FILES=none RAYON_NUM_THREADS=2")
    {
        return Ok(());
    }
    let len = if is_host { 32 << 20 } else { 128 << 20 };
    let ones = Array::<u32>::ones(&device, [len]).into_buffer()?.into_array([len]);
    for round in 0..2 {
        device.release_memory();
        // Rust's own allocations cannot fail, so the host keeps some room.
        let (room, mut held) = (Vec::<u8>::with_capacity(32 << 20), vec![]);
        // A GPU is filled to its last megabytes.
        for len in [len, len >> 4, len >> 8].into_iter().take(if is_host { 1 } else { 3 }) {
            let full = loop {
                match device.zeros::<u32>(len + 1024 * round) {
                    Ok(buffer) => held.push_mut(buffer).slice_mut(len - 1..len).write(&[len as u32])?,
                    full => break full,
                }
            };
            fails(full, ErrorKind::OutOfMemory, &["does not fit", device.name()]);
        }
        drop(std::hint::black_box(room));
        let twice = Array::concatenate(&device, [&ones, &ones], 0).slice(1..);
        fails(twice.slice(..len + len / 2).cumsum(0).max().item(), ErrorKind::OutOfMemory, &[]);
        // Anything else may find no room for its code or its staging, but may not lose the device.
        for number in 0..jobs::KINDS {
            let outcome = jobs::run(&device, number, Caller::Thread).await;
            outcome
                .or_else(|error| if error.kind() == ErrorKind::OutOfMemory { Ok(()) } else { Err(error) })?;
        }
        held.swap_remove(0);
        for buffer in held {
            let len = buffer.len() - 1024 * round;
            assert_eq!(buffer.slice(len - 2..len).read()?, [0, len as u32]);
        }
        // What is pooled has other sizes, so this needs it to be given back.
        assert_eq!(ones.slice(..len / 3).cumsum(0).max().item()?, len as u32 / 3);
        for number in 0..jobs::KINDS {
            jobs::run(&device, number, Caller::Thread).await?;
        }
    }
    Ok(())
}

#[kernel(workgroup = 1024)]
fn hoard(x: &mut [u32]) {
    let mut own = [0u32; 15_000];
    own[x[thread::index()] as usize] = 1;
    workgroup::barrier();
    x[thread::index()] = own[thread::index()];
}

/// Each operation's buffers fit in the pool, and the host has almost nothing else.
async fn scratch_memory_that_cannot_be_had_is_an_error(device: Device) -> Result<()> {
    const LEN: usize = 1 << 24;
    let case = "limits::scratch_memory_that_cannot_be_had_is_an_error";
    let prelude = "ulimit -v 2000000; VK_DRIVER_FILES=none RAYON_NUM_THREADS=2 MALLOC_ARENA_MAX=1";
    if crate::ran_apart(&device, case, prelude) {
        return Ok(());
    }
    let keys = device.zeros::<u32>(LEN)?.into_array([LEN]);
    let points = |shape: &[usize]| -> Result<Array<Complex<f32>>> {
        Ok(device.zeros(shape.iter().product())?.into_array(shape))
    };
    let (long, prime, square) = (points(&[LEN / 2])?, points(&[8_388_593])?, points(&[4096, 2048])?);
    let mut small = device.zeros::<u32>(1024)?;
    hoard(&mut small).compile(Grid::workgroups(1))?;
    let operations: [&dyn Fn() -> Result<()>; 5] = [
        &|| eval(&keys.sort(0)),
        &|| eval(&keys.argsort(0)),
        &|| eval(&long.fft(0)),
        &|| eval(&prime.fft(0)),
        &|| eval(&square.fft([0, 1])),
    ];
    drop([device.zeros::<u32>(LEN)?, device.zeros(LEN)?, device.zeros(LEN)?]);

    let room = Vec::<u8>::with_capacity(8 << 20);
    let take =
        |_| Some(Vec::<u8>::new()).and_then(|mut own| own.try_reserve_exact(4 << 20).ok().map(|()| own));
    let taken = std::hint::black_box(Vec::from_iter((0..512).map_while(take)));
    drop(std::hint::black_box(room));
    for operation in operations {
        fails(operation(), ErrorKind::OutOfMemory, &["the host has no memory"]);
    }
    fails(hoard(&mut small).launch(Grid::workgroups(1)), ErrorKind::OutOfMemory, &["the host has no memory"]);
    fails(keys.to_vec(), ErrorKind::OutOfMemory, &[]);
    drop(taken);
    hoard(&mut small).launch(Grid::workgroups(1))?;
    assert_eq!(small.slice(..2).read()?, [1, 0]);
    Ok(())
}

#[kernel]
fn number(x: &mut [u32]) {
    x[thread::index()] = (thread::index() % 7) as u32;
}

async fn more_than_four_billion_elements_pass(device: Device) -> Result<()> {
    const LEN: usize = (1 << 32) + 12_345;
    let total = |count: usize| (count / 7 * 21 + (0..count % 7).sum::<usize>()) as u64;
    let mut x = device.zeros::<u32>(LEN)?;
    number(&mut x).launch_each()?;
    let x = x.into_array([LEN]);
    assert_eq!(x.cast::<u64>().sum().item()?, total(LEN));
    assert_eq!(x.sum().item()?, total(LEN) as u32);
    let mut sums = x.into_buffer()?;
    Scan::sum().launch_in_place(&mut sums)?;
    for start in (1..=256).map(|k| (k << 24) - 5000).chain([0, LEN - 10_000]) {
        let expected = (start..start + 10_000).map(|i| total(i + 1) as u32);
        assert!(sums.slice(start..start + 10_000).read()?.into_iter().eq(expected), "from {start}");
    }
    Ok(())
}

/// Every index comes from memory that other threads are writing.
#[kernel(workgroup = 64)]
fn scramble(words: &mut [u32], bytes: &mut [u8], reach: usize) {
    let (tile, i) = (workgroup::shared::<[u32; 16]>(), thread::index());
    let mut at = i % words.len();
    for turn in 0..8 {
        tile[at % 16] = words[at].wrapping_mul(2_654_435_761).wrapping_add(turn);
        words[i % words.len()] = tile[i % 16] ^ i as u32;
        at = (words[(at + 1) % words.len()] as usize + bytes[at] as usize) % reach;
        bytes[at] = i as u8;
    }
}

async fn races_stay_within_their_arguments(device: Device) -> Result<()> {
    // Whole blocks of the pool, so that a memory checker sees a step beyond them too.
    let (mut words, mut bytes) = (device.zeros::<u32>(1024)?, device.zeros::<u8>(1024)?);
    for (range, reach) in [(0..1024, 1024), (0..1024, 1100), (3..1000, 997), (3..1000, 5000)] {
        words.fill(7).and(bytes.fill(7))?;
        scramble(&mut words.slice_mut(range.clone()), &mut bytes.slice_mut(range.clone()), reach)
            .launch(Grid::workgroups(200))?;
        if reach > range.len() {
            fails(words.read(), ErrorKind::Fault, &["index out of bounds"]);
            continue;
        }
        let (words, bytes) = (words.read()?, bytes.read()?);
        assert!((0..1024).all(|k| range.contains(&k) || (words[k], bytes[k]) == (7, 7)));
        assert!(words.iter().any(|&word| word != 7));
    }
    Ok(())
}
