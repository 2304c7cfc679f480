// From a tile's sums in shared memory to y: the bias, the activation, the gate and the residual.
#pragma once

#include "kernels/linear/steps.cuh"
#include "kernels/matmul/before_norm.cuh"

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

// The same where a norm follows. A warp takes 16 rows of a group at a time, as wgmma would lay
// them out.
template <class T, Kind kKind, int kN, int kParts>
__device__ void finish_before_norm(const TiledProblem& given, Window window,
                                   const SharedSums<kN, kParts>& sSums) {
  constexpr int kGroups = kN / kGroupColumns;
  const Problem& p = given.p;
  const Gemm& own = p.gemms[0];
#pragma unroll 1
  for (int piece = threadIdx.x / 32; piece / kGroups * 16 < window.rows; piece += kThreads / 32) {
    const int top = piece / kGroups * 16, left = piece % kGroups * kGroupColumns;
    const Work rows{0, window.top + top, window.left + left};
    if (rows.column >= own.n) continue;
    BeforeNorm<T, kGroupColumns, kKind, 1> norm(p, given.norm, rows);
    float rY[kGroupColumns / 2] = {};
    norm.load();
    const auto rResidual = norm.load_residual();
    norm.reduce();
    norm.add_residual(rResidual, rY);
    const auto rBias =
        ColumnValues<T, kGroupColumns>::load(own.bias, rows.column, own.bias ? kGroupColumns : 0);
    rBias.for_each([&](int at, int h, float bias) {
      const int column = left + at / 4 * 8 + threadIdx.x % 4 * 2 + at % 2;
#pragma unroll
      for (int part = 0; part < kParts; ++part)
        rY[at] += sSums.row(part, top + threadIdx.x % 32 / 4 + 8 * h)[column];
      rY[at] += bias;
    });
    norm.finish(rY, [&](Work to, const float* rValues) {
      Fragment<T>(p, to, 0).store(rValues), Fragment<T>(p, to, 16).store(rValues + 8);
    });
  }
}

}  // namespace matmul
