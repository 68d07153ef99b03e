//! Users' own WGSL.

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::prelude::*;
use kernmill::raw::Argument;
use kernmill_testkit::{cases, fails, runs, sentinel};

cases![
    a_tiled_matmul_takes_a_uniform_struct if runs("wgpu"),
    an_unguarded_shader_changes_no_other_buffer if runs("wgpu"),
    a_slice_binds_exactly_its_range if runs("wgpu"),
    an_odd_number_of_halves_binds_exactly_too if runs("wgpu"),
    groups_entry_points_and_unused_bindings if runs("wgpu"),
    overrides_reach_values_and_the_workgroup if runs("wgpu"),
    each_launch_has_its_own_uniforms if runs("wgpu"),
    arguments_and_grids_are_checked if runs("wgpu"),
    layouts_are_checked_against_wgsls if runs("wgpu"),
    a_fault_passes_through_a_raw_kernel if runs("wgpu"),
    what_the_device_refuses_does_not_lose_it if runs("wgpu"),
    errors_in_the_source_name_the_users_line,
    another_device_says_which_one_can if |device| !runs("wgpu")(device),
];

const TIMES_TWELVE: &str = "
    @group(0) @binding(0) var<storage, read_write> x: array<f32>;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) { x[id.x] = 12.0 * x[id.x]; }";

const COPY: &str = "
    @group(0) @binding(0) var<storage> x: array<u32>;
    @group(0) @binding(1) var<storage, read_write> y: array<u32>;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&y) { y[id.x] = x[0] + 1000 * arrayLength(&x); }
    }";

async fn a_tiled_matmul_takes_a_uniform_struct(device: Device) -> Result<()> {
    #[derive(Clone, Copy, Element)]
    #[repr(C)]
    struct Sizes {
        m: u32,
        n: u32,
        k: u32,
        alpha: f32,
    }
    let source = "
        struct Sizes { m: u32, n: u32, k: u32, alpha: f32 }
        @group(0) @binding(3) var<uniform> s: Sizes;
        @group(0) @binding(0) var<storage, read> a: array<f32>;
        @group(0) @binding(1) var<storage, read> b: array<f32>;
        @group(0) @binding(2) var<storage, read_write> c: array<f32>;
        var<workgroup> left: array<array<f32, 16>, 16>;
        var<workgroup> right: array<array<f32, 16>, 16>;
        @compute @workgroup_size(16, 16)
        fn matmul(@builtin(global_invocation_id) g: vec3u, @builtin(local_invocation_id) t: vec3u) {
            var sum = 0.0;
            for (var k = 0u; k < s.k; k += 16) {
                left[t.y][t.x] = select(0.0, a[g.y * s.k + k + t.x], g.y < s.m && k + t.x < s.k);
                right[t.y][t.x] = select(0.0, b[(k + t.y) * s.n + g.x], g.x < s.n && k + t.y < s.k);
                workgroupBarrier();
                for (var j = 0; j < 16; j++) { sum += left[t.y][j] * right[j][t.x]; }
                workgroupBarrier();
            }
            if g.y < s.m && g.x < s.n { c[g.y * s.n + g.x] = s.alpha * sum; }
        }";
    let (m, n, k, mut rng) = (37, 50, 70, Rng::new(1, 0));
    let [a, b] = [m * k, k * n].map(|len| (0..len).map(|_| rng.next_f32() - 0.5).collect::<Vec<_>>());
    let (mut c, sizes) = (sentinel::<f32>(&device, m * n)?, Sizes { m: 37, n: 50, k: 70, alpha: 2.0 });
    let matmul = device.wgsl(source).build("matmul")?;
    matmul.call((&device.upload(&a)?, &device.upload(&b)?, &mut c, sizes)).launch(Grid::covering([n, m]))?;
    for (at, &actual) in c.read_async().await?.iter().enumerate() {
        let expected: f64 =
            (0..k).map(|j| 2.0 * f64::from(a[at / n * k + j]) * f64::from(b[j * n + at % n])).sum();
        assert!((f64::from(actual) - expected).abs() < 1e-5, "{at}: {actual} is not {expected}");
    }
    Ok(())
}

