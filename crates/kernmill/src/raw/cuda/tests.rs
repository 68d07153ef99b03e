//! All of a raw CUDA launch that comes before the driver, with the real NVRTC and the CPU's buffers.

use super::release::Release;
use super::*;
use crate::{Complex, Element, bf16, f16};

/// `None`, and says so, if there is no NVRTC.
fn cpu() -> Option<Device> {
    match locate::NvrtcInstallation::find(Release::newest_for(USUAL_CAPABILITY)) {
        Err(reason) => kernmill_testkit::skip("nvrtc", reason),
        Ok(_) => return Some(Device::open("cpu").unwrap()),
    }
    None
}

fn parameters(source: &CudaSource, entry: &str) -> Vec<Parameter> {
    source.compile(&[entry]).unwrap().entries.remove(0).parameters
}

#[track_caller]
fn complaint<'a>(device: &Device, parameters: &[Parameter], arguments: impl Arguments<'a>) -> String {
    validate_arguments(parameters, &arguments.list(), device)
        .err()
        .map_or(String::new(), |error| error.to_string())
}

#[test]
fn types_come_from_the_compiler_through_typedefs_macros_and_templates() {
    let Some(device) = cpu() else { return };
    let source = device.cuda_c(
        "#include <cuda_fp16.h>
        #include <cuda_bf16.h>
        #define T REAL
        #define N(x) x
        typedef const unsigned short *Shorts;
        enum Mode { A };
        struct Body { float at[2]; struct { int id; unsigned char kind; } tag; double *next; };
        struct Bits { int low : 3; int high : 5; };
        namespace ops { template <class V, int K> __global__ void __launch_bounds__(64) scale(
            const T *__restrict__ x /* in, out */, V (*rows)[K], Shorts s, volatile long long *flag, void *any,
            const float4 *v, half *h, __nv_bfloat162 b, Body body, Bits bits, Mode mode, size_t n, bool on, char c) {} }
        __global__ void hidden(int N(a), float) {}",
    );
    let source = source.option("-DREAL=double");
    assert_eq!(
        format!("{:?}", parameters(&source, "ops::scale<int, 2>")),
        "[x: &[f64], rows: &mut [{i32, i32}], s: &[u16], flag: &mut [i64], any: &mut [any], v: &[{f32, f32, f32, f32}], \
         h: &mut [f16], b: {bf16, bf16}, body: {f32, f32, i32, u8, u64}, bits: 4 bytes, mode: i32, n: u64, on: bool, c: u8]"
    );
    assert_eq!(format!("{:?}", parameters(&source, "hidden")), "[0: i32, 1: f32]");
}

#[test]
fn count_types_and_constness_are_checked() {
    let Some(device) = cpu() else { return };
    let add = parameters(&device.cuda_c("__global__ void add(const float *a, float *b, int n) {}"), "add");
    let a = device.zeros::<f32>(4).unwrap();
    let mut b = device.zeros::<f32>(4).unwrap();
    let mut wide = device.zeros::<f64>(4).unwrap();
    let mut elsewhere = Device::open("cpu").unwrap().zeros::<f32>(4).unwrap();
    assert_eq!(complaint(&device, &add, (&a, &mut b.slice_mut(1..), 4)), "");
    for (found, expected) in [
        (
            complaint(&device, &add, (&a, &mut b)),
            "takes 3 arguments but was given 2: (a: &[f32], b: &mut [f32], n: i32)",
        ),
        (complaint(&device, &add, (&a, &mut b, 4.0f32)), "`n: i32` cannot take `f32`"),
        (complaint(&device, &add, (&a, &mut b, 4u32)), "`n: i32` cannot take `u32`"),
        (complaint(&device, &add, (&a, &mut b, 4usize)), "it has 8 bytes, where `i32` has 4"),
        (complaint(&device, &add, (&a, &mut b, (4,))), "a tuple"),
        (complaint(&device, &add, (&a, &b, 4)), "pass `&mut`"),
        (complaint(&device, &add, (&a, &mut wide, 4)), "`b: &mut [f32]` cannot take `&mut [f64]`"),
        (complaint(&device, &add, (0u64, &mut b, 4)), "pass a buffer"),
        (complaint(&device, &add, (&a, &mut b, &a)), "pass a value"),
        (complaint(&device, &add, (&a.slice(..9), &mut b, 4)), "0..9"),
        (complaint(&device, &add, (&a, &mut elsewhere, 4)), "another device"),
    ] {
        assert!(found.contains(expected), "`{expected}` is not in `{found}`");
    }
}

