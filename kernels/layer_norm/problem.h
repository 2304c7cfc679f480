// What the host hands the kernel.
#pragma once

#include <cstdint>

namespace layer_norm {

constexpr int kHeldPacks = 4, kMaxThreads = 512;

struct Problem {
  const void *x, *weight, *bias;
  void* y;
  int64_t width;
  float eps;
  bool is_aligned;  // whether every row starts at a multiple of 16 bytes
};

}  // namespace layer_norm
