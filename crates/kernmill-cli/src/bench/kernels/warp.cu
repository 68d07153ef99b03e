__device__ float mix(float a, float b, float share) { return a + (b - a) * share; }

__global__ void warp(const float* __restrict__ image, const float2* __restrict__ flow, float* __restrict__ out,
                     int side) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= side || y >= side) return;
  float2 offset = flow[y * side + x];
  float last = side - 1;
  float u = fminf(fmaxf(x + 3.0f * offset.x, 0.0f), last), v = fminf(fmaxf(y + 3.0f * offset.y, 0.0f), last);
  int left = u, top = v, right = min(left + 1, side - 1), bottom = min(top + 1, side - 1);
  auto along_row = [&](int row) { return mix(image[row * side + left], image[row * side + right], u - left); };
  out[y * side + x] = mix(along_row(top), along_row(bottom), v - top);
}
