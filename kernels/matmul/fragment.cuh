// A thread's values of a warp's 16 rows of y and of the residual, in the layout of wgmma's sums.
#pragma once

#include "kernels/matmul/blocks.h"
#include "kernels/parts/packs.cuh"
#include "kernels/parts/pairs.cuh"

namespace matmul {

using linear::Gemm;

// As it was loaded, so that nothing has waited for it. A pair of 16-bit values fills only x.
template <int kColumns>
struct Residual {
  uint2 pairs[kColumns / 4];
};

template <class T>
class Fragment {
 public:
  // It starts at the tile's column `first`.
  __device__ Fragment(const Problem& p, Work rows, int first)
      : p_(p),
        own_(p.gemms[rows.gemm]),
        row_(rows.row + threadIdx.x % 32 / 4),
        column_(rows.column + first),
        columns_(min(own_.n - rows.column, p.columns) - first) {}

  template <int kColumns>
  __device__ Residual<kColumns> load_residual() const {
    if (!p_.residual_is_fp32) return load_narrow_residual<kColumns>();
    Residual<kColumns> r;
    for_each_pair<kColumns>(
        static_cast<const float*>(p_.residual), [&](auto* gPair, bool is_inside, int at) {
          r.pairs[at / 2] = is_inside ? *reinterpret_cast<const uint2*>(gPair) : uint2{};
        });
    return r;
  }

  // For one in the weights' type.
  template <int kColumns>
  __device__ Residual<kColumns> load_narrow_residual() const {
    Residual<kColumns> r;
    for_each_pair<kColumns>(
        static_cast<const T*>(p_.residual), [&](auto* gPair, bool is_inside, int at) {
          r.pairs[at / 2].x = is_inside ? *reinterpret_cast<const uint32_t*>(gPair) : 0;
        });
    return r;
  }

  template <int kColumns>
  __device__ void add_residual(const Residual<kColumns>& r, float (&rY)[kColumns / 2]) const {
    if (p_.residual_is_fp32) {
#pragma unroll
      for (int i = 0; i < kColumns / 2; ++i)
        rY[i] += __uint_as_float(i % 2 ? r.pairs[i / 2].y : r.pairs[i / 2].x);
    } else {
#pragma unroll
      for (int i = 0; i < kColumns / 2; ++i)
        rY[i] += reinterpret_cast<const Pack<T, 2>&>(r.pairs[i / 2].x)[i % 2];
    }
  }

  // Each word is loaded into the register of its own sum, so this takes no others.
  template <int kCount>
  __device__ void start_from_residual(float (&rSums)[kCount]) const {
    auto& r = reinterpret_cast<Residual<2 * kCount>&>(rSums);
    r = load_residual<2 * kCount>();
    if (p_.residual_is_fp32) return;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      const auto pair = reinterpret_cast<const Pack<T, 2>&>(r.pairs[i].x);
      rSums[2 * i] = pair[0], rSums[2 * i + 1] = pair[1];
    }
  }

  template <int kCount>
  __device__ void store_fp32(const float (&rY)[kCount]) const {
    for_each_pair<2 * kCount>(static_cast<float*>(own_.y),
                              [&](float* gPair, bool is_inside, int at) {
                                if (is_inside)
                                  *reinterpret_cast<float2*>(gPair) = {rY[at], rY[at + 1]};
                              });
  }

  // For 16 columns. Neighbours swap pairs, so that each has four values, and a row fills a sector.
  __device__ void store(const float* rY) const {
    const bool is_odd = threadIdx.x % 2;
    const int column = is_odd * 8 + (threadIdx.x & 2) * 2;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const uint32_t low = packed<T>(rY[2 * h], rY[2 * h + 1]),
                     high = packed<T>(rY[2 * h + 4], rY[2 * h + 5]);
      const uint32_t theirs = __shfl_xor_sync(~0u, is_odd ? low : high, 1);
      if (column < columns_of(h))
        *reinterpret_cast<uint2*>(row_of(static_cast<T*>(own_.y), h) + column) =
            is_odd ? uint2{theirs, high} : uint2{low, theirs};
    }
  }

 private:
  // For the upper and the lower of the thread's two rows.
  __device__ int columns_of(int h) const { return row_ + 8 * h < p_.rows ? columns_ : 0; }
  template <class Value>
  __device__ Value* row_of(Value* gMatrix, int h) const {
    return gMatrix + int64_t{row_ + 8 * h} * own_.n + column_;
  }

  // Calls `visit(gPair, is_inside, at)`, where `at` is the pair's first register.
  template <int kColumns, class Value, class Visit>
  __device__ void for_each_pair(Value* gMatrix, Visit visit) const {
    const int column = threadIdx.x % 4 * 2;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int left = columns_of(h) - column;
      Value* gRow = row_of(gMatrix, h) + column;
#pragma unroll
      for (int i = 0; i < kColumns / 8; ++i) visit(gRow + 8 * i, 8 * i < left, 4 * i + 2 * h);
    }
  }

  const Problem& p_;
  const Gemm& own_;
  const int row_, column_, columns_;
};

}  // namespace matmul