#[test]
fn structs_and_vectors_must_match_scalar_for_scalar() {
    #[derive(Clone, Copy, Element)]
    #[repr(C)]
    struct Pair<A: Element, B: Element>(A, B);
    let Some(device) = cpu() else { return };
    let source = device
        .cuda_c("struct P { int n; float x; }; __global__ void k(P p, const float4 *v, const float *f) {}");
    let k = parameters(&source, "k");
    let good = Pair(1, 1.0f32);
    let floats = device.zeros::<f32>(9).unwrap();
    let fours = device.zeros::<[f32; 4]>(2).unwrap();
    let complex = device.zeros::<Complex<f32>>(2).unwrap();
    let halves = device.zeros::<Pair<f16, bf16>>(2).unwrap();
    assert_eq!(
        complaint(&device, &k, (good, &floats, &complex)) + &complaint(&device, &k, (good, &fours, &fours)),
        ""
    );
    assert!(
        complaint(&device, &k, (Pair(1.0f32, 1), &fours, &floats))
            .contains("at byte 0 it has `f32`, where the kernel has `i32`")
    );
    assert!(complaint(&device, &k, (good, &floats.slice(1..), &floats)).contains("aligned to 16 bytes"));
    assert!(complaint(&device, &k, (good, &complex, &floats)).contains("it has 8 bytes"));
    assert!(complaint(&device, &k, (good, &fours, &halves)).contains("at byte 0 it has `f16`"));
}

#[test]
fn the_image_is_machine_code_unless_the_driver_must_finish_it() {
    let Some(device) = cpu() else { return };
    let source = device.cuda_c("__global__ void k() {}");
    let image = |source: CudaSource| source.compile(&["k"]).unwrap().image;
    assert!(image(source.clone()).starts_with(b"\x7fELF"));
    assert!(
        String::from_utf8(image(source.clone().jit(JitOption::LineInfo))).unwrap().contains(".target sm_80")
    );
    assert!(String::from_utf8(image(source.option("-arch=compute_90"))).unwrap().contains(".target sm_90"));
    let choose = |capability| compile::architecture(&[75, 80, 90], capability, "libnvrtc".as_ref());
    assert_eq!([choose(80).unwrap(), choose(121).unwrap()], ["-arch=sm_80", "-arch=compute_90"]);
    assert!(choose(61).unwrap_err().to_string().contains("too new for a GPU of compute capability 6.1"));
}

#[test]
fn the_release_of_nvrtc_suits_both_the_card_and_the_driver() {
    use Release::*;
    for (capability, driver, release) in [
        (90, Some(13), Cuda13),
        (75, Some(14), Cuda13),
        (75, None, Cuda13),
        (90, Some(12), Cuda12),
        (70, Some(13), Cuda12),
        (61, Some(13), Cuda12),
        (61, Some(11), Cuda11),
        (37, Some(12), Cuda11),
    ] {
        assert_eq!(Release::newest_between(capability, driver), release, "{capability} on {driver:?}");
    }
}

#[test]
fn the_short_form_counts_lines_from_its_body() {
    let Some(device) = cpu() else { return };
    let inline = |body| {
        let mut source = device.cuda_c("__device__ float twice(float x) { return 2 * x; } // no newline");
        source.unit.append_kernel("k", "float *x, int n // the length", body);
        source
    };
    assert_eq!(format!("{:?}", parameters(&inline("x[0] = twice(n);"), "k")), "[x: &mut [f32], n: i32]");
    assert!(inline("x[0] = 1;\nx[1] = m;").check("k").unwrap_err().to_string().starts_with("body(2): error"));
}

