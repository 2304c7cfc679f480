// A block's share of an elementwise kernel: VALUES for each of THREADS, in packs of up to 8. A
// short run is mostly the fetching of its instructions, so it is fastest with one or two.
#pragma once

#include "kernels/parts/packs.cuh"

constexpr int kPack = VALUES < 8 ? VALUES : 8;
constexpr unsigned kShare = VALUES * THREADS;

template <class T, class Combine>
__device__ __noinline__ void combine_singly(const T* a, const T* b, T* y, unsigned count,
                                            Combine combine) {
#pragma unroll 1
  for (unsigned at = threadIdx.x; at < count; at += THREADS)
    store(y + at, combine(load<1>(a + at), load<1>(b + at)));
}

// y = combine(a, b), for up to a block's share of values. It takes and gives packs of any size.
template <class T, class Combine>
__device__ void combine_share(const T* a, const T* b, T* y, unsigned count, Combine combine) {
  constexpr int kHeld = VALUES / kPack;
  const bool fits = kPack == 1 || packs_fit<kPack>(count, a, b, y);
  const unsigned first = threadIdx.x * kPack, step = THREADS * kPack, end = fits ? count : 0;
  Pack<T, kPack> rA[kHeld], rB[kHeld];
#pragma unroll
  for (unsigned j = 0, at = first; j < kHeld; ++j, at += step) {
    if (at < end) rA[j] = load<kPack>(a + at), rB[j] = load<kPack>(b + at);
  }
#pragma unroll
  for (unsigned j = 0, at = first; j < kHeld; ++j, at += step) {
    if (at < end) store(y + at, combine(rA[j], rB[j]));
  }
  if (!fits) combine_singly(a, b, y, count, combine);
}

// `make(a, b)` gives each value in fp32.
template <class T, int kCount, class Make>
__device__ Pack<T, kCount> pairwise(const Pack<T, kCount>& a, const Pack<T, kCount>& b, Make make) {
  return rounded<T, kCount>([&](int i) { return make(a[i], b[i]); });
}
