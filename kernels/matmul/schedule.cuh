// Which tiles a persistent block has, and the ring of stages that their operands pass through.
#pragma once

#include "kernels/linear/steps.cuh"
#include "kernels/matmul/blocks.h"
#include "kernels/parts/ring.cuh"

namespace matmul {

using namespace linear;

// A block's place in its cluster.
struct Rank {
  int slice, row, column;

  __device__ explicit Rank(const MappedProblem& given)
      : slice(given.slices > 1 ? blockIdx.z : 0),
        row(given.cluster_rows > 1 ? blockIdx.z : 0),
        column(given.cluster_columns > 1 ? blockIdx.z : 0) {}
};

// Tiles go down a band of rows and then along it, so those that run together share L2.
template <int kM>
__device__ Work work_at(const MappedProblem& given, Rank rank, unsigned index) {
  const unsigned band = given.band, top = index / (band * given.column_steps) * band;
  const unsigned height = min(band, given.row_steps - top);
  index -= top * given.column_steps;
  const int tile = index / height * given.cluster_columns + rank.column;
  const int gemm = gemm_index_of(given.p, tile);
  return {gemm, int((top + index % height) * given.cluster_rows + rank.row) * kM,
          (tile - given.p.gemms[gemm].first_block) * given.p.columns};
}

struct Barriers : StageBarriers<kMaxStages> {
  uint64_t slices[8];  // for each warp
};

}  // namespace matmul
