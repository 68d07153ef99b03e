//! Shared memory that is sized at launch, broadcasts, every atomic, and subgroups.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, has, marked, sentinel};

cases!(
    a_shared_slice_takes_its_length_from_the_arguments,
    a_shared_slice_has_a_limit_and_bounds,
    a_shared_slice_cannot_take_its_length_from_memory,
    a_broadcast_value_may_decide_on_barriers,
    threads_meet_again_after_nested_exits,
    narrow_atomics_agree_in_buffers_and_shared_memory,
    wide_atomics_agree_in_buffers_and_shared_memory if has(Feature::Atomic64),
    subgroups_exchange_at_any_workgroup_size if has(Feature::Subgroups),
    a_shuffle_from_no_thread_is_a_fault if has(Feature::Subgroups),
    a_divergent_subgroup_operation_is_refused if has(Feature::Subgroups),
);

fn line(mark: &str) -> String {
    marked(file!(), include_str!("cooperation.rs"), mark)
}

#[kernel(workgroup = 16)]
fn reverse_blocks(x: &mut [u16], len: usize, spare: usize) {
    let tile = workgroup::shared_slice::<u16>(len);
    let zeros = workgroup::shared_slice::<[u32; 2]>(2 * spare + 1);
    let (block, t) = (&mut x[workgroup::index() * len..][..len], workgroup::thread_index());
    for k in (t..tile.len()).step_by(16) {
        tile[k] = block[k];
    }
    workgroup::barrier();
    for k in (t..len).step_by(16) {
        block[k] = tile[len - 1 - k] + zeros[k % zeros.len()][1] as u16;
    }
}

async fn a_shared_slice_takes_its_length_from_the_arguments(device: Device) -> Result<()> {
    for len in [1, 5, 100, 1001, 5] {
        let mut host: Vec<u16> = (0..3 * len as u16).collect();
        let mut x = device.upload(&host)?;
        reverse_blocks(&mut x, len, len % 7).launch(Grid::workgroups(3))?;
        host.chunks_mut(len).for_each(<[u16]>::reverse);
        assert_eq!(x.read_async().await?, host);
    }
    Ok(())
}

#[kernel(workgroup = 1)]
fn peek(len: usize, at: usize, out: &mut [u32]) {
    out[0] = workgroup::shared_slice::<u32>(len)[at]; // here: peek
}

async fn a_shared_slice_has_a_limit_and_bounds(device: Device) -> Result<()> {
    let (mut out, most) = (sentinel(&device, 1)?, device.limits().shared_bytes() / 4);
    peek(most, most - 1, &mut out).launch(Grid::workgroups(1))?;
    assert_eq!(out.read_async().await?, [0]);
    for len in [most + 1, 1 << 30] {
        fails(
            peek(len, 0, &mut out).launch(Grid::workgroups(1)),
            ErrorKind::Limit,
            &["shared", "limit", &line("peek")],
        );
    }
    for len in [0, 5] {
        out.fill(0)?;
        peek(len, len, &mut out).launch(Grid::workgroups(1))?;
        fails(out.read_async().await, ErrorKind::Fault, &[&format!("the len is {len} but"), &line("peek")]);
    }
    Ok(())
}

#[kernel(workgroup = 4)]
fn sized_by_memory(x: &mut [u32]) {
    let tile = workgroup::shared_slice::<u32>(x[0] as usize); // here: sized
    x[thread::index()] = tile[0];
}

async fn a_shared_slice_cannot_take_its_length_from_memory(device: Device) -> Result<()> {
    let result = sized_by_memory(&mut device.zeros(4)?).launch(Grid::workgroups(1));
    fails(result, ErrorKind::Limit, &["follow from the arguments", &line("sized")]);
    Ok(())
}

#[kernel(workgroup = 32)]
fn rounds(x: &mut [u32]) {
    let (i, count) = (thread::index(), workgroup::shared::<Atomic<u32>>());
    let (turns, flags, sign) = workgroup::broadcast((x[i], [i == 0, true], Some(-1 - i as i8)));
    for _ in 0..turns {
        count.fetch_add(1);
        workgroup::barrier();
    }
    x[i] = count.load() + 1000 * flags[0] as u32 + 10_000 * sign.unwrap_or(0).unsigned_abs() as u32;
}

