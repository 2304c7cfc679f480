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

// persistent.cuh's tiles. A warp stores 16 rows of kStoreColumns at a time.
constexpr int kPersistentRows = 128, kPersistentThreads = kThreads + 128;
constexpr int kStoreColumns = 32, kStoreBytes = 16 * kStoreColumns * 2;

struct PersistentTile {
  static constexpr int kWarps = kThreads / 32;
  int columns;

  constexpr int stage_bytes() const { return (kPersistentRows + columns) * kHopperDepth * 2; }
  constexpr int stages() const { return (200 << 10) / stage_bytes(); }
  constexpr int store_buffers() const {
    return ((226 << 10) - stages() * stage_bytes()) / (kWarps * kStoreBytes);
  }
  constexpr int shared_bytes() const {
    return stages() * stage_bytes() + store_buffers() * kWarps * kStoreBytes;
  }
};

using linear::Problem;

struct NormProblem {
  Problem p;
  void* normed;
};

// The maps are set only on Hopper. With a gate, the second of `weights` is up_weight's.
struct MappedProblem {
  Problem p;
  int x_rows;          // of a box. TMA takes longer to fill rows with zeros than to load them.
  int prefetch_depth;  // how much of K a block fetches into L2 while earlier kernels run
  // For persistent blocks. A step is a cluster's rows, and a band has that many steps.
  unsigned row_steps, column_tiles, band;
  alignas(128) CUtensorMap x, weights[3], y[3];  // CUDA 12's headers ask for 64, and 13's for 128
};

}  // namespace matmul
