kernel void lookup(global const float* restrict queries, global const float* restrict keys,
                   global const float* restrict values, global float* restrict out, int entries) {
  int i = get_global_id(0);
  float key = queries[i];
  uint low = 0, high = entries - 1;
  while (high - low > 1) {
    uint middle = low + (high - low) / 2;
    if (keys[middle] > key) high = middle;
    else low = middle;
  }
  float share = (key - keys[low]) / (keys[high] - keys[low]);
  out[i] = values[low] + (values[high] - values[low]) * share;
}
