//! CUDA C as people write it for nvcc: with the standard headers, CUDA's own, and host code.

use std::f64::consts;
use std::fmt::Write;

use kernmill::prelude::*;
use kernmill::raw::CudaSource;

use crate::fails;
use crate::nvrtc::with_nvrtc;

const KERNEL: &str = "__global__ void k() {}";

fn including(headers: &str) -> String {
    headers.split_whitespace().map(|name| format!("#include <{name}>\n")).collect()
}

fn program(device: &Device, more: &str) -> CudaSource {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/raw/sources/program.cu");
    device.cuda_c(std::fs::read_to_string(path).unwrap() + more).name(path)
}

#[test]
fn the_everyday_headers_compile_without_a_word() {
    let Some(device) = with_nvrtc() else { return };
    let headers = including(
        "assert.h ctype.h float.h inttypes.h limits.h math.h stdarg.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h time.h
        cassert cfloat cinttypes climits cmath cstddef cstdint cstdio cstdlib cstring sys/types.h
        algorithm array functional initializer_list iostream limits new type_traits utility vector
        cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h",
    );
    let kernel = r#"__global__ void k(uint64_t *x, float *y) {
        assert(x != NULL);
        std::printf("%" PRIu64, x[0]);
        std::memcpy(y, x, std::strlen("four"));
        std::swap(y[0], y[1]);
        y[2] = std::isnan(y[3]) ? sqrt(2) : std::pow(y[4], 0.5) + pow(y[5], 2);
    }"#;
    assert_eq!(device.cuda_c(headers + kernel).check("k").unwrap(), "");
}

#[test]
fn limits_and_constants_are_the_hosts() {
    let Some(device) = with_nvrtc() else { return };
    let mut source = including("cfloat climits cmath cstdint limits") + KERNEL;
    let mut same =
        |name: &str, value: String| writeln!(source, "static_assert(({name}) == {value}, \"\");").unwrap();
    macro_rules! integers {
        ($($ty:ident $c:literal $prefix:literal),*) => {$(
            let (least, most) = (format!("{}LL - 1", $ty::MIN + 1), format!("{}ULL", $ty::MAX));
            same(concat!($prefix, "_MAX"), most.clone());
            same(concat!("std::numeric_limits<", $c, ">::max()"), most);
            same(concat!("std::numeric_limits<", $c, ">::lowest()"), least.clone());
            same(concat!("std::numeric_limits<", $c, ">::digits10"), $ty::MAX.ilog10().to_string());
            same(concat!("CHAR_BIT * sizeof(", $c, ")"), $ty::BITS.to_string());
            if $ty::MIN != 0 {
                same(concat!($prefix, "_MIN"), least);
            }
        )*};
    }
    use std::ffi::{c_char, c_long, c_ulong};
    integers!(i8 "int8_t" "INT8", i16 "int16_t" "INT16", i32 "int32_t" "INT32", i64 "int64_t" "INT64", isize "ptrdiff_t" "PTRDIFF");
    integers!(u8 "uint8_t" "UINT8", u16 "uint16_t" "UINT16", u32 "uint32_t" "UINT32", u64 "uint64_t" "UINT64", usize "size_t" "SIZE");
    integers!(c_char "char" "CHAR", c_long "long" "LONG", c_ulong "unsigned long" "ULONG");
    macro_rules! floats {
        ($($ty:ident $c:literal $prefix:literal),*) => {$(
            for (suffix, member, value) in [
                ("_MAX", "max()", f64::from($ty::MAX)),
                ("_MAX * -1", "lowest()", $ty::MIN.into()),
                ("_MIN", "min()", $ty::MIN_POSITIVE.into()),
                ("_TRUE_MIN", "denorm_min()", $ty::from_bits(1).into()),
                ("_EPSILON", "epsilon()", $ty::EPSILON.into()),
                ("_MANT_DIG", "digits", $ty::MANTISSA_DIGITS.into()),
                ("_DIG", "digits10", $ty::DIGITS.into()),
                ("_MIN_EXP", "min_exponent", $ty::MIN_EXP.into()),
                ("_MAX_EXP", "max_exponent", $ty::MAX_EXP.into()),
                ("_MIN_10_EXP", "min_exponent10", $ty::MIN_10_EXP.into()),
                ("_MAX_10_EXP", "max_exponent10", $ty::MAX_10_EXP.into()),
            ] {
                same(&format!("{}{suffix}", $prefix), format!("{value:e}"));
                same(&format!("std::numeric_limits<{}>::{member}", $c), format!("{value:e}"));
            }
        )*};
    }
    floats!(f32 "float" "FLT", f64 "double" "DBL");
    for (name, value) in [
        ("M_E", consts::E),
        ("M_LOG2E", consts::LOG2_E),
        ("M_LOG10E", consts::LOG10_E),
        ("M_LN2", consts::LN_2),
        ("M_LN10", consts::LN_10),
        ("M_PI", consts::PI),
        ("M_PI_2", consts::FRAC_PI_2),
        ("M_PI_4", consts::FRAC_PI_4),
        ("M_1_PI", consts::FRAC_1_PI),
        ("M_2_PI", consts::FRAC_2_PI),
        ("M_2_SQRTPI", consts::FRAC_2_SQRT_PI),
        ("M_SQRT2", consts::SQRT_2),
        ("M_SQRT1_2", consts::FRAC_1_SQRT_2),
    ] {
        same(name, format!("{value:e}"));
    }
    device.cuda_c(&source).check("k").unwrap();
    fails(device.cuda_c(source + "static_assert(FLT_MAX == DBL_MAX, \"apart\");").check("k"), &["apart"]);
}

