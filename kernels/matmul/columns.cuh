// A vector with a value for each of a tile's columns, such as the bias, spread over a warp's lanes.
#pragma once

#include "kernels/parts/packs.cuh"
#include "kernels/parts/pairs.cuh"

namespace matmul {

template <class T, int kN>
struct ColumnValues {
  static constexpr int kWords = (kN + 63) / 64;
  uint32_t words[kWords];  // a pair of every 64 columns

  // `count` values from the column `first` on, and then `rest`. Nothing waits for them here.
  static __device__ ColumnValues load(const void* vector, int first, int count, float rest = 0) {
    const auto* gPairs = reinterpret_cast<const uint32_t*>(static_cast<const T*>(vector) + first);
    const uint32_t otherwise = rest == 0 ? 0 : packed<T>(rest, rest);
    ColumnValues r;
#pragma unroll
    for (int i = 0, pair = threadIdx.x % 32; i < kWords; ++i, pair += 32)
      r.words[i] = 2 * pair < count ? gPairs[pair] : otherwise;
    return r;
  }

  // Calls `visit(at, h, value)` for each register of wgmma's sums. `h` is 1 in the lower row.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kN / 8; ++i) {
      const uint32_t word = __shfl_sync(~0u, words[i / 8], i % 8 * 4 + threadIdx.x % 4);
#pragma unroll
      for (int j = 0; j < 4; ++j)
        visit(4 * i + j, j / 2, reinterpret_cast<const Pack<T, 2>&>(word)[j % 2]);
    }
  }
};

}  // namespace matmul
