// The online softmax of a thread's two rows, on the accumulators of a wgmma.
#pragma once

#include "kernels/parts/activations.cuh"

namespace flash_attention {

class Softmax {
 public:
  // Turns scores into weights that are yet to be divided. `scale` is above 0.
  template <int kCount>
  __device__ void add(float (&rS)[kCount], float scale) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      float top = top_[h];
#pragma unroll
      for (int i = 2 * h; i < kCount; i += 4) top = fmaxf(top, fmaxf(rS[i], rS[i + 1]));
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 1));
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 2));
      const float shift = top == -INFINITY ? 0 : top * scale;  // no key has been seen yet
      rescale_[h] = power_of_two(top_[h] * scale - shift);
      top_[h] = top;
      float sums[2] = {sum_[h] * rescale_[h], 0};
#pragma unroll
      for (int i = 2 * h; i < kCount; i += 4) {
        sums[0] += rS[i] = power_of_two(rS[i] * scale - shift);
        sums[1] += rS[i + 1] = power_of_two(rS[i + 1] * scale - shift);
      }
      sum_[h] = sums[0] + sums[1];
    }
  }

  // Brings earlier sums to the latest maximum.
  template <int kCount>
  __device__ void rescale(float (&rO)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) rO[i] *= rescale_[i / 2 % 2];
  }

  // What a row's sums are multiplied by at the end. For one that has seen no key, it is 0.
  __device__ float share(int h) const {
    float sum = sum_[h] + __shfl_xor_sync(~0u, sum_[h], 1);
    sum += __shfl_xor_sync(~0u, sum, 2);
    return sum == 0 ? 0 : __fdividef(1, sum);
  }

 private:
  float top_[2] = {-INFINITY, -INFINITY}, sum_[2] = {}, rescale_[2];
};

}  // namespace flash_attention
