// A block takes the query heads that share a head of the cache, so that is read once. Tiles of
// tokens are dealt to the warps of all splits in turn, which balances any length. The grid is
// (groups of query heads x heads, batch, splits).
#pragma once

#include "kernels/decode_attention/merge.cuh"
#include "kernels/parts/cluster.cuh"
#include "kernels/parts/mma.cuh"

namespace attention {

// They are read once, so they pass L1 by. What lies outside is zeros.
__device__ inline uint4 streamed_words(bool inside, const void* from) {
  uint4 r{};
  if (inside) {
    asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                 : "l"(from));
  }
  return r;
}

// kSize: the most values in a head.
template <class T, int kSize>
class Attention {
  static constexpr int kSpans = kSize / 64;
  static constexpr int kPitch = part_pitch(kSize);

  struct Tile {
    uint4 keys[2][kSize / 32], values[kSpans][4];
  };

 public:
  __device__ explicit Attention(const Problem& p)
      : p_(p),
        g_(threadIdx.x % 32 / 4),
        t_(threadIdx.x % 4),
        split_(blockIdx.z),
        first_(blockIdx.x / p.heads * kGroup),
        queries_(min(kGroup, p.group - first_)),
        head_(int64_t{blockIdx.y} * p.heads + blockIdx.x % p.heads),
        gK_(static_cast<const T*>(p.k_cache) + head_ * p.capacity * p.size),
        gV_(static_cast<const T*>(p.v_cache) + head_ * p.capacity * p.size) {}

  // In a cluster, `sSplits` has room for each split's parts.
  __device__ void run(float* sSplits) {
    let_next_start();
    if (p_.is_clustered) arrive_in_cluster();  // its first block must run before others write to it
    const int warps = blockDim.x / 32, step = p_.splits * warps * kTile;
    int start = (split_ * warps + threadIdx.x / 32) * kTile;
    prefetch_tile(start);
    wait_for_earlier();

    const int length = min(p_.positions[blockIdx.y], p_.capacity - 1) + 1;
    start += max(length, p_.window) - p_.window;
    const T* gQ = static_cast<const T*>(p_.q) + (head_ * p_.group + first_ + g_) * p_.size;
    uint4 rQ[kSize / 32];
#pragma unroll
    for (int j = 0, d = 8 * t_; j < kSize / 32; ++j, d += 32) {
      rQ[j] = words_if(g_ < queries_ && d < p_.size, gQ + d);
    }
    add_tiles(rQ, start, step, length);
    merge_warps(sSplits);
    if (p_.is_clustered) merge_cluster(sSplits);
  }

 private:
  // Only the first: later ones would cost more in instructions than they save.
  __device__ void prefetch_tile(int start) const {
    const int token = start + threadIdx.x % kTile;
    const T* gRow = (threadIdx.x % 32 < kTile ? gK_ : gV_) + int64_t{token} * p_.size;
#pragma unroll
    for (int d = 0; d < kSize; d += 32) {
      if (token < p_.capacity && d < p_.size) prefetch(gRow + d);
    }
  }

  // With small heads, two blocks share a multiprocessor, and one loads while the other computes.
  // With large ones there are registers for only one, so each warp has its next tile on its way.
  __device__ void add_tiles(const uint4* rQ, int start, int step, int length) {
    if constexpr (kSpans == 1) {
#pragma unroll 1
      for (; start < length; start += step) add_tile(rQ, load_tile(start, length), start, length);
    } else {
      Tile rEven = load_tile(start, length);
#pragma unroll 1
      for (; start < length; start += 2 * step) {
        const Tile rOdd = load_tile(start + step, length);
        add_tile(rQ, rEven, start, length);
        if (start + step >= length) break;
        rEven = load_tile(start + 2 * step, length);
        add_tile(rQ, rOdd, start + step, length);
      }
    }
  }

  // A lane's four scores are those of the tokens whose values it loads.
  __device__ int token_of(int start, int i) const { return start + i / 2 * 8 + 2 * t_ + i % 2; }

  __device__ Tile load_tile(int start, int length) const {
    const auto read = [&](const T* gCache, int token, int d) {
      return streamed_words(token < length && d < p_.size, gCache + int64_t{token} * p_.size + d);
    };
    Tile r;
#pragma unroll
    for (int i = 0; i < 4 * kSpans; ++i) {
      const int half = i / (2 * kSpans), j = i % (2 * kSpans);
      r.keys[half][j] = read(gK_, start + 8 * half + g_, 32 * j + 8 * t_);
    }
#pragma unroll
    for (int i = 0; i < 4 * kSpans; ++i) {
      const int token = i / kSpans, span = i % kSpans;
      r.values[span][token] = read(gV_, token_of(start, token), 64 * span + 8 * g_);
    }
    return r;
  }

