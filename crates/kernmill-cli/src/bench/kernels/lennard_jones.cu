__global__ void lennard_jones(const float4* __restrict__ atoms, const unsigned* __restrict__ neighbours,
                              float4* __restrict__ forces, int n, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 own = atoms[i], force = {0, 0, 0, 0};
  for (int k = 0; k < count; k++) {
    float4 other = atoms[neighbours[k * n + i]];
    float dx = own.x - other.x, dy = own.y - other.y, dz = own.z - other.z;
    float square = 0.5f + (dx * dx + dy * dy + dz * dz);
    if (square < 3.0f) {
      float inverse = 1.0f / square, sixth = inverse * inverse * inverse;
      float strength = inverse * sixth * (1.5f * sixth - 2.0f);
      force.x += dx * strength, force.y += dy * strength, force.z += dz * strength;
    }
  }
  forces[i] = force;
}
