// What the host and the kernels agree on.
#pragma once

#include <cuda.h>

#include "kernels/linear/problem.h"

namespace matvec {

using linear::kPanelDepth;

constexpr int kRows = 8;  // of x, for a block
constexpr int kMaxWarps = 16;

// streaming.cuh's blocks. A chunk is 16 rows of the weights, in two halves, and kChunkDepth of K.
constexpr int kStreamThreads = 256;  // that multiply
constexpr int kStages = 3;           // with more on their way, the memory is slower
constexpr int kChunkPanels = 16, kChunkDepth = kChunkPanels * kPanelDepth;
constexpr int kHalfBytes = 8 * 2 * kChunkDepth;
constexpr int kMaxNormedBytes = 66 << 10;

constexpr int stage_bytes(int x_rows) { return 2 * kHalfBytes + x_rows * 2 * kChunkDepth; }

// The padding spreads the banks.
constexpr int normed_pitch(int k) { return k + 8; }

// With a gate, the second of `weights` is up_weight's.
struct StreamProblem {
  linear::Problem p;
  int tiles;
  alignas(128) CUtensorMap x, weights[3];  // CUDA 12's headers ask for 64, and 13's for 128
};

}  // namespace matvec
