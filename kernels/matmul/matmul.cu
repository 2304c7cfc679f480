// Any number of rows times a matrix, with the bias, activation and residual after it. A norm before
// it is a kernel of its own, as each block along the columns would repeat it.
#include "kernels/linear/steps.cuh"
#include "kernels/matmul/blocks.h"
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/tiles.cuh"

extern __shared__ uint4 sStages[];

namespace matmul {

using namespace linear;

// A block for each row.
template <class T, class X>
__device__ void normalize(const Problem& p, T* gNormed) {
  let_next_start();
  const X* gX = static_cast<const X*>(p.x) + int64_t{blockIdx.x} * p.k;
  const T *gScale = static_cast<const T*>(p.norm_weight),
          *gShift = static_cast<const T*>(p.norm_bias);
  const int first = 8 * threadIdx.x;
  if (first < p.k) prefetch(gScale + first);
  if (first < p.k && gShift) prefetch(gShift + first);
  wait_for_earlier();

  Eight<X> rX;
  uint4 rScale, rShift;
  const auto load_at = [&](int k) {
    rX = Eight<X>::at(gX + k, k < p.k);
    rScale = words_if(k < p.k, gScale + k), rShift = words_if(k < p.k && gShift, gShift + k);
  };
  load_at(first);
  Moments moments(p, gX);
  if (first < p.k) moments.add(rX);
  for (int k = first + 8 * kNormThreads; k < p.k; k += 8 * kNormThreads)
    moments.add(Eight<X>::at(gX + k));
  __shared__ float2 sMoments[kNormThreads / 32];
  moments.sum_over_lanes(32);
  if (threadIdx.x % 32 == 0) sMoments[threadIdx.x / 32] = moments.sums;
  __syncthreads();
  moments.sums = sMoments[threadIdx.x % (kNormThreads / 32)];
  moments.sum_over_lanes(kNormThreads / 32);
  const float2 norm = moments.norm(p);
  gNormed += int64_t{blockIdx.x} * p.k;
  for (int k = first; k < p.k; load_at(k += 8 * kNormThreads)) {
    *reinterpret_cast<uint4*>(gNormed + k) = normalized<T>(rX, norm, rScale, rShift);
  }
}

// A block multiplies kM rows of x by kN of the weights. With a gate, half of those are up_weight's.
// The warps that a small tile has no room for split K. The grid is (rows, columns).
template <class T, int kM, int kN>
class Matmul {
  static constexpr int kChunks = kM == 32 ? 16 : 8;  // of a row, in a stage
  static constexpr int kStages = kSharedBytes / (16 * kChunks * (kM + kN));
  static constexpr int kRowsAtOnce = kThreads / kChunks, kFills = (kM + kN) / kRowsAtOnce;
  static constexpr int kWarpM = kM == 128 ? 64 : 32, kWarpN = 32;
  static constexpr int kAlongM = kM / kWarpM, kAlongN = kN / kWarpN;
  static constexpr int kAlongK = kThreads / 32 / (kAlongM * kAlongN);
  static constexpr int kPitch = kN + 8;  // of the sums; the padding spreads the banks
  static_assert(4 * kAlongK * kM * kPitch <= kSharedBytes);

 public:
  __device__ explicit Matmul(const Problem& p)
      : p_(p),
        own_(product_of(p, blockIdx.y)),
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
    wait_for_earlier();
#pragma unroll
    for (int i = 0; i < kStages - 1; ++i) fill(i, i);
    const int steps = (p_.k + 8 * kChunks - 1) / (8 * kChunks);
#pragma unroll 1
    for (int step = 0, slot = 0, spare = kStages - 1; step < steps; ++step) {
      wait_for_fills<kStages - 2>();
      fill(spare, step + kStages - 1);
      multiply(stage(slot));
      spare = slot, slot = slot + 1 < kStages ? slot + 1 : 0;
    }
    wait_for_fills<0>();
    share_sums();
    finish();
  }

 private:
  static __device__ SharedRows<kChunks> stage(int slot) {
    return {sStages + slot * (kM + kN) * kChunks};
  }

