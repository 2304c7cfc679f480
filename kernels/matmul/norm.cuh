// The norm before a GEMM. It is a kernel of its own, as each block along the columns would
// repeat it.
#pragma once

#include "kernels/linear/steps.cuh"
#include "kernels/matmul/blocks.h"
#include "kernels/parts/overlap.cuh"

namespace matmul {

using namespace linear;

// A block for each row.
template <class T, class X>
__device__ void normalize(const Problem& p, T* gNormed) {
  let_next_start();
  const X* gX = static_cast<const X*>(p.x) + int64_t{blockIdx.x} * p.k;
  const T *gScale = static_cast<const T*>(p.norm_weight),
          *gShift = static_cast<const T*>(p.norm_bias);
  const int first = 8 * threadIdx.x;
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    prefetch_bytes(gScale, p.k * sizeof(T));
    if (gShift) prefetch_bytes(gShift, p.k * sizeof(T));
  }
  wait_for_earlier();

  Eight<X> rX;
  uint4 rScale, rShift;
  const auto load_at = [&](int k) {
    rX = Eight<X>::at(gX + k, k < p.k);
    rScale = words_if(k < p.k, gScale + k), rShift = words_if(k < p.k && gShift, gShift + k);
  };
  load_at(first);
  Moments moments(p, gX);
  if (first < p.k) moments.add(rX);
  for (int k = first + 8 * kNormThreads; k < p.k; k += 8 * kNormThreads)
    moments.add(Eight<X>::at(gX + k));
  __shared__ float2 sMoments[kNormThreads / 32];
  moments.sum_over_lanes(32);
  if (threadIdx.x % 32 == 0) sMoments[threadIdx.x / 32] = moments.sums;
  __syncthreads();
  moments.sums = sMoments[threadIdx.x % (kNormThreads / 32)];
  moments.sum_over_lanes(kNormThreads / 32);
  const float2 norm = moments.norm(p);
  gNormed += int64_t{blockIdx.x} * p.k;
  for (int k = first; k < p.k; load_at(k += 8 * kNormThreads))
    *reinterpret_cast<uint4*>(gNormed + k) = normalized<T>(rX, norm, rScale, rShift);
}

}  // namespace matmul
