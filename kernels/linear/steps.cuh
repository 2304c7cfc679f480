// The steps before and after the GEMM.
#pragma once

#include "kernels/linear/problem.h"
#include "kernels/parts/activations.cuh"
#include "kernels/parts/mma.cuh"

namespace linear {

__device__ inline int gemm_index_of(const Problem& p, int block) {
  return (block >= p.gemms[1].first_block) + (block >= p.gemms[2].first_block);
}

__device__ inline const Gemm& gemm_of(const Problem& p, int block) {
  return p.gemms[gemm_index_of(p, block)];
}

// Eight values of x, which may be in fp32. What lies outside is zeros.
template <class X>
struct Eight {
  uint4 words[sizeof(X) / 2];

  static __device__ Eight at(const X* from, bool inside = true) {
    Eight r;
#pragma unroll
    for (int i = 0; i < sizeof(X) / 2; ++i) r.words[i] = words_if(inside, from + 4 * i);
    return r;
  }

  __device__ float operator[](int i) const { return float(reinterpret_cast<const X*>(words)[i]); }
};

// Moments about the row's first value keep the digits that a large mean would cancel.
struct Moments {
  float origin;
  float2 sums;

  template <class X>
  __device__ Moments(const Problem& p, const X* gRow)
      : origin(p.norm_bias ? float(gRow[0]) : 0), sums{} {}

  template <class X>
  __device__ void add(const Eight<X>& values) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float value = values[i] - origin;
      sums.x += value, sums.y += value * value;
    }
  }

  __device__ void sum_over_lanes(int lanes) {
    for (int step = 1; step < lanes; step *= 2) {
      sums.x += __shfl_xor_sync(~0u, sums.x, step), sums.y += __shfl_xor_sync(~0u, sums.y, step);
    }
  }

  // The mean, and the reciprocal of the deviation.
  __device__ float2 norm(const Problem& p) const {
    const float share = __fdividef(1, p.k), offset = p.norm_bias ? sums.x * share : 0;
    return {origin + offset, rsqrtf(fmaxf(sums.y * share - offset * offset, 0) + p.eps)};
  }
};

template <class T, class X>
__device__ uint4 normalized(const Eight<X>& x, float2 norm, const uint4& scale,
                            const uint4& shift) {
  const auto pack = rounded<T, 8>([&](int i) {
    return (x[i] - norm.x) * norm.y * as_pack<T>(scale)[i] + as_pack<T>(shift)[i];
  });
  return reinterpret_cast<const uint4&>(pack);
}

__device__ inline float activate(Activation activation, float x) {
  if (activation == Activation::kSilu) return silu(x);
  if (activation == Activation::kGeluTanh) return gelu_tanh(x);
  if (activation == Activation::kGelu) return gelu_erf(x);
  return activation == Activation::kRelu && x < 0 ? 0 : x;
}

// One branch for all, so that their chains of instructions overlap.
template <int kCount>
__device__ void activate_all(Activation activation, float (&rValues)[kCount]) {
  const auto apply_if = [&](Activation own) {
    if (activation != own) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) rValues[i] = activate(own, rValues[i]);
  };
  if (activation == Activation::kNone) return;
  apply_if(Activation::kRelu), apply_if(Activation::kSilu);
  apply_if(Activation::kGelu), apply_if(Activation::kGeluTanh);
}

}  // namespace linear
