// A tile's GEMM on any architecture from 80 on, with cp.async and mma.sync.
#pragma once

#include "kernels/matmul/finish.cuh"
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/tiles.cuh"

namespace matmul {

// The warps that a small tile has no room for split K. The grid is (rows, columns).
template <class T, int kM, int kN>
class Tile {
  static constexpr int kChunks = kM == 32 ? 16 : 8;  // of a row, in a stage
  static constexpr int kStages = kSharedBytes / (16 * kChunks * (kM + kN));
  static constexpr int kRowsAtOnce = kThreads / kChunks, kFills = (kM + kN) / kRowsAtOnce;
  static constexpr int kWarpM = kM == 128 ? 64 : 32, kWarpN = 32;
  static constexpr int kAlongM = kM / kWarpM, kAlongN = kN / kWarpN;
  static constexpr int kAlongK = kThreads / 32 / (kAlongM * kAlongN);
  static constexpr int kPitch = SharedSums<kN, kAlongK>::kPitch;
  static_assert(4 * kAlongK * kM * kPitch <= kSharedBytes);

 public:
  __device__ Tile(const Problem& p, uint4* sStages)
      : p_(p),
        own_(gemm_of(p, blockIdx.y)),
        sStages_(sStages),
        first_row_(blockIdx.x * kM),
        first_column_((blockIdx.y - own_.first_block) * p.columns),
        warp_m_(threadIdx.x / 32 % kAlongM * kWarpM),
        warp_n_(threadIdx.x / 32 / kAlongM % kAlongN * kWarpN),
        warp_k_(threadIdx.x / 32 / (kAlongM * kAlongN)) {
#pragma unroll
    for (int i = 0; i < kFills; ++i) {
      const int row = i * kRowsAtOnce + threadIdx.x / kChunks;
      const bool is_x = i * kRowsAtOnce < kM, is_up = row - kM >= p.columns;
      const int index = is_x ? first_row_ + row : first_column_ + row - kM - is_up * p.columns;
      const bool exists = index < (is_x ? p.rows : own_.n);
      const void* matrix = is_x ? p.x : is_up ? p.up_weight : own_.weight;
      gRows_[i] = static_cast<const T*>(matrix) + int64_t{exists ? index : 0} * p.k;
      existing_ |= exists << i;
    }
  }

  __device__ void run() {
    let_next_start();
    prefetch_weights();
    if (own_.bias && threadIdx.x == 0) prefetch(static_cast<const T*>(own_.bias) + first_column_);
#pragma unroll
    for (int i = 0; i < kFills; ++i) gRows_[i] += threadIdx.x % kChunks * 8;
    wait_for_earlier();
#pragma unroll
    for (int i = 0; i < kStages - 1; ++i) fill(i);
    const int steps = (p_.k + 8 * kChunks - 1) / (8 * kChunks);
#pragma unroll 1
    for (int step = 0, slot = 0, spare = kStages - 1; step < steps; ++step) {
      wait_for_fills<kStages - 2>();
      fill(spare);
      multiply(stage(slot));
      spare = slot, slot = slot + 1 < kStages ? slot + 1 : 0;
    }
    wait_for_fills<0>();
    const SharedSums<kN, kAlongK> sSums{reinterpret_cast<float*>(sStages_), kM};
    share_sums(sSums.row(warp_k_, warp_m_) + warp_n_);
    const Window window{first_row_, min(kM, p_.rows - first_row_), first_column_};
    finish<T, kM == 32 ? kN / 32 : 4>(p_, own_, window, sSums);
  }

 private:
  __device__ SharedRows<kChunks> stage(int slot) const {
    return {sStages_ + slot * (kM + kN) * kChunks};
  }

  // The blocks that have the same weights share this work.
  __device__ void prefetch_weights() const {
    const int64_t step = int64_t{gridDim.x} * kChunks * 32;
#pragma unroll 1
    for (int64_t k = (int64_t{blockIdx.x} * kChunks + threadIdx.x % kChunks) * 32; k < p_.k;
         k += step) {
#pragma unroll
      for (int i = kM / kRowsAtOnce; i < kFills; ++i) prefetch(gRows_[i] + k);
    }
  }

  // The next stage along K. As it changes its state, the compiler cannot compute that anew each
  // time.
  __device__ void fill(int slot) {
    const int chunk = threadIdx.x % kChunks;
    if (unfilled_ > 0) {
      if (8 * chunk >= unfilled_) existing_ = 0;
#pragma unroll
      for (int i = 0; i < kFills; ++i) {
        stage(slot).fill(i * kRowsAtOnce + threadIdx.x / kChunks, chunk, gRows_[i],
                         existing_ >> i & 1);
        gRows_[i] += 8 * kChunks;
      }
      unfilled_ -= 8 * kChunks;
    }
    end_fills();
  }

  __device__ void multiply(SharedRows<kChunks> sTile) {
#pragma unroll
    for (int j = 0; j < kChunks / 2 / kAlongK; ++j) {
      const int chunk = 2 * (j * kAlongK + warp_k_);
      const uint4 rB[] = {sTile.square(kM + warp_n_, chunk),
                          sTile.square(kM + warp_n_ + 16, chunk)};
#pragma unroll
      for (int m = 0; m < kWarpM / 16; ++m) {
        const uint4 rA = sTile.square(warp_m_ + 16 * m, chunk);
        rSums_[m][0].template add<T>(rA, rB[0]), rSums_[m][1].template add<T>(rA, rB[1]);
      }
    }
  }

  __device__ void share_sums(float* sCorner) const {
    float* sOwn = sCorner + threadIdx.x % 32 / 4 * kPitch + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < kWarpM / 16 * 4; ++i) {
      const SquareSums& square = rSums_[i / 4][i / 2 % 2];
      float* sPair = sOwn + i / 4 * 16 * kPitch + i % 4 * 8;
      *reinterpret_cast<float2*>(sPair) = square.upper[i % 2];
      *reinterpret_cast<float2*>(sPair + 8 * kPitch) = square.lower[i % 2];
    }
    __syncthreads();
  }

  const Problem& p_;
  const Gemm& own_;
  uint4* const sStages_;
  const int first_row_, first_column_;  // of the tile, in y
  const int warp_m_, warp_n_, warp_k_;
  const T* gRows_[kFills];  // those of x, and then of the weights, that this thread fills
  unsigned existing_ = 0;   // a bit for each
  int unfilled_ = p_.k;
  SquareSums rSums_[kWarpM / 16][kWarpN / 16] = {};
};

}  // namespace matmul
