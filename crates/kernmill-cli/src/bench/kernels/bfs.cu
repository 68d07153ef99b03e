__global__ void bfs(const unsigned* __restrict__ frontier, const unsigned* __restrict__ starts,
                    const unsigned* __restrict__ edges, const unsigned* __restrict__ depths,
                    unsigned* __restrict__ next, int width) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= width) return;
  unsigned vertex = frontier[i], depth = depths[vertex] + 1;
  for (int edge = starts[vertex], end = starts[vertex + 1]; edge < end; edge++) {
    unsigned neighbour = edges[edge];
    if (depths[neighbour] == ~0u) next[neighbour] = depth;
  }
}
