// Reads and writes a MomentTable, for a warp's 16 rows in the layout of wgmma's sums.
#pragma once

#include "kernels/matmul/blocks.h"

namespace matmul {

__device__ inline float sum_over_quad(float value) {
  value += __shfl_xor_sync(~0u, value, 1);
  return value + __shfl_xor_sync(~0u, value, 2);
}

struct RowNorm {
  float mean, scale;
};

// A row's four lanes share its moments. Each holds kHeld pairs, for which nothing waits before
// `norm`, since a load queues behind all that TMA has on its way.
template <int kHeld>
class MomentReader {
 public:
  __device__ void load(const MomentTable& table, int first_row, int rows) {
    const int pairs = table.groups * table.count / 2, first = threadIdx.x % 4;
    const float2* gRows[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int row = min(first_row + int(threadIdx.x % 32 / 4) + 8 * h, rows - 1);
      gRows[h] = reinterpret_cast<const float2*>(table.data) + int64_t{row} * pairs + first;
#pragma unroll
      for (int i = 0; i < kHeld; ++i)
        rHeld_[h][i] = first + 4 * i < pairs ? gRows[h][4 * i] : float2{};
    }
#pragma unroll 1
    for (int at = 4 * kHeld; at < pairs; at += 16) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int own = at + i / 2 * 4;
        add(rHeld_[i % 2][0], first + own < pairs ? gRows[i % 2][own] : float2{});
      }
    }
  }

  // `h` is 1 for the lower row.
  __device__ RowNorm norm(const MomentTable& table, int h) const {
    float2 sums{};
#pragma unroll
    for (int i = 0; i < kHeld; ++i) add(sums, rHeld_[h][i]);
    const float first = sum_over_quad(sums.x) * table.share;
    const float second = sum_over_quad(sums.y) * table.share;
    const float mean = table.count == 2 ? first : 0;
    const float square = table.count == 2 ? second : fabsf(first) + second;
    // Below that share, the difference is only rounding.
    return {mean, rsqrtf(fmaxf(fabsf(square - mean * mean), 0x1p-23f * square))};
  }

 private:
  // A tuner's random values can be negative where a mean square cannot, and all configs must agree
  // on them, whichever pairs they hold.
  static __device__ void add(float2& sums, float2 pair) {
    sums.x += pair.x, sums.y = fabsf(sums.y) + fabsf(pair.y);
  }

  float2 rHeld_[2][kHeld];
};

// Those of `gains[h] * rY`, and `eps` likewise. The lanes of a row halve what they carry with each
// exchange, so that each ends with one of the two moments of one of the two rows.
template <int kCount>
__device__ void write_moments(const MomentTable& table, Work rows, int row_count, float eps,
                              const float (&gains)[2], const float (&rY)[kCount]) {
  constexpr int kOwn = kGroupColumns / 2;  // a thread's values of a group
  const bool has_square = threadIdx.x % 2, is_lower = threadIdx.x & 2;
  const int row = rows.row + threadIdx.x % 32 / 4 + 8 * is_lower;
  const int first = rows.column / kGroupColumns;
  const int left = row < row_count && (has_square || table.count == 2) ? table.groups - first : 0;
  float* gOwn = table.data + (int64_t{row} * table.groups + first) * table.count +
                (has_square ? table.count - 1 : 0);
  const float gain = is_lower ? gains[1] : gains[0], factor = has_square ? gain * gain : gain;
#pragma unroll
  for (int group = 0; group < kCount / kOwn; ++group) {
    float sums[2] = {-0.f, -0.f}, squares[2] = {};
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const float value = rY[group * kOwn + i];
      sums[i / 2 % 2] += value, squares[i / 2 % 2] += value * value;
    }
    const auto exchanged = [](bool takes_second, float a, float b, int distance) {
      return (takes_second ? b : a) + __shfl_xor_sync(~0u, takes_second ? a : b, distance);
    };
    const float total = exchanged(is_lower, exchanged(has_square, sums[0], squares[0], 1),
                                  exchanged(has_square, sums[1], squares[1], 1), 2);
    const float moment = factor * (total / kGroupColumns + (has_square ? eps : 0));
    if (group < left) gOwn[group * table.count] = moment;
  }
}

}  // namespace matmul
