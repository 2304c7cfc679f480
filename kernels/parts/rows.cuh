// An elementwise kernel's walk over one row. Block (row, i) takes EACH packs of 8 for each thread.
#pragma once

#include "kernels/parts/packs.cuh"

// y = combine(a, b), where all three start at the row.
template <class T, class Combine>
__device__ void combine_row(const T* a, const T* b, T* y, int width, bool packed, Combine combine) {
  const int span = blockDim.x * 8, start = blockIdx.y * EACH * span;
  if (!packed) {
#pragma unroll 1
    for (int at = start + threadIdx.x; at < min(start + EACH * span, width); at += blockDim.x) {
      y[at] = T(combine(float(a[at]), float(b[at])));
    }
    return;
  }
  Pack<T, 8> rA[EACH], rB[EACH];
#pragma unroll
  for (int j = 0, at = start + threadIdx.x * 8; j < EACH; ++j, at += span) {
    if (at < width) rA[j] = load<8>(a + at), rB[j] = load<8>(b + at);
  }
#pragma unroll
  for (int j = 0, at = start + threadIdx.x * 8; j < EACH; ++j, at += span) {
    if (at < width)
      store(y + at, rounded<T, 8>([&](int i) { return combine(rA[j][i], rB[j][i]); }));
  }
}
