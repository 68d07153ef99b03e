//! Buffers, their ranges, copies and memory.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, sentinel, share, unchecked};

cases!(
    odd_lengths_of_narrow_types_round_trip,
    unaligned_ranges_leave_their_neighbours_alone,
    each_thread_stores_its_own_byte,
    a_long_buffer_round_trips,
    a_write_does_not_overtake_a_launch,
    reused_memory_starts_as_zeros,
    bad_ranges_and_lengths_are_errors,
    plain_data_is_reinterpreted_in_place,
    buffers_move_between_devices,
    too_large_a_buffer_names_the_limit,
    memory_levels_off_without_reads if unchecked,
    memory_levels_off_under_rising_sizes,
    a_steady_loop_allocates_nothing,
    a_dropped_read_harms_nothing,
    destroying_the_device_fails_a_pending_read,
);

async fn odd_lengths_of_narrow_types_round_trip(device: Device) -> Result<()> {
    for len in [0, 1, 3, 7] {
        let bytes: Vec<u8> = (1..=len).collect();
        assert_eq!(device.upload(&bytes)?.read_async().await?, bytes);
    }
    let (halves, flags) = ([1.5, -2.0, 65504.0].map(f16::from_f32), [true, false, true]);
    assert_eq!(device.upload(&halves)?.read_async().await?, halves);
    assert_eq!(device.upload(&flags)?.read_async().await?, flags);
    Ok(())
}

async fn unaligned_ranges_leave_their_neighbours_alone(device: Device) -> Result<()> {
    let source = device.upload(&(100..120).collect::<Vec<u8>>())?;
    for (start, end) in [(1, 2), (0, 3), (4, 8), (3, 11), (8, 11), (5, 5), (4, 10)] {
        let mut host: Vec<u8> = (1..=11).collect();
        let mut buffer = device.upload(&host)?;
        for operation in 0..4 {
            let (mut range, len) = (buffer.slice_mut(start..end), end - start);
            let values: Vec<u8> =
                [vec![77; len], vec![0; len], (50..).take(len).collect(), (101..).take(len).collect()]
                    [operation]
                    .clone();
            match operation {
                0 => range.fill(77)?,
                1 => range.fill(0)?,
                2 => range.write(&values)?,
                _ => range.copy_from(&source.slice(1..=len))?,
            }
            assert_eq!(range.read_async().await?, values);
            host[start..end].copy_from_slice(&values);
            assert_eq!(buffer.read_async().await?, host, "operation {operation} on {start}..{end}");
        }
    }
    Ok(())
}

#[kernel]
fn count_up<T: Number>(out: &mut [T]) {
    let i = thread::index();
    out[i] = (i as u32 % 251).cast();
}

async fn each_thread_stores_its_own_byte(device: Device) -> Result<()> {
    // The long ones are done four at a time, with a ragged end.
    for (start, len) in [(1, 1001), (0, 300_003), (16, 300_001)] {
        let (mut bytes, mut halves) =
            (device.upload(&vec![255u8; start + len + 1])?, device.upload(&vec![-1i16; start + len + 1])?);
        count_up(&mut bytes.slice_mut(start..start + len)).launch_each()?;
        count_up(&mut halves.slice_mut(start..start + len)).launch_each()?;
        let expected = (0..=start + len)
            .map(|i| if (start..start + len).contains(&i) { ((i - start) % 251) as i16 } else { -1 });
        assert!(bytes.read_async().await?.into_iter().eq(expected.clone().map(|value| value as u8)));
        assert!(halves.read_async().await?.into_iter().eq(expected));
    }
    Ok(())
}

async fn a_long_buffer_round_trips(device: Device) -> Result<()> {
    let host: Vec<[u16; 3]> = (0..7_000_001u32).map(|i| [i as u16, (i >> 16) as u16, 9]).collect();
    let (buffer, mut back) = (device.upload(&host)?, vec![[0; 3]; host.len() - 1]);
    buffer.slice(1..).read_into_async(&mut back).await?;
    assert!(back == host[1..]);
    #[cfg(not(target_family = "wasm"))]
    assert!(buffer.read()? == host);
    Ok(())
}

#[kernel]
fn double(x: &[u32], out: &mut [u32]) {
    let i = thread::index();
    out[i] = 2 * x[i];
}

async fn a_write_does_not_overtake_a_launch(device: Device) -> Result<()> {
    for len in [3, 100_000] {
        let (mut x, mut out) = (device.upload(&vec![1; len])?, sentinel(&device, 3)?);
        double(&x, &mut out).launch_each()?;
        x.write(&vec![5; len])?;
        assert_eq!(out.read_async().await?, [2; 3]);
        assert_eq!(x.read_async().await?, vec![5; len]);
    }
    Ok(())
}

async fn reused_memory_starts_as_zeros(device: Device) -> Result<()> {
    drop(device.upload(&[0xFFu8; 1001])?);
    assert_eq!(device.zeros::<u8>(1001)?.read_async().await?, [0; 1001]);
    assert_eq!(device.statistics().allocations(), 1);
    Ok(())
}