async fn an_unguarded_shader_changes_no_other_buffer(device: Device) -> Result<()> {
    let (kernel, values) =
        (device.wgsl(TIMES_TWELVE).build("main")?, Vec::from_iter((1..=128).map(|k| k as f32)));
    let [before, mut whole, mut ragged, after] =
        [128, 128, 65, 128].map(|len| device.upload(&values[..len]).unwrap());
    kernel.call((&mut whole,)).launch(Grid::covering(128))?;
    kernel.call((&mut ragged,)).launch(Grid::covering(65))?;
    assert_eq!(whole.read_async().await?, Vec::from_iter(values.iter().map(|x| 12.0 * x)));
    assert_eq!([before.read_async().await?, after.read_async().await?], [values.clone(), values.clone()]);

    // Nor the rest of its own buffer.
    whole.write(&values)?;
    kernel.call((&mut whole.slice_mut(..65),)).launch(Grid::covering(65))?;
    assert_eq!(whole.slice(65..).read_async().await?, values[65..]);
    Ok(())
}

async fn a_slice_binds_exactly_its_range(device: Device) -> Result<()> {
    let (kernel, x) = (device.wgsl(COPY).build("main")?, device.upload(&Vec::from_iter(0..200u32))?);
    let mut y = device.upload(&[7u32; 70])?;
    kernel.call((&x.slice(64..67), &mut y.slice_mut(64..66))).launch(Grid::workgroups(1))?;
    kernel.call((&x, &mut y.slice_mut(..1))).launch(Grid::workgroups(1))?;
    assert_eq!(y.read_async().await?, [&[200_000][..], &[7; 63], &[3064; 2], &[7; 4]].concat());
    let one = Grid::workgroups(1);
    fails(
        kernel.call((&x.slice(1..), &mut y)).launch(one),
        InvalidArgument,
        &["`x: &[u32]`", "starts at byte 4"],
    );
    fails(kernel.call((&x.slice(..0), &mut y)).launch(one), InvalidArgument, &["0 bytes", "at least 4"]);
    kernel.call((&x.slice(..0), &mut y.slice_mut(..0))).launch(Grid::covering(0))?;
    device.sync_async().await
}

async fn an_odd_number_of_halves_binds_exactly_too(device: Device) -> Result<()> {
    let source = "enable f16;
        struct Scaled { by: f16, items: array<f16> }
        @group(0) @binding(0) var<storage> x: Scaled;
        @group(0) @binding(1) var<storage> shift: vec3h;
        @group(0) @binding(2) var<storage, read_write> y: array<f16>;
        fn last() -> f16 { let items = &x.items; return x.items[arrayLength(items) - 1]; }
        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
            if i < arrayLength(&y) { y[i] += x.by * last() + shift.z + f16(100 * arrayLength( /* :) */ &(y) )); }
        }
        @compute @workgroup_size(8) fn unguarded(@builtin(local_invocation_index) i: u32) { y[i] = 9h; }";
    if let Err(lacking) =
        device.wgsl("enable f16; @compute @workgroup_size(1) fn main() { var x = 1h; }").build("main")
    {
        kernmill_testkit::say(format!("skipped, since the device's shaders have no `f16`: {lacking}"));
        return Ok(());
    }
    let kernel = device.wgsl(source).build("main")?;
    let halves = |values: &[f32]| Vec::from_iter(values.iter().copied().map(f16::from_f32));
    let x = device.upload(&halves(&[2.0, 3.0, 4.0, 5.0, 6.0]))?;
    let shift = device.upload(&halves(&[0.0, 0.0, 1.0]))?;
    let one = Grid::workgroups(1);
    for (x_len, y_len, whole_len) in [(5, 3, 3), (4, 3, 3), (3, 4, 4), (2, 1, 1), (3, 3, 6), (4, 4, 6)] {
        let mut y = device.upload(&halves(&vec![7.0; whole_len]))?;
        kernel.call((&x.slice(..x_len), &shift, &mut y.slice_mut(..y_len))).launch(one)?;
        let mut expected = vec![7.0; whole_len];
        expected[..y_len].fill((7 + 2 * (x_len + 1) + 1 + 100 * y_len) as f32);
        assert_eq!(y.read_async().await?, halves(&expected), "{x_len} and {y_len} of {whole_len}");
    }

    let unguarded = device.wgsl(source).build("unguarded")?;
    let mut y = device.zeros::<f16>(5)?;
    device.record(|| unguarded.call((&mut y.slice_mut(..3),)).launch(one))?.launch()?;
    assert_eq!(y.read_async().await?, halves(&[9.0, 9.0, 9.0, 0.0, 0.0]));
    Ok(())
}

