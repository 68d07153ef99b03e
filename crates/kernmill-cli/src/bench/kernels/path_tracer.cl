// A sphere is its centre and radius, and then its colour and roughness.
// A node is its low corner and `first`, and then its high corner and `count`.
typedef struct { float3 origin, direction; } Ray;

float dot3(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
float3 normalised(float3 a) { return a * (1.0f / sqrt(dot3(a, a))); }

bool enters(Ray ray, float3 low, float3 high, float3 inverse, float limit) {
  float3 a = (low - ray.origin) * inverse, b = (high - ray.origin) * inverse;
  float3 near = fmin(a, b), far = fmax(a, b);
  return fmax(fmax(fmax(near.x, near.y), near.z), 0.0f) <= fmin(fmin(fmin(far.x, far.y), far.z), limit);
}

// The first sphere that it meets, or -1.
int hit(Ray ray, global const float4* nodes, global const float4* spheres, float* limit) {
  float3 inverse = 1.0f / ray.direction;
  int nearest = -1, depth = 1;
  *limit = FLT_MAX;
  uint stack[64];
  stack[0] = 0;
  while (depth > 0) {
    uint node = stack[--depth];
    float4 low = nodes[2 * node], high = nodes[2 * node + 1];
    if (!enters(ray, low.xyz, high.xyz, inverse, *limit)) continue;
    uint first = as_uint(low.w), count = as_uint(high.w);
    if (count == 0) {
      stack[depth++] = first + 1;
      stack[depth++] = first;
    }
    for (int k = first; k < first + count; k++) {
      float4 ball = spheres[2 * k];
      float3 offset = ball.xyz - ray.origin;
      float along = dot3(offset, ray.direction);
      float discriminant = along * along - dot3(offset, offset) + ball.w * ball.w;
      if (discriminant > 0) {
        float distance = along - sqrt(discriminant);
        if (distance > 1e-3f && distance < *limit) *limit = distance, nearest = k;
      }
    }
  }
  return nearest;
}

float draw(uint* state) {
  *state = *state * 747796405u + 2891336453u;
  uint word = ((*state >> ((*state >> 28) + 4)) ^ *state) * 277803737u;
  return (float)(((word >> 22) ^ word) >> 8) * (1.0f / 8388608.0f) - 1.0f;
}

float3 trace(Ray ray, global const float4* nodes, global const float4* spheres, uint* state) {
  float3 filter = 1;
  for (int bounce = 0; bounce < 5; bounce++) {
    float distance;
    int k = hit(ray, nodes, spheres, &distance);
    if (k < 0) {
      float height = 0.5f * ray.direction.y + 0.5f;
      return filter * (float3)(1.0f - 0.5f * height, 1.0f - 0.3f * height, 1.0f);
    }
    float4 surface = spheres[2 * k + 1];
    float3 origin = ray.origin + ray.direction * distance;
    float3 normal = normalised(origin - spheres[2 * k].xyz);
    float3 mirrored = ray.direction - normal * (2.0f * dot3(ray.direction, normal));
    float x = draw(state), y = draw(state), z = draw(state);
    float3 scattered = normal + (float3)(x, y, z) * 0.57f;
    ray = (Ray){origin, normalised(mirrored + (scattered - mirrored) * surface.w)};
    filter *= surface.xyz;
  }
  return 0;
}

kernel void path_tracer(global const float4* restrict nodes, global const float4* restrict spheres,
                        global float* restrict picture, int side, int samples) {
  int x = get_global_id(0), y = get_global_id(1);
  uint state = y * side + x;
  float3 sum = 0;
  for (int sample = 0; sample < samples; sample++) {
    float u = (x + 0.5f * draw(&state)) / side - 0.5f;
    float v = (y + 0.5f * draw(&state)) / side - 0.5f;
    sum += trace((Ray){(float3)(0, 0, -3), normalised((float3)(u, v, 1))}, nodes, spheres, &state);
  }
  vstore3(sum, y * side + x, picture);
}
