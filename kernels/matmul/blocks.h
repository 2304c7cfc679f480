// What the host and the kernels agree on.
#pragma once

#include "kernels/linear/problem.h"

namespace matmul {

constexpr int kThreads = 256, kNormThreads = 128;
constexpr int kSharedBytes =
    96 << 10;  // the smallest GPUs have 99 KiB, and two blocks fit Hopper's

struct NormProblem {
  linear::Problem p;
  void* normed;
};

}  // namespace matmul
