use std::path::Path;
use std::process::Command;

use kernmill::prelude::*;
use kernmill_testkit::{open, unless_absent};

use crate::fails;

pub fn with_nvrtc() -> Option<Device> {
    let device = Device::open("cpu").unwrap();
    unless_absent("nvrtc", device.cuda_c("__global__ void k() {}").check("k")).map(|_| device)
}

/// Runs the calling test again in a process of its own, and returns what it said.
fn in_child(configure: impl FnOnce(&mut Command) -> &mut Command) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]).env("IN_CHILD", "1");
    let output = configure(&mut command).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stderr).unwrap()
}

fn is_child() -> bool {
    std::env::var_os("IN_CHILD").is_some()
}

#[test]
fn errors_are_the_compilers_own_on_the_users_lines() {
    let Some(device) = with_nvrtc() else { return };
    let check = |text: &str| {
        device.cuda_c(text).name("add.cu").header("h.h", "\u{feff}\r\nint bad = nothing;").check("k")
    };
    fails(
        check("\u{feff}// größe\r\n__global__ void k() {\r\n a = 1;\r\n b = 2; }"),
        &["add.cu(3): error", "add.cu(4): error", "2 errors"],
    );
    fails(check("#include \"h.h\""), &["h.h(2): error", "nothing"]);
    let unclosed = check("__global__ void k() {").unwrap_err().to_string();
    assert!(unclosed.contains("expected a \"}\"") && !unclosed.contains("kernmill"), "{unclosed}");
    fails(check("__global__ void k() {}\n\0"), &["NUL byte on line 2"]);
    fails(check(&" ".repeat((16 << 20) + 1)), &["16 MiB"]);
    let source = device.cuda_c("__global__ void k() {}");
    fails(source.clone().header("h.h", "\0").check("k"), &["`h.h` has a NUL"]);
    fails(source.check("k\0"), &["NUL"]);
    fails(source.option("--fastest").check("k"), &["--fastest"]);
}

#[test]
fn warnings_come_with_success_and_are_all_the_users() {
    let Some(device) = with_nvrtc() else { return };
    let warnings = device.cuda_c("__global__ void k() {\n int idle; }").check("k").unwrap();
    assert!(warnings.starts_with("source.cu(2): warning") && warnings.contains("idle"), "{warnings}");
    for standard in ["-std=c++11", "-std=c++17", "-std=c++20"] {
        // NVRTC 11 has no C++20.
        if device
            .cuda_c("")
            .option(standard)
            .check("k")
            .is_err_and(|error| error.to_string().contains("--std"))
        {
            continue;
        }
        let source =
            device.cuda_c("struct S { int a; float2 b; char c[3]; }; __global__ void k(S s, S *p) {} // \\");
        assert_eq!(
            source
                .option(standard)
                .check("k")
                .unwrap()
                .replace("C++11 is deprecated", "")
                .matches("kernmill")
                .count(),
            0
        );
    }
}

