// The two GEMMs of attention for one warpgroup. In shared memory, a tile is panels of kPanel values
// of each row, under TMA's swizzle of 128 bytes.
#pragma once

#include "kernels/flash_attention/problem.h"
#include "kernels/parts/wgmma.cuh"

namespace flash_attention {

// Starts S = Q K^T. Q's panels have kRows rows.
template <class T, int kWidth, int kRows, int kKeys>
__device__ void start_scores(const char* sQ, const char* sK, float (&rS)[kKeys / 2]) {
  const uint64_t q = describe(sQ), k = describe(sK);
  hold(rS);
  cute::warpgroup_arrive();
#pragma unroll
  for (int i = 0; i < kWidth / 16; ++i) {
    const int panel = i / 4 * kRowBytes / 16, chunk = i % 4 * 2;
    wgmma<SharedWgmma<T, kKeys>>(rS, i > 0, q + panel * kRows + chunk, k + panel * kKeys + chunk);
  }
  cute::warpgroup_commit_batch();
}

// Starts O += P V, with P in registers as pairs of T.
template <class T, int kWidth, int kKeys>
__device__ void start_values(uint32_t (&rP)[kKeys / 4], const char* sV, float (&rO)[kWidth / 2]) {
  using Op = decltype(gmma::rs_op_selector<CuteType<T>, CuteType<T>, float, WgmmaShape<kWidth>,
                                           gmma::Major::K, gmma::Major::MN>());
  const uint64_t v = describe(sV, kKeys * kRowBytes);
  hold(rP), hold(rO);
  cute::warpgroup_arrive();
#pragma unroll
  for (int i = 0; i < kKeys / 16; ++i) {
    wgmma<Op>(rO, true, rP[4 * i], rP[4 * i + 1], rP[4 * i + 2], rP[4 * i + 3], v + i * kRowBytes);
  }
  cute::warpgroup_commit_batch();
}

}  // namespace flash_attention
