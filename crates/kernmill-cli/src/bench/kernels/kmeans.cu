__device__ float square(float x) { return x * x; }

__device__ float add_distance(float sum, float4 a, float4 b) {
  return sum + square(a.x - b.x) + square(a.y - b.y) + square(a.z - b.z) + square(a.w - b.w);
}

__global__ void kmeans(const void* __restrict__ all_points, const void* __restrict__ all_centres,
                       unsigned* __restrict__ labels, int n, int count) {
  const float4 *points = (const float4*)all_points, *centres = (const float4*)all_centres;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 low = points[2 * i], high = points[2 * i + 1];
  float least = 3.40282347e38f;
  int best = 0;
  for (int k = 0; k < count; k++) {
    float distance = add_distance(add_distance(-0.0f, low, centres[2 * k]), high, centres[2 * k + 1]);
    if (distance < least) least = distance, best = k;
  }
  labels[i] = best;
}
