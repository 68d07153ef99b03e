// Timing and checking for the CUDA peers, by the method of `kernmill bench`.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

// Ends the program if a call fails. The runtime, the driver and NVRTC all return zero for success.
#define TRY(call) require_success((call), #call)

inline void require_success(int status, const char* call) {
  if (status != 0) {
    std::fprintf(stderr, "%s failed with status %d\n", call, status);
    std::exit(EXIT_FAILURE);
  }
}

// Ends the program if a result is wrong, so that its time is never printed.
inline void check(bool is_right, const char* name) {
  if (!is_right) {
    std::fprintf(stderr, "%s is wrong\n", name);
    std::exit(EXIT_FAILURE);
  }
}

// The wall-clock seconds of `work`.
template <class Work> double on_host(Work work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The device's seconds for one launch, among five in a row so that it does not wait for the host.
template <class Launch> double on_device(Launch launch) {
  constexpr int launches = 5;
  cudaEvent_t start, end;
  TRY(cudaEventCreate(&start));
  TRY(cudaEventCreate(&end));
  TRY(cudaEventRecord(start));
  for (int k = 0; k < launches; k++) launch();
  TRY(cudaEventRecord(end));
  TRY(cudaEventSynchronize(end));

  float milliseconds;
  TRY(cudaEventElapsedTime(&milliseconds, start, end));
  TRY(cudaEventDestroy(start));
  TRY(cudaEventDestroy(end));
  return milliseconds / 1e3 / launches;
}

// Warms up for 150 ms, since an idle GPU slows its clock, and then measures for three times as long.
template <class Sample> double median_seconds(Sample sample) {
  std::vector<double> samples;
  for (double seconds_left : {0.15, 0.45}) {
    samples.clear();
    while (seconds_left > 0) seconds_left -= on_host([&] { samples.push_back(sample()); });
  }
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

inline void report(const char* name, double seconds) { std::printf("%-28s%12.2f us\n", name, seconds * 1e6); }

// An array in device memory.
template <class T> struct DeviceArray {
  T* data = nullptr;
  size_t size;

  explicit DeviceArray(size_t size) : size(size) { TRY(cudaMalloc(&data, size * sizeof(T))); }

  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    TRY(cudaMemcpy(data, values.data(), size * sizeof(T), cudaMemcpyHostToDevice));
    // The copy may return before it lands, and a non-blocking stream would not wait for it.
    TRY(cudaDeviceSynchronize());
  }

  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data); }

  std::vector<T> read() const {
    std::vector<T> values(size);
    TRY(cudaMemcpy(values.data(), data, size * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }
};
