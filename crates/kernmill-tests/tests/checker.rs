//! What the `check` device reports. That it is silent on correct kernels, the conformance suite shows.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::marked;

/// The line that ends with the comment `// here: mark`.
fn line(mark: &str) -> String {
    marked("checker.rs", include_str!("checker.rs"), mark)
}

/// Launches on 128 zeros, and asserts that reading them gives a fault with `parts` in this order.
#[track_caller]
fn reports(launch: impl FnOnce(&mut Slice<u32>) -> Result<()>, parts: &[&str]) {
    let mut buffer = Device::open("check").unwrap().zeros(128).unwrap();
    launch(&mut buffer).unwrap();
    let error = buffer.read().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fault);
    let message = error.to_string();
    parts.iter().fold(&*message, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` in: {message}")).1
    });
}

#[kernel(workgroup = 64)]
fn reverse(#[constant] barriers: [bool; 2], out: &mut [u32]) {
    let (tile, t) = (workgroup::shared::<[u32; 64]>(), workgroup::thread_index());
    tile[t] = t as u32; // here: fill
    if barriers[0] {
        workgroup::barrier();
    }
    let other = tile[63 - t]; // here: fetch
    if barriers[1] {
        workgroup::barrier();
    }
    tile[t] = other; // here: refill
    out[thread::index()] = tile[t];
}

#[test]
fn a_missing_barrier_is_found_on_either_side_of_a_read() {
    let grid = Grid::workgroups(2);
    reports(
        |out| reverse([false, true], out).launch(grid),
        &[
            "read-write race in kernel `reverse`",
            "shared memory",
            "no barrier",
            &line("fill"),
            "thread [63] writes",
            &line("fetch"),
            "thread [0] reads",
        ],
    );
    reports(
        |out| reverse([true, false], out).launch(grid),
        &[&line("fetch"), "thread [63] reads", &line("refill"), "thread [0] writes"],
    );
    let mut out = Device::open("check").unwrap().zeros(128).unwrap();
    reverse([true, true], &mut out).launch(grid).unwrap();
    assert!(out.read().unwrap().into_iter().eq((0..128).map(|i| 63 - i % 64)));
}

#[kernel(workgroup = [8, 2])]
fn share_a_cell(out: &mut [u32]) {
    let (cells, [x, y]) = (workgroup::shared::<[u32; 8]>(), workgroup::thread_position());
    cells[x] = y as u32; // here: cell
    workgroup::barrier();
    out[thread::index()] = cells[0];
}

#[test]
fn two_writes_to_shared_memory_race() {
    let parts =
        ["write-write race", &line("cell"), "thread [0, 0] writes", &line("cell"), "thread [0, 1] writes"];
    reports(|out| share_a_cell(out).launch(Grid::workgroups([1, 1])), &parts);
}

#[kernel]
fn count_plainly(stride: usize, out: &mut [u32]) {
    if thread::index().is_multiple_of(stride) {
        out[5] += 1; // here: count
    }
}

#[test]
fn threads_race_on_a_buffer_however_far_apart() {
    reports(
        |out| count_plainly(1, out).launch(2),
        &["race", "a buffer", &line("count"), "thread [1] reads", "thread [0] writes"],
    );
    reports(
        |out| count_plainly(5000, out).launch(5001),
        &["read-write race", "thread [0] writes", "thread [5000] reads"],
    );
}

/// Every workgroup reads the first element, and after a barrier the last one writes it.
#[kernel(workgroup = 32)]
fn trust_the_barrier(out: &mut [u32]) {
    let [count] = workgroup::count();
    let first = out[0]; // here: early
    workgroup::barrier();
    if thread::index() == 32 * count - 1 {
        out[0] = first + 1; // here: late
    }
}

#[test]
fn a_barrier_does_not_order_other_workgroups() {
    let parts =
        ["different workgroups", &line("early"), "thread [0] reads", &line("late"), "thread [95] writes"];
    reports(|out| trust_the_barrier(out).launch(Grid::workgroups(3)), &parts);
    let mut out = Device::open("check").unwrap().zeros(1).unwrap();
    trust_the_barrier(&mut out).launch(Grid::workgroups(1)).unwrap();
    assert_eq!(out.read().unwrap(), [1]);
}

#[kernel]
fn update(out: &mut [u32], change: impl Fn(u32) -> u32) {
    out[0] = change(out[0]);
}

#[test]
fn overflow_is_reported_as_in_a_debug_build() {
    let cases = [
        (device_fn!(|zero: u32| zero - 1), "attempt to subtract with overflow"), // here: subtract
        (device_fn!(|zero: u32| (zero as u8 + 200 + 100) as u32), "attempt to add with overflow"),
        (device_fn!(|zero: u32| ((zero as i32 - 65536) * 65536) as u32), "attempt to multiply with overflow"),
        (device_fn!(|zero: u32| -(i32::MIN + zero as i32) as u32), "attempt to negate with overflow"),
        (device_fn!(|zero: u32| 1 << (zero + 32)), "attempt to shift left with overflow"),
        (device_fn!(|zero: u32| (zero + 10).pow(10)), "attempt to multiply with overflow"),
        (device_fn!(|zero: u32| (usize::MAX - zero as usize + 1) as u32), "attempt to add with overflow"),
    ];
    reports(|out| update(out, cases[0].0.clone()).launch(1), &[&line("subtract"), "thread [0]"]);
    for (change, message) in cases {
        reports(|out| update(out, change).launch(1), &[message]);
    }
}

#[kernel]
fn step_past(out: &mut [u32]) {
    let mut odd = out[0] | 1;
    while odd != 100 {
        odd = odd.wrapping_add(2);
    }
    out[0] = odd;
}

#[test]
fn a_runaway_loop_is_stopped() {
    reports(
        |out| step_past(out).launch(1),
        &["runaway loop in kernel `step_past`", "checker.rs:", "thread [0]"],
    );
}
