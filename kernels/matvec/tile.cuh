// A block makes 8 or 16 columns, and its warps split K. Its weights are on their way before the
// kernel before it has ended.
#pragma once

#include "kernels/matvec/finish.cuh"

namespace matvec {

// X: the type of x. kNorm: whether x is normalized. kLower: whether the lower 8 rows of A are in
// use.
template <class T, class X, bool kNorm, bool kLower>
class Tile {
  static constexpr int kDepth = kNorm || kLower ? 3 : 6;  // steps of 32 that a warp loads at once

 public:
  __device__ explicit Tile(const Problem& p)
      : p_(p),
        own_(gemm_of(p, blockIdx.x)),
        first_column_((blockIdx.x - own_.first_block) * p.columns),
        start_(threadIdx.x / 32 * 32 + threadIdx.x % 4 * 8) {
    const int group = threadIdx.x % 32 / 4, row = blockIdx.y * kRows + group;
    gUpper_ = weight_row<T>(p, own_, first_column_, group);
    gLower_ = weight_row<T>(p, own_, first_column_, 8 + group);
    gX_ = static_cast<const X*>(p.x) + int64_t{min(row, p.rows - 1)} * p.k;
    x_end_ = row < p.rows ? p.k : 0;
  }

  __device__ void run() {
    let_next_start();
    prefetch_constants();
    Output<T> output(p_, own_, first_column_);
    output.prefetch_bias();
    wait_for_earlier();

    Loads r = load_step(start_);
    output.load_addends();
    float2 norm{};
    if constexpr (kNorm) norm = statistics(r);
    float2 upper{}, lower{};
    // The bound is the same for all of a warp's lanes.
    for (int k = start_;;) {
#pragma unroll
      for (int j = 0; j < kDepth; ++j) {
        const uint4 x =
            kNorm ? normalized<T>(r.x[j], norm, r.scale[j], r.shift[j]) : r.x[j].words[0];
        mma_32<T>(upper, lower, r.upper[j], r.lower[j], x);
      }
      k += kDepth * blockDim.x;
      if (k / 32 * 32 >= p_.k) break;
      r = load_step(k);
    }

    __shared__ WarpSums sSums[kMaxWarps];
    publish(sSums[threadIdx.x / 32][0], upper);
    if (kLower) publish(sSums[threadIdx.x / 32][1], lower);
    __syncthreads();
    output.finish(sSums, blockDim.x / 32, kLower && p_.up_weight);
  }

 private:
  struct Loads {
    uint4 upper[kDepth], lower[kDepth], scale[kDepth], shift[kDepth];
    Eight<X> x[kDepth];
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
      r.x[j] = Eight<X>::at(gX_ + k, k < x_end_);
      r.upper[j] = words_if(k < p_.k, gUpper_ + k);
      if (kLower) r.lower[j] = words_if(k < p_.k, gLower_ + k);
      if (!kNorm) continue;
      r.scale[j] = words_if(k < x_end_, static_cast<const T*>(p_.norm_weight) + k);
      r.shift[j] = words_if(k < x_end_ && p_.norm_bias, static_cast<const T*>(p_.norm_bias) + k);
    }
    return r;
  }

  // Of the lane's row.
  __device__ float2 statistics(const Loads& r) const {
    Moments moments(p_, gX_);
    int k = start_;
#pragma unroll
    for (int j = 0; j < kDepth; ++j, k += blockDim.x) {
      if (k < x_end_) moments.add(r.x[j]);
    }
#pragma unroll 2
    for (; k < x_end_; k += blockDim.x) moments.add(Eight<X>::at(gX_ + k));
    __shared__ float2 sMoments[kMaxWarps][kRows];
    const int group = threadIdx.x % 32 / 4;
    moments.sum_over_lanes(4);
    if (threadIdx.x % 4 == 0) sMoments[threadIdx.x / 32][group] = moments.sums;
    __syncthreads();
    moments.sums = {};
#pragma unroll
    for (int i = 0; i < kMaxWarps; i += 4) {
      if (i >= blockDim.x / 32) continue;
      const float2 other = sMoments[i + threadIdx.x % 4][group];
      moments.sums.x += other.x, moments.sums.y += other.y;
    }
    moments.sum_over_lanes(4);
    const float2 norm = moments.norm(p_);
    return {norm.x, x_end_ ? norm.y : 0};
  }

  const Problem& p_;
  const Gemm& own_;
  const int first_column_, start_;
  const T *gUpper_, *gLower_;
  const X* gX_;
  int x_end_;  // 0 for a lane that has no row
};

}  // namespace matvec