async fn groups_entry_points_and_unused_bindings(device: Device) -> Result<()> {
    let source = device.wgsl(
        "\u{feff}// Größe, 大きさ\r
        @group(2) @binding(0) var<storage, read_write> out: array<i32>;\r
        @group(0) @binding(7) var<uniform> second: i32;\r
        @group(0) @binding(1) var<uniform> first: i32;\r
        @group(0) @binding(2) var<storage> unused: array<f32>;\r
        @group(0) @binding(1) var<storage> other: array<i32>;\r
        @group(3) @binding(0) var picture: texture_2d<f32>;\r
        @compute @workgroup_size(1) fn subtract() { out[0] = first - second; }\r
        @compute @workgroup_size(1) fn copy() { out[1] = other[0]; }\r
        @compute @workgroup_size(1) fn look() { out[0] = i32(textureDimensions(picture).x); }",
    );
    let (subtract, copy, one) = (source.build("subtract")?, source.build("copy")?, Grid::workgroups(1));
    assert_eq!(format!("{subtract:?}"), "subtract[first: i32, unused: &[f32], second: i32, out: &mut [i32]]");
    let mut out = sentinel::<i32>(&device, 2)?;
    subtract.call((9, &device.zeros::<f32>(0)?, 2, &mut out)).launch(one)?;
    copy.call((&device.upload(&[5])?, &mut out)).launch(one)?;
    assert_eq!(out.read_async().await?, [7, 5]);
    subtract.call(vec![Argument::from(1), 4.into(), (&mut out).into()]).launch(one)?;
    assert_eq!(out.read_async().await?, [-3, 5]);
    fails(source.build("look"), Unsupported, &["source.wgsl:7", "only `storage` and `uniform`"]);
    fails(source.build("main"), InvalidArgument, &["no kernel `main`", "`subtract`, `copy`, `look`"]);
    Ok(())
}

async fn overrides_reach_values_and_the_workgroup(device: Device) -> Result<()> {
    let source = device.wgsl(
        "override width: u32 = 1; @id(7) override gain: f32; override on = false;
        @group(0) @binding(0) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(2 * width)
        fn main(@builtin(global_invocation_id) g: vec3u, @builtin(local_invocation_index) t: u32) {
            y[g.x] = select(0.0, gain * f32(t), on);
        }",
    );
    let mut y = device.upload(&[9.0f32; 9])?;
    let kernel =
        source.clone().constant("width", 2).constant("gain", 0.5).constant("on", true).build("main")?;
    kernel.call((&mut y,)).launch(Grid::covering(5))?;
    assert_eq!(y.read_async().await?, [0.0, 0.5, 1.0, 1.5, 0.0, 0.5, 1.0, 1.5, 9.0]);
    fails(source.build("main"), Compile, &["Missing value", "7"]);
    let with = |name, value: f64| source.clone().constant("7", 1).constant(name, value).build("main");
    fails(with("gian", 1.0), InvalidArgument, &["`gian`", "`width`, `gain`, `on`"]);
    fails(with("width", 1.5), InvalidArgument, &["`u32`, which cannot hold 1.5"]);
    fails(with("width", 0.0), Compile, &["workgroup_size"]);
    fails(with("width", 1000.0), Limit, &["2000"]);
    device.sync_async().await
}

/// More uniforms than may have dynamic offsets, over more launches than one submit carries.
async fn each_launch_has_its_own_uniforms(device: Device) -> Result<()> {
    let declared: String =
        (0..12).map(|k| format!("@group(1) @binding({k}) var<uniform> u{k}: u32;")).collect();
    let sum: String = (1..12).map(|k| format!("+ {k} * u{k}")).collect();
    let source = format!(
        "{declared} @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(1) fn main() {{ y[u0] = 0 {sum}; }}"
    );
    let (kernel, mut y) = (device.wgsl(source).build("main")?, sentinel::<u32>(&device, 300)?);
    for turn in 0..300u32 {
        let arguments = [Argument::from(&mut y)].into_iter().chain((0..12).map(|k| (turn + k).into()));
        kernel.call(Vec::from_iter(arguments)).launch(Grid::workgroups(1))?;
    }
    assert_eq!(
        y.read_async().await?,
        Vec::from_iter((0..300).map(|turn| (1..12).map(|k| k * (turn + k)).sum::<u32>()))
    );
    Ok(())
}

