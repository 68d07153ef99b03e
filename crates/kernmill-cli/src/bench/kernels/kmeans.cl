float square(float x) { return x * x; }

float add_distance(float sum, float4 a, float4 b) {
  return sum + square(a.x - b.x) + square(a.y - b.y) + square(a.z - b.z) + square(a.w - b.w);
}

kernel void kmeans(global const float4* restrict points, global const float4* restrict centres,
                   global uint* restrict labels, int count) {
  int i = get_global_id(0);
  float4 low = points[2 * i], high = points[2 * i + 1];
  float least = 3.40282347e38f;
  int best = 0;
  for (int k = 0; k < count; k++) {
    float distance = add_distance(add_distance(-0.0f, low, centres[2 * k]), high, centres[2 * k + 1]);
    if (distance < least) least = distance, best = k;
  }
  labels[i] = best;
}
