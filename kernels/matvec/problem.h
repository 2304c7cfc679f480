// What the host hands the kernel.
#pragma once

namespace matvec {

constexpr int kRows = 8;  // of x, for a block
constexpr int kMaxWarps = 16;

enum class Activation : int { kNone, kRelu, kSilu, kGelu, kGeluTanh };

struct Product {
  const void *weight, *bias;
  void* y;
  int n;
  int first_block;
};

struct Problem {
  const void *x, *norm_weight, *norm_bias, *up_weight, *residual;
  Product products[3];
  int rows, k;
  int columns;  // of y, for a block: 8, or without up_weight 16
  float eps;
  Activation activation;
  bool writes_fp32;
};

}  // namespace matvec
