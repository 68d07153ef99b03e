//! Users' own CUDA C and PTX, on a GPU. What needs only NVRTC is tested without one.

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::prelude::*;
use kernmill::raw::{Arguments, CudaKernel, JitOption};
use kernmill_testkit::{cases, fails, runs, sentinel};

cases![
    a_vector_add_uses_a_header if runs("cuda"),
    the_standard_headers_give_the_hosts_values if runs("cuda"),
    a_kernel_runs_out_of_a_whole_program if runs("cuda"),
    a_kernel_with_an_overloaded_name_runs if runs("cuda"),
    kernels_of_one_module_share_its_variables if runs("cuda"),
    structs_and_narrow_scalars_arrive_whole if runs("cuda"),
    dynamic_shared_memory_reaches_the_gpus_limit if runs("cuda"),
    options_reach_the_drivers_compiler if runs("cuda"),
    ptx_loads_and_its_errors_have_lines if runs("cuda"),
    a_refused_launch_does_not_lose_the_device if runs("cuda"),
    a_dropped_module_gives_back_its_memory if runs("cuda"),
    pointers_are_the_slices_own if runs("cuda"),
    another_device_says_which_one_can if |device| !runs("cuda")(device),
];

fn launch<'a>(kernel: &'a CudaKernel, arguments: impl Arguments<'a>, threads: usize) -> Result<()> {
    // SAFETY: each kernel here keeps to the buffers that its test gives it.
    unsafe { kernel.call(arguments).launch(Grid::covering(threads).of_size(threads.min(256))) }
}

async fn a_vector_add_uses_a_header(device: Device) -> Result<()> {
    let source = r#"#include "scale.h"
        extern "C" __global__ void add(const float *a, const float *b, float *c, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) c[i] = scale(a[i] + b[i]);
        }"#;
    let add = device
        .cuda_c(source)
        .header("scale.h", "__device__ float scale(float x) { return N * x; }")
        .option("-DN=4")
        .build("add")?;
    let (n, mut rng) = (50_000, Rng::new(2, 0));
    let [a, b] = [(); 2].map(|()| (0..n).map(|_| rng.normal_f32()).collect::<Vec<_>>());
    let (on_a, on_b, mut c) = (device.upload(&a)?, device.upload(&b)?, sentinel::<f32>(&device, n)?);
    launch(&add, (&on_a, &on_b, &mut c, n as i32), n)?;
    assert_eq!(c.read_async().await?, Vec::from_iter(a.iter().zip(&b).map(|(a, b)| 4.0 * (a + b))));
    assert_eq!(add.warnings(), "");
    fails(launch(&add, (&on_a, &on_b, &mut c), n), InvalidArgument, &["kernel `add`", "takes 4"]);
    fails(launch(&add, (&on_a, &on_b, &mut c, 1.0f32), n), InvalidArgument, &["`n: i32` cannot take `f32`"]);
    Ok(())
}

async fn the_standard_headers_give_the_hosts_values(device: Device) -> Result<()> {
    let expected = [
        ("FLT_MAX", f32::MAX.into()),
        ("-INFINITY", f64::NEG_INFINITY),
        ("std::numeric_limits<float>::denorm_min()", f32::from_bits(1).into()),
        ("std::max(x, std::numeric_limits<float>::infinity())", f64::INFINITY),
        ("std::isnan(x + NAN) && std::isnan(std::numeric_limits<double>::signaling_NaN())", 1.0),
        ("std::sqrt(n)", 2f64.sqrt()),
        ("std::abs(x)", 0.5),
        ("std::fmax(x, 0.1)", 0.1),
        ("std::fpclassify(x * FLT_MIN) == FP_SUBNORMAL", 1.0),
        ("std::clamp(n * 9, 0, INT8_MAX / 10)", 12.0),
        ("std::strlen(\"four\" + n) * (std::strcmp(\"ab\", \"abc\") < 0)", 2.0),
    ];
    let headers = ["algorithm", "cfloat", "cmath", "cstdint", "cstring", "limits"]
        .map(|name| format!("#include <{name}>\n"));
    let body = String::from_iter(expected.map(|(expression, _)| format!("*y++ = {expression};\n")));
    let kernel =
        device.cuda_c(headers.concat()).build_inline("values", "double *y, float x, int n", &body)?;
    let mut y = sentinel::<f64>(&device, expected.len())?;
    launch(&kernel, (&mut y, -0.5f32, 2), 1)?;
    assert_eq!(y.read_async().await?, expected.map(|(_, value)| value));
    Ok(())
}

