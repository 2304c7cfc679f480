// From the warps' sums for a tile to y: the bias, the activation, the gate and the residual.
#pragma once

#include "kernels/linear/steps.cuh"
#include "kernels/matvec/blocks.h"
#include "kernels/parts/overlap.cuh"

namespace matvec {

using namespace linear;

// A warp's sums: those of the upper and of the lower 8 rows of the weights, for each row of x.
using WarpSums = float[2][kRows][8];

__device__ inline void publish(float (&sHalf)[kRows][8], float2 sums) {
  const int group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
  sHalf[pair][group] = sums.x, sHalf[pair + 1][group] = sums.y;
}

// The value of y that a thread makes, if it makes one.
template <class T>
class Output {
 public:
  __device__ Output(const Problem& p, const Gemm& own, int first_column)
      : p_(p), own_(own), column_(first_column + threadIdx.x / 64 * 8 + threadIdx.x % 8) {
    const int row = blockIdx.y * kRows + threadIdx.x % 64 / 8;
    exists_ = threadIdx.x < kRows * p.columns && column_ < own.n && row < p.rows;
    at_ = int64_t{row} * own.n + column_;
  }

  __device__ void prefetch_bias() const {
    if (exists_ && own_.bias) prefetch(static_cast<const T*>(own_.bias) + column_);
  }

  __device__ void load_addends() {
    if (exists_ && own_.bias) bias_ = static_cast<const T*>(own_.bias)[column_];
    if (exists_ && p_.residual && !p_.residual_is_fp32)
      residual_ = static_cast<const T*>(p_.residual)[at_];
    if (exists_ && p_.residual_is_fp32)
      wide_residual_ = static_cast<const float*>(p_.residual)[at_];
  }

  template <int kWarps>
  __device__ void finish(const WarpSums (&sSums)[kWarps], int warps, bool has_gate) const {
    if (!exists_) return;
    const auto total = [&](int index) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kWarps; ++i) sum += i < warps ? (&sSums[i][0][0][0])[index] : 0;
      return sum;
    };
    float y = activate(p_.activation, total(threadIdx.x) + float(bias_));
    if (has_gate) y *= total(64 + threadIdx.x);
    y += float(residual_) + wide_residual_;
    if (p_.y_is_fp32) {
      static_cast<float*>(own_.y)[at_] = y;
    } else {
      static_cast<T*>(own_.y)[at_] = T(y);
    }
  }

 private:
  const Problem& p_;
  const Gemm& own_;
  const int column_;
  bool exists_;
  int64_t at_;
  T bias_ = T(0.f), residual_ = T(0.f);
  float wide_residual_ = 0;
};

// One of the 16 rows of the weights that are the tensor cores' A. With a gate, the lower 8 are
// up_weight's. Past the matrix's end, it is the last row again.
template <class T>
__device__ const T* weight_row(const Problem& p, const Gemm& own, int first_column, int row) {
  const bool is_up = p.up_weight && row >= 8;
  const int index = min(first_column + (is_up ? row - 8 : row), own.n - 1);
  return static_cast<const T*>(is_up ? p.up_weight : own.weight) + int64_t{index} * p.k;
}

}  // namespace matvec
