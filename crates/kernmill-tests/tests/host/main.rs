//! What needs an operating system: threads, processes, and the calls that block.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod machine_code;

use std::process::Command;
use std::thread::scope;

use kernmill::prelude::*;
use kernmill::{ErrorKind, untyped};
use rayon::prelude::*;

fn devices() -> Vec<Device> {
    let mut devices = Device::all();
    devices.extend(Device::open("check"));
    devices
}

#[kernel]
fn add(amount: u32, x: &mut [u32]) {
    x[thread::index()] += amount;
}

fn on_a_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    scope(|scope| scope.spawn(work).join().unwrap())
}

#[test]
fn a_buffer_is_made_used_and_dropped_on_different_threads() {
    for device in devices() {
        let mut x = on_a_thread(|| device.upload(&[1, 2]).unwrap());
        on_a_thread(|| add(5, &mut x).launch_each().unwrap());
        let read = x.read_async();
        on_a_thread(move || drop(x));
        assert_eq!(on_a_thread(|| pollster::block_on(read)).unwrap(), [6, 7], "{device}");
    }
}

/// Only a real driver shows the hang. A read, a recording and a buffer take turns to be the last that holds a device.
#[test]
fn threads_open_and_drop_wgpu_devices_at_once() {
    if Device::open("wgpu").is_err() {
        return;
    }
    let use_a_device = |amount: u32, round: u32| -> kernmill::Result<()> {
        let device = Device::open("wgpu")?;
        let mut x = device.upload(&[1; 100])?;
        let recording = device.record(|| add(amount, &mut x).launch_each())?;
        recording.launch()?;
        assert_eq!(x.read()?, [1 + amount; 100]);
        let mut holders: [Box<dyn std::any::Any>; 3] =
            [Box::new(x.read_async()), Box::new(recording), Box::new(x)];
        holders.rotate_left((amount + round) as usize % 3);
        drop(device);
        drop(holders);
        Ok(())
    };
    scope(|scope| {
        for amount in 0..5 {
            scope.spawn(move || (0..3).try_for_each(|round| use_a_device(amount, round)).unwrap());
        }
    });
}

#[test]
fn devices_take_turns_on_one_thread() {
    let devices = [devices(), devices()].concat();
    let mut x = devices[0].upload(&[0; 3]).unwrap();
    for device in &devices {
        x = x.to_buffer(device).unwrap();
        add(1, &mut x).launch_each().unwrap();
    }
    assert_eq!(x.read().unwrap(), [devices.len() as u32; 3]);
}

/// Half the tasks fault. A rayon task that waits under the device's lock must not start another.
#[test]
fn rayon_tasks_share_a_device_and_each_gets_its_own_result() {
    for device in devices() {
        (0..64u32).into_par_iter().for_each(|task| {
            let (len, extra) = (3000 + task as usize, task as usize % 2);
            let mut x = device.zeros(len).unwrap();
            add(task, &mut x).launch(len + extra).unwrap();
            match x.read() {
                Ok(values) => assert_eq!((values, extra), (vec![task; len], 0)),
                Err(error) => assert!(error.to_string().contains(&format!("the index is {len}")), "{error}"),
            }
        });
        device.sync().unwrap();
    }
}

#[test]
fn best_is_one_device_and_open_is_a_new_one() {
    let best = Device::best().unwrap();
    assert_eq!(best, on_a_thread(Device::best).unwrap());
    assert_ne!(best, Device::open(best.name()).unwrap());
    assert!(Device::best_with(Feature::F64).unwrap().supports(Feature::F64));
}

/// Only a CUDA device can be filled without harm to the machine.
#[test]
fn running_out_of_memory_leaves_the_device_working() {
    let Ok(device) = Device::open("cuda") else { return println!("skipped: no cuda device") };
    let error = device.zeros::<u8>(device.limits().buffer_bytes() as usize).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
    assert_eq!(device.upload(&[7u8]).unwrap().read().unwrap(), [7]);
}

#[derive(Clone, Copy, Debug, Element)]
#[repr(C)]
struct Reading {
    level: i8,
    value: f32,
}

#[kernel]
fn speak(readings: &[Reading]) {
    let i = thread::index();
    let Reading { level, value } = readings[i];
    println!("> {i}: {value:8.3} {:#06x} {:?} {:?} {{}}", level, readings[i], (level > 0).then_some([i, 2]));
}

#[kernel]
fn chatter(x: &[u32]) {
    println!("> {:?}", [x[0]; 100]);
}

