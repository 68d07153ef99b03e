__global__ void lookup(const float* __restrict__ queries, const float* __restrict__ keys,
                       const float* __restrict__ values, float* __restrict__ out, int n, int entries) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float key = queries[i];
  unsigned low = 0, high = entries - 1;
  while (high - low > 1) {
    unsigned middle = low + (high - low) / 2;
    if (keys[middle] > key) high = middle;
    else low = middle;
  }
  float share = (key - keys[low]) / (keys[high] - keys[low]);
  out[i] = values[low] + (values[high] - values[low]) * share;
}
