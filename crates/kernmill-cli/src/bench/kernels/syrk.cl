kernel void syrk(global const float* restrict a, global const float* restrict c, global float* restrict out,
                 int side) {
  int j = get_global_id(0), i = get_global_id(1);
  float product = -0.0f;
  for (int k = 0; k < side; k++) product += a[k * side + i] * a[k * side + j];
  out[i * side + j] = 1.5f * product + 1.2f * c[i * side + j];
}
