//! The command as a user runs it.

use std::process::Command;

use kernmill::{Array, Device};
use serde_json::Value;

/// Whether it succeeded, and what it printed and complained of.
fn run(arguments: &[&str], environment: &[(&str, &str)]) -> (bool, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kernmill"));
    let output = command
        .args(arguments)
        .env_remove("KERNMILL_DEVICE")
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn devices(environment: &[(&str, &str)]) -> Value {
    serde_json::from_str(&run(&["devices", "--json"], environment).1).unwrap()
}

fn best(listing: &Value) -> &Value {
    listing["devices"].as_array().unwrap().iter().find(|device| device["best"] == true).unwrap()
}

#[test]
fn with_no_drivers_the_cpu_is_best_and_the_others_say_what_to_install() {
    let hidden = [("CUDA_VISIBLE_DEVICES", "-1"), ("WGPU_BACKEND", "noop")];
    let listing = devices(&hidden);
    assert_eq!(best(&listing)["name"], "cpu:0");
    assert_eq!(best(&listing)["limits"]["workgroup_threads"], 1024);
    let absent: Vec<_> =
        listing["absent"].as_array().unwrap().iter().map(|absent| absent["name"].as_str().unwrap()).collect();
    assert_eq!(absent, ["cuda", "wgpu"]);
    let (succeeded, text, _) = run(&["devices"], &hidden);
    assert!(succeeded && text.contains("[best]") && text.contains("libvulkan1"), "{text}");
    assert!(text.contains("WGPU_BACKEND allows only `noop`"), "{text}");
    assert_eq!(devices(&[("WGPU_BACKEND", "")])["absent"], devices(&[])["absent"]);
}

#[test]
fn the_best_device_is_never_emulated_unless_it_is_named() {
    assert_eq!(best(&devices(&[]))["emulated"], false);
    assert_eq!(best(&devices(&[("KERNMILL_DEVICE", "check")]))["name"], "check:0");
}

#[test]
fn bad_names_are_errors_that_list_the_good_ones() {
    for (arguments, environment, expected) in [
        (&["bench", "--device", "metal"][..], &[][..], "cuda, wgpu, cpu, check"),
        (&["bench", "--device", "cpu:1"], &[], "there is no `cpu:1`"),
        (&["bench", "--device", "cpu:x"], &[], "`cpu:x` is not a device"),
        (&["bench", "sgemm"], &[], "saxpy"),
        (&["bench", "--size", "0"], &[], "--size"),
        (&["bench", "matmul", "--device", "cpu", "--size", "4000000000"], &[], "beyond the limit"),
        (&["devices"], &[("KERNMILL_DEVICE", "gpu")], "KERNMILL_DEVICE: `gpu` is not a device"),
        (&["bench", "--device", "cpu"], &[("KERNMILL_SIMD", "mmx")], "portable"),
    ] {
        let (succeeded, text, complaint) = run(arguments, environment);
        assert!(!succeeded && text.is_empty() && complaint.contains(expected), "{arguments:?}: {complaint}");
    }
}

#[test]
fn devices_are_listed_even_if_the_one_that_was_asked_for_is_absent() {
    let (succeeded, text, _) = run(&["devices"], &[("KERNMILL_DEVICE", "cpu:9")]);
    assert!(succeeded && text.contains("cpu:0") && !text.contains("[best]"), "{text}");
}

/// Each benchmark checks its own result, and here the `check` device watches it too.
#[test]
fn every_benchmark_is_right_at_a_ragged_size() {
    let (succeeded, text, complaint) = run(&["bench", "--device", "check", "--size", "37", "--json"], &[]);
    assert!(succeeded, "{complaint}");
    let report: Value = serde_json::from_str(&text).unwrap();
    let results = report["results"].as_array().unwrap();
    assert_eq!(results.len(), 89);
    assert!(results.iter().all(|row| row["time"]["median_seconds"].as_f64().unwrap() > 0.0));
    assert_eq!(results[0]["baseline"]["name"], "plain Rust with rayon");
}

/// A row whose result is not its peer's makes the command fail.
#[test]
fn the_sweep_gives_the_worst_row_first_and_the_median_last() {
    let (succeeded, text, complaint) =
        run(&["bench", "sweep", "--device", "check", "--size", "37", "--only", "roll,triu", "--json"], &[]);
    assert!(succeeded, "{complaint}");
    let report: Value = serde_json::from_str(&text).unwrap();
    let (median, rows) = report["results"].as_array().unwrap().split_last().unwrap();
    let seconds = |timed: &Value| timed["time"]["median_seconds"].as_f64().unwrap();
    let speed_up = |row: &Value| seconds(&row["baseline"]) / seconds(row);
    assert_eq!(rows.len(), 8, "two operations, in two types, at two shapes each");
    assert!(rows.is_sorted_by_key(speed_up));
    assert_eq!(speed_up(median), speed_up(&rows[4]));
}

/// Without the toolkit, a machine has `libcuda.so.1` but no `libcuda.so`.
#[test]
#[cfg(target_os = "linux")]
fn a_driver_with_only_a_versioned_name_is_found_and_its_failure_explained() {
    if run(&["devices"], &[]).1.contains("cuda:0") {
        return println!("skipped: the real driver would be found first");
    }
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("driver");
    let source = r#"
        #[no_mangle] extern "C" fn cuDriverGetVersion(version: &mut i32) -> u32 { *version = 12000; 0 }
        #[no_mangle] extern "C" fn cuInit(_: u32) -> u32 { 100 }
        #[no_mangle] extern "C" fn cuGetErrorString(_: u32, text: &mut *const u8) -> u32 { *text = "the mock has no GPU\0".as_ptr(); 0 }
    "#;
    std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(folder.join("mock.rs"), source)).unwrap();
    let built = Command::new("rustc")
        .args(["--crate-type=cdylib", "mock.rs", "-o", "libcuda.so.1"])
        .current_dir(&folder)
        .status();
    assert!(built.unwrap().success());
    let listing = devices(&[("LD_LIBRARY_PATH", folder.to_str().unwrap())]);
    let reason = listing["absent"][0]["reason"].as_str().unwrap();
    assert!(reason.contains("`cuInit` failed with error 100: the mock has no GPU"), "{reason}");
    assert_ne!(best(&listing)["name"], "cuda:0");
}

