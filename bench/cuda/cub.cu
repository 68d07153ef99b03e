// The peers of `kernmill bench scan sort`: CUB's inclusive sum and its radix sort of keys.
//
//   nvcc -O3 -arch=native bench/cuda/cub.cu -o cub && ./cub

#include <cmath>
#include <cstdint>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <random>

#include "measure.cuh"

// Given no scratch memory, a CUB algorithm only says how much it needs. Allocating that is not timed.
template <class Algorithm> double time_algorithm(Algorithm algorithm) {
  size_t bytes = 0;
  TRY(algorithm(nullptr, bytes));
  DeviceArray<char> scratch(bytes);
  return median_seconds([&] { return on_device([&] { TRY(algorithm(scratch.data, bytes)); }); });
}

void time_scan(int count) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> from_zero_to_one;
  std::vector<float> values(count);
  for (float& value : values) value = from_zero_to_one(random);

  DeviceArray<float> input(values);
  DeviceArray<float> output(count);
  double seconds = time_algorithm([&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, input.data, output.data, count);
  });

  // CUB carries its total from tile to tile in a float, so the error grows with the length.
  constexpr double tolerance = 1e-3;
  std::vector<float> sums = output.read();
  double expected = 0;
  for (int k = 0; k < count; k++) {
    expected += values[k];
    check(std::abs(sums[k] - expected) <= tolerance * expected, "scan");
  }
  report("scan, by CUB", seconds);
}

void time_sort(int count) {
  std::mt19937 random(2);
  std::vector<uint32_t> keys(count);
  for (uint32_t& key : keys) key = random();

  DeviceArray<uint32_t> input(keys);
  DeviceArray<uint32_t> output(count);
  double seconds = time_algorithm([&](void* scratch, size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, input.data, output.data, count);
  });

  std::sort(keys.begin(), keys.end());
  check(output.read() == keys, "sort");
  report("sort, by CUB", seconds);
}

int main() {
  time_scan(1 << 28);
  time_sort(1 << 26);
}
