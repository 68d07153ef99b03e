//! The pages that the CPU's kernels run in, and what tools are told of them.

use std::process::Command;
use std::{env, fs};

use kernmill::prelude::*;
use kernmill_testkit::skip;

#[kernel]
fn triple(x: &mut [u32]) {
    x[thread::index()] *= 3;
}

/// Runs the test `name` again in a process of its own, which dumps its kernels and maps them for `perf`. It gives true
/// in that process.
fn is_alone(name: &str) -> bool {
    if env::var_os("KERNMILL_TEST_CHILD").is_some() {
        return true;
    }
    if !Device::open("cpu").unwrap().to_string().contains("avx") {
        skip("machine code", "this CPU's kernels are interpreted");
        return false;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", &format!("machine_code::{name}"), "--nocapture"]);
    child
        .envs([("KERNMILL_TEST_CHILD", "1"), ("KERNMILL_PERF_MAP", "1")])
        .env("KERNMILL_DUMP", folder.path());
    let output = child.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
    false
}

/// Launches `triple`, and gives what `perf` would read.
fn perf_map_after_a_launch(device: &Device) -> String {
    let mut x = device.upload(&[1, 2, 3]).unwrap();
    triple(&mut x).launch_each().unwrap();
    assert_eq!(x.read().unwrap(), [3, 6, 9]);
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let map = fs::read_to_string(&path).unwrap_or_default();
    _ = fs::remove_file(path);
    map
}

fn hexadecimal(digits: &str) -> usize {
    usize::from_str_radix(digits, 16).unwrap()
}

/// The permissions of the page that has this address, as in `r-xp`.
fn permissions(address: usize) -> Option<String> {
    fs::read_to_string("/proc/self/maps").unwrap().lines().find_map(|line| {
        let mut fields = line.split(['-', ' ']);
        let [start, end] = [(); 2].map(|()| hexadecimal(fields.next().unwrap()));
        (start..end).contains(&address).then(|| line.split(' ').nth(1).unwrap().to_string())
    })
}

#[test]
fn code_is_named_saved_read_only_and_freed() {
    if !is_alone("code_is_named_saved_read_only_and_freed") {
        return;
    }
    let device = Device::open("cpu").unwrap();
    let map = perf_map_after_a_launch(&device);
    let [start, len, "kernmill::triple", "(vector)"] = Vec::from_iter(map.split_whitespace())[..] else {
        panic!("the map is {map:?}")
    };
    let [start, len] = [start, len].map(hexadecimal);
    assert_eq!(permissions(start).as_deref(), Some("r-xp"));

    let files = fs::read_dir(env::var("KERNMILL_DUMP").unwrap()).unwrap().map(|file| file.unwrap().path());
    let saved = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|ending| ending == "x86")));
    // SAFETY: the device keeps its kernel's pages, which are readable.
    let running = unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance::<u8>(start), len) };
    assert_eq!(fs::read(&saved[0]).unwrap(), running);

    drop(device);
    assert!(permissions(start).is_none_or(|permissions| !permissions.contains('x')));
}

#[test]
fn without_executable_memory_kernels_are_interpreted() {
    unsafe extern "C" {
        fn prctl(option: i32, ...) -> i32;
    }
    const PR_SET_MDWE: i32 = 65;
    const PR_MDWE_REFUSE_EXEC_GAIN: usize = 1;
    if !is_alone("without_executable_memory_kernels_are_interpreted") {
        return;
    }
    // SAFETY: it only takes a right away from this process.
    if unsafe { prctl(PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN, 0usize, 0usize, 0usize) } != 0 {
        return skip("refusing executable memory", "that needs Linux 6.3");
    }
    assert_eq!(perf_map_after_a_launch(&Device::open("cpu").unwrap()), "");
}
