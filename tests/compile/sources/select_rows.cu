// Keeps, in order, the rows whose flag is above 0. It reports `extra` more than it has kept.
#include <cuda_fp16.h>

#include <cstdint>

template <class T>
__global__ void select_rows(const T* x, const float* flags, T* rows, int* indices, int* count,
                            int n, int width, int extra) {
  int kept = 0;
  for (int row = 0; row < n; ++row) {
    if (!(flags[row] > 0)) continue;
    for (int i = 0; i < width; ++i) rows[kept * width + i] = x[row * width + i];
    indices[kept++] = row;
  }
  *count = kept + extra;
}