#[test]
fn a_wrong_entry_lists_those_that_exist() {
    let Some(device) = with_nvrtc() else { return };
    let source = device.cuda_c("extern \"C\" __global__ void add() {} namespace ops { __global__ void scale(float) {} } __device__ void helper() {}");
    for entry in ["main", "scale", "helper", "", "add()"] {
        fails(source.check(entry), &[&format!("no kernel `{entry}`"), "`add`, `ops::scale`"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_second_process_loads_no_compiler_unless_a_helper_has_changed() {
    let loaded = || std::fs::read_to_string("/proc/self/maps").unwrap().contains("libnvrtc");
    if is_child() {
        let source = Device::open("cpu").unwrap().cuda_c("#include \"helper.h\"\n__global__ void k() {}");
        return eprint!("{} loaded: {}", source.check("k").unwrap(), loaded());
    }
    let (Some(_), folder) = (with_nvrtc(), tempfile::tempdir().unwrap()) else { return };
    let run = |helper: &str, cache: &str, expected| {
        std::fs::write(folder.path().join("helper.h"), format!("__device__ void f() {{ int {helper}; }}"))
            .unwrap();
        let said = in_child(|child| child.current_dir(folder.path()).env("KERNMILL_CACHE_DIR", cache));
        assert!(said.contains(helper) && said.ends_with(&format!("loaded: {expected}")), "{said}");
    };
    run("first", "cache", true);
    run("first", "cache", false);
    run("other", "cache", true);
    run("other", "cache", false);
    run("other", "off", true);
    run("other", "helper.h/unwritable", true);
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn nvrtc_is_found_where_people_keep_it() {
    if is_child() {
        let outcome = Device::open("cpu")
            .unwrap()
            .cuda_c("#include <cuda_fp16.h>\n__global__ void k(half) {}")
            .check("k");
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        return eprint!(
            "{}",
            outcome.map_or_else(
                |error| error.to_string(),
                |_| maps.split_whitespace().find(|word| word.contains("libnvrtc.so")).unwrap().into()
            )
        );
    }
    let (Some(_), folder) = (with_nvrtc(), tempfile::tempdir().unwrap()) else { return };
    let library = in_child(|child| child.env("KERNMILL_CACHE_DIR", "off"));
    let toolkit = Path::new(&library).ancestors().nth(2).unwrap();
    let wheels = folder.path().join("lib/python3.12/site-packages/nvidia");
    let wheel = if toolkit.ends_with("cuda_nvrtc") { "cuda_nvrtc" } else { "cu13" };
    std::fs::create_dir_all(&wheels)
        .and_then(|()| std::os::unix::fs::symlink(toolkit, wheels.join(wheel)))
        .unwrap();
    let with = |variable: &str, value: &Path| {
        in_child(|child| {
            child
                .env_clear()
                .envs([("IN_CHILD", "1"), ("KERNMILL_CACHE_DIR", "off"), ("PATH", "/nowhere")])
                .env(variable, value)
        })
    };
    for (variable, value) in [
        ("CUDA_HOME", toolkit),
        ("CUDA_PATH", toolkit),
        ("LD_LIBRARY_PATH", &toolkit.join("lib")),
        ("VIRTUAL_ENV", folder.path()),
    ] {
        assert!(with(variable, value).contains("libnvrtc.so"), "{variable}");
    }
    let nowhere = with("CUDA_HOME", folder.path());
    assert!(nowhere.contains("pip install nvidia-cuda-nvrtc") || nowhere.starts_with("/usr/"), "{nowhere}");
    std::fs::write(folder.path().join("lib/libnvrtc.so.13"), "not a library").unwrap();
    assert!(with("CUDA_HOME", folder.path()).contains("libnvrtc.so.13 cannot be used as NVRTC"));
}

/// The libraries are not real, so the one that is chosen is named by its failure to load.
#[test]
#[cfg(target_os = "linux")]
fn an_old_card_passes_over_an_nvrtc_that_cannot_serve_it() {
    if is_child() {
        let source = Device::open("cpu").unwrap().cuda_c("__global__ void k() {}").option("-arch=sm_61");
        return eprint!("{}", source.check("k").err().map_or("a system's".into(), |error| error.to_string()));
    }
    let folder = tempfile::tempdir().unwrap();
    let with = |files: &[&str]| {
        for file in files.iter().map(|file| folder.path().join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).and_then(|()| std::fs::write(file, "")).unwrap();
        }
        in_child(|child| {
            let variables = [
                ("IN_CHILD", "1"),
                ("PATH", "/nowhere"),
                ("HOME", "/nowhere"),
                ("KERNMILL_CACHE_DIR", "off"),
            ];
            child.env_clear().envs(variables).env("CUDA_HOME", folder.path()).env("PYTHONPATH", folder.path())
        })
    };
    let only_13 = with(&["lib64/libnvrtc.so.13", "lib64/libnvrtc.so"]);
    if only_13 == "a system's" {
        return kernmill_testkit::say("skipped: the system has an NVRTC for that card");
    }
    let advice = "pip install nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-cccl-cu12 nvidia-cuda-nvcc-cu12";
    assert!(only_13.contains(advice) && only_13.contains("7.5"), "{only_13}");
    let both = with(&["nvidia/cuda_nvrtc/lib/libnvrtc.so.12"]);
    assert!(both.contains("libnvrtc.so.12 cannot be used"), "{both}");
}

#[test]
fn after_a_kernel_destroys_the_context_every_call_says_so() {
    let Some(device) = open("cuda") else { return };
    if !is_child() {
        return assert!(in_child(|child| child).contains("all said so"));
    }
    let (mut x, other) = (device.zeros::<f32>(4).unwrap(), Device::open("cuda").unwrap());
    let trap = device.cuda_c("").build_inline("trap", "", "__trap();").unwrap();
    // SAFETY: it touches no memory.
    let launch = || unsafe { trap.call(()).launch(Grid::workgroups(1).of_size(1)) };
    launch().unwrap();
    let calls = [
        x.read().map(drop),
        device.sync(),
        x.fill(1.0),
        launch(),
        device.zeros::<u8>(1).map(drop),
        device.cuda_c("").build_inline("k", "", "").map(drop),
        other.zeros::<u8>(1).map(drop),
        Device::open("cuda").map(drop),
    ];
    calls.into_iter().for_each(|call| fails(call, &["destroyed the CUDA context"]));
    eprint!("all said so");
}
