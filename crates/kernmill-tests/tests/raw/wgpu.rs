use kernmill::prelude::*;
use kernmill::{Result, wgpu_31 as wgpu};
use kernmill_testkit::open;
use wgpu::BufferUsages as Usage;

use crate::fails;

#[kernel]
fn add(x: &mut [u32], amount: u32) {
    x[thread::index()] += amount;
}

/// A device as a renderer makes it: with the default limits and no features.
fn renderers() -> Option<(wgpu::Device, wgpu::Queue)> {
    open("wgpu")?;
    let adapter = pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default())).unwrap();
    Some(pollster::block_on(adapter.request_device(&Default::default())).unwrap())
}

fn buffer(device: &wgpu::Device, size: u64, usage: Usage, mapped_at_creation: bool) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation })
}

fn read(device: &wgpu::Device, source: &wgpu::Buffer, start: u64) -> [u32; 4] {
    let (staging, mut encoder) = (
        buffer(device, 16, Usage::MAP_READ | Usage::COPY_DST, false),
        device.create_command_encoder(&Default::default()),
    );
    encoder.copy_buffer_to_buffer(source, start, &staging, 0, 16);
    device.queue().submit([encoder.finish()]);
    staging.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    bytemuck::pod_read_unaligned(&staging.get_mapped_range(..).unwrap())
}

const USAGE: Usage = Usage::STORAGE.union(Usage::COPY_SRC).union(Usage::COPY_DST);

#[test]
fn buffers_cross_both_ways_and_outlive_us() -> Result<()> {
    let Some((theirs, queue)) = renderers() else { return Ok(()) };
    let (device, own) = (Device::from_wgpu(&theirs, &queue)?, buffer(&theirs, 16, USAGE, false));
    assert!(device.to_wgpu()? == (theirs.clone(), queue.clone()) && !device.supports(Feature::F64));
    queue.write_buffer(&own, 0, bytemuck::bytes_of(&[1u32, 2, 3, 4]));
    let mut x = device.import_wgpu::<u32>(&own)?;
    add(&mut x, 10).launch_each()?;
    device.flush()?;
    assert_eq!(read(&theirs, &own, 0), [11, 12, 13, 14]);

    let mut ragged = device.import_wgpu::<u32>(&buffer(&theirs, (4 << 18) + 4, USAGE, false))?;
    add(&mut ragged, 3).launch_each()?;
    assert!(ragged.read()?.iter().all(|&element| element == 3));

    let mut y = device.upload(&[0u32, 5, 6, 7, 8])?;
    let (exported, bytes) = y.slice(1..).to_wgpu()?;
    add(&mut y, 1).launch_each()?;
    drop((x, y));
    device.upload(&[9u32; 5])?.read()?;
    device.destroy();
    drop(device);
    assert_eq!((read(&theirs, &exported, bytes.start), bytes), ([6, 7, 8, 9], 4..20));
    assert_eq!(read(&theirs, &own, 0), [11, 12, 13, 14]);
    Ok(())
}

#[test]
fn a_buffer_that_cannot_be_used_is_refused_at_once() -> Result<()> {
    let (Some((theirs, queue)), Some((stranger, strangers_queue))) = (renderers(), renderers()) else {
        return Ok(());
    };
    let device = Device::from_wgpu(&theirs, &queue)?;
    let import = |buffer: wgpu::Buffer| device.import_wgpu::<[u32; 2]>(&buffer);
    fails(import(buffer(&theirs, 16, Usage::VERTEX | Usage::COPY_DST, false)), &["lacks", "STORAGE"]);
    fails(import(buffer(&theirs, 20, USAGE, false)), &["20 bytes"]);
    fails(import(buffer(&theirs, 16, USAGE, true)), &["import_wgpu", "mapped"]);
    fails(import(buffer(&stranger, 16, USAGE, false)), &["import_wgpu", "Device"]);
    let mut x = device.upload(&[1u32; 4])?;
    fails(import(x.to_wgpu()?.0), &["already"]);
    fails(Device::from_wgpu(&theirs, &strangers_queue), &["another device's"]);
    fails(Device::open("cpu")?.import_wgpu::<u32>(&x.to_wgpu()?.0), &["needs a `wgpu` device"]);
    add(&mut x, 1).launch_each()?;
    assert_eq!(x.read()?, [2; 4]);
    Ok(())
}

#[test]
fn a_submit_that_wgpu_refuses_is_an_error_even_if_the_owner_ignores_it() -> Result<()> {
    let Some((theirs, queue)) = renderers() else { return Ok(()) };
    theirs.on_uncaptured_error(std::sync::Arc::new(drop));
    let (device, own) = (Device::from_wgpu(&theirs, &queue)?, buffer(&theirs, 16, USAGE, false));
    let (mut shared, other) = (device.import_wgpu::<u32>(&own)?, device.upload(&[7u32; 4])?);
    add(&mut shared, 1).launch_each()?;
    own.destroy();
    fails(other.read(), &["refused a submit"]);
    Ok(())
}
