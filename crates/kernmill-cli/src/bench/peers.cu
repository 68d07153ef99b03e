// The kernels of nbody.rs and tiled.rs, line for line, with no checks.

__global__ void __launch_bounds__(256) attract(const float4* bodies, float3* out, unsigned n) {
  __shared__ float4 tile[256];
  unsigned t = threadIdx.x, i = blockIdx.x * 256 + t;
  float4 nothing = {0, 0, 0, 0}, own = i < n ? bodies[i] : nothing;
  float3 sum = {0, 0, 0};
  for (unsigned start = 0; start < n; start += 256) {
    tile[t] = start + t < n ? bodies[start + t] : nothing;
    __syncthreads();
    for (int k = 0; k < 256; k++) {
      float4 other = tile[k];
      float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
      float nearness = rsqrtf(1e-2f + dx * dx + dy * dy + dz * dz);
      float pull = other.w * nearness * nearness * nearness;
      sum.x += dx * pull, sum.y += dy * pull, sum.z += dz * pull;
    }
    __syncthreads();
  }
  if (i < n) out[i] = sum;
}

__global__ void __launch_bounds__(256) multiply_tiles(unsigned n, const float* a, const float* b, float* c) {
  __shared__ float left[16][16], right[16][16];
  unsigned x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
  float sum = 0;
  for (unsigned start = 0; start < n; start += 16) {
    unsigned across = start + x, down = start + y;
    left[y][x] = row < n && across < n ? a[row * n + across] : 0;
    right[y][x] = down < n && column < n ? b[down * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}
