// A tile's GEMM on any architecture from 80 on, with cp.async and mma.sync.
#pragma once

#include "kernels/matmul/finish.cuh"
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/tiles.cuh"

namespace matmul {

// The warps that a small tile has no room for split K. The grid is (rows, columns).
template <class T, int kM, int kN, bool kTransposed>
class Tile {
  static constexpr int kChunks = kM == 32 ? 16 : 8;  // of a row, in a stage
  static constexpr int kStages = kSharedBytes / (16 * kChunks * (kM + kN));
  static constexpr int kRowsAtOnce = kThreads / kChunks, kFills = (kM + kN) / kRowsAtOnce;
  static constexpr int kFillsOfX = kM / kRowsAtOnce;
  static constexpr int kFillsAlongK = kTransposed ? kFillsOfX : kFills;
  static constexpr int kColumnChunks = kN / 8;  // of a row of transposed weights
  static constexpr int kWarpM = kM == 128 ? 64 : 32, kWarpN = 32;
  static constexpr int kAlongM = kM / kWarpM, kAlongN = kN / kWarpN;
  static constexpr int kAlongK = kThreads / 32 / (kAlongM * kAlongN);
  using Sums = SharedSums<kN, kAlongK>;
  static constexpr int kPitch = Sums::kPitch;
  static_assert(4 * kAlongK * kM * kPitch <= kSharedBytes);

 public:
  __device__ Tile(const TiledProblem& given, uint4* sStages)
      : given_(given),
        p_(given.p),
        own_(gemm_of(p_, blockIdx.y)),
        sStages_(sStages),
        first_row_(blockIdx.x * kM),
        first_column_((blockIdx.y - own_.first_block) * p_.columns),
        warp_m_(threadIdx.x / 32 % kAlongM * kWarpM),
        warp_n_(threadIdx.x / 32 / kAlongM % kAlongN * kWarpN),
        warp_k_(threadIdx.x / 32 / (kAlongM * kAlongN)) {
#pragma unroll
    for (int i = 0; i < kFills; ++i) {
      const bool is_x = i < kFillsOfX, is_across = kTransposed && !is_x;
      const int own = is_across ? kM + threadIdx.x % kColumnChunks * 8
                                : i * kRowsAtOnce + threadIdx.x / kChunks;
      const bool is_up = own - kM >= p_.columns;
      const int index = is_x ? first_row_ + own : first_column_ + own - kM - is_up * p_.columns;
      const bool exists = index < (is_x ? p_.rows : own_.n);
      const void* matrix = is_x ? p_.x : is_up ? p_.up_weight : own_.weight;
      const int64_t start = exists ? index : 0;
      gRows_[i] = static_cast<const T*>(matrix) +
                  (is_across ? start + int64_t{depth_of(i)} * own_.n : start * p_.k);
      existing_ |= exists << i;
    }
  }

  __device__ void run() {
    let_next_start();
    if (!kTransposed) prefetch_weights();
    if (own_.bias && threadIdx.x == 0) prefetch(static_cast<const T*>(own_.bias) + first_column_);
#pragma unroll
    for (int i = 0; i < kFillsAlongK; ++i) gRows_[i] += threadIdx.x % kChunks * 8;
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
    if (!kTransposed && given_.kind == Kind::kDeferred) scale_sums();
    const Sums sSums{reinterpret_cast<float*>(sStages_), kM};
    share_sums(sSums.row(warp_k_, warp_m_) + warp_n_);
    const Window window{first_row_, min(kM, p_.rows - first_row_), first_column_};
    if constexpr (!kTransposed) {
      if (given_.kind == Kind::kPostNorm)
        return finish_before_norm<T, Kind::kPostNorm>(given_, window, sSums);
      if (given_.kind == Kind::kPreNorm)
        return finish_before_norm<T, Kind::kPreNorm>(given_, window, sSums);
    }
    finish<T, kM == 32 ? kN / 32 : 4>(p_, own_, window, sSums);
  }

 private:
  __device__ SharedRows<kChunks> stage(int slot) const {
    return {sStages_ + slot * (kM + kN) * kChunks};
  }

  // Transposed weights follow the rows of x, with a row for each value of K.
  __device__ auto transposed_weights(SharedRows<kChunks> sTile) const {
    return SharedRows<kColumnChunks>{sTile.first + kM * kChunks};
  }
  static __device__ int depth_of(int fill) {
    return ((fill - kFillsOfX) * kThreads + threadIdx.x) / kColumnChunks;
  }

  // The blocks that have the same weights share this work.
  __device__ void prefetch_weights() const {
    const int64_t step = int64_t{gridDim.x} * kChunks * 32;
#pragma unroll 1
    for (int64_t k = (int64_t{blockIdx.x} * kChunks + threadIdx.x % kChunks) * 32; k < p_.k;
         k += step) {
#pragma unroll
      for (int i = kFillsOfX; i < kFills; ++i) prefetch(gRows_[i] + k);
    }
  }

  // The next stage along K. As it changes its state, the compiler cannot compute that anew each
  // time.
  __device__ void fill(int slot) {
    const int chunk = threadIdx.x % kChunks;
    if (unfilled_ > 0) {
#pragma unroll
      for (int i = 0; i < kFillsAlongK; ++i) {
        stage(slot).fill(i * kRowsAtOnce + threadIdx.x / kChunks, chunk, gRows_[i],
                         existing_ >> i & 1 && 8 * chunk < unfilled_);
        gRows_[i] += 8 * kChunks;
      }
      if constexpr (kTransposed) {
#pragma unroll
        for (int i = kFillsOfX; i < kFills; ++i) {
          transposed_weights(stage(slot))
              .fill(depth_of(i), threadIdx.x % kColumnChunks, gRows_[i],
                    existing_ >> i & 1 && depth_of(i) < unfilled_);
          gRows_[i] += int64_t{8 * kChunks} * own_.n;
        }
      }
      unfilled_ -= 8 * kChunks;
    }
    end_fills();
  }

  __device__ uint4 weights_at(SharedRows<kChunks> sTile, int column, int chunk) const {
    if constexpr (kTransposed) {
      const uint4 r = transposed_weights(sTile).template square<true>(8 * chunk, column / 8);
      return {r.x, r.z, r.y, r.w};
    } else {
      return sTile.square(kM + column, chunk);
    }
  }

  __device__ void multiply(SharedRows<kChunks> sTile) {
#pragma unroll
    for (int j = 0; j < kChunks / 2 / kAlongK; ++j) {
      const int chunk = 2 * (j * kAlongK + warp_k_);
      const uint4 rB[] = {weights_at(sTile, warp_n_, chunk),
                          weights_at(sTile, warp_n_ + 16, chunk)};
#pragma unroll
      for (int m = 0; m < kWarpM / 16; ++m) {
        const uint4 rA = sTile.square(warp_m_ + 16 * m, chunk);
        rSums_[m][0].template add<T>(rA, rB[0]), rSums_[m][1].template add<T>(rA, rB[1]);
      }
    }
  }

  __device__ void scale_sums() {
#pragma unroll
    for (int m = 0; m < kWarpM / 16; ++m) {
      MomentReader<1> moments;
      moments.load(given_.norm.read, first_row_ + warp_m_ + 16 * m, p_.rows);
      const float upper = moments.norm(given_.norm.read, 0).scale;
      const float lower = moments.norm(given_.norm.read, 1).scale;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        SquareSums& square = rSums_[m][i / 2];
        square.upper[i % 2].x *= upper, square.upper[i % 2].y *= upper;
        square.lower[i % 2].x *= lower, square.lower[i % 2].y *= lower;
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

  const TiledProblem& given_;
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
