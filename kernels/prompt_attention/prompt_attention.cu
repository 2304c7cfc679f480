// Many tokens' attention over their cache, each up to its position. A warp takes 16 tokens of one
// query head, and its block walks the cache in tiles, with a running softmax. The grid is (query
// heads, tiles of tokens, batch), with the latest tokens first, as they have the most to read.
#include "kernels/parts/activations.cuh"
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/tiles.cuh"
#include "kernels/prompt_attention/problem.h"

namespace prompt_attention {

// A lane's share of one token's softmax.
struct Softmax {
  int position;
  float max_score = -1e30f, total = 0;

  // Turns the scores of slots `first + 8i` and the next into weights. Returns the rescale factor
  // for the earlier ones.
  template <class T, int kCount>
  __device__ float weigh(float2 (&scores)[kCount], Pack<T, 2> (&weights)[kCount], int first,
                         float scale, unsigned window) {
    const float hidden = __int_as_float(0xff800000), before = max_score;
    const unsigned age = position - first;  // that of a later slot wraps around
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      scores[i].x = age - 8 * i < window ? scores[i].x * scale : hidden;
      scores[i].y = age - 8 * i - 1 < window ? scores[i].y * scale : hidden;
      max_score = fmaxf(max_score, fmaxf(scores[i].x, scores[i].y));
    }
    max_score = fmaxf(max_score, __shfl_xor_sync(~0u, max_score, 1));
    max_score = fmaxf(max_score, __shfl_xor_sync(~0u, max_score, 2));
    const float rescale = power_of_two(before - max_score);
    total *= rescale;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      weights[i] = rounded<T, 2>(
          [&](int j) { return power_of_two((j ? scores[i].y : scores[i].x) - max_score); });
      total += weights[i][0] + weights[i][1];
    }
    return rescale;
  }

  __device__ float reciprocal_total() {
    total += __shfl_xor_sync(~0u, total, 1);
    total += __shfl_xor_sync(~0u, total, 2);
    return total == 0 ? 0 : reciprocal(total);
  }
};

// kSize: the most values in a head.
template <class T, int kSize>
class Attention {
  static constexpr int kSlots = 4096 / kSize, kChunks = kSize / 8;  // of a tile

 public:
  __device__ explicit Attention(const Problem& p)
      : p_(p),
        first_((gridDim.y - 1 - blockIdx.y) * (blockDim.x / 2)),
        token_(first_ + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4),
        pair_(threadIdx.x % 4 * 2),
        cache_((int64_t{blockIdx.z} * p.heads + blockIdx.x / p.group) * p.capacity * p.size) {}

  __device__ void run() {
    let_next_start();
    wait_for_earlier();
    uint4 rQ[kSize / 16];
#pragma unroll
    for (int j = 0; j < kSize / 16; ++j) {
      const int d = 16 * j + pair_;
      rQ[j] = {query(0, d), query(8, d), query(0, d + 8), query(8, d + 8)};
    }
    upper_.position = position_of(token_), lower_.position = position_of(token_ + 8);
    int least = p_.capacity, last = -1;
    for (int i = threadIdx.x % 32; i < blockDim.x / 2; i += 32) {
      const int position = position_of(first_ + i);
      last = max(last, position);
      if (position >= 0) least = min(least, position);
    }
    last = __reduce_max_sync(~0u, last), least = __reduce_min_sync(~0u, least);
    const int first_slot = max(least + 1 - p_.window, 0) / kSlots * kSlots;
    const int own_last = __reduce_max_sync(~0u, max(upper_.position, lower_.position));

    fill(first_slot, last);
#pragma unroll 1
    for (int start = first_slot; start <= last; start += kSlots) {
      wait_for_fills<0>();
      fill(start + kSlots, last);
      if (start <= own_last) add_tile(rQ, start);
    }
    const float upper = upper_.reciprocal_total(), lower = lower_.reciprocal_total();
#pragma unroll
    for (int i = 0; i < kSize / 8; ++i) {
      write(0, 8 * i + pair_, rSums_[i / 2].upper[i % 2], upper);
      write(8, 8 * i + pair_, rSums_[i / 2].lower[i % 2], lower);
    }
  }

 private:
  // The keys of a tile, and then its values.
  static __device__ SharedRows<kChunks> tile(int start) {
    __shared__ uint4 sTiles[2][2 * kSlots * kChunks];
    return {sTiles[start / kSlots % 2]};
  }