#[test]
fn the_cache_is_shown_and_cleared_of_its_own_files_only() {
    let folder = tempfile::tempdir().unwrap();
    let (entry, notes) =
        (folder.path().join(format!("{:032x}.kernmill", 7)), folder.path().join("notes.txt"));
    [&entry, &notes].iter().for_each(|path| std::fs::write(path, [0; 2048]).unwrap());
    let cache = |arguments: &[&str], folder: &std::path::Path| {
        run(arguments, &[("KERNMILL_CACHE_DIR", folder.to_str().unwrap())])
    };
    assert!(cache(&["cache"], folder.path()).1.ends_with(": 1 entry, 2.00 KiB of at most 256.00 MiB\n"));
    assert!(
        cache(&["cache", "clear"], folder.path()).1.contains("removed 1 entry")
            && !entry.exists()
            && notes.exists()
    );
    assert!(cache(&["cache"], &entry).1.contains("0 entries"));
    assert!(cache(&["cache"], "off".as_ref()).1.contains("is off"));
    let (succeeded, _, complaint) = cache(&["cache", "clear"], &notes);
    assert!(!succeeded && complaint.contains("notes.txt"), "{complaint}");
}

/// The same kernel in each language, run by name with files, numbers and zeros.
#[test]
fn a_kernel_runs_from_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_string();
    let wgsl = "struct Line { slope: f32, len: u32 }
        @group(0) @binding(0) var<storage> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<uniform> line: Line;
        @group(0) @binding(3) var<uniform> shift: i32;
        @group(1) @binding(0) var<storage> idle: array<f32>;
        @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x < line.len { y[id.x] = line.slope * x[id.x] + f32(shift); } }";
    let cuda = "struct Line { float slope; unsigned len; };
        __global__ void scale(const float *x, float *y, Line line, int shift) {
            int i = blockIdx.x * 4 + threadIdx.x; if (i < line.len) y[i] = line.slope * x[i] + shift; }";
    let cpu = Device::open("cpu").unwrap();
    cpu.array(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3]).save(path("x.npy")).unwrap();
    cpu.array(&[0], []).save(path("zero.npy")).unwrap();
    cpu.array(&[1.0f64], [1]).save(path("wide.npy")).unwrap();
    for (backend, file, source) in [("wgpu", "scale.wgsl", wgsl), ("cuda", "scale.cu", cuda)] {
        std::fs::write(path(file), source).unwrap();
        let with = |arguments: &str| {
            let rest = Vec::from_iter(arguments.split(' ').map(|argument| argument.replace('@', &path(""))));
            run(
                &[
                    &["run", &path(file), "--workgroups", "2", "--size", "4,1"][..],
                    &Vec::from_iter(rest.iter().map(String::as_str)),
                ]
                .concat(),
                &[],
            )
        };
        if let Err(reason) = Device::open(backend) {
            assert!(with("x=1").2.contains(&reason.to_string()));
            println!("skipped {backend}: {reason}");
            continue;
        }
        assert_eq!(
            with("x=@x.npy y=zeros:6 line=0.5,5 shift=-1").1,
            "y =\n[-0.5  0.   0.5  1.   1.5  0. ]\n"
        );
        assert!(with("shift=@zero.npy line=2,6 y=@x.npy x=@x.npy --save y=@y.npy").0);
        let saved = Array::<f32>::load(&cpu, path("y.npy")).unwrap();
        assert_eq!(
            (saved.shape(), saved.to_vec().unwrap()),
            (&[2, 3][..], vec![2.0, 4.0, 6.0, 8.0, 10.0, 12.0])
        );
        for (arguments, expected) in [
            ("x=@x.npy y=zeros:6 line=1,1", "`shift` needs a value"),
            ("z=1", "there is no `z`: the kernel takes `x: &[f32]`"),
            ("x=@x.npy x=@x.npy", "given twice"),
            ("x=@absent.npy", "absent.npy"),
            ("x=@x.npy y=zeros:many", "a count"),
            ("x=@x.npy y=zeros:6 line=1", "expected 2 numbers"),
            ("x=@x.npy y=zeros:6 line=1,1 shift=1.5", "`1.5` is not a `i32`"),
            ("x=@wide.npy y=zeros:6 line=1,1 shift=1", "cannot take `&mut [f64]`"),
            ("x=1 y=zeros:6 line=1,1 shift=1", "pass a buffer"),
            ("x=@x.npy y=zeros:6 line=1,1 shift=1 --save shift=@s.npy", "cannot be saved"),
            ("x=@x.npy y=zeros:6 line=1e50,1 shift=1", "`1e50` is too large for a `f32`"),
            ("x=@x.npy y=zeros:6 line=1,1 shift=1 --save y=@s.npy --save x=@s.npy", "s.npy twice"),
            ("--entry other", "there is no kernel `other`"),
            ("--device cpu", "cannot run on cpu:0"),
        ] {
            let (succeeded, _, complaint) = with(arguments);
            assert!(!succeeded && complaint.contains(expected), "{arguments}: {complaint}");
        }
    }
}