#[expect(clippy::reversed_empty_ranges)]
async fn bad_ranges_and_lengths_are_errors(device: Device) -> Result<()> {
    let (mut x, mut out) = (device.upload(&[1, 2, 3])?, device.zeros(3)?);
    let invalid = ErrorKind::InvalidArgument;
    fails(x.slice(1..4).read_async().await, invalid, &["1..4", "3 elements", "buffers.rs:"]);
    fails(x.slice(2..1).slice(..).read_async().await, invalid, &["2..1"]);
    fails(x.slice_mut(..=usize::MAX).fill(0), invalid, &["not within"]);
    fails(double(&x.slice(4..), &mut out).launch(0), invalid, &["kernel `double`", "`x`", "4..3"]);
    fails(x.write(&[1, 2]), invalid, &["write", "3 elements", "has 2"]);
    fails(x.copy_from(&out.slice(1..)), invalid, &["copy_from"]);
    fails(x.read_into_async(&mut [0; 4]).await, invalid, &["read_into"]);
    assert_eq!(x.read_async().await?, [1, 2, 3]);
    Ok(())
}

async fn plain_data_is_reinterpreted_in_place(device: Device) -> Result<()> {
    let mut x = device.upload(&[1.0f32, -2.0, 0.5])?;
    assert_eq!(x.reinterpret::<u32>().read_async().await?, [0x3F80_0000, 0xC000_0000, 0x3F00_0000]);
    x.reinterpret_mut::<u8>().slice_mut(7..8).write(&[0x40])?;
    assert_eq!(x.slice(1..).reinterpret::<[f32; 2]>().read_async().await?, [[2.0, 0.5]]);
    fails(x.reinterpret::<u64>().read_async().await, ErrorKind::InvalidArgument, &["12 bytes", "`u64`"]);
    fails(x.slice(1..).reinterpret::<u64>().read_async().await, ErrorKind::InvalidArgument, &["from byte 4"]);
    fails(x.reinterpret::<bool>().read_async().await, ErrorKind::InvalidArgument, &["plain data"]);
    Ok(())
}

async fn buffers_move_between_devices(device: Device) -> Result<()> {
    let other = Device::open_async(device.name()).await?;
    let (here, mut there) = (device.upload(&[1, 2, 3])?, other.zeros(3)?);
    fails(double(&here, &mut there).launch(3), ErrorKind::InvalidArgument, &["`out` is on another device"]);
    there.slice_mut(1..).copy_from_async(&here.slice(..2)).await?;
    assert_eq!(there.read_async().await?, [0, 1, 2]);
    Ok(())
}

async fn too_large_a_buffer_names_the_limit(device: Device) -> Result<()> {
    let limit = device.limits().buffer_bytes();
    for len in [(limit / 4 + 1) as usize, usize::MAX] {
        fails(
            device.zeros::<f32>(len),
            ErrorKind::Limit,
            &[&format!("limit of {limit} bytes"), device.name()],
        );
    }
    assert_eq!(device.upload(&[4u8])?.read_async().await?, [4]);
    Ok(())
}

async fn memory_levels_off_without_reads(device: Device) -> Result<()> {
    let mut out = device.zeros(4)?;
    let turns = share(&device, 100_000);
    for turn in 0..turns {
        double(&device.upload(&[turn; 4])?, &mut out).launch_each()?;
    }
    assert_eq!(out.read_async().await?, [2 * (turns - 1); 4]);
    assert_eq!(device.statistics().allocations(), 2);
    Ok(())
}

async fn memory_levels_off_under_rising_sizes(device: Device) -> Result<()> {
    for step in 1..=2000 {
        drop(device.zeros::<u8>(step * 1024)?);
    }
    let statistics = device.statistics();
    // Without reuse or eviction it would hold 2 GB.
    assert!(statistics.bytes_in_use() == 0 && statistics.bytes_pooled() < 40 << 20, "{statistics:?}");
    // The oldest have gone, and the newest are there to be used again.
    for (step, allocated) in [(2000, 0), (1900, 0), (1, 1)] {
        drop(device.zeros::<u8>(step * 1024)?);
        assert_eq!(device.statistics().allocations() - statistics.allocations(), allocated);
    }
    device.release_memory();
    assert_eq!(device.statistics().bytes_pooled(), 0);
    device.sync_async().await
}

async fn a_steady_loop_allocates_nothing(device: Device) -> Result<()> {
    let mut counts = vec![];
    for _ in 0..4 {
        for len in [10, 5000, 300_000] {
            let (x, mut out) = (device.upload(&vec![3; len])?, device.zeros(len)?);
            double(&x, &mut out).launch_each()?;
            assert_eq!(out.read_async().await?, vec![6; len]);
        }
        counts.push((device.statistics().allocations(), device.statistics().compilations()));
    }
    assert_eq!(counts, [counts[0]; 4]);
    Ok(())
}

async fn a_dropped_read_harms_nothing(device: Device) -> Result<()> {
    let mut x = device.upload(&[1u32; 1000])?;
    for value in 2..50 {
        drop(x.read_async());
        x.fill(value)?;
    }
    let read = x.read_async();
    drop((x, device));
    assert_eq!(read.await?, [49; 1000]);
    Ok(())
}

async fn destroying_the_device_fails_a_pending_read(device: Device) -> Result<()> {
    let mut x = device.upload(&[1u32; 1000])?;
    let pending = x.read_async();
    device.destroy();
    fails(pending.await, ErrorKind::DeviceLost, &["destroyed"]);
    fails(x.fill(2), ErrorKind::DeviceLost, &[]);
    fails(device.zeros::<u8>(1), ErrorKind::DeviceLost, &[]);
    fails(device.sync_async().await, ErrorKind::DeviceLost, &[]);
    assert_eq!(Device::open_async(device.name()).await?.upload(&[4u8])?.read_async().await?, [4]);
    Ok(())
}