async fn a_kernel_runs_out_of_a_whole_program(device: Device) -> Result<()> {
    let source = r#"#include <iostream>
        #include "check.h"
        int count = 4;
        const float GAIN = 2;
        __constant__ float offsets[2] = {
            #include "offsets.inc"
        };
        template <class T> struct Scale { static constexpr int value = 1; };
        template <> struct Scale<float> { static constexpr int value = 10; };
        __global__ void scale(float *x, uint count) { x[threadIdx.x] = x[threadIdx.x] * GAIN * Scale<float>::value + offsets[count]; }
        void scale(float *x) { scale<<<1, count>>>(x, 1); check(cudaGetLastError()); }
        int main() { std::cout << "done" << std::endl; }"#;
    let check = "#include <stdlib.h>\ninline void check(cudaError_t status) { if (status) exit(1); }";
    let scale =
        device.cuda_c(source).header("check.h", check).header("offsets.inc", "0.25f, 0.5f").build("scale")?;
    let mut x = device.upload(&[1.0f32, 2.0])?;
    launch(&scale, (&mut x, 1u32), 2)?;
    assert_eq!(x.read_async().await?, [20.5, 40.5]);
    Ok(())
}

async fn a_kernel_with_an_overloaded_name_runs(device: Device) -> Result<()> {
    let min = device.cuda_c("__global__ void min(int *x) { x[0] = min(x[0], x[1]); }").build("min")?;
    let mut x = device.upload(&[5, 3])?;
    launch(&min, (&mut x,), 1)?;
    assert_eq!(x.read_async().await?, [3, 3]);
    fails(launch(&min, (&mut device.zeros::<f32>(2)?,), 1), InvalidArgument, &["cannot take `&mut [f32]`"]);
    Ok(())
}

async fn kernels_of_one_module_share_its_variables(device: Device) -> Result<()> {
    let source = "__device__ double kept;
        namespace ops { template <class T, int N> __global__ void keep(T x) { int idle; kept += N * x; } }
        __global__ void tell(double *out) { *out = kept; }";
    let [ints, floats, tell] =
        device.cuda_c(source).build_all(["ops::keep<int, 10>", "ops::keep<float, 2>", "tell"])?;
    let mut out = sentinel::<f64>(&device, 1)?;
    launch(&ints, (3,), 1)?;
    launch(&floats, (0.25f32,), 1)?;
    assert!(ints.warnings().contains("source.cu(2): warning"), "{}", ints.warnings());
    drop((ints, floats));
    launch(&tell, (&mut out,), 1)?;
    assert_eq!(out.read_async().await?, [30.5]);
    Ok(())
}

async fn structs_and_narrow_scalars_arrive_whole(device: Device) -> Result<()> {
    #[derive(Clone, Copy, Element)]
    #[repr(C)]
    struct Mixed {
        small: i8,
        large: f64,
        pair: [u16; 2],
    }
    let kernel = device.cuda_c("#include <cuda_fp16.h>\nstruct Mixed { signed char small; double large; unsigned short pair[2]; };").build_inline(
        "unpack",
        "bool on, Mixed m, short s, half h, size_t n, double *y",
        "y[0] = on; y[1] = m.small; y[2] = m.large; y[3] = m.pair[1]; y[4] = s; y[5] = (float)h; y[6] = n;",
    )?;
    let (mixed, mut y) = (Mixed { small: -3, large: 0.1, pair: [1, 60_000] }, sentinel::<f64>(&device, 7)?);
    launch(&kernel, (true, mixed, -9i16, f16::from_f32(1.5), 1usize << 40, &mut y), 1)?;
    assert_eq!(y.read_async().await?, [1.0, -3.0, 0.1, 60_000.0, -9.0, 1.5, 2f64.powi(40)]);
    Ok(())
}

async fn dynamic_shared_memory_reaches_the_gpus_limit(device: Device) -> Result<()> {
    let body = "extern __shared__ int tile[];
        for (int i = threadIdx.x; i < n; i += blockDim.x) tile[i] = x[i];
        __syncthreads();
        for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = tile[n - 1 - i];";
    let (reverse, grid) =
        (device.cuda_c("").build_inline("reverse", "int *x, int n", body)?, Grid::workgroups(1).of_size(256));
    let mut x = device.upload(&Vec::from_iter(0..16_000))?;
    // SAFETY: `x` and the tile have `n` elements.
    let mut with = |bytes| unsafe { reverse.call((&mut x, 16_000)).shared_bytes(bytes).launch(grid) };
    with(64_000)?;
    fails(with(1 << 32), Limit, &["4294967296 bytes of dynamic shared memory"]);
    assert_eq!(x.read_async().await?, Vec::from_iter((0..16_000).rev()));
    Ok(())
}

