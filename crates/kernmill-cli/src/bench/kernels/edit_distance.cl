kernel void edit_distance(global const uchar* restrict letters, global const uint* restrict starts,
                          global const uchar* restrict query, global uint* restrict distances, int query_len) {
  int i = get_global_id(0);
  global const uchar* word = letters + starts[i];
  int word_len = starts[i + 1] - starts[i];
  uint row[64];
  for (int j = 0; j < 64; j++) row[j] = j;
  for (int done = 0; done < word_len; done++) {
    uchar letter = word[done];
    uint diagonal = row[0], left = done + 1;
    row[0] = left;
    for (int j = 0; j < query_len; j++) {
      uint above = row[j + 1];
      left = min(diagonal + (query[j] != letter), min(above, left) + 1);
      row[j + 1] = left;
      diagonal = above;
    }
  }
  distances[i] = row[query_len];
}
