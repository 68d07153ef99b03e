kernel void bitonic(global const uint* restrict keys, global uint* restrict sorted) {
  local uint tile[512];
  int t = get_local_id(0), first = get_group_id(0) * 512;
  tile[t] = keys[first + t];
  tile[t + 256] = keys[first + t + 256];
  for (int size = 2; size <= 512; size *= 2)
    for (int stride = size / 2; stride > 0; stride /= 2) {
      barrier(CLK_LOCAL_MEM_FENCE);
      int low = 2 * t - (t & (stride - 1));
      uint a = tile[low], b = tile[low + stride];
      if ((a > b) == ((low & size) == 0)) tile[low] = b, tile[low + stride] = a;
    }
  barrier(CLK_LOCAL_MEM_FENCE);
  sorted[first + t] = tile[t];
  sorted[first + t + 256] = tile[t + 256];
}
