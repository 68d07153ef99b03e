"""The kernel of `kernmill bench nbody` in CUDA C, compiled by NVRTC. Needs CuPy."""

import statistics

import cupy as cp

BODIES = 1 << 17
TILE = 256
SOURCE = """
extern "C" __global__ void __launch_bounds__(256) attract(const float4* bodies, float3* out, unsigned n) {
  __shared__ float4 tile[256];
  unsigned t = threadIdx.x, i = blockIdx.x * 256 + t;
  float4 nothing = {0, 0, 0, 0}, own = i < n ? bodies[i] : nothing;
  float3 sum = {0, 0, 0};
  for (unsigned start = 0; start < n; start += 256) {
    tile[t] = start + t < n ? bodies[start + t] : nothing;
    __syncthreads();
    for (int k = 0; k < 256; k++) {
      float4 other = tile[k];
      float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
      float nearness = rsqrtf(1e-2f + dx * dx + dy * dy + dz * dz);
      float pull = other.w * nearness * nearness * nearness;
      sum.x += dx * pull, sum.y += dy * pull, sum.z += dz * pull;
    }
    __syncthreads();
  }
  if (i < n) out[i] = sum;
}
"""


def main() -> None:
    bodies = cp.random.uniform(-1, 1, (BODIES, 4), dtype=cp.float32)
    bodies[:, 3] = abs(bodies[:, 3]) / BODIES
    out = cp.full((BODIES, 3), cp.nan, cp.float32)
    # Like `fast::recip_sqrt`, `rsqrtf` is one instruction only if subnormals may be flushed.
    kernel = cp.RawKernel(SOURCE, "attract", options=("--ftz=true",))
    times: list[float] = []
    for _ in range(40):
        start, end = cp.cuda.Event(), cp.cuda.Event()
        start.record()
        kernel((BODIES // TILE,), (TILE,), (bodies, out, cp.uint32(BODIES)))
        end.record()
        end.synchronize()
        times.append(cp.cuda.get_elapsed_time(start, end))

    apart = (bodies[:, :3] - bodies[-1, :3]).astype(cp.float64)
    pulls = bodies[:, 3] * ((apart**2).sum(axis=1) + 1e-2) ** -1.5
    cp.testing.assert_allclose(out[-1], pulls @ apart, atol=1e-4)
    median = statistics.median(times[20:])
    print(f"nbody in CUDA C: {median:.3f} ms, {BODIES**2 / median / 1e6:.1f} Gpair/s")


if __name__ == "__main__":
    main()