#[test]
fn traits_and_algorithms_mean_what_the_standard_says() {
    let Some(device) = with_nvrtc() else { return };
    device.cuda_c(include_str!("sources/library.cu")).check("k").unwrap();
}

#[test]
fn cooperative_groups_and_tensor_cores_compile_beside_the_standard_headers() {
    let Some(device) = with_nvrtc() else { return };
    let kernel = "__global__ void k(const half *a, float *c, int64_t n) {
        nvcuda::wmma::fragment<nvcuda::wmma::matrix_a, 16, 16, 16, half, nvcuda::wmma::row_major> tile;
        nvcuda::wmma::load_matrix_sync(tile, a, 16);
        auto warp = cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block());
        *c = warp.shfl_down(std::min(float(tile.x[0]), FLT_MAX), 1) + cuda::std::numeric_limits<int>::max();
    }";
    let headers = including("cstdint cfloat limits algorithm cooperative_groups.h mma.h cuda/std/limits");
    assert_eq!(device.cuda_c(headers + kernel).check("k").unwrap(), "");
}

#[test]
fn a_source_from_linux_has_its_types_and_headers() {
    let Some(device) = with_nvrtc() else { return };
    let headers = including("algorithm cstdint glob.h netdb.h sys/select.h sys/types.h thrust/complex.h");
    let kernel = "static_assert(std::min(uint64_t(3), size_t(2)) == 2 && std::max(-1L, int64_t(-2)) == -1 && sizeof(u_int32_t) == 4);
        __global__ void k(uint64_t *x, size_t n, thrust::complex<float> *z) {
            x[0] = min(x[0], n) + max(n, x[1]) + min(int64_t(1), 2L) + min(1, 2);
            z[0] *= thrust::conj(z[1]) * thrust::abs(z[2]);
            using namespace std;
            x[1] = max(x[1], n) + min(n, n);
        }";
    device.cuda_c(headers + kernel).check("k").unwrap();
}

#[test]
fn marks_may_be_attributes_and_macros_may_declare_the_hosts_variables() {
    let Some(device) = with_nvrtc() else { return };
    let source = "#define TIMER(name) struct timeval name##_start; double name##_seconds
        #define DECLARE(name) struct name##Node
        #define ON_GPU __attribute__((noinline, device))
        TIMER(all);
        DECLARE(Tree);
        int device = open_device();
        __attribute__((device)) float one() { return 1; }
        ON_GPU float two(TreeNode *) { return 2; }
        __global__ void k(float *x) { *x = one() + two(nullptr); }";
    device.cuda_c(source).check("k").unwrap();
}

#[test]
fn a_sources_own_headers_and_names_come_first() {
    let (Some(device), folder) = (with_nvrtc(), tempfile::tempdir().unwrap()) else { return };
    std::fs::write(folder.path().join("math.h"), "#define OWN 1").unwrap();
    let text = "typedef long int64_t; struct uint {};\n#include <math.h>\n#include <float.h>\n__global__ void k(float *x) { *x = OWN * FLT_MAX; }";
    device.cuda_c(text).include_path(folder.path()).check("k").unwrap();
}

#[test]
fn a_missing_header_says_where_to_get_it() {
    let Some(device) = with_nvrtc() else { return };
    let check = |name: &str| device.cuda_c(including(&format!("stdio.h {name}")) + KERNEL).check("k");
    fails(check("cub/absent.cuh"), &["source.cu(2)", "pip install nvidia-cuda-cccl"]);
    fails(check("crt/absent.h"), &["`crt/absent.h` is one of CUDA's", "pip install nvidia-cuda-"]);
    fails(check("curand_absent.h"), &["pip install nvidia-curand"]);
    fails(check("helper_cuda.h"), &["cuda-samples", "include_path"]);
    fails(check("mine.h"), &["`mine.h` is not one of CUDA's", "include_path"]);
}

#[test]
fn host_code_is_left_out_and_lines_keep_their_numbers() {
    let Some(device) = with_nvrtc() else { return };
    let specialised = "static_assert(Scale<double>::value == 10 && sizeof(primes) == 16, \"\");";
    assert_eq!(program(&device, specialised).check("geometry::area<double>").unwrap(), "");
    let line = include_str!("sources/program.cu").lines().count() + 1;
    let wrong = program(&device, "__global__ void k(int *x) { *x = typo; }").check("k");
    fails(wrong, &[&format!("program.cu({line}): error"), "typo", "\n1 error"]);
}

#[test]
fn a_kernel_that_uses_host_code_is_refused() {
    let Some(device) = with_nvrtc() else { return };
    let check = |text: &str| device.cuda_c(format!("int main() {{}}\n{text}")).check("k");
    fails(
        check("int limit = 4; __global__ void k(int *x) { *x = limit; }"),
        &["`limit` is host code", "__device__"],
    );
    // The call must not go to the other overload, or to the primary template.
    let kernel = "__global__ void k(float *x) { *x = pick(*x); }";
    for functions in [
        "__device__ int pick(int x) { return x; } float pick(float x) { return x; }",
        "template <class T> __device__ T pick(T x) { return x; } template <> float pick<float>(float) { return 1; }",
    ] {
        fails(check(&format!("{functions} {kernel}")), &["`pick` is host code"]);
    }
}
