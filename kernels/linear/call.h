// Checks the arguments of matvec or matmul, and gathers them into a Problem.
#pragma once

#include <algorithm>
#include <climits>
#include <string_view>

#include "kernels/linear/problem.h"
#include "kernels/parts/arguments.h"

namespace linear {

using namespace kernels;

class Call {
 public:
  // A block makes `columns` of y. All tensors but x and the weights start at `alignment` values.
  Call(TensorView x, TensorView weight, const OptionalTensor& norm_weight,
       const OptionalTensor& norm_bias, double eps, int64_t columns, int alignment)
      : is_fp16(weight.dtype() == kFp16), device(x.device().device_id), alignment_(alignment) {
    const int64_t k = x.ndim() ? x.size(x.ndim() - 1) : 0;
    TVM_FFI_CHECK(k > 0 && k % 8 == 0 && k < 1 << 30 && x.numel() / k < 1 << 30, ValueError)
        << "x must have under 2^30 rows, of a multiple of 8 values";
    TVM_FFI_CHECK(norm_weight || !norm_bias, ValueError) << "norm_bias needs norm_weight";
    p.k = k, p.rows = x.numel() / k, p.eps = eps, p.columns = columns;
    p.x_is_fp32 = x.dtype() == kFp32;
    TVM_FFI_CHECK(norm_weight || !p.x_is_fp32, ValueError) << "an x in fp32 needs norm_weight";
    p.x = data_of("x", x, type(p.x_is_fp32), x.numel());
    p.norm_weight = data_of("norm_weight", norm_weight, type(), k);
    p.norm_bias = data_of("norm_bias", norm_bias, type(), k);
    for (Gemm& each : p.gemms) each.first_block = INT_MAX;
  }

  void add(TensorView weight, const OptionalTensor& bias, TensorView y) {
    const int64_t n = weight.numel() / p.k;
    TVM_FFI_CHECK(n < 1 << 29 && n % alignment_ == 0, ValueError)
        << "a weight must have under 2^29 outputs, a multiple of " << alignment_;
    if (count_ == 0) p.y_is_fp32 = y.dtype() == kFp32;
    p.gemms[count_++] = {data_of("a weight", weight, type(), n * p.k),
                         values_of("a bias", bias, false, n),
                         values_of("an output", y, p.y_is_fp32, n * p.rows), int(n), blocks};
    blocks += ceil_div(n, p.columns);
  }

  // What follows the one GEMM that was added.
  void then(std::string_view activation, const OptionalTensor& up_weight,
            const OptionalTensor& residual) {
    const int64_t n = p.gemms[0].n;
    p.activation = activation_named(activation);
    p.up_weight = data_of("up_weight", up_weight, type(), n * p.k);
    p.residual_is_fp32 = residual && residual.value().dtype() == kFp32;
    p.residual = values_of("residual", residual, p.residual_is_fp32, n * p.rows);
  }

  DLDataType type(bool is_fp32 = false) const { return is_fp32 ? kFp32 : is_fp16 ? kFp16 : kBf16; }

  const bool is_fp16;
  const int device;
  int blocks = 0;  // along the columns of all GEMMs
  Problem p{};

 private:
  static Activation activation_named(std::string_view name) {
    constexpr std::string_view kNames[] = {"none", "relu", "silu", "gelu", "gelu_tanh"};
    for (int i = 0; i < 5; ++i) {
      if (name == kNames[i]) return static_cast<Activation>(i);
    }
    TVM_FFI_THROW(ValueError) << "the activation is '" << name
                              << "'; use none, relu, silu, gelu or gelu_tanh";
    TVM_FFI_UNREACHABLE();
  }

  void* values_of(const char* name, const OptionalTensor& tensor, bool is_fp32,
                  int64_t count) const {
    return data_of(name, tensor, type(is_fp32), count,
                   std::min(alignment_ * (is_fp32 ? 4 : 2), 16));
  }

  int alignment_, count_ = 0;
};

}  // namespace linear
