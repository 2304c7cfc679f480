// Checks the arguments that belong to a deferred norm, and gathers them.
#pragma once

#include "kernels/linear/call.h"
#include "kernels/matmul/blocks.h"

namespace matmul {

using namespace linear;

// For rows of `width` values.
inline MomentTable moments_of(const char* name, TensorView moments, int64_t rows, int width) {
  const int64_t count = moments.ndim() ? moments.size(moments.ndim() - 1) : 0;
  TVM_FFI_CHECK(count == 1 || count == 2, ValueError) << name << " must have a last axis of 1 or 2";
  const int step = 2 * kGroupColumns / count;  // they are read in pairs
  TVM_FFI_CHECK(width % step == 0, ValueError)
      << name << " must be of rows that are a multiple of " << step << " values";
  const int groups = width / kGroupColumns;
  return {data_of<float>(name, moments, kFp32, rows * groups * count, 8), groups, int(count),
          1.f / std::max(groups, 1)};
}

inline DeferredNorm deferred_norm(const Call& call, TensorView moments) {
  return {moments_of("moments", moments, call.p.rows, call.p.k)};
}

inline DeferredNorm norm_after(const Call& call, TensorView moments, const char* weight_name,
                               const OptionalTensor& weight, double eps) {
  const Gemm& own = call.p.gemms[0];
  TVM_FFI_CHECK(reinterpret_cast<uintptr_t>(own.y) % 16 == 0, ValueError)
      << "y must start at a multiple of 16 bytes";
  return {{},
          moments_of("moments", moments, call.p.rows, own.n),
          data_of(weight_name, weight, call.type(), own.n),
          float(eps)};
}

inline DeferredNorm post_norm_of(const Call& call, const OptionalTensor& residual_moments,
                                 const OptionalTensor& residual_weight, TensorView moments,
                                 double eps) {
  const Problem& p = call.p;
  TVM_FFI_CHECK(!p.residual_is_fp32 && !p.y_is_fp32, ValueError)
      << "residual and y must have the weights' type";
  DeferredNorm norm = norm_after(call, moments, "residual_weight", residual_weight, eps);
  if (residual_moments)
    norm.read = moments_of("residual_moments", *residual_moments, p.rows, p.gemms[0].n);
  return norm;
}

// It also makes `scaled` the y of a second GEMM, which has no tiles of its own.
inline DeferredNorm pre_norm_of(Call& call, const OptionalTensor& norm_weight, TensorView moments,
                                TensorView scaled, double eps) {
  Problem& p = call.p;
  TVM_FFI_CHECK(p.rows == 0 || p.residual != p.gemms[0].y, ValueError)
      << "y cannot be written over residual";
  p.gemms[1].n = p.gemms[0].n;
  p.gemms[1].y = data_of("scaled", scaled, call.type(), int64_t{p.rows} * p.gemms[0].n);
  return norm_after(call, moments, "norm_weight", norm_weight, eps);
}

}  // namespace matmul
