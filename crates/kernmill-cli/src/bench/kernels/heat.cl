#define curvature(stride) (a[i + (stride)] - 2.0f * a[i] + a[i - (stride)])

kernel void heat(global const float* restrict a, global float* restrict b, int side) {
  int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
  int i = (z * side + y) * side + x;
  if (x == 0 || x == side - 1 || y == 0 || y == side - 1 || z == 0 || z == side - 1) {
    b[i] = a[i];
    return;
  }
  b[i] = 0.125f * curvature(side * side) + 0.125f * curvature(side) + 0.125f * curvature(1) + a[i];
}
