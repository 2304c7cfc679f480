// The norm of a few rows, by the warps of a streaming block that multiply, into shared memory.
#pragma once

#include "kernels/linear/steps.cuh"
#include "kernels/matvec/blocks.h"

namespace matvec {

using namespace linear;

__device__ inline void sync_multiplying_warps() {
  asm volatile("bar.sync 1, %0;" ::"n"(kStreamThreads) : "memory");
}

// The warps are shared out among the rows. All else waits for this, so a thread asks for several
// packs at once.
template <class T, class X>
__device__ void normalize(const Problem& p, T* sNormed) {
  constexpr int kWarps = kStreamThreads / 32, kAtOnce = 4;
  const int warps = kWarps >> (32 - __clz(p.rows - 1)), row = threadIdx.x / 32 / warps;
  const int step = 256 * warps, first = threadIdx.x * 8 & (step - 1), end = row < p.rows ? p.k : 0;
  const X* gX = static_cast<const X*>(p.x) + int64_t{min(row, p.rows - 1)} * p.k;
  const T *gScale = static_cast<const T*>(p.norm_weight),
          *gShift = static_cast<const T*>(p.norm_bias);
  Eight<X> rX[kAtOnce];
  uint4 rScale[kAtOnce];
  const auto load_from = [&](int k) {
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j, k += step)
      rX[j] = Eight<X>::at(gX + k, k < end), rScale[j] = words_if(k < end, gScale + k);
  };
  const auto each_from = [&](int k, auto visit) {
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j, k += step) {
      if (k < end) visit(j, k);
    }
  };

  Moments moments(p, gX);
  int start = first;
#pragma unroll 1
  for (;; start += kAtOnce * step) {
    load_from(start);
    each_from(start, [&](int j, int) { moments.add(rX[j]); });
    if (start - first + kAtOnce * step >= p.k) break;
  }
  __shared__ float2 sMoments[kWarps];
  moments.sum_over_lanes(32);
  if (threadIdx.x % 32 == 0) sMoments[threadIdx.x / 32] = moments.sums;
  sync_multiplying_warps();
  moments.sums = sMoments[row * warps + (threadIdx.x & (warps - 1))];
  moments.sum_over_lanes(warps);
  const float2 norm = moments.norm(p);
  // It goes backwards, from the packs that it still holds.
#pragma unroll 1
  for (;; load_from(start -= kAtOnce * step)) {
    each_from(start, [&](int j, int k) {
      *reinterpret_cast<uint4*>(sNormed + row * normed_pitch(p.k) + k) =
          normalized<T>(rX[j], norm, rScale[j], words_if(gShift, gShift + k));
    });
    if (start == first) break;
  }
  sync_multiplying_warps();
}

}  // namespace matvec
