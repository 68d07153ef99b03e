struct __align__(16) Sphere { float3 centre; float radius; float3 colour; float roughness; };
struct __align__(16) Node { float3 low; unsigned first; float3 high; unsigned count; };
struct Ray { float3 origin, direction; };

__device__ float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ float3 operator*(float3 a, float3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
__device__ float3 operator*(float3 a, float by) { return {a.x * by, a.y * by, a.z * by}; }
__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ float3 normalised(float3 a) { return a * (1.0f / sqrtf(dot(a, a))); }

// As two float4s, whatever its members are.
__device__ Node load(const Node* node) {
  float4 a = ((const float4*)node)[0], b = ((const float4*)node)[1];
  return {{a.x, a.y, a.z}, __float_as_uint(a.w), {b.x, b.y, b.z}, __float_as_uint(b.w)};
}

__device__ bool enters(Ray ray, Node node, float3 inverse, float limit) {
  float3 a = (node.low - ray.origin) * inverse, b = (node.high - ray.origin) * inverse;
  float near = fmaxf(fmaxf(fmaxf(fminf(a.x, b.x), fminf(a.y, b.y)), fminf(a.z, b.z)), 0.0f);
  return near <= fminf(fminf(fminf(fmaxf(a.x, b.x), fmaxf(a.y, b.y)), fmaxf(a.z, b.z)), limit);
}

// The first sphere that it meets, or -1.
__device__ int hit(Ray ray, const Node* __restrict__ nodes, const Sphere* __restrict__ spheres, float& limit) {
  float3 inverse = {1.0f / ray.direction.x, 1.0f / ray.direction.y, 1.0f / ray.direction.z};
  int nearest = -1, depth = 1;
  limit = 3.40282347e38f;
  unsigned stack[64];
  stack[0] = 0;
  while (depth > 0) {
    Node node = load(nodes + stack[--depth]);
    if (!enters(ray, node, inverse, limit)) continue;
    if (node.count == 0) {
      stack[depth++] = node.first + 1;
      stack[depth++] = node.first;
    }
    for (int k = node.first, end = node.first + node.count; k < end; k++) {
      float4 ball = *(const float4*)(spheres + k);
      float3 offset = float3{ball.x, ball.y, ball.z} - ray.origin;
      float along = dot(offset, ray.direction);
      float discriminant = along * along - dot(offset, offset) + ball.w * ball.w;
      if (discriminant > 0) {
        float distance = along - sqrtf(discriminant);
        if (distance > 1e-3f && distance < limit) limit = distance, nearest = k;
      }
    }
  }
  return nearest;
}

__device__ float random(unsigned& state) {
  state = state * 747796405u + 2891336453u;
  unsigned word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
  return (float)(((word >> 22) ^ word) >> 8) * (1.0f / 8388608.0f) - 1.0f;
}

__device__ float3 trace(Ray ray, const Node* __restrict__ nodes, const Sphere* __restrict__ spheres, unsigned& state) {
  float3 filter = {1, 1, 1};
  for (int bounce = 0; bounce < 5; bounce++) {
    float distance;
    int k = hit(ray, nodes, spheres, distance);
    if (k < 0) {
      float height = 0.5f * ray.direction.y + 0.5f;
      return filter * float3{1.0f - 0.5f * height, 1.0f - 0.3f * height, 1.0f};
    }
    Sphere sphere = spheres[k];
    float3 origin = ray.origin + ray.direction * distance;
    float3 normal = normalised(origin - sphere.centre);
    float3 mirrored = ray.direction - normal * (2.0f * dot(ray.direction, normal));
    float x = random(state), y = random(state), z = random(state);
    float3 scattered = normal + float3{x, y, z} * 0.57f;
    ray = {origin, normalised(mirrored + (scattered - mirrored) * sphere.roughness)};
    filter = filter * sphere.colour;
  }
  return {0, 0, 0};
}

__global__ void path_tracer(const Node* __restrict__ nodes, const Sphere* __restrict__ spheres,
                            float3* __restrict__ picture, int side, unsigned samples) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= side || y >= side) return;
  unsigned state = y * side + x;
  float3 sum = {0, 0, 0};
  for (unsigned sample = 0; sample < samples; sample++) {
    float u = (x + 0.5f * random(state)) / side - 0.5f;
    float v = (y + 0.5f * random(state)) / side - 0.5f;
    sum = sum + trace({{0, 0, -3}, normalised({u, v, 1})}, nodes, spheres, state);
  }
  picture[y * side + x] = sum;
}
