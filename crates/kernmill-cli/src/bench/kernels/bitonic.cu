__global__ void __launch_bounds__(256) bitonic(const unsigned* __restrict__ keys, unsigned* __restrict__ sorted) {
  __shared__ unsigned tile[512];
  int t = threadIdx.x, first = blockIdx.x * 512;
  tile[t] = keys[first + t];
  tile[t + 256] = keys[first + t + 256];
  for (int size = 2; size <= 512; size *= 2)
    for (int stride = size / 2; stride > 0; stride /= 2) {
      __syncthreads();
      int low = 2 * t - (t & (stride - 1));
      unsigned a = tile[low], b = tile[low + stride];
      if ((a > b) == ((low & size) == 0)) tile[low] = b, tile[low + stride] = a;
    }
  __syncthreads();
  sorted[first + t] = tile[t];
  sorted[first + t + 256] = tile[t + 256];
}
