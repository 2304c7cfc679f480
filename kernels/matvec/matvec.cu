// A few rows times a matrix, with the norm before it and the bias, activation and residual after.
// A block makes 8 or 16 columns, and its warps split K. The weights are the tensor cores' A, so up
// to 8 rows cost what one does. Its weights are on their way before the kernel before it has ended.
#include "kernels/matvec/problem.h"
#include "kernels/parts/activations.cuh"
#include "kernels/parts/mma.cuh"
#include "kernels/parts/overlap.cuh"

namespace matvec {

__device__ float activate(Activation activation, float x) {
  if (activation == Activation::kSilu) return silu(x);
  if (activation == Activation::kGeluTanh) return gelu_tanh(x);
  if (activation == Activation::kGelu) return gelu_erf(x);
  return activation == Activation::kRelu && x < 0 ? 0 : x;
}

// kNorm: whether x is normalized. kLower: whether the lower 8 rows of A are in use.
template <class T, bool kNorm, bool kLower>
class Matvec {
  static constexpr int kDepth = kNorm || kLower ? 3 : 6;  // steps of 32 that a warp loads at once

 public:
  __device__ explicit Matvec(const Problem& p)
      : p_(p),
        own_(p.products[(blockIdx.x >= p.products[1].first_block) +
                        (blockIdx.x >= p.products[2].first_block)]),
        first_column_((blockIdx.x - own_.first_block) * p.columns),
        start_(threadIdx.x / 32 * 32 + threadIdx.x % 4 * 8) {
    const int group = threadIdx.x % 32 / 4, row = blockIdx.y * kRows + group;
    const auto row_of = [&](const void* matrix, int i, int count) {
      return static_cast<const T*>(matrix) + int64_t{min(i, count - 1)} * p.k;
    };
    gUpper_ = row_of(own_.weight, first_column_ + group, own_.n);
    gLower_ = p.up_weight ? row_of(p.up_weight, first_column_ + group, own_.n)
                          : row_of(own_.weight, first_column_ + 8 + group, own_.n);
    gX_ = row_of(p.x, row, p.rows);
    x_end_ = row < p.rows ? p.k : 0;
  }

  __device__ void run() {
    let_next_start();
    prefetch_constants();
    // A thread that finishes a value: its column, and its row.
    const int column = first_column_ + threadIdx.x / 64 * 8 + threadIdx.x % 8;
    const int row = blockIdx.y * kRows + threadIdx.x % 64 / 8;
    const bool finishes = threadIdx.x < kRows * p_.columns && column < own_.n && row < p_.rows;
    const int64_t at = int64_t{row} * own_.n + column;
    if (finishes && own_.bias) prefetch(static_cast<const T*>(own_.bias) + column);
    wait_for_earlier();

    Loads r = load_step(start_);
    T bias = T(0.f), residual = T(0.f);
    if (finishes && own_.bias) bias = static_cast<const T*>(own_.bias)[column];
    if (finishes && p_.residual) residual = static_cast<const T*>(p_.residual)[at];
    float2 norm{};
    if constexpr (kNorm) norm = statistics(r);
    float2 upper{}, lower{};
    // The bound is the same for all of a warp's lanes.
    for (int k = start_;;) {
#pragma unroll
      for (int j = 0; j < kDepth; ++j) {
        mma_32<T>(upper, lower, r.upper[j], r.lower[j], kNorm ? normalized(r, j, norm) : r.x[j]);
      }
      k += kDepth * blockDim.x;
      if (k / 32 * 32 >= p_.k) break;
      r = load_step(k);
    }

    __shared__ float sSums[kMaxWarps][2][kRows][8];
    const int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    sSums[warp][0][pair][group] = upper.x, sSums[warp][0][pair + 1][group] = upper.y;
    if (kLower) sSums[warp][1][pair][group] = lower.x, sSums[warp][1][pair + 1][group] = lower.y;
    __syncthreads();
    if (!finishes) return;
    const auto total = [&](int index) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kMaxWarps; ++i)
        sum += i < blockDim.x / 32 ? (&sSums[i][0][0][0])[index] : 0;
      return sum;
    };
    float y = activate(p_.activation, total(threadIdx.x) + float(bias));
    if (kLower && p_.up_weight) y *= total(64 + threadIdx.x);
    y += float(residual);
    if (p_.writes_fp32) {
      static_cast<float*>(own_.y)[at] = y;
    } else {
      static_cast<T*>(own_.y)[at] = T(y);
    }
  }

 private:
  struct Loads {
    uint4 upper[kDepth], lower[kDepth], x[kDepth], scale[kDepth], shift[kDepth];
  };

  __device__ void prefetch_constants() const {
#pragma unroll 1
    for (int k = (threadIdx.x / 32 * 4 + threadIdx.x % 4) * 32; k < p_.k; k += 4 * blockDim.x) {
      prefetch(gUpper_ + k);
      if (kLower) prefetch(gLower_ + k);
      if (kNorm && blockIdx.x == 0) prefetch(static_cast<const T*>(p_.norm_weight) + k);
      if (kNorm && blockIdx.x == 0 && p_.norm_bias)
        prefetch(static_cast<const T*>(p_.norm_bias) + k);
    }
  }

  // What lies outside is zeros.
  __device__ Loads load_step(int k) const {
    Loads r{};
#pragma unroll
    for (int j = 0; j < kDepth; ++j, k += blockDim.x) {
      r.x[j] = words_if(k < x_end_, gX_ + k);
      r.upper[j] = words_if(k < p_.k, gUpper_ + k);
      if (kLower) r.lower[j] = words_if(k < p_.k, gLower_ + k);
      if (!kNorm) continue;
      r.scale[j] = words_if(k < x_end_, static_cast<const T*>(p_.norm_weight) + k);
      r.shift[j] = words_if(k < x_end_ && p_.norm_bias, static_cast<const T*>(p_.norm_bias) + k);
    }
    return r;
  }

  // The mean of the lane's row, and the reciprocal of its deviation.
  __device__ float2 statistics(const Loads& r) const {
    // Moments about the row's first value keep the digits that a large mean would cancel.
    const float origin = p_.norm_bias ? float(gX_[0]) : 0;
    float2 sums{};
    const auto add = [&](const uint4& words) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float value = as_pack<T>(words)[i] - origin;
        sums.x += value, sums.y += value * value;
      }
    };
    int k = start_;
