// The peers of `kernmill bench launch round-trip compile`: the CUDA driver and NVRTC, called directly.
//
//   nvcc -O3 -arch=native bench/cuda/driver.cu -lcuda -lnvrtc -o driver && ./driver

#include <cuda.h>
#include <nvrtc.h>

#include <cmath>
#include <random>
#include <string>

#include "measure.cuh"

constexpr unsigned threads = 256;

// Launches one block of a kernel whose only parameter is `data`.
void launch(CUfunction kernel, void* data, CUstream stream) {
  void* arguments[] = {&data};
  TRY(cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, stream, arguments, nullptr));
}

__global__ void count(unsigned* counts) { counts[threadIdx.x] += 1; }

// A kernel that counts its launches, so that a lost one shows.
struct Counter {
  DeviceArray<unsigned> counts{std::vector<unsigned>(threads, 0)};
  CUfunction kernel;
  unsigned launches = 0;

  Counter() { TRY(cudaGetFuncBySymbol(&kernel, reinterpret_cast<const void*>(count))); }

  void launch_on(CUstream stream) {
    launch(kernel, counts.data, stream);
    launches++;
  }
};

void time_launch(CUstream stream) {
  constexpr int launches = 20000;
  Counter counter;
  auto launch_all = [&] {
    for (int k = 0; k < launches; k++) counter.launch_on(stream);
    TRY(cuStreamSynchronize(stream));
  };
  double seconds = median_seconds([&] { return on_host(launch_all) / launches; });
  check(counter.counts.read() == std::vector<unsigned>(threads, counter.launches), "launch");
  report("launch, by the driver", seconds);
}

// A launch and a read of one value, into pinned memory.
void time_round_trip(CUstream stream) {
  constexpr int trips = 1000;
  Counter counter;
  unsigned* first_count;
  TRY(cudaMallocHost(&first_count, sizeof *first_count));
  auto make_trips = [&] {
    for (int k = 0; k < trips; k++) {
      counter.launch_on(stream);
      TRY(cuMemcpyDtoHAsync(first_count, CUdeviceptr(counter.counts.data), sizeof *first_count, stream));
      TRY(cuStreamSynchronize(stream));
      check(*first_count == counter.launches, "round-trip");
    }
  };
  report("round-trip, by the driver", median_seconds([&] { return on_host(make_trips) / trips; }));
  TRY(cudaFreeHost(first_count));
}

// NVRTC's option for the machine code of the card in use.
std::string architecture_option() {
  cudaDeviceProp card;
  TRY(cudaGetDeviceProperties(&card, 0));
  return "-arch=sm_" + std::to_string(10 * card.major + card.minor);
}

std::vector<char> compile(const std::string& source, const char* option) {
  nvrtcProgram program;
  TRY(nvrtcCreateProgram(&program, source.c_str(), "salted.cu", 0, nullptr, nullptr));
  TRY(nvrtcCompileProgram(program, 1, &option));
  size_t bytes;
  TRY(nvrtcGetCUBINSize(program, &bytes));
  std::vector<char> cubin(bytes);
  TRY(nvrtcGetCUBIN(program, cubin.data()));
  TRY(nvrtcDestroyProgram(&program));
  return cubin;
}

// From source to a kernel that can be launched. Each sample has a new constant, so that no cache has seen it.
void time_compile(CUstream stream) {
  const std::string option = architecture_option();
  std::random_device entropy;
  auto sample = [&] {
    float salt = std::uniform_real_distribution<float>()(entropy);
    std::string source = R"(
      extern "C" __global__ void salted(float* x) {
        x[threadIdx.x] = tanhf(x[threadIdx.x]) * expf(x[threadIdx.x]) + salt;
      })";
    source.insert(0, "constexpr float salt = " + std::to_string(salt) + "f;");

    CUmodule module;
    CUfunction kernel;
    double seconds = on_host([&] {
      TRY(cuModuleLoadData(&module, compile(source, option.c_str()).data()));
      TRY(cuModuleGetFunction(&kernel, module, "salted"));
    });

    DeviceArray<float> x(std::vector<float>(threads, 0.5f));
    launch(kernel, x.data, stream);
    TRY(cuStreamSynchronize(stream));
    double expected = std::tanh(0.5) * std::exp(0.5) + salt;
    for (float actual : x.read()) check(std::abs(actual - expected) < 1e-5, "compile");
    TRY(cuModuleUnload(module));
    return seconds;
  };
  sample();  // NVRTC's first build also loads its built-in headers.
  report("compile, by NVRTC", median_seconds(sample));
}

int main() {
  // This also makes the context that the driver's calls use.
  TRY(cudaSetDevice(0));
  CUstream stream;
  TRY(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  time_launch(stream);
  time_round_trip(stream);
  time_compile(stream);
}
