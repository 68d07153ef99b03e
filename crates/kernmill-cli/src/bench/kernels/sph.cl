#define cell_along(along) min(max((int)(along), 0), side - 1)

kernel void sph(global const float4* restrict particles, global const uint* restrict starts,
                global float* restrict densities, int side) {
  int i = get_global_id(0);
  float4 own = particles[i];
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