/// Reruns the test `name` as a process that does `work` on each device, and gives what each printed
/// and logged.
fn output_of(name: &str, work: impl FnOnce(Device)) -> Vec<(String, String)> {
    if std::env::var_os("KERNMILL_TEST_CHILD").is_some() {
        work(Device::best().unwrap());
        return vec![];
    }
    let run = |device: Device| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child
            .args(["--exact", name, "--nocapture", "--quiet"])
            .env("KERNMILL_TEST_CHILD", "1")
            .env("KERNMILL_DEVICE", device.name());
        let output = output.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{device}: {err}");
        (out, err)
    };
    devices().into_iter().map(run).collect()
}

#[test]
fn println_formats_as_on_the_host_even_if_nothing_waits() {
    let readings = [Reading { level: -2, value: 1.0 / 3.0 }, Reading { level: 9, value: -1e4 }];
    let work = |device: Device| speak(&device.upload(&readings).unwrap()).launch(2).unwrap();
    for (out, _) in output_of("println_formats_as_on_the_host_even_if_nothing_waits", work) {
        let mut lines: Vec<_> = out.lines().filter(|line| line.starts_with("> ")).collect();
        lines.sort_unstable();
        let expected = [
            "> 0:    0.333 0x00fe Reading { level: -2, value: 0.33333334 } None {}",
            "> 1: -10000.000 0x0009 Reading { level: 9, value: -10000.0 } Some([1, 2]) {}",
        ];
        assert_eq!(lines, expected);
    }
}

#[test]
fn too_much_printing_is_cut_off_with_a_notice() {
    let work = |device: Device| {
        chatter(&device.upload(&[7]).unwrap()).launch(10_000).unwrap();
        chatter(&device.upload(&[8]).unwrap()).launch(1).unwrap();
    };
    for (out, _) in output_of("too_much_printing_is_cut_off_with_a_notice", work) {
        let count = |value: u32| out.lines().filter(|line| *line == format!("> {:?}", [value; 100])).count();
        // Each entry takes 102 of the log's 262,144 words.
        assert_eq!((count(7), count(8)), (2570, 1));
        assert_eq!(out.matches("the rest was dropped").count(), 1);
    }
}

#[kernel]
fn pad(width: usize, out: &mut [u32]) {
    println!("{:width$}", 1u32);
    assert!(out.len() == 1, "{:width$}", 2u32);
    out[0] = 7;
}

/// Rust panics at a width of over 65,535.
#[test]
fn a_panic_in_formatting_leaves_the_device_working() {
    let work = |device: Device| {
        let (mut good, mut bad) = (device.zeros(1).unwrap(), device.zeros(2).unwrap());
        pad(70_000, &mut bad).launch(1).unwrap();
        pad(70_000, &mut good).launch(1).unwrap();
        assert_eq!(bad.read().unwrap_err().kind(), ErrorKind::Fault);
        assert_eq!(good.read().unwrap(), [7]);
    };
    for (out, _) in output_of("a_panic_in_formatting_leaves_the_device_working", work) {
        assert_eq!(out.matches("[formatting this panicked]").count(), 2, "{out}");
    }
}

#[test]
fn a_fault_that_nobody_saw_is_logged_once() {
    let work = |device: Device| {
        let (mut seen, mut unseen) = (device.zeros(1).unwrap(), device.zeros(2).unwrap());
        add(1, &mut seen).launch(2).unwrap();
        seen.read().unwrap_err();
        add(1, &mut unseen).launch(3).unwrap();
    };
    for (_, err) in output_of("a_fault_that_nobody_saw_is_logged_once", work) {
        assert_eq!(err.matches("a fault was never reported").count(), 1, "{err}");
        assert!(err.contains("the len is 2"), "{err}");
    }
}

#[test]
fn bytes_that_do_not_fit_their_arrays_are_refused() -> kernmill::Result<()> {
    let device = Device::open("cpu")?;
    let floats = device.array(&[1.0f32, 2.0], [2]);
    let integers = device.array(&[1u32, 2], [2]);
    let cases = [
        (vec![], "needs 1 arrays"),
        (vec![untyped::arrays(&floats)?[0].with(device.zeros(7)?)], "needs 8 bytes, but has 7"),
        (vec![untyped::arrays(&integers)?[0].with(device.zeros(8)?)], "must be of `f32`"),
    ];
    for (arrays, reason) in cases {
        let error = untyped::rebuilt(&floats, arrays).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
    Ok(())
}

#[test]
fn host_memory_is_lent_only_while_no_recording_can_change_it() -> kernmill::Result<()> {
    let device = Device::open("cpu")?;
    let mut x = device.upload(&[0x0101_0101u32])?;
    assert_eq!(untyped::on_host(&untyped::slice(&x).bytes), Some(&[1; 4][..]));
    let _recording = device.record(|| add(1, &mut x).launch_each())?;
    assert_eq!(untyped::on_host(&untyped::slice(&x).bytes), None);
    Ok(())
}