#[test]
fn every_input_is_part_of_the_key() {
    let Some(device) = cpu() else { return };
    let folder = tempfile::tempdir().unwrap();
    let cache = DiskCache { folder: folder.path().join("cache"), limit: 1 << 30 };
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
    };
    write("second/outer.h", "#  include \\\n \"deep/inner.h\"");
    write("second/deep/inner.h", "#include \"../outer2.h\"");
    write("second/outer2.h", "typedef float A;");
    let base = device
        .cuda_c("#include <outer.h>\n#include \"b.h\"\n__global__ void k(A a, B b, C c) {}")
        .header("b.h", "typedef int B;");
    let base = base
        .include_path(folder.path().join("first"))
        .option(format!("-I{}", folder.path().join("second").display()));
    let build = |source: &CudaSource, c: &str, capability| {
        let compiled = source
            .clone()
            .option(format!("-DC={c}"))
            .unit
            .compile(&["k"], capability, false, Some(&cache))
            .unwrap();
        (format!("{:?}", compiled.entries[0].parameters), cache.entries().unwrap())
    };
    let expect = |found: (String, usize), text: &str, entries| assert_eq!(found, (text.to_string(), entries));
    expect(build(&base, "bool", 80), "[a: f32, b: i32, c: bool]", 1);
    expect(build(&base, "bool", 80), "[a: f32, b: i32, c: bool]", 1);
    expect(build(&base, "bool", 90), "[a: f32, b: i32, c: bool]", 2);
    expect(build(&base, "short", 80), "[a: f32, b: i32, c: i16]", 3);
    expect(
        build(&base.clone().header("b.h", "typedef double B;"), "bool", 80),
        "[a: f32, b: f64, c: bool]",
        4,
    );
    write("second/outer2.h", "typedef short A;");
    expect(build(&base, "bool", 80), "[a: i16, b: i32, c: bool]", 5);
    write("first/outer.h", "typedef unsigned A;");
    expect(build(&base, "bool", 80), "[a: u32, b: i32, c: bool]", 6);
    // What a macro names cannot be followed, so it is never kept.
    write("first/outer.h", "#define NAME \"outer2.h\"\n#include NAME");
    expect(build(&base, "bool", 80), "[a: i16, b: i32, c: bool]", 6);
}

#[test]
fn ptx_gives_sizes_and_kinds() {
    let device = Device::open("cpu").unwrap();
    let source = device.ptx(
        "// .entry not_this(.param .u8 x) é\n.visible .entry _ZN3ops3addEPfif(\n.param .u64 .ptr.global .align 4 to, /* , */
         .param .u32 n, .param .f32 a, .param .align 8 .b8 pair[16])\n{ ret; }\n.entry bare { ret; }",
    );
    let add = parameters(&source, "ops::add");
    assert_eq!(
        format!("{add:?} {:?}", parameters(&source, "bare")),
        "[to: i64, n: i32, a: f32, pair: 16 bytes] []"
    );
    let mut x = device.zeros::<f32>(4).unwrap();
    assert_eq!(
        complaint(&device, &add, (&mut x, 1u32, 1f32, [0u64; 2]))
            + &complaint(&device, &add, (9u64, -1, 1f32, [0f32; 4])),
        ""
    );
    assert!(complaint(&device, &add, (&mut x, 1f32, 1f32, [0u64; 2])).contains("`n: i32` cannot take `f32`"));
    assert!(source.check("add").unwrap_err().to_string().ends_with("which has `ops::add`, `bare`"));
    assert!(source.compile(&[]).unwrap().image.is_ascii());
    let text = &source.unit.text;
    let cuts = text.char_indices().map(|(at, _)| device.ptx(&text[..at]).check("bare"));
    assert!(cuts.take(text.find("bare").unwrap()).all(|cut| cut.is_err()));
}

