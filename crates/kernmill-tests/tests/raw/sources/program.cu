// A whole program for nvcc, with much that NVRTC refuses. It uses M_PI and uint with no header, as nvcc allows.
#include <cublas_v2.h>
#include <cuda.h>
#include <iostream>
#include <sys/time.h>
#include <vector>

#include "shapes.h"

using namespace std;
using std::cout;

static cublasHandle_t handle;
int count = 1024;
const char *usage = "usage: program { count";
const string title = R"(a "raw" } string)";
const float GAIN(2.5f);
enum { LEFT, RIGHT };

__constant__ int primes[4] = {
#include "primes.inc"
};

#define PASTED(kind) kind##_block
typedef struct __align__(16) { uint id; } small_block;

#if 0
    This isn't code at all {
#endif

void report(const vector<float> &values) {
#pragma unroll
    for (int i = 0; i < 1'000; i++) {
#ifdef VERBOSE
        if (values[i] > 0) {
#else
        if (values[i] > 1) {
#endif
            cout << title << '}' << endl;
        }
    }
}

#define FILL(type, name) extern "C" __global__ void name(type *x) { *x = 1; }
#define LAUNCHER(type, name) void launch_##name(type *x) { name<<<1, 1>>>(x); }
FILL(float, fill_f32)
LAUNCHER(float, fill_f32)
FILL(__nv_bfloat16, fill_bf16)

namespace geometry {
template <class T> __global__ void area(const Circle *circles, T *out, PASTED(small) block) {
    const int count = primes[RIGHT + 2];
    Circle circle = circles[threadIdx.x];
    out[threadIdx.x] = M_PI * squared(circle.radius()) * GAIN * Scale<T>::value + count + block.id;
}

template <class T> void area(const vector<Circle> &circles, T *out) try {
    area<T><<<1, 32>>>(circles.data(), out, {});
} catch (...) {
    throw;
}
}

int main(int argc, char **argv) {
    Stopwatch watch;
    auto twice = [] __device__(float x) { return 2 * x; };
    CHECK(cudaDeviceSynchronize());
}