async fn a_broadcast_value_may_decide_on_barriers(device: Device) -> Result<()> {
    let mut x = device.upload(&Vec::from_iter((0..64).map(|i| 2 + i % 31)))?;
    rounds(&mut x).launch(Grid::workgroups(2))?;
    assert_eq!(x.read_async().await?, [[11_064; 32], [330_096; 32]].concat());
    Ok(())
}

/// Runs every operation from 64 threads, on a buffer and on shared memory, and compares with a fold.
macro_rules! atomics {
    ($device:ident, $ty:ident, $scale:expr $(, $k:literal $method:ident $op:tt)*) => {{
        #[device]
        fn update(cells: &[Atomic<$ty>], value: $ty) {
            cells[0].fetch_add(value);
            cells[1].fetch_sub(value);
            cells[2].fetch_min(value);
            cells[3].fetch_max(value);
            // Every value that leaves cell 4 is added to cell 5, so the two hold them all.
            cells[5].fetch_add(cells[4].swap(value));
            let mut seen = cells[6].load();
            loop {
                let found = cells[6].compare_and_swap(seen, seen + value);
                if found == seen {
                    break;
                }
                seen = found;
            }
            $(cells[$k].$method(value);)*
        }

        #[kernel(workgroup = 64)]
        fn contend(values: &[$ty], cells: &[Atomic<$ty>], copies: &mut [$ty]) {
            let (shared, t) = (workgroup::shared::<[Atomic<$ty>; 10]>(), workgroup::thread_index());
            if t < 10 {
                shared[t].store(copies[t]);
            }
            workgroup::barrier();
            update(cells, values[t]);
            update(shared, values[t]);
            workgroup::barrier();
            if t < 10 {
                copies[t] = shared[t].load();
            }
        }

        let values: Vec<$ty> = (0..64).map(|k| (k * 37 % 64 * 2 + 3) as $ty * $scale).collect();
        let (sum, start) = (values.iter().sum::<$ty>(), [0, 9000, 50, 50, 0, 0, 0, 255, 0, 6].map(|n| n as $ty * $scale));
        let mut expected = start;
        (expected[0], expected[1], expected[5], expected[6]) = (sum, start[1] - sum, sum, sum);
        for &value in &values {
            (expected[2], expected[3]) = (expected[2].min(value), expected[3].max(value));
            $(expected[$k] $op value;)*
        }
        let (mut cells, mut copies) = ($device.upload(&start)?, $device.upload(&start)?);
        contend(&$device.upload(&values)?, &mut cells, &mut copies).launch(Grid::workgroups(1))?;
        for mut actual in [cells.read_async().await?, copies.read_async().await?] {
            actual[5] += std::mem::take(&mut actual[4]);
            assert_eq!(actual, expected);
        }
    }};
    (integer $device:ident, $ty:ident, $scale:expr) => {
        atomics!($device, $ty, $scale, 7 fetch_and &=, 8 fetch_or |=, 9 fetch_xor ^=)
    };
}

async fn narrow_atomics_agree_in_buffers_and_shared_memory(device: Device) -> Result<()> {
    atomics!(integer device, u32, 400_001);
    atomics!(integer device, i32, -3);
    atomics!(device, f32, -0.5);
    Ok(())
}

async fn wide_atomics_agree_in_buffers_and_shared_memory(device: Device) -> Result<()> {
    atomics!(integer device, u64, 0x1_8000_0001);
    atomics!(integer device, i64, -0x1_8000_0001);
    Ok(())
}

#[kernel]
fn exchange(x: &[i32], places: &mut [[u32; 4]], out: &mut [[i32; 12]]) {
    let (i, lane) = (thread::index(), subgroup::thread_index());
    let value = x[i];
    places[i] = [subgroup::size(), subgroup::count(), subgroup::index(), lane].map(|n| n as u32);
    let (byte, float) = subgroup::shuffle((value as i8, value as f32), lane / 2);
    let votes = subgroup::ballot(value > 0);
    out[i] = [
        subgroup::sum(value),
        subgroup::min(value),
        subgroup::max(value as f32) as i32,
        subgroup::inclusive_sum(value),
        subgroup::exclusive_sum(value),
        subgroup::scan(value, |earlier, _| earlier),
        subgroup::reduce(value, |_, later| later),
        byte as i32 + float as i32,
        subgroup::any(value > 7) as i32,
        subgroup::all(value > -9) as i32,
        votes.iter().map(|word| word.count_ones() as i32).sum(),
        (votes[lane / 32] >> (lane % 32) & 1) as i32,
    ];
}

