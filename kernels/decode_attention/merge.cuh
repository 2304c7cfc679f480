// Merges the parts of an attention that are over different tokens.
#pragma once

#include "kernels/decode_attention/problem.h"
#include "kernels/parts/overlap.cuh"

namespace attention {

constexpr float kNoScore = -1e30f;

// For one of a head's values: its weighted sum, the max score, and the total weight.
struct Part {
  float sum, top, total;

  __device__ float result() const { return total == 0 ? 0 : __fdividef(sum, total); }

  // A head's `size` sums are followed by the other two.
  __device__ void store(float* head, int size, int d) const {
    head[d] = sum;
    if (d == 0) head[size] = top, head[size + 1] = total;
  }
};

// For up to kMaxParts parts of a head in shared memory, which lie `pitch` apart.
template <int kSize>
__device__ Part merged(const float* sFirst, int pitch, int count, int d) {
  const auto read = [&](int part, int at, float otherwise) {
    return part < count ? sFirst[part * pitch + at] : otherwise;
  };
  Part all{0, kNoScore, 0};
#pragma unroll
  for (int i = 0; i < kMaxParts; ++i) all.top = fmaxf(all.top, read(i, kSize, kNoScore));
#pragma unroll
  for (int i = 0; i < kMaxParts; ++i) {
    const float rescale = exp2f(read(i, kSize, kNoScore) - all.top);
    all.total += rescale * read(i, kSize + 1, 0), all.sum += rescale * read(i, d, 0);
  }
  return all;
}

// For splits in global memory: a block for each query head, and a thread for each of its values.
template <class T>
__device__ void merge_splits(const Problem& p) {
  let_next_start();
  const int pitch = p.size + 2, lane = threadIdx.x % 32, d = min(threadIdx.x, p.size - 1);
  const float* gParts = p.partials + int64_t{blockIdx.x} * p.splits * pitch;
  wait_for_earlier();
  float rSums[kMaxSplits];
#pragma unroll
  for (int i = 0; i < kMaxSplits; ++i) rSums[i] = i < p.splits ? gParts[i * pitch + d] : 0;
  const float own = lane < p.splits ? gParts[lane * pitch + p.size] : kNoScore;
  float total = lane < p.splits ? gParts[lane * pitch + p.size + 1] : 0, top = own, sum = 0;
  for (int step = 1; step < 32; step *= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
  const float rescale = exp2f(own - top);
  total *= rescale;
  for (int step = 1; step < 32; step *= 2) total += __shfl_xor_sync(~0u, total, step);
#pragma unroll
  for (int i = 0; i < kMaxSplits; ++i) sum += rSums[i] * __shfl_sync(~0u, rescale, i);
  if (threadIdx.x < p.size) {
    static_cast<T*>(p.y)[int64_t{blockIdx.x} * p.size + d] =
        T(total == 0 ? 0 : __fdividef(sum, total));
  }
}

}  // namespace attention
