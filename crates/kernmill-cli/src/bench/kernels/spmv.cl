kernel void spmv(global const uint* restrict starts, global const uint* restrict columns,
                 global const float* restrict values, global const float* restrict x, global float* restrict y) {
  int row = get_global_id(0);
  float sum = 0;
  for (int k = starts[row], end = starts[row + 1]; k < end; k++) sum += values[k] * x[columns[k]];
  y[row] = sum;
}