async fn arguments_and_grids_are_checked(device: Device) -> Result<()> {
    let (kernel, one) = (device.wgsl(COPY).build("main")?, Grid::workgroups(1));
    let (x, mut y) = (device.upload(&[1u32])?, device.upload(&[2u32])?);
    let elsewhere = Device::open_async("cpu").await?.upload(&[1u32])?;
    fails(
        kernel.call((&x,)).launch(one),
        InvalidArgument,
        &["kernel `main`", "takes 2 arguments but was given 1"],
    );
    fails(kernel.call((&x, &y)).launch(one), InvalidArgument, &["`y: &mut [u32]`", "pass `&mut`"]);
    fails(
        kernel.call((&device.upload(&[1i32])?, &mut y)).launch(one),
        InvalidArgument,
        &["cannot take `&[i32]`"],
    );
    fails(kernel.call((1u32, &mut y)).launch(one), InvalidArgument, &["pass a buffer"]);
    fails(kernel.call((&elsewhere, &mut y)).launch(one), InvalidArgument, &["another device"]);
    fails(kernel.call((&x, &mut y)).launch(64.into()), InvalidArgument, &["whole workgroups"]);
    fails(kernel.call((&x, &mut y)).launch(one.of_size(32)), InvalidArgument, &["[64, 1, 1]", "32"]);
    fails(kernel.call((&x, &mut y)).launch(Grid::workgroups([1, 1 << 20])), Limit, &["1048576"]);
    assert_eq!(y.read_async().await?, [2]);
    Ok(())
}

async fn layouts_are_checked_against_wgsls(device: Device) -> Result<()> {
    macro_rules! element {
        ($name:ident { $($field:ident: $ty:ty = $value:expr),* }) => {{
            #[derive(Clone, Copy, Element)]
            #[repr(C)]
            struct $name { $($field: $ty),* }
            $name { $($field: $value),* }
        }};
    }
    let source = "
        struct Light { power: f32, reach: f32, at: vec3f, turn: mat2x3f }
        struct Counted { count: atomic<u32>, items: array<u32> }
        @group(0) @binding(0) var<uniform> light: Light;
        @group(0) @binding(1) var<storage, read_write> points: array<vec3f>;
        @group(0) @binding(2) var<storage, read_write> list: Counted;
        @compute @workgroup_size(1) fn main() {
            points[1] = light.at * light.power + light.turn[1] + light.reach;
            atomicStore(&list.count, arrayLength(&list.items));
        }";
    let (kernel, one) = (device.wgsl(source).build("main")?, Grid::workgroups(1));
    let (mut points, mut list) = (device.zeros::<[f32; 4]>(2)?, device.zeros::<u32>(4)?);
    type Turn = [[f32; 4]; 2];
    let turn = [[0.0; 4], [10.0, 20.0, 30.0, 0.0]];
    let light = element!(Light {
        power: f32 = 2.0,
        reach: f32 = 0.5,
        _gap: [u32; 2] = [0; 2],
        at: [f32; 4] = [1.0, 2.0, 3.0, 0.0],
        turn: Turn = turn
    });
    kernel.call((light, &mut points, &mut list)).launch(one)?;
    assert_eq!(points.read_async().await?[1][..3], [12.5, 24.5, 36.5]);
    assert_eq!(list.read_async().await?, [3, 0, 0, 0]);

    let packed =
        element!(Packed { power: f32 = 0.0, reach: f32 = 0.0, at: [f32; 3] = [0.0; 3], turn: Turn = turn });
    let swapped = element!(Swapped {
        reach: f32 = 0.0,
        power: f32 = 0.0,
        _gap: [u32; 2] = [0; 2],
        at: [f32; 4] = [0.0; 4],
        turn: Turn = turn
    });
    fails(
        kernel.call((packed, &mut points, &mut list)).launch(one),
        InvalidArgument,
        &["`light: Light` cannot take `Packed`", "byte"],
    );
    fails(
        kernel.call((swapped, &mut points, &mut list)).launch(one),
        InvalidArgument,
        &["`reach` is at byte 0", "at byte 4"],
    );
    fails(
        kernel.call((light, &mut device.zeros::<[f32; 3]>(4)?, &mut list)).launch(one),
        InvalidArgument,
        &["12 bytes", "has 16"],
    );
    fails(
        kernel.call((light, &mut points, &mut list.slice_mut(..1))).launch(one),
        InvalidArgument,
        &["at least 8"],
    );

    let nested =
        "struct L { at: vec3f, colour: vec3f } @group(0) @binding(0) var<uniform> lights: array<L, 2>;
        @compute @workgroup_size(1) fn main() { _ = lights[1].at; }";
    let light =
        element!(L { at: [f32; 3] = [0.0; 3], colour: [f32; 3] = [0.0; 3], _pad: [f32; 2] = [0.0; 2] });
    fails(
        device.wgsl(nested).build("main")?.call(([light; 2],)).launch(one),
        InvalidArgument,
        &["`0.colour` is at byte 12"],
    );
    Ok(())
}