  static __device__ float* sums_at(int part, int row, int column) {
    return reinterpret_cast<float*>(sStages) + (part * kM + row) * kPitch + column;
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

  __device__ void fill(int slot, int step) const {
    const int chunk = threadIdx.x % kChunks, k = 8 * (step * kChunks + chunk);
    if (8 * step * kChunks < p_.k) {
      const unsigned inside = k < p_.k ? existing_ : 0;
#pragma unroll
      for (int i = 0; i < kFills; ++i) {
        stage(slot).fill(i * kRowsAtOnce + threadIdx.x / kChunks, chunk,
                         gRows_[i] + min(k, p_.k - 8), inside >> i & 1);
      }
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

  __device__ void share_sums() const {
    float* sOwn = sums_at(warp_k_, warp_m_ + threadIdx.x % 32 / 4, warp_n_ + threadIdx.x % 4 * 2);
#pragma unroll
    for (int i = 0; i < kWarpM / 16 * 4; ++i) {
      const SquareSums& square = rSums_[i / 4][i / 2 % 2];
      float* sPair = sOwn + i / 4 * 16 * kPitch + i % 4 * 8;
      *reinterpret_cast<float2*>(sPair) = square.upper[i % 2];
      *reinterpret_cast<float2*>(sPair + 8 * kPitch) = square.lower[i % 2];
    }
    __syncthreads();
  }

  static __device__ Pack<float, 4> total(int row, int column) {
    Pack<float, 4> sum = load<4>(sums_at(0, row, column));
#pragma unroll
    for (int part = 1; part < kAlongK; ++part) {
      const Pack<float, 4> other = load<4>(sums_at(part, row, column));
      sum = rounded<float, 4>([&](int i) { return sum[i] + other[i]; });
    }
    return sum;
  }

  __device__ Pack<float, 4> residual_at(int64_t at) const {
    if (p_.residual_is_fp32) return load<4>(static_cast<const float*>(p_.residual) + at);
    const auto narrow = load<4>(static_cast<const T*>(p_.residual) + at);
    return rounded<float, 4>([&](int i) { return narrow[i]; });
  }

  // A thread makes 4 columns, and has several rows of the residual on their way at once.
  __device__ void finish() const {
    constexpr int kBatch = kM == 32 ? kN / 32 : 4;
    const int lanes = p_.up_weight ? kN / 8 : kN / 4,
              stride = p_.up_weight ? kThreads / (kN / 8) : kThreads / (kN / 4);
    const int column = (threadIdx.x & (lanes - 1)) * 4, rows = min(kM, p_.rows - first_row_);
    if (first_column_ + column >= own_.n) return;
    const auto at = [&](int row) {
      return int64_t{first_row_ + row} * own_.n + first_column_ + column;
    };
    Pack<T, 4> bias{};
    if (own_.bias) bias = load<4>(static_cast<const T*>(own_.bias) + first_column_ + column);
#pragma unroll 1
    for (int first = threadIdx.x * stride / kThreads; first < rows; first += kBatch * stride) {
      Pack<float, 4> rResiduals[kBatch] = {};
#pragma unroll
      for (int j = 0, row = first; j < kBatch; ++j, row += stride) {
        if (p_.residual && row < rows) rResiduals[j] = residual_at(at(row));
      }
#pragma unroll
      for (int j = 0, row = first; j < kBatch; ++j, row += stride) {
        if (row >= rows) break;
        const Pack<float, 4> sum = total(row, column);
        const Pack<float, 4> up =
            p_.up_weight ? total(row, kN / 2 + column) : Pack<float, 4>{{1, 1, 1, 1}};
        const auto y = rounded<float, 4>([&](int i) {
          return activate(p_.activation, sum[i] + bias[i]) * up[i] + rResiduals[j][i];
        });
        if (p_.y_is_fp32) {
          store(static_cast<float*>(own_.y) + at(row), y);
        } else {
          store(static_cast<T*>(own_.y) + at(row), rounded<T, 4>([&](int i) { return y[i]; }));
        }
      }
    }
  }

  const Problem& p_;
  const Product& own_;
  const int first_row_, first_column_, warp_m_, warp_n_, warp_k_;
  const T* gRows_[kFills];  // those of x, and then of the weights, that this thread fills
  unsigned existing_ = 0;   // a bit for each
  SquareSums rSums_[kWarpM / 16][kWarpN / 16] = {};
};

}  // namespace matmul

#define NORM(name, T, X)                                                   \
  extern "C" __global__ __launch_bounds__(matmul::kNormThreads) void name( \
      const __grid_constant__ matmul::NormProblem own) {                   \
    matmul::normalize<T, X>(own.p, static_cast<T*>(own.normed));           \
  }

#define MATMUL(type, T, m, n)                                                                  \
  extern "C" __global__ __launch_bounds__(matmul::kThreads, 2) void matmul_##m##x##n##_##type( \
      const __grid_constant__ linear::Problem p) {                                             \
    matmul::Matmul<T, m, n>(p).run();                                                          \
  }

#define KERNELS(type, T)           \
  NORM(norm_##type, T, T)          \
  NORM(wide_norm_##type, T, float) \
  MATMUL(type, T, 32, 32)          \
  MATMUL(type, T, 32, 64)          \
  MATMUL(type, T, 64, 64)          \
  MATMUL(type, T, 64, 128)         \
  MATMUL(type, T, 128, 128)

KERNELS(fp16, __half)
KERNELS(bf16, __nv_bfloat16)
