// What the host hands a kernel of matvec or matmul.
#pragma once

namespace linear {

constexpr int kPanelDepth = 64;  // the values of K that fill a row of 128 bytes, for TMA

enum class Activation : int { kNone, kRelu, kSilu, kGelu, kGeluTanh };

struct Gemm {
  const void *weight, *bias;
  void* y;
  int n;
  int first_block;
};

struct Problem {
  const void *x, *norm_weight, *norm_bias, *up_weight, *residual;
  Gemm gemms[3];
  int rows, k;
  int columns;  // of y, for a block
  float eps;
  Activation activation;
  bool x_is_fp32, residual_is_fp32, y_is_fp32;
};

}  // namespace linear