  __device__ int position_of(int token) const {
    if (token >= p_.length) return -1;
    return max(min(p_.positions[int64_t{blockIdx.z} * p_.length + token], p_.capacity - 1), -1);
  }

  __device__ int64_t offset(int below, int d) const {
    return ((int64_t{blockIdx.z} * p_.length + token_ + below) * gridDim.x + blockIdx.x) * p_.size +
           d;
  }

  __device__ uint32_t query(int below, int d) const {
    const T* gPair = static_cast<const T*>(p_.q) + offset(below, d);
    return token_ + below < p_.length && d < p_.size ? *reinterpret_cast<const uint32_t*>(gPair)
                                                     : 0;
  }

  __device__ void write(int below, int d, float2 sums, float by) const {
    if (token_ + below >= p_.length || d >= p_.size) return;
    store(static_cast<T*>(p_.y) + offset(below, d),
          rounded<T, 2>([&](int i) { return (i ? sums.y : sums.x) * by; }));
  }

  // Slots after the last may hold anything, and a weight of 0 would not cancel a NaN.
  __device__ void fill(int start, int last) const {
    const int chunk = threadIdx.x % kChunks;
    for (int row = threadIdx.x / kChunks; row < kSlots && start <= last;
         row += blockDim.x / kChunks) {
      const bool inside = start + row <= last && 8 * chunk < p_.size;
      const int64_t at = cache_ + (inside ? int64_t{start + row} * p_.size + 8 * chunk : 0);
      tile(start).fill(row, chunk, static_cast<const T*>(p_.k_cache) + at, inside);
      tile(start).fill(kSlots + row, chunk, static_cast<const T*>(p_.v_cache) + at, inside);
    }
    end_fills();
  }

  __device__ void add_tile(const uint4* rQ, int start) {
    const SharedRows<kChunks> sTile = tile(start);
    float2 upper[kSlots / 8], lower[kSlots / 8];
    SquareSums scores[kSlots / 16] = {};
#pragma unroll
    for (int j = 0; j < kSize / 16; ++j) {
#pragma unroll
      for (int n = 0; n < kSlots / 16; ++n)
        scores[n].template add<T>(rQ[j], sTile.square(16 * n, 2 * j));
    }
#pragma unroll
    for (int i = 0; i < kSlots / 8; ++i)
      upper[i] = scores[i / 2].upper[i % 2], lower[i] = scores[i / 2].lower[i % 2];
    Pack<T, 2> weights[2][kSlots / 8];
    const float rescales[] = {upper_.weigh(upper, weights[0], start + pair_, p_.scale, p_.window),
                              lower_.weigh(lower, weights[1], start + pair_, p_.scale, p_.window)};
#pragma unroll
    for (int i = 0; i < kSize / 8; ++i) {
      float2 &above = rSums_[i / 2].upper[i % 2], &below = rSums_[i / 2].lower[i % 2];
      above = {above.x * rescales[0], above.y * rescales[0]},
      below = {below.x * rescales[1], below.y * rescales[1]};
    }
#pragma unroll
    for (int n = 0; n < kSlots / 16; ++n) {
      const auto word = [&](int row, int i) {
        return reinterpret_cast<const uint32_t&>(weights[row][2 * n + i]);
      };
      const uint4 rWeights{word(0, 0), word(1, 0), word(0, 1), word(1, 1)};
#pragma unroll
      for (int j = 0; j < kSize / 16; ++j) {
        const uint4 rV = sTile.template square<true>(kSlots + 16 * n, 2 * j);
        rSums_[j].template add<T>(rWeights, {rV.x, rV.z, rV.y, rV.w});
      }
    }
  }

  const Problem& p_;
  const int first_, token_,
      pair_;             // the block's first token, the lane's upper one, and its columns
  const int64_t cache_;  // where its head starts
  Softmax upper_, lower_;
  SquareSums rSums_[kSize / 16] = {};
};

}  // namespace prompt_attention

#define ATTENTION(type, T, size)                                                              \
  extern "C" __global__ __launch_bounds__(32 * prompt_attention::kMaxWarps) void              \
      prompt_attention_##size##_##type(const __grid_constant__ prompt_attention::Problem p) { \
    prompt_attention::Attention<T, size>(p).run();                                            \
  }

ATTENTION(fp16, __half, 64)
ATTENTION(fp16, __half, 128)
ATTENTION(bf16, __nv_bfloat16, 64)
ATTENTION(bf16, __nv_bfloat16, 128)
