__global__ void sph(const float4* __restrict__ particles, const unsigned* __restrict__ starts,
                    float* __restrict__ densities, int n, int side) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 own = particles[i];
  auto cell_along = [&](float along) { return min(max((int)along, 0), side - 1); };
  int cx = cell_along(own.x), cy = cell_along(own.y), cz = cell_along(own.z);
  float sum = 0;
  for (int z = max(cz - 1, 0); z < min(cz + 2, side); z++)
    for (int y = max(cy - 1, 0); y < min(cy + 2, side); y++)
      for (int x = max(cx - 1, 0); x < min(cx + 2, side); x++) {
        int cell = (z * side + y) * side + x;
        for (int j = starts[cell], end = starts[cell + 1]; j < end; j++) {
          float4 other = particles[j];
          float dx = own.x - other.x, dy = own.y - other.y, dz = own.z - other.z;
          float nearness = 1.0f - (dx * dx + dy * dy + dz * dz);
          if (nearness > 0) sum += other.w * nearness * nearness * nearness;
        }
      }
  densities[i] = sum;
}
