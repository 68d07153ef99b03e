#define at(x, y) temperature[(y) * side + (x)]

kernel void hotspot(global const float* restrict temperature, global const float* restrict power,
                    global float* restrict next, int side) {
  int x = get_global_id(0), y = get_global_id(1);
  float here = at(x, y);
  float across = at(max(x - 1, 0), y) + at(min(x + 1, side - 1), y) - 2.0f * here;
  float down = at(x, max(y - 1, 0)) + at(x, min(y + 1, side - 1)) - 2.0f * here;
  next[y * side + x] = here + 0.1f * (power[y * side + x] + 0.3f * across + 0.2f * down + 0.05f * (80.0f - here));
}
