// From a warp's 16 rows of wgmma's sums to y: the residual, the bias, the activation and the gate.
// A jump costs as much here as 40 other instructions, so each common case is one straight run.
#pragma once

#include "kernels/matmul/columns.cuh"
#include "kernels/matmul/fragment.cuh"
#include "kernels/matmul/schedule.cuh"

namespace matmul {

template <class T, int kN, int kBuffers>
class Epilogue {
  static constexpr int kGroup = 16;  // columns, of which a thread has 8 values

 public:
  using Sums = float[kN / 2];
  using Bias = ColumnValues<T, kN>;

  // `sBuffers` is the warp's own.
  __device__ Epilogue(const MappedProblem& given, char* sBuffers)
      : given_(given), p_(given.p), sBuffers_(sBuffers) {}

  // Nothing waits for it before `finish`.
  __device__ Bias load_bias(Work work) const {
    const Gemm& own = p_.gemms[work.gemm];
    const int left = own.bias ? min(own.n - work.column, p_.columns) : 0;  // up_weight has none
    return Bias::load(own.bias, work.column, left);
  }

  // Whether there is a residual with nothing between it and the sums. The caller adds that one.
  __device__ bool has_early_residual() const { return p_.residual && is_linear(); }

  __device__ void add_bias(Work rows, const Bias& rBias, Sums& rSums) const {
    if (p_.gemms[rows.gemm].bias)
      rBias.for_each([&](int at, int, float bias) { rSums[at] += bias; });
  }

  // The sums are first multiplied by their row's scale.
  __device__ void add_bias(Work rows, const Bias& rBias, const float (&scales)[2],
                           Sums& rSums) const {
    if (p_.gemms[rows.gemm].bias)
      return rBias.for_each(
          [&](int at, int h, float bias) { rSums[at] = rSums[at] * scales[h] + bias; });
#pragma unroll
    for (int i = 0; i < kN / 2; ++i) rSums[i] *= scales[i / 2 % 2];
  }

  __device__ void store(Work rows, const Sums& rY) { finish_as<Activation::kNone>(rows, rY); }

  __device__ void finish(Work rows, Sums& rSums) {
    const Ending ending = given_.ending;
    if (ending == Ending::kPlain) return store(rows, rSums);
    if (ending == Ending::kFp32) return Fragment<T>(p_, rows, 0).store_fp32(rSums);
    if (ending == Ending::kGelu) return finish_as<Activation::kGelu>(rows, rSums);
    if (ending == Ending::kSwiglu) return finish_as<Activation::kSilu, true>(rows, rSums);
    if (ending == Ending::kGeluTanh) return finish_as<Activation::kGeluTanh>(rows, rSums);
    if (ending == Ending::kRelu) return finish_as<Activation::kRelu>(rows, rSums);
    finish_any(rows, rSums);
  }

 private:
  __device__ bool is_linear() const { return p_.activation == Activation::kNone && !p_.up_weight; }

  // One part leaves while the next is computed. A gate's second half is up_weight's.
  template <Activation kActivation, bool kGated = false>
  __device__ void finish_as(Work rows, const Sums& rSums) {
    constexpr int kColumns = kGated ? kN / 2 : kN;
    constexpr int kPart = kColumns % kStoreColumns ? kGroup : kStoreColumns;
#pragma unroll
    for (int column = 0; column < kColumns; column += kPart) {
      float rY[kPart / 2];
#pragma unroll
      for (int i = 0; i < kPart / 2; ++i) {
        const int at = min(column / 2 + i, kColumns / 2 - 1);
        rY[i] = activate(kActivation, rSums[at]);
        if constexpr (kGated) rY[i] *= rSums[kN / 4 + at];
      }
      if constexpr (kPart == kGroup) {
        Fragment<T>(p_, rows, column).store(rY);
      } else {
        store_with_tma(given_.y[rows.gemm], rows.row, rows.column + column, rY);
      }
    }
  }

  // Registers have no index at run time, so the next group's values move to the front.
  __device__ void finish_any(Work rows, Sums& rSums) const {
#pragma unroll 1
    for (int column = 0; column < p_.columns; column += kGroup) {
      const Fragment<T> own(p_, rows, column);
      float rY[kGroup / 2];
#pragma unroll
      for (int i = 0; i < kGroup / 2; ++i) rY[i] = rSums[i];
      activate_all(p_.activation, rY);
#pragma unroll
      for (int i = 0; i < kGroup / 2; ++i)
        rY[i] *= p_.up_weight ? rSums[min(kN / 4 + i, kN / 2 - 1)] : 1;
      if (p_.residual && !is_linear()) own.add_residual(own.template load_residual<kGroup>(), rY);
      p_.y_is_fp32 ? own.store_fp32(rY) : own.store(rY);
#pragma unroll
      for (int i = kGroup / 2; i < kN / 2; ++i) rSums[i - kGroup / 2] = rSums[i];
    }
  }

  // TMA writes a buffer out while the warp goes on.
  __device__ void store_with_tma(const CUtensorMap& y, int row, int column, const float* rY) {
    const int lane = threadIdx.x % 32;
    char* sBuffer = sBuffers_ + buffer_ * kStoreBytes;
    if (++buffer_ == kBuffers) buffer_ = 0;
    cute::tma_store_wait<kBuffers - 1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kStoreColumns / 16; ++i) {
      const int chunk = (2 * i + lane / 16) ^ (lane / 2 % 4);  // the swizzle of 64 bytes
      const float* rOwn = rY + 8 * i;
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       cute::cast_smem_ptr_to_uint(sBuffer + lane % 16 * 64 + chunk * 16)),
                   "r"(packed<T>(rOwn[0], rOwn[1])), "r"(packed<T>(rOwn[2], rOwn[3])),
                   "r"(packed<T>(rOwn[4], rOwn[5])), "r"(packed<T>(rOwn[6], rOwn[7]))
                   : "memory");
    }
    cute::tma_store_fence();
    __syncwarp();
    if (cute::elect_one_sync()) {
      cute::SM90_TMA_STORE_2D::copy(&y, sBuffer, column, row);
      cute::tma_store_arrive();
    }
  }

  const MappedProblem& given_;
  const Problem& p_;
  char* const sBuffers_;
  int buffer_ = 0;
};

}  // namespace matmul