async fn a_fault_passes_through_a_raw_kernel(device: Device) -> Result<()> {
    #[kernel]
    fn overrun(x: &mut [u32]) {
        x[thread::index()] = 1;
    }
    let (mut x, mut y) = (device.zeros::<u32>(1)?, device.zeros::<u32>(1)?);
    overrun(&mut x).launch(2)?;
    device.wgsl(COPY).build("main")?.call((&x, &mut y)).launch(Grid::workgroups(1))?;
    fails(y.read_async().await, Fault, &["kernel `overrun`"]);
    Ok(())
}

async fn what_the_device_refuses_does_not_lose_it(device: Device) -> Result<()> {
    let with = |declaration: &str| {
        let source = format!(
            "{declaration}; @group(0) @binding(0) var<storage, read_write> y: f32; @compute @workgroup_size(1) fn main() {{ y = x[1].x; }}"
        );
        device.wgsl(source).build("main")
    };
    fails(with("@group(900) @binding(0) var<storage> x: array<vec4f>"), Limit, &["901 bind groups"]);
    fails(with("@group(0) @binding(1) var<uniform> x: array<vec4f, 1000000>"), Limit, &["16000000 bytes"]);
    fails(with("var<workgroup> x: array<vec4f, 1000000>"), Limit, &["16000000"]);
    // Shared memory that the entry point never uses does not count.
    device.wgsl(format!("var<workgroup> spare: array<vec4f, 10000>; {COPY}")).build("main")?;
    fails(with("var<private> x: array<vec4f, 1000000>"), Limit, &["16000000 bytes of variables"]);
    let long = format!(
        "@group(0) @binding(0) var<storage, read_write> y: f32; @compute @workgroup_size(1) fn main() {{ y = y{}; }}",
        " + y".repeat(3000)
    );
    // A browser has no larger stack to give naga.
    if !cfg!(target_family = "wasm") {
        _ = device.wgsl(long).check("main");
    }
    device.sync_async().await
}

async fn errors_in_the_source_name_the_users_line(device: Device) -> Result<()> {
    let check = |text: &str| device.wgsl(text).name("blur.wgsl").check("main");
    check(TIMES_TWELVE)?;
    fails(
        check("\u{feff}// é\r\n@compute @workgroup_size(1)\r\nfn main() { let x = y; }"),
        Compile,
        &["blur.wgsl:3:21", "`y`"],
    );
    fails(check(&TIMES_TWELVE.replace("read_write", "read")), Compile, &["blur.wgsl:4:"]);
    fails(check("\n\0"), InvalidArgument, &["NUL byte on line 2"]);
    fails(check(&" ".repeat((16 << 20) + 1)), Limit, &["16 MiB"]);
    fails(check(""), InvalidArgument, &["which has none"]);
    Ok(())
}

async fn another_device_says_which_one_can(device: Device) -> Result<()> {
    fails(device.wgsl(COPY).build("main"), Unsupported, &[device.name(), "`wgpu` device"]);
    Ok(())
}