#[test]
fn overrides_and_storage_of_any_shape_take_numbers() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("all.wgsl");
    let source = "override width: u32; @id(7) override gain = 1.0; override negate = false;
        struct List { count: u32, items: array<vec2f> }
        @group(0) @binding(0) var<storage> size: vec2u;
        @group(0) @binding(1) var<storage> shift: i32;
        @group(0) @binding(2) var<storage> points: array<vec3f>;
        @group(0) @binding(3) var<storage> list: List;
        @group(0) @binding(4) var<storage, read_write> y: array<f32, 4>;
        @compute @workgroup_size(width) fn main(@builtin(local_invocation_index) i: u32) {
            var values = array(f32(size.x * size.y), f32(shift), points[arrayLength(&points) - 1].y, list.items[list.count].x);
            y[i] += select(gain, -gain, negate) * values[i];
        }";
    std::fs::write(&path, source).unwrap();
    if let Err(reason) = Device::open("wgpu") {
        return println!("skipped wgpu: {reason}");
    }
    let usual = "width=4 size=6,7 shift=-3 points=1,2,3,4,5,6 list=1,0,0,8,9 y=0,0,0,100";
    let with = |changes: &str| {
        let is_changed =
            |old: &str| changes.split(' ').any(|new| new.split('=').next() == old.split('=').next());
        let arguments = usual.split(' ').filter(|old| !is_changed(old)).chain(changes.split(' '));
        run(
            &Vec::from_iter(
                ["run", path.to_str().unwrap(), "--workgroups", "1"].into_iter().chain(arguments),
            ),
            &[],
        )
    };
    let numbers = |changes: &str| {
        let (succeeded, text, complaint) = with(changes);
        assert!(succeeded, "{complaint}");
        Vec::from_iter(text.split([' ', '[', ']']).filter_map(|number| number.parse::<f32>().ok()))
    };
    assert_eq!(numbers("gain=2"), [84.0, -6.0, 10.0, 116.0]);
    assert_eq!(numbers("7=0.5 negate=true width=2"), [-21.0, 1.5, 0.0, 100.0]);
    for (changes, expected) in [
        ("gian=2", "the overrides `width`, `gain`, `negate`"),
        ("8=2", "no override `8`"),
        ("gain=loud", "a number, true or false"),
        ("width=1.5", "cannot hold 1.5"),
        ("gain=1 gain=2", "given twice"),
        ("7=1 gain=2", "`7` and `gain` are one override"),
        ("gain=1e40", "the override `gain` is `f32`, which cannot hold 1e40"),
        ("size=6,7,8,9", "expected 2 numbers"),
        ("y=1,2,3,4,5", "expected 4 numbers"),
        ("points=1,2,3,4", "3 numbers for each element"),
        ("list=1,2", "1 number, and then 2 for each element"),
        ("list=0.5,1,2", "`0.5` is not a `u32`"),
        ("-DN=1", "only CUDA C"),
    ] {
        let (succeeded, _, complaint) = with(changes);
        assert!(!succeeded && complaint.contains(expected), "{changes}: {complaint}");
    }
}

