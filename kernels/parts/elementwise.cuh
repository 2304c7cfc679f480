// A block's share of an elementwise kernel: EACH packs of 8 for each thread.
#pragma once

#include "kernels/parts/packs.cuh"

__device__ inline unsigned block_share() { return EACH * 8 * blockDim.x; }

// Out of line, since a short run is mostly the fetching of its instructions.
template <class T, class Combine>
__device__ __noinline__ void combine_singly(const T* a, const T* b, T* y, unsigned count,
                                            Combine combine) {
#pragma unroll 1
  for (unsigned at = threadIdx.x; at < count; at += blockDim.x)
    y[at] = T(combine(float(a[at]), float(b[at])));
}

// y = combine(a, b), for up to a block's share of values.
template <class T, class Combine>
__device__ void combine_share(const T* a, const T* b, T* y, unsigned count, Combine combine) {
  if (__builtin_expect(!packs_fit(count, a, b, y), false))
    return combine_singly(a, b, y, count, combine);
  Pack<T, 8> rA[EACH], rB[EACH];
#pragma unroll
  for (unsigned j = 0, at = threadIdx.x * 8; j < EACH; ++j, at += blockDim.x * 8) {
    if (at < count) rA[j] = load<8>(a + at), rB[j] = load<8>(b + at);
  }
#pragma unroll
  for (unsigned j = 0, at = threadIdx.x * 8; j < EACH; ++j, at += blockDim.x * 8) {
    if (at < count)
      store(y + at, rounded<T, 8>([&](int i) { return combine(rA[j][i], rB[j][i]); }));
  }
}