#pragma unroll
    for (int j = 0; j < kDepth; ++j, k += blockDim.x) {
      if (k < x_end_) add(r.x[j]);
    }
#pragma unroll 2
    for (; k < x_end_; k += blockDim.x) add(words_if(true, gX_ + k));
    const auto over_quad = [&] {
      for (int step = 1; step < 4; step *= 2) {
        sums.x += __shfl_xor_sync(~0u, sums.x, step), sums.y += __shfl_xor_sync(~0u, sums.y, step);
      }
    };
    __shared__ float2 sMoments[kMaxWarps][kRows];
    const int group = threadIdx.x % 32 / 4;
    over_quad();
    if (threadIdx.x % 4 == 0) sMoments[threadIdx.x / 32][group] = sums;
    __syncthreads();
    sums = {};
#pragma unroll
    for (int i = 0; i < kMaxWarps; i += 4) {
      if (i >= blockDim.x / 32) continue;
      const float2 other = sMoments[i + threadIdx.x % 4][group];
      sums.x += other.x, sums.y += other.y;
    }
    over_quad();
    const float share = __fdividef(1, p_.k), offset = p_.norm_bias ? sums.x * share : 0;
    const float scale = rsqrtf(fmaxf(sums.y * share - offset * offset, 0) + p_.eps);
    return {origin + offset, x_end_ ? scale : 0};
  }

  static __device__ uint4 normalized(const Loads& r, int j, float2 norm) {
    const auto pack = rounded<T, 8>([&](int i) {
      const float scaled = (as_pack<T>(r.x[j])[i] - norm.x) * norm.y;
      return scaled * as_pack<T>(r.scale[j])[i] + as_pack<T>(r.shift[j])[i];
    });
    return reinterpret_cast<const uint4&>(pack);
  }

  const Problem& p_;
  const Product& own_;
  const int first_column_, start_;
  const T *gUpper_, *gLower_, *gX_;
  int x_end_;  // 0 for a lane that has no row
};

}  // namespace matvec

#define MATVEC(name, T, norm, lower)                                                    \
  extern "C" __global__ __launch_bounds__(                                              \
      32 * matvec::kMaxWarps, 1) void name(const __grid_constant__ matvec::Problem p) { \
    matvec::Matvec<T, norm, lower>(p).run();                                            \
  }

#define MATVECS(type, T)                       \
  MATVEC(matvec_8_##type, T, false, false)     \
  MATVEC(matvec_16_##type, T, false, true)     \
  MATVEC(norm_matvec_8_##type, T, true, false) \
  MATVEC(norm_matvec_16_##type, T, true, true)

MATVECS(fp16, __half)
MATVECS(bf16, __nv_bfloat16)
