__global__ void edit_distance(const unsigned char* __restrict__ letters, const unsigned* __restrict__ starts,
                              const unsigned char* __restrict__ query, unsigned* __restrict__ distances, int n,
                              int query_len) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const unsigned char* word = letters + starts[i];
  int word_len = starts[i + 1] - starts[i];
  unsigned row[64];
  for (int j = 0; j < 64; j++) row[j] = j;
  for (int done = 0; done < word_len; done++) {
    unsigned char letter = word[done];
    unsigned diagonal = row[0], left = done + 1;
    row[0] = left;
    for (int j = 0; j < query_len; j++) {
      unsigned above = row[j + 1];
      left = min(diagonal + (query[j] != letter), min(above, left) + 1);
      row[j + 1] = left;
      diagonal = above;
    }
  }
  distances[i] = row[query_len];
}
