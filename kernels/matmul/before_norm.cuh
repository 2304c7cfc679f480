// A warp's part in a GEMM whose rows a deferred norm reads: it writes their moments. After a
// post-norm its residual is such rows too, which it normalizes.
#pragma once

#include "kernels/matmul/columns.cuh"
#include "kernels/matmul/fragment.cuh"
#include "kernels/matmul/moments.cuh"

namespace matmul {

template <class T, int kN, Kind kKind, int kHeld>
class BeforeNorm {
  static constexpr bool kIsPostNorm = kKind == Kind::kPostNorm;
  static constexpr int kSampleColumns = 16;
  using Sums = float[kN / 2];

 public:
  __device__ BeforeNorm(const Problem& p, const DeferredNorm& norm, Work rows)
      : p_(p), norm_(norm), rows_(rows) {}

  // Nothing waits for these loads before `reduce`.
  __device__ void load() {
    const int count = norm_.weight ? min(p_.gemms[0].n - rows_.column, kN) : 0;
    weight_ = ColumnValues<T, kN>::load(norm_.weight, rows_.column, count, 1);
    if constexpr (kIsPostNorm) {
      moments_.load(norm_.read, rows_.row, p_.rows);
    } else {
      sample_ = Fragment<T>(p_, {0, rows_.row, 0}, 0).template load_residual<kSampleColumns>();
    }
  }

  __device__ Residual<kN> load_residual() const {
    const Fragment<T> own(p_, rows_, 0);
    return kIsPostNorm ? own.template load_narrow_residual<kN>() : own.template load_residual<kN>();
  }

  __device__ void reduce() { kIsPostNorm ? choose_norms() : choose_gains(); }

  __device__ void add_residual(const Residual<kN>& rResidual, Sums& rSums) const {
    if constexpr (kIsPostNorm) {
      weight_.for_each([&](int at, int h, float weight) {
        const auto& pair = reinterpret_cast<const Pack<T, 2>&>(rResidual.pairs[at / 2].x);
        rSums[at] += (pair[at % 2] * scales_[h] + shifts_[h]) * weight;
      });
    } else {
      Fragment<T>(p_, rows_, 0).add_residual(rResidual, rSums);
    }
  }

  // `store(rows, rY)` writes values in the weights' type, to the y of `rows.gemm`.
  template <class Store>
  __device__ void finish(Sums& rY, Store store) const {
    if (!kIsPostNorm && p_.y_is_fp32) {
      Fragment<T>(p_, rows_, 0).store_fp32(rY);
    } else {
      store(rows_, rY);
    }
    if constexpr (kIsPostNorm) {
      write_moments(norm_.written, rows_, p_.rows, norm_.eps, {1, 1}, rY);
    } else {
      write_moments(norm_.written, rows_, p_.rows, norm_.eps, scales_, rY);
      weight_.for_each([&](int at, int h, float weight) { rY[at] *= scales_[h] * weight; });
      store(Work{1, rows_.row, rows_.column}, rY);
    }
  }

 private:
  __device__ void choose_norms() {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const RowNorm own = moments_.norm(norm_.read, h);
      scales_[h] = norm_.read.data ? own.scale : 1, shifts_[h] = -own.mean * scales_[h];
    }
  }

  // A stream in fp32 may be beyond fp16's range, so each row is scaled down by a gain, which the
  // norm then cancels. All of a row's tiles must choose the same, so they read the same residuals.
  __device__ void choose_gains() {
    constexpr float kMaxGain = 0x1p-2f, kTypicalValue = 0x1p-6f;
    float rSample[kSampleColumns / 2] = {}, squares[2] = {};
    Fragment<T>(p_, rows_, 0).add_residual(sample_, rSample);
#pragma unroll
    for (int i = 0; i < kSampleColumns / 2; ++i) squares[i / 2 % 2] += rSample[i] * rSample[i];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const float square = sum_over_quad(squares[h]) / kSampleColumns;
      scales_[h] = fminf(kMaxGain, kTypicalValue * rsqrtf(square));
    }
  }

  const Problem& p_;
  const DeferredNorm& norm_;
  const Work rows_;
  ColumnValues<T, kN> weight_;
  MomentReader<kHeld> moments_;
  Residual<kSampleColumns> sample_;
  float scales_[2], shifts_[2];  // those of the residual's norm, or the gains
};

}  // namespace matmul