async fn subgroups_exchange_at_any_workgroup_size(device: Device) -> Result<()> {
    for threads in [1, 3, 37, 64, 250] {
        let host: Vec<i32> = (0..2 * threads as i32).map(|i| i * i % 19 - 9 + i % 2).collect();
        let (mut places, mut out) = (sentinel(&device, host.len())?, sentinel(&device, host.len())?);
        exchange(&device.upload(&host)?, &mut places, &mut out)
            .launch(Grid::workgroups(2).of_size(threads))?;
        let (places, out) = (places.read_async().await?, out.read_async().await?);
        let size = places[0][0] as usize;
        for (i, &value) in host.iter().enumerate() {
            let (index, lane) = (i % threads / size, i % threads % size);
            assert_eq!(places[i].map(|n| n as usize), [size, threads.div_ceil(size), index, lane]);
            let all = &host[i - lane..][..size.min(threads - index * size)];
            let before: i32 = all[..lane].iter().sum();
            let expected = [
                all.iter().sum(),
                all.iter().fold(value, |least, &x| least.min(x)),
                all.iter().fold(value, |most, &x| most.max(x)),
                before + value,
                before,
                all[0],
                all[all.len() - 1],
                2 * all[lane / 2],
                all.iter().any(|&x| x > 7).into(),
                all.iter().all(|&x| x > -9).into(),
                all.iter().filter(|&&x| x > 0).count() as i32,
                (value > 0).into(),
            ];
            assert_eq!(out[i], expected, "thread {i}, in workgroups of {threads}");
        }
    }
    Ok(())
}

#[kernel(workgroup = 3)]
fn from_the_next(x: &mut [u32]) {
    x[thread::index()] = subgroup::shuffle(7, subgroup::thread_index() + 1); // here: shuffle
}

async fn a_shuffle_from_no_thread_is_a_fault(device: Device) -> Result<()> {
    let mut x = device.zeros(3)?;
    from_the_next(&mut x).launch(Grid::workgroups(1))?;
    fails(x.read_async().await, ErrorKind::Fault, &["has 3 threads", "reads thread 3", &line("shuffle")]);
    Ok(())
}

#[kernel(workgroup = 64)]
fn sum_if_odd(x: &mut [u32]) {
    let i = thread::index();
    if i % 2 == 1 {
        x[i] = subgroup::sum(x[i]); // here: divergent
    }
}

async fn a_divergent_subgroup_operation_is_refused(device: Device) -> Result<()> {
    let result = sum_if_odd(&mut device.zeros(64)?).launch(Grid::workgroups(1));
    fails(result, ErrorKind::Compile, &["subgroup operation together", &line("divergent")]);
    Ok(())
}

#[device]
fn after_nested_exits(mut x: u32) -> u32 {
    for k in 0..7 {
        if x > 2 {
            if x == 3 {
                continue;
            }
            if x == 9 {
                break;
            }
        }
        x += k;
    }
    'odd: {
        if x.is_multiple_of(2) {
            x += 1;
            if x > 30 {
                break 'odd;
            }
        }
        if x == 9 {
            return 1;
        }
    }
    3 * x
}

#[kernel(workgroup = 32)]
fn reverse_after_nested_exits(x: &mut [u32]) {
    let tile = workgroup::shared::<[u32; 32]>();
    let t = workgroup::thread_index();
    tile[t] = after_nested_exits(x[t]);
    workgroup::barrier();
    x[t] = tile[31 - t];
}

async fn threads_meet_again_after_nested_exits(device: Device) -> Result<()> {
    let mut x = device.upload(&Vec::from_iter(0..32))?;
    reverse_after_nested_exits(&mut x).launch(Grid::workgroups(1))?;
    assert_eq!(x.read_async().await?, Vec::from_iter((0..32).rev().map(after_nested_exits)));
    Ok(())
}