  __device__ void add_tile(const uint4* rQ, const Tile& rTile, int start, int length) {
    float2 pairs[2] = {}, unused{};
#pragma unroll
    for (int i = 0; i < 2 * kSize / 32; ++i)
      mma_32<T>(pairs[i % 2], unused, rQ[i / 2], {}, rTile.keys[i % 2][i / 2]);
    float scores[] = {pairs[0].x, pairs[0].y, pairs[1].x, pairs[1].y}, top = max_score_;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      top = fmaxf(top, scores[i] = token_of(start, i) < length ? scores[i] * p_.scale : kNoScore);
    }
    top = fmaxf(top, __shfl_xor_sync(~0u, top, 1));
    top = fmaxf(top, __shfl_xor_sync(~0u, top, 2));
    const float rescale = exp2f(max_score_ - top);
    const auto weights = rounded<T, 4>([&](int i) { return exp2f(scores[i] - top); });
    max_score_ = top;
    total_ = total_ * rescale + (weights[0] + weights[1]) + (weights[2] + weights[3]);

    // The values are the tensor cores' A. So a lane has 8 sums of each span, from 8g on, for the
    // queries 2t and 2t + 1.
    const float2 factors{__shfl_sync(~0u, rescale, 8 * t_), __shfl_sync(~0u, rescale, 8 * t_ + 4)};
#pragma unroll
    for (int i = 0; i < 4 * kSpans; ++i) {
      const auto word = [&](int token) {
        return reinterpret_cast<const uint32_t*>(&rTile.values[i / 4][token])[i % 4];
      };
      const auto values = [&](unsigned halves) {
        return uint2{__byte_perm(word(0), word(1), halves), __byte_perm(word(2), word(3), halves)};
      };
      float2 &even = rSums_[2 * i], &odd = rSums_[2 * i + 1];
      even.x *= factors.x, even.y *= factors.y, odd.x *= factors.x, odd.y *= factors.y;
      mma(T{}, even, odd, values(0x5410), values(0x7632), reinterpret_cast<const uint2&>(weights));
    }
  }

  // Calls `visit(query, d)`, with the block's values shared out among its threads.
  template <class Visit>
  __device__ void for_each_value(Visit visit) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < queries_ * kSize; i += blockDim.x) {
      if (i % kSize < p_.size) visit(i / kSize, i % kSize);
    }
  }

  __device__ int64_t index_of(int query) const { return head_ * p_.group + first_ + query; }

  __device__ void finish(int query, int d, Part all) const {
    static_cast<T*>(p_.y)[index_of(query) * p_.size + d] = T(all.result());
  }

  __device__ void merge_warps(float* sSplits) {
    __shared__ __align__(16) float sParts[kMaxWarps][kGroup][kPitch];
    auto& sOwn = sParts[threadIdx.x / 32];
    total_ += __shfl_xor_sync(~0u, total_, 1);
    total_ += __shfl_xor_sync(~0u, total_, 2);
    sOwn[g_][kSize] = max_score_, sOwn[g_][kSize + 1] = total_;
#pragma unroll
    for (int i = 0; i < 8 * kSpans; i += 4) {
      const float2* r = rSums_ + i;
      const int d = i / 8 * 64 + 8 * g_ + i % 8;
      *reinterpret_cast<float4*>(&sOwn[2 * t_][d]) = {r[0].x, r[1].x, r[2].x, r[3].x};
      *reinterpret_cast<float4*>(&sOwn[2 * t_ + 1][d]) = {r[0].y, r[1].y, r[2].y, r[3].y};
    }
    __syncthreads();
    if (p_.is_clustered) wait_for_cluster();
    for_each_value([&](int query, int d) {
      const Part own = merged<kSize>(sParts[0][query], kGroup * kPitch, blockDim.x / 32, d);
      if (p_.splits == 1) {
        finish(query, d, own);
      } else if (p_.is_clustered) {
        own.store(in_first_block(sSplits + (query * p_.splits + split_) * kPitch), kSize, d);
      } else {
        own.store(p_.partials + (index_of(query) * p_.splits + split_) * (p_.size + 2), p_.size, d);
      }
    });
  }

  __device__ void merge_cluster(const float* sSplits) const {
    release_to_cluster();
    if (split_ > 0) return;
    wait_for_cluster();
    for_each_value([&](int query, int d) {
      finish(query, d, merged<kSize>(sSplits + query * p_.splits * kPitch, kPitch, p_.splits, d));
    });
  }

  const Problem& p_;
  const int g_, t_, split_, first_, queries_;
  const int64_t head_;
  const T *gK_, *gV_;
  float max_score_ = kNoScore, total_ = 0;
  float2 rSums_[8 * kSpans] = {};
};

}  // namespace attention
