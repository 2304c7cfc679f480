// What the host hands the kernel.
#pragma once

#include <cstdint>

namespace layer_norm {

constexpr int kHeldPacks = 3, kMaxThreads = 512;
constexpr int kShortRows = 4;  // for a block, where a warp has a row

struct Problem {
  const void *x, *weight, *bias;
  void* y;
  int64_t rows, width;
  float share, eps;  // the first is 1 / width
  bool is_aligned;   // whether every row starts at a multiple of 16 bytes
};

}  // namespace layer_norm