async fn options_reach_the_drivers_compiler(device: Device) -> Result<()> {
    let source = device.cuda_c(
        "__global__ void many(volatile int *x) { int kept[64];
            _Pragma(\"unroll\") for (int i = 0; i < 64; i++) kept[i] = x[i];
            _Pragma(\"unroll\") for (int i = 0; i < 64; i++) x[i] = kept[63 - i]; }",
    );
    let (free, capped) = (
        source.build("many")?,
        source.jit(JitOption::MaxRegisters(32)).jit(JitOption::Verbose).build("many")?,
    );
    assert!(
        free.registers() > 64 && capped.registers() <= 32,
        "{} and {}",
        free.registers(),
        capped.registers()
    );
    let mut x = device.upload(&Vec::from_iter(0..64))?;
    launch(&capped, (&mut x,), 1)?;
    assert_eq!(x.read_async().await?, Vec::from_iter((0..64).rev()));
    Ok(())
}

async fn ptx_loads_and_its_errors_have_lines(device: Device) -> Result<()> {
    let text = "\u{feff}// größer\r\n.version 6.0\r\n.target sm_50\r\n.address_size 64\r
        .visible .entry put(.param .u64 to, .param .f32 value) {\r
            .reg .b64 %a; .reg .f32 %v;\r
            ld.param.u64 %a, [to]; ld.param.f32 %v, [value]; st.f32 [%a], %v; ret; }\r\n";
    let mut x = device.zeros::<f32>(3)?;
    fails(device.ptx(text.replace("st.f32", "store.f32")).build("put"), Compile, &["line 7"]);
    fails(device.ptx(text.replace("6.0", "99.0")).build("put"), Compile, &["99.0"]);
    launch(&device.ptx(text).build("put")?, (&mut x.slice_mut(1..), 2.5f32), 1)?;
    assert_eq!(x.read_async().await?, [0.0, 2.5, 0.0]);
    Ok(())
}

async fn a_refused_launch_does_not_lose_the_device(device: Device) -> Result<()> {
    let source = device.cuda_c("__global__ void __launch_bounds__(128) k() {}");
    let kernel = source.build("k")?;
    // SAFETY: the kernel does nothing.
    let on = |grid: Grid| unsafe { kernel.call(()).launch(grid) };
    fails(on(Grid::workgroups(1)), InvalidArgument, &["of_size"]);
    fails(on(Grid::workgroups(1).of_size(256)), Limit, &["256 threads", "128"]);
    fails(on(Grid::workgroups(1).of_size([1, 1, 65])), Limit, &["along z"]);
    fails(on(Grid::workgroups([1, 70_000]).of_size(1)), Limit, &["65535"]);
    fails(
        source
            .option("-arch=sm_120")
            .build("k")
            .and(device.cuda_c("__global__ void k() {}").option("-arch=sm_75").build("k")),
        Compile,
        &["no kernel image"],
    );
    on(Grid::workgroups(0).of_size(1))?;
    on(Grid::workgroups([2, 3, 4]).of_size([2, 2, 32]))?;
    device.sync_async().await
}

/// Together the modules hold twice the GPU's memory.
async fn a_dropped_module_gives_back_its_memory(device: Device) -> Result<()> {
    let source = device.ptx(
        ".version 6.0\n.target sm_50\n.address_size 64\n.global .b8 large[1073741824];
        .visible .entry touch() { st.global.u8 [large+5], 1; ret; }",
    );
    for _ in 0..device.limits().buffer_bytes() >> 29 {
        launch(&source.build("touch")?, (), 1)?;
    }
    device.sync_async().await
}

async fn pointers_are_the_slices_own(device: Device) -> Result<()> {
    let tell =
        device.cuda_c("").build_inline("tell", "unsigned long long *x", "*x = (unsigned long long)x;")?;
    let mut x = device.zeros::<u64>(4)?;
    launch(&tell, (&mut x.slice_mut(3..),), 1)?;
    assert_eq!([x.read_async().await?[3]; 2], [x.cuda_pointer()? + 24, x.slice(3..).cuda_pointer()?]);
    assert!(!device.cuda_stream()?.is_null());
    Ok(())
}

async fn another_device_says_which_one_can(device: Device) -> Result<()> {
    fails(device.cuda_c("__global__ void k() {}").build("k"), Unsupported, &[device.name(), "`cuda` device"]);
    fails(device.ptx(".entry k {}").build("k"), Unsupported, &["PTX", "`cuda` device"]);
    fails(device.cuda_stream(), Unsupported, &["`cuda` device"]);
    fails(device.zeros::<f32>(1)?.cuda_pointer(), Unsupported, &["`cuda` device"]);
    Ok(())
}
