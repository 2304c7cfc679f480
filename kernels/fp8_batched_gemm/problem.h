// What the host hands a GEMM kernel, and how both lay out its shared memory.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace fp8_gemm {

constexpr int kBlock = 128;  // of the scales, and the depth of a pipeline stage
constexpr int kChunk = 64;   // columns that share a scale of B's in any tile, and one TMA store
constexpr int kWarpRows = 16;
constexpr int kSlotBytes = kWarpRows * kChunk * 2;  // a warp's staging for one such store
constexpr int kWarps = 8;                           // those that multiply
constexpr int kMaxCluster = 8;

enum class Output : int { kBfloat16, kFloat16, kFloat8 };

// How A's rows meet the matrices of B. Experts' rows lie one after another in one matrix. With a
// gate, an expert's second half of rows multiplies the SiLU of what its first half gives.
enum class Layout : int { kBatched, kExperts, kGatedExperts };

// One for the tensor, with a step of 0, or one for each batch entry. Null stands for 1.
struct Scale {
  const float* values;
  int step;
};

struct Problem {
  alignas(128) CUtensorMap a, b, c_tiles;  // CUDA 12's headers ask for 64, and 13's for 128
  const char* b_data;
  void* c;
  Scale a_scale, b_scale, c_scale;
  const float *a_block_scales, *b_block_scales;
  float* c_block_scales;
  const int32_t *valid_rows, *expert_ends;
  int batch, m, n, k, k_blocks;
  int columns;           // of C: n, or with a gate half of that
  int m_tiles, n_tiles;  // under multicast, a cluster's tiles count as one
  Output output;
  int stages, cluster;
  int staging_bytes;  // for the epilogue
  int slots;          // of each warp of the wide kernel
  int k_share;        // the stages that each block of the narrow kernel multiplies
  bool bulk_scales;
};

// The stages' tiles come first, then the epilogue's staging, the stages' scales, and the barriers.

constexpr int tile_bytes(int tile_m, int tile_n) { return (tile_m + tile_n) * kBlock; }

// A's scale for each row, then B's for each chunk.

constexpr int scale_count(int tile_m) { return tile_m + 4; }

constexpr int stage_bytes(int tile_m, int tile_n) {
  return tile_bytes(tile_m, tile_n) + scale_count(tile_m) * 4 + 2 * 8;
}

// The narrow kernel's staging has a barrier, its own fp32 tile, and the rows that others send it.
// The padding spreads a tile over the banks.
constexpr int partial_pitch(int tile_n) { return tile_n + 4; }

constexpr int narrow_staging_bytes(int tile_m, int tile_n, int cluster) {
  const int received = (cluster - 1) * ((tile_m + cluster - 1) / cluster);
  return 16 + (tile_m + received) * partial_pitch(tile_n) * 4;
}

}  // namespace fp8_gemm
