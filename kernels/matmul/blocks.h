// What the host and the kernels agree on.
#pragma once

#include <cuda.h>

#include "kernels/linear/problem.h"

namespace matmul {

constexpr int kThreads = 256, kNormThreads = 128;
// The smallest GPUs have 99 KiB, and two blocks fit Hopper's.
constexpr int kSharedBytes = 96 << 10;

// On Hopper, tiles of this many rows or more are hopper.cuh's.
constexpr int kHopperRows = 64;
constexpr int kHopperThreads = kThreads + 32, kHopperDepth = 64;

using linear::Problem;

struct NormProblem {
  Problem p;
  void* normed;
};

// The maps are set only on Hopper. With a gate, the second of `weights` is up_weight's.
struct MappedProblem {
  Problem p;
  CUtensorMap x, weights[3];
};

}  // namespace matmul