#[test]
fn padded_and_mixed_elements_are_read_and_printed_as_numbers() {
    if let Err(reason) = Device::open("wgpu") {
        return println!("skipped wgpu: {reason}");
    }
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Device::open("cpu").unwrap());
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_string();
    let source = "struct Item { tag: i32, at: vec2f } struct List { len: u32, items: array<Item> }
        @group(0) @binding(0) var<storage, read_write> points: array<vec3f>;
        @group(0) @binding(1) var<storage, read_write> list: List;
        @compute @workgroup_size(1) fn main() {
            points[1].x *= 10.0; list.len = arrayLength(&list.items); list.items[1] = Item(-7, points[1].xy); }";
    std::fs::write(path("k.wgsl"), source).unwrap();
    let with = |points: &str, more: &[&str]| {
        run(
            &[
                &["run", &path("k.wgsl"), "--workgroups", "1", "list=zeros:2", &format!("points={points}")],
                more,
            ]
            .concat(),
            &[],
        )
    };
    let (_, text, complaint) = with("1,2,3,4,5,6", &[]);
    let points = cpu.array(&[1.0f32, 2.0, 3.0, 40.0, 5.0, 6.0], [2, 3]);
    assert_eq!(text, format!("points =\n{points}\nlist =\n[2]\n[0 0.0 0.0]\n[-7 40.0 5.0]\n"), "{complaint}");

    let (file, save) = (path("p.npy"), format!("points={}", path("saved.npy")));
    let mut numbers = Vec::from_iter((1..=12u8).map(f32::from));
    for [len, row] in [[4, 3], [3, 4]] {
        cpu.array(&numbers, [len, row]).save(&file).unwrap();
        assert!(with(&file, &["--save", &save]).0);
        numbers[row] *= 10.0;
        let saved = Array::<f32>::load(&cpu, path("saved.npy")).unwrap();
        assert_eq!((saved.shape(), &saved.to_vec().unwrap()), (&[len, row][..], &numbers));
    }
    cpu.array(&numbers, [6, 2]).save(&file).unwrap();
    assert!(with(&file, &[]).2.contains("reshape it to [N, 3]"));
    cpu.array(&[0.0f64; 6], [2, 3]).save(&file).unwrap();
    assert!(with(&file, &[]).2.contains("save it as `f32`s"));
    assert!(with("zeros:2", &["--save", &save]).0);
    assert_eq!(Array::<u8>::load(&cpu, path("saved.npy")).unwrap().shape(), [2, 16]);
}

#[test]
fn matrices_are_multiplied_from_their_files() {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Device::open("cpu").unwrap());
    let path = |name: &str| folder.path().join(format!("{name}.npy")).to_str().unwrap().to_string();
    let matmul = |a: &str, b: &str, more: &[&str]| {
        run(&[&["matmul", &path(a), &path(b), "-o", &path("c")], more].concat(), &[])
    };
    cpu.array(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3]).save(path("a")).unwrap();
    cpu.array(&[7.0f32, 8.0, 9.0, 10.0, 11.0, 12.0], [3, 2]).save(path("b")).unwrap();
    cpu.array(&[1, -2, 3], [3]).save(path("whole")).unwrap();
    cpu.array(&[true], [1, 1]).save(path("flags")).unwrap();
    for (a, b, expected) in [
        ("a", "a", "the inner sizes 3 and 2 must match"),
        ("a", "whole", "whole.npy has `i32`"),
        ("flags", "flags", "the types are f16"),
        ("a", "absent", "absent.npy"),
    ] {
        let (succeeded, _, complaint) = matmul(a, b, &[]);
        assert!(!succeeded && complaint.contains(expected) && !complaint.contains(".rs"), "{complaint}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 4);
    }
    for device in Device::all() {
        let (succeeded, text, complaint) =
            matmul("a", "b", &["--device", device.name(), "--precision", "fma"]);
        assert!(succeeded, "{complaint}");
        assert!(
            [device.name(), "kernel  ", "with transfers"].iter().all(|part| text.contains(part)),
            "{text}"
        );
        let c = Array::<f32>::load(&cpu, path("c")).unwrap();
        assert_eq!((c.shape(), c.to_vec().unwrap()), (&[2, 2][..], vec![58.0, 64.0, 139.0, 154.0]));
    }
    assert!(matmul("whole", "whole", &[]).0);
    assert_eq!(Array::<i32>::load(&cpu, path("c")).unwrap().item().unwrap(), 14);
}
