// What the host and the kernels agree on.
#pragma once

#include "kernels/linear/problem.h"

namespace matvec {

constexpr int kRows = 8;  // of x, for a block
constexpr int kMaxWarps = 16;

// streaming.cuh's blocks.
constexpr int kStreamThreads = 256, kChunkDepth = 1024;
constexpr int kMaxNormedBytes = 66 << 10;

// The padding spreads the banks.
constexpr int normed_pitch(int k) { return k + 32; }

struct StreamProblem {
  linear::Problem p;
  int tiles;
  int ahead;     // how many chunks a block keeps on their way
  int handover;  // how many it has left when it lets the next kernel start
};

}  // namespace matvec
