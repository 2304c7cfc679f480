// One token's attention over its cache. A block takes the query heads that share a head of the
// cache, so that is read once. Tiles of tokens are dealt to the warps of all splits in turn, which
// balances any length. The grid is (heads, splits x groups of query heads, batch).
#include "kernels/decode_attention/problem.h"
#include "kernels/parts/mma.cuh"
#include "kernels/parts/overlap.cuh"

namespace attention {

constexpr float kNoScore = -1e30f;

// kSize: the most values in a head.
template <class T, int kSize>
class Attention {
  static constexpr int kSpans = kSize / 64;

 public:
  __device__ explicit Attention(const Problem& p)
      : p_(p),
        g_(threadIdx.x % 32 / 4),
        t_(threadIdx.x % 4),
        split_(blockIdx.y % p.splits),
        first_(blockIdx.y / p.splits * kGroup),
        head_(int64_t{blockIdx.z} * p.heads + blockIdx.x),
        gK_(static_cast<const T*>(p.k_cache) + head_ * p.capacity * p.size),
        gV_(static_cast<const T*>(p.v_cache) + head_ * p.capacity * p.size) {}

  __device__ void run() {
    let_next_start();
    const int warps = blockDim.x / 32, step = p_.splits * warps * kTile;
    int start = (split_ * warps + threadIdx.x / 32) * kTile;
    prefetch_tile(start);
    wait_for_earlier();

    const int length = min(p_.positions[blockIdx.z], p_.capacity - 1) + 1;
    start += max(length, p_.window) - p_.window;
    const T* gQ = static_cast<const T*>(p_.q) + (head_ * p_.group + first_ + g_) * p_.size;
    uint4 rQ[kSize / 32];
#pragma unroll
    for (int j = 0, d = 8 * t_; j < kSize / 32; ++j, d += 32) {
      rQ[j] = words_if(first_ + g_ < p_.group && d < p_.size, gQ + d);
    }
#pragma unroll 1
    for (; start < length; start += step) add_tile(rQ, start, length);
    merge_warps();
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

  __device__ void add_tile(const uint4* rQ, int start, int length) {
    const auto read = [&](const T* gCache, int token, int d) {
      return words_if(token < length && d < p_.size, gCache + int64_t{token} * p_.size + d);
    };
    // A lane's four scores are those of the tokens whose values it loads.
    const auto token_of = [&](int i) { return start + i / 2 * 8 + 2 * t_ + i % 2; };
    uint4 rK[2][kSize / 32], rV[kSpans][4];
#pragma unroll
    for (int i = 0; i < 2 * kSize / 32; ++i) {
      rK[i % 2][i / 2] = read(gK_, start + i % 2 * 8 + g_, i / 2 * 32 + 8 * t_);
    }
#pragma unroll
    for (int i = 0; i < 4 * kSpans; ++i)
      rV[i / 4][i % 4] = read(gV_, token_of(i % 4), i / 4 * 64 + 8 * g_);

    float2 pairs[2] = {}, unused{};
#pragma unroll
    for (int i = 0; i < 2 * kSize / 32; ++i)
      mma_32<T>(pairs[i % 2], unused, rQ[i / 2], {}, rK[i % 2][i / 2]);
    float scores[] = {pairs[0].x, pairs[0].y, pairs[1].x, pairs[1].y}, top = max_score_;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      top = fmaxf(top, scores[i] = token_of(i) < length ? scores[i] * p_.scale : kNoScore);
    }
    top = fmaxf(top, __shfl_xor_sync(~0u, top, 1));
    top = fmaxf(top, __shfl_xor_sync(~0u, top, 2));
    const float rescale = exp2f(max_score_ - top);
    const auto weights = rounded<T, 4>([&](int i) { return exp2f(scores[i] - top); });
    max_score_ = top;
    total_ = total_ * rescale + (weights[0] + weights[1]) + (weights[2] + weights[3]);

    // Product j of a span has value 8n + j of the head in column n.
#pragma unroll
    for (int i = 0; i < 8 * kSpans; ++i) {
      const auto word = [&](int token) {
        return reinterpret_cast<const uint32_t*>(&rV[i / 8][token])[i % 8 / 2];
      };
      const unsigned halves = i % 2 ? 0x7632 : 0x5410;
      const uint2 values{__byte_perm(word(0), word(1), halves),
                         __byte_perm(word(2), word(3), halves)};
      float2 lower{};
      rSums_[i] = {rSums_[i].x * rescale, rSums_[i].y * rescale};
      mma(T{}, rSums_[i], lower, reinterpret_cast<const uint2&>(weights), {}, values);
    }
  }

  __device__ void merge_warps() {
    // A warp's part for one query head is laid out as a split's is. The padding spreads the banks.
    __shared__ __align__(16) float sParts[kMaxWarps][kGroup][kSize + 4];
    float* sOwn = sParts[threadIdx.x / 32][g_];
    total_ += __shfl_xor_sync(~0u, total_, 1);
    total_ += __shfl_xor_sync(~0u, total_, 2);
    const int queries = min(kGroup, p_.group - first_);
    if (g_ < queries) {
#pragma unroll
      for (int i = 0; i < 8 * kSpans; ++i) {
        float* sPair = sOwn + i / 8 * 64 + 16 * t_ + i % 8;
        sPair[0] = rSums_[i].x, sPair[8] = rSums_[i].y;
      }
      sOwn[kSize] = max_score_, sOwn[kSize + 1] = total_;
    }
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < queries * kSize; i += blockDim.x) {
      const int query = i / kSize, d = i % kSize;
      if (d >= p_.size) continue;
      const auto part = [&](int warp, int at, float otherwise) {
        return warp < blockDim.x / 32 ? sParts[warp][query][at] : otherwise;
      };
      float top = kNoScore, total = 0, sum = 0;
#pragma unroll
      for (int warp = 0; warp < kMaxWarps; ++warp) top = fmaxf(top, part(warp, kSize, kNoScore));
#pragma unroll
      for (int warp = 0; warp < kMaxWarps; ++warp) {
        const float rescale = exp2f(part(warp, kSize, kNoScore) - top);
        total += rescale * part(warp, kSize + 1, 0), sum += rescale * part(warp, d, 0);
      }
      const int64_t own = head_ * p_.group + first_ + query;
      if (p_.splits == 1) {
        static_cast<T*>(p_.y)[own * p_.size + d] = T(total == 0 ? 0 : __fdividef(sum, total));
        continue;
      }
      float* gPart = p_.partials + (own * p_.splits + split_) * (p_.size + 2);
      gPart[d] = sum;
      if (d == 0) gPart[p_.size] = top, gPart[p_.size + 1] = total;
    }
  }

  const Problem& p_;
  const int g_, t_, split_, first_;
  const int64_t head_;
  const T *gK_, *gV_;
  float max_score_ = kNoScore, total_ = 0;
  float2 rSums_[8 * kSpans] = {};
};

// A block for each query head, and a thread for each of its values.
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

#define ATTENTION(type, T, size)                                                       \
  extern "C" __global__ __launch_bounds__(32 * attention::kMaxWarps) void              \
      decode_attention_##size##_##type(const __grid_constant__ attention::Problem p) { \
    attention::Attention<T, size>(p).run();                                            \
  }

#define KERNELS(type, T)                                    \
  ATTENTION(type, T, 64)                                    \
  ATTENTION(type, T, 128)                                   \
  extern "C" __global__ void decode_attention_merge_##type( \
      const __grid_constant__ attention::Problem p) {       \
    attention::merge_splits<T>(p);                          \
  }

KERNELS(fp16, __half)
KERNELS(bf16, __nv_bfloat16)
