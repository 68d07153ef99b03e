float blend(float a, float b, float share) { return a + (b - a) * share; }

#define along_row(row) blend(image[(row) * side + left], image[(row) * side + right], u - left)

kernel void warp(global const float* restrict image, global const float2* restrict flow, global float* restrict out,
                 int side) {
  int x = get_global_id(0), y = get_global_id(1);
  float2 offset = flow[y * side + x];
  float last = side - 1;
  float u = fmin(fmax(x + 3.0f * offset.x, 0.0f), last), v = fmin(fmax(y + 3.0f * offset.y, 0.0f), last);
  int left = u, top = v, right = min(left + 1, side - 1), bottom = min(top + 1, side - 1);
  out[y * side + x] = blend(along_row(top), along_row(bottom), v - top);
}
