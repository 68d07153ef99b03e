__global__ void syrk(const float* __restrict__ a, const float* __restrict__ c, float* __restrict__ out, int side) {
  int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
  if (j >= side || i >= side) return;
  float product = -0.0f;
  for (int k = 0; k < side; k++) product += a[k * side + i] * a[k * side + j];
  out[i * side + j] = 1.5f * product + 1.2f * c[i * side + j];
}
