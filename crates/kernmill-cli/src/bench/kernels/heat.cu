__global__ void heat(const float* __restrict__ a, float* __restrict__ b, int side) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z;
  if (x >= side || y >= side) return;
  int i = (z * side + y) * side + x;
  if (x == 0 || x == side - 1 || y == 0 || y == side - 1 || z == 0 || z == side - 1) {
    b[i] = a[i];
    return;
  }
  auto curvature = [&](int stride) { return a[i + stride] - 2.0f * a[i] + a[i - stride]; };
  b[i] = 0.125f * curvature(side * side) + 0.125f * curvature(side) + 0.125f * curvature(1) + a[i];
}