#[test]
fn aligned_members_move_the_offsets_and_unions_hide_them() {
    #[derive(Clone, Copy, Default, Element)]
    #[repr(C)]
    struct Spaced(i32, [u32; 1], [f32; 2], u64);
    #[derive(Clone, Copy, Default, Element)]
    #[repr(C)]
    struct Tight(i32, [f32; 2], u64);
    let Some(device) = cpu() else { return };
    let source = device.cuda_c("struct P { int n; float2 c; float *q; }; struct U { union { int i; double f; } u; double n; }; __global__ void k(P p, U u) {}");
    let k = parameters(&source, "k");
    assert_eq!(complaint(&device, &k, (Spaced::default(), [0f64; 2])), "");
    assert!(complaint(&device, &k, (Tight::default(), [0f64; 2])).contains("at byte 12 it has no scalar"));
}

#[test]
fn a_kernel_whose_name_is_overloaded_is_checked_as_any_other() {
    let Some(device) = cpu() else { return };
    for (text, entry) in [
        ("__global__ void norm(float *x, int n) {}", "norm"),
        ("#include <cmath>\n__global__ void exp(float *x, int n) {}", "exp"),
        ("__global__ void add(double *) {} __global__ void add(float *x, int n) {}", "_Z3addPfi"),
        ("namespace ops { extern \"C\" __global__ void add(float *x, int n) {} }", "add"),
        (
            "template <class T> __global__ void k(T *x, int n) {} template __global__ void k(float *, int);",
            "k",
        ),
        ("#define double float\n__global__ void k(double *x, int n) {}", "k"),
    ] {
        let found = format!("{:?}", parameters(&device.cuda_c(text), entry));
        assert!(found.contains(": &mut [f32], ") && found.ends_with(": i32]"), "{entry}{found}");
    }
}

#[test]
fn a_kernel_that_cannot_be_checked_is_refused() {
    let Some(device) = cpu() else { return };
    for (text, reason) in [
        ("__global__ void k(float *x) {}\n#define decltype 1", "no macro"),
        (
            "template <int N> __global__ void k(float *) {} template __global__ void k<4>(float *);",
            "template arguments",
        ),
    ] {
        let complaint = device.cuda_c(text).check("k").unwrap_err().to_string();
        assert!(complaint.contains("could not be checked") && complaint.contains(reason), "{complaint}");
    }
}

#[test]
fn every_standard_reads_the_same_parameters() {
    let Some(device) = cpu() else { return };
    let source = device.cuda_c("#include <stdint.h>\nstruct P { int64_t n; float x, y; }; __global__ void k(P p, const uint8_t *b) {}");
    for source in [source.clone(), source.clone().option("-std=c++11"), source.option("--std=c++14")] {
        assert_eq!(format!("{:?}", parameters(&source, "k")), "[p: {i64, f32, f32}, b: &[u8]]");
    }
}

/// It needs no NVRTC.
#[test]
fn any_text_can_be_separated_and_keeps_its_lines() {
    let text = "#define M(x) struct x {\r\nnamespace a { template <class T = b<c>> struct S : B { S() : x{1} {} int (*f)(); operator int(); };
        #if A\nvoid f() {\n#else\nvoid é() {\n#endif\n R\"x(\n)x\" '\\'' /* é */ } M(y) }; __global__ void k(S<int> s, enum E { e } t) {} } // \\\n";
    for (cut, _) in text.char_indices() {
        for part in [&text[..cut], &text[cut..]].map(|part| format!("__global__ void j(S);\n{part}")) {
            let unit = TranslationUnit { text: part.clone(), ..TranslationUnit::default() };
            assert_eq!(
                host::separate(&unit, &["k"]).device.text.matches('\n').count(),
                part.matches('\n').count()
            );
        }
    }
}
