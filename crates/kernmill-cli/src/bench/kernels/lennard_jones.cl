kernel void lennard_jones(global const float4* restrict atoms, global const uint* restrict neighbours,
                          global float4* restrict forces, int n, int count) {
  int i = get_global_id(0);
  float4 own = atoms[i], force = 0;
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
