// LayerNorm over the last axis, a block for each row, or a warp for a short one. A thread keeps its
// first packs in registers, and reads any others again from the cache.
#include "kernels/layer_norm/problem.h"
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/packs.cuh"

namespace layer_norm {

__device__ float block_sum(float value) {
  __shared__ float sPartial[32];
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  if (blockDim.x == 32) return value;
  __syncthreads();  // an earlier sum may still be reading
  if (threadIdx.x % 32 == 0) sPartial[threadIdx.x / 32] = value;
  __syncthreads();
  float total = 0;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) total += sPartial[warp];
  return total;
}

template <class T, int kCount>
__device__ void normalize(const Problem& p) {
  using P = Pack<T, kCount>;
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= p.rows) return;
  const T* gX = static_cast<const T*>(p.x) + row * p.width;
  T* gY = static_cast<T*>(p.y) + row * p.width;
  const T *gWeight = static_cast<const T*>(p.weight), *gBias = static_cast<const T*>(p.bias);
  const int first = threadIdx.x * kCount, step = blockDim.x * kCount;

  P rX[kHeldPacks], rWeight[kHeldPacks], rBias[kHeldPacks];
  const auto each_held = [&](auto visit) {
#pragma unroll
    for (int i = 0, at = first; i < kHeldPacks; ++i, at += step) {
      if (at < p.width) visit(i, at);
    }
  };
  const auto each_other = [&](auto visit) {
#pragma unroll 1
    for (int64_t at = first + kHeldPacks * step; at < p.width; at += step) visit(at);
  };
  const auto mean_of = [&](auto term) {
    float sum = 0;
    const auto add = [&](const P& pack) {
#pragma unroll
      for (int j = 0; j < kCount; ++j) sum += term(pack[j]);
    };
    each_held([&](int i, int) { add(rX[i]); });
    each_other([&](int64_t at) { add(load<kCount>(gX + at)); });
    return block_sum(sum) * p.share;
  };

  let_next_start();
  if (row == 0) each_held([&](int, int at) { prefetch(gWeight + at), prefetch(gBias + at); });
  wait_for_earlier();
  each_held([&](int i, int at) {
    rX[i] = load<kCount>(gX + at);
    rWeight[i] = load<kCount>(gWeight + at), rBias[i] = load<kCount>(gBias + at);
  });
  const float mean = mean_of([](float value) { return value; });
  // Squaring the centred values keeps the digits that a large mean would cancel.
  const float variance = mean_of([&](float value) { return (value - mean) * (value - mean); });
  const float scale = rsqrtf(variance + p.eps);
  const auto write = [&](int64_t at, const P& x, const P& weight, const P& bias) {
    const auto value = [&](int j) { return (x[j] - mean) * scale * weight[j] + bias[j]; };
    store(gY + at, rounded<T, kCount>(value));
  };
  each_held([&](int i, int at) { write(at, rX[i], rWeight[i], rBias[i]); });
  each_other([&](int64_t at) {
    write(at, load<kCount>(gX + at), load<kCount>(gWeight + at), load<kCount>(gBias + at));
  });
}

}  // namespace layer_norm

#define LAYER_NORM(name, T)                                                                  \
  extern "C" __global__ __launch_bounds__(                                                   \
      layer_norm::kMaxThreads, 2) void name(const __grid_constant__ layer_norm::Problem p) { \
    if (p.is_aligned) return layer_norm::normalize<T, 16 / sizeof(T)>(p);                    \
    layer_norm::normalize<T, 1>(p);                                                          \
  }

LAYER_NORM(layer_norm_fp32, float)
LAYER_NORM(layer_norm_fp16, __half)
LAYER_NORM(layer_norm_bf16, __nv_bfloat16)
