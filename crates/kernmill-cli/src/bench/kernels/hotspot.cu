__global__ void hotspot(const float* __restrict__ temperature, const float* __restrict__ power,
                        float* __restrict__ next, int side) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= side || y >= side) return;
  auto at = [&](int x, int y) { return temperature[y * side + x]; };
  float here = at(x, y);
  float across = at(max(x - 1, 0), y) + at(min(x + 1, side - 1), y) - 2.0f * here;
  float down = at(x, max(y - 1, 0)) + at(x, min(y + 1, side - 1)) - 2.0f * here;
  next[y * side + x] = here + 0.1f * (power[y * side + x] + 0.3f * across + 0.2f * down + 0.05f * (80.0f - here));
}
