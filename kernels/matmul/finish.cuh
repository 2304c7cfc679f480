// From a tile's sums in shared memory to y: the bias, the activation, the gate and the residual.
#pragma once

#include "kernels/linear/steps.cuh"
#include "kernels/matmul/blocks.h"

namespace matmul {

using namespace linear;

// Each value is the sum of kParts parts.
template <int kN, int kParts>
struct SharedSums {
  static constexpr int kPitch = kN + 8;  // the padding spreads the banks
  float* first;
  int part_rows;

  __device__ float* row(int part, int index) const {
    return first + (part * part_rows + index) * kPitch;
  }

  template <int kCount>
  __device__ void add_to(float (&rTotals)[4 * kCount], const int (&rows)[kCount],
                         int column) const {
#pragma unroll
    for (int i = 0; i < kParts * kCount; ++i) {
      const Pack<float, 4> part = load<4>(row(i / kCount, rows[i % kCount]) + column);
#pragma unroll
      for (int j = 0; j < 4; ++j) rTotals[i % kCount * 4 + j] += part[j];
    }
  }
};

// The part of y that a block makes.
struct Window {
  int top, rows, left;
};

// A thread makes 4 columns of kBatch rows at once. With a gate, the sums' right half is
// up_weight's.
template <class T, int kBatch, int kN, int kParts>
__device__ void finish(const Problem& p, const Gemm& own, Window window,
                       const SharedSums<kN, kParts>& sSums) {
  const int lanes = p.up_weight ? kN / 8 : kN / 4;
  const int stride = p.up_weight ? kThreads / (kN / 8) : kThreads / (kN / 4);
  const int column = (threadIdx.x & (lanes - 1)) * 4;
  if (window.left + column >= own.n) return;
  const auto at = [&](int row) { return int64_t{window.top + row} * own.n + window.left + column; };
  Pack<T, 4> bias{};
  if (own.bias) bias = load<4>(static_cast<const T*>(own.bias) + window.left + column);
#pragma unroll 1
  for (int first = threadIdx.x * stride / kThreads; first < window.rows; first += kBatch * stride) {
    int rows[kBatch];  // past the end, the first again
    Pack<float, 4> rWide[kBatch] = {};
    Pack<T, 4> rNarrow[kBatch] = {};
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      rows[j] = first + j * stride < window.rows ? first + j * stride : first;
      if (p.residual_is_fp32) {
        rWide[j] = load<4>(static_cast<const float*>(p.residual) + at(rows[j]));
      } else if (p.residual) {
        rNarrow[j] = load<4>(static_cast<const T*>(p.residual) + at(rows[j]));
      }
    }
    float rY[4 * kBatch] = {};
    sSums.add_to(rY, rows, column);
#pragma unroll
    for (int i = 0; i < 4 * kBatch; ++i) rY[i] += bias[i % 4];
    activate_all(p.activation, rY);
    if (p.up_weight) {
      float rUp[4 * kBatch] = {};
      sSums.add_to(rUp, rows, kN / 2 + column);
#pragma unroll
      for (int i = 0; i < 4 * kBatch; ++i) rY[i] *= rUp[i];
    }
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      if (first + j * stride >= window.rows) break;
      const auto y = [&](int i) { return rY[4 * j + i] + rWide[j][i] + rNarrow[j][i]; };
      if (p.y_is_fp32) {
        store(static_cast<float*>(own.y) + at(rows[j]), rounded<float, 4>(y));
      } else {
        store(static_cast<T*>(own.y) + at(rows[j]), rounded<T, 4>(y));
      }
    }
  }
}

}  // namespace matmul
