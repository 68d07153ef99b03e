kernel void bfs(global const uint* restrict frontier, global const uint* restrict starts,
                global const uint* restrict edges, global const uint* restrict depths, global uint* restrict next) {
  int i = get_global_id(0);
  uint vertex = frontier[i], depth = depths[vertex] + 1;
  for (int edge = starts[vertex], end = starts[vertex + 1]; edge < end; edge++) {
    uint neighbour = edges[edge];
    if (depths[neighbour] == ~0u) next[neighbour] = depth;
  }
}
