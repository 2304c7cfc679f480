// Many rows: bound by the tensor cores. A block stays on its multiprocessor and walks the tiles.
// While one warpgroup adds a product to its total, the other one's keeps the tensor cores busy.
#pragma once

#include <cutlass/arch/reg_reconfig.h>

#include <cute/arch/copy_sm90.hpp>

#include "kernels/fp8_batched_gemm/e4m3.cuh"
#include "kernels/fp8_batched_gemm/pipeline.cuh"
#include "kernels/fp8_batched_gemm/tile_order.cuh"
#include "kernels/parts/activations.cuh"

namespace fp8_gemm {

template <int kTileN, Layout kLayout>
class Wide {
  static constexpr int kTileM = kWarps * kWarpRows;
  // A thread has no registers for a second copy of 256 columns, so it multiplies them by halves.
  static constexpr int kWidth = kTileN == 256 ? 128 : kTileN;
  static constexpr bool kGated = kLayout == Layout::kGatedExperts;
  static constexpr int kColumns = kGated ? kTileN / 2 : kTileN;  // of C's tile
  static constexpr int kChunks = kColumns / kChunk, kPerChunk = kChunk / 2;
  using Stages = Pipeline<kTileM, kTileN, kGated>;

 public:
  static __device__ void run(const Problem& p) {
    Stages stages(p, kWarps * p.cluster);
    __syncthreads();
    if (p.cluster > 1) meet_cluster();
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), rank = cute::block_rank_in_cluster();
    if (warp >= kWarps) {
      cutlass::arch::warpgroup_reg_dealloc<40>();
      if (warp == kWarps) {
        for_each_tile(p, rank, [&](Tile tile, int, int k_blocks) {
          for (int k = 0; k < k_blocks; ++k) stages.load(tile, k, p.cluster, rank);
        });
      } else if (warp == kWarps + 1 && p.a_block_scales) {
        for_each_tile(p, rank,
                      [&](Tile tile, int, int k_blocks) { stages.load_scales(tile, 0, k_blocks); });
      } else if (threadIdx.x % 32 == 0) {
        cute::prefetch_tma_descriptor(&p.c_tiles);
      }
    } else {
      cutlass::arch::warpgroup_reg_alloc<232>();
      int slot = 0;
      for_each_tile(p, rank, [&](Tile tile, int rows, int k_blocks) {
        const float a = value_of(p.a_scale, tile.batch), b = value_of(p.b_scale, tile.batch);
        const float c = value_of(p.c_scale, tile.batch);
        float rTotal[kTileN / 2] = {};
        if (kLayout != Layout::kBatched || p.a_block_scales) {
          multiply<true>(p, stages, warp, k_blocks, rTotal);
        } else {
          multiply<false>(p, stages, warp, k_blocks, rTotal);
        }
        tile.m += warp * kWarpRows;
        if constexpr (kGated) {
#pragma unroll
          for (int i = 0; i < kColumns / 2; ++i)
            rTotal[i] = silu(rTotal[i]) * rTotal[kColumns / 2 + i];
        }
        char* sSlots = stages.sStaging() + warp * p.slots * kSlotBytes;
        const float scale = __fdividef(a * b, c);
        // The commonest case has no jump, each of which would wait for instructions.
        if (!kGated && p.output == Output::kBfloat16 && tile.m + kWarpRows <= rows)
          return store<Output::kBfloat16>(p, tile, sSlots, slot, rTotal, scale);
        finish(p, tile, rows, scale, rTotal);
        if (kLayout != Layout::kBatched && tile.m + kWarpRows > rows) {
          store_last_rows(p, tile, rows, rTotal);
        } else if (!kGated && p.output == Output::kBfloat16) {
          store<Output::kBfloat16>(p, tile, sSlots, slot, rTotal);
        } else if (!kGated && p.output == Output::kFloat16) {
          store<Output::kFloat16>(p, tile, sSlots, slot, rTotal);
        } else {
          store<Output::kFloat8>(p, tile, sSlots, slot, rTotal);
        }
      });
      cute::tma_store_wait<0>();
    }
    __syncwarp();
    if (p.cluster > 1) meet_cluster();  // the other block still signals this one's barriers
  }

 private:
  static __device__ void meet_cluster() {
    cute::cluster_arrive_relaxed();
    cute::cluster_wait();
  }

  template <class Visit>
  static __device__ void for_each_tile(const Problem& p, int rank, Visit visit) {
    const TileOrder<kTileM, kColumns> order(p, rank);
    if constexpr (kLayout == Layout::kBatched) {
      order.over_batch(visit);
    } else {
      order.over_experts(visit);
    }
  }

  struct Scales {
    float rows[2] = {1, 1};
    float4 chunks = {1, 1, 1, 1};
  };

  static __device__ void read_scales(const Stages& stages, int warp, Scales& r) {
    const float* sRow = stages.sRowScales() + warp * kWarpRows + threadIdx.x % 32 / 4;
    r.rows[0] = sRow[0], r.rows[1] = sRow[8];
    r.chunks = *reinterpret_cast<float4*>(stages.sChunkScales());
  }

  // The next stage is awaited while the tensor cores work, as nothing else would hide that.
  template <bool kHasScales>
  static __device__ void multiply(const Problem& p, Stages& stages, int warp, int k_blocks,
                                  float* rTotal) {
    if (k_blocks == 0) return;
    const int lane = threadIdx.x % 32;
    Scales next;
    stages.wait();
    if (kHasScales) read_scales(stages, warp, next);
#pragma unroll 1
    for (int k = k_blocks; k > 0; --k) {
      const Scales own = next;
      const float chunks[] = {own.chunks.x, own.chunks.y, own.chunks.z, own.chunks.w};
#pragma unroll
      for (int start = 0; start < kTileN; start += kWidth) {
        float rProduct[kWidth / 2];
        start_product<kWidth>(stages.sA() + warp / 4 * 64 * kBlock, stages.sB() + start * kBlock,
                              rProduct);
        Barrier& empty = stages.empty();
        const bool is_last = start + kWidth == kTileN;
        if (is_last) stages.advance();
        if (is_last && k > 1) {
          stages.wait();
          if (kHasScales) read_scales(stages, warp, next);
        }
        finish_product<kWidth>(rProduct);
        if (is_last) empty.arrive(lane, lane < p.cluster);
#pragma unroll
        for (int i = 0; i < kWidth / 2; ++i) {
          const int at = start / 2 + i;
          // A tile that is a multiple of the block starts at one, so its chunks' scales pair up.
          const int chunk = kTileN % kBlock ? at / kPerChunk : at / kPerChunk / 2 * 2;
          rTotal[at] += (kHasScales ? own.rows[i / 2 % 2] * chunks[chunk] : 1) * rProduct[i];
        }
      }
    }
  }

  // Scales a warp's rows, and zeroes those that are not valid, whatever A holds there.
  static __device__ void finish(const Problem& p, Tile tile, int rows, float scale, float* rTotal) {
    const int row = tile.m + threadIdx.x % 32 / 4;
    if (scale != 1) {
#pragma unroll
      for (int i = 0; i < kColumns / 2; ++i) rTotal[i] *= scale;
    }
    if (tile.m + kWarpRows > rows) {
#pragma unroll
      for (int i = 0; i < kColumns / 2; ++i) rTotal[i] = row + i / 2 % 2 * 8 < rows ? rTotal[i] : 0;
    }
    if (kColumns % kBlock || !p.c_block_scales) return;
    const int n_blocks = (p.columns + kBlock - 1) / kBlock;
#pragma unroll
    for (int part = 0; part < kColumns / kBlock * 2; ++part) {
      float* rRow = rTotal + part / 2 * kBlock / 2 + part % 2 * 2;
      float amax = 0;
#pragma unroll
      for (int i = 0; i < kBlock / 4; ++i) amax = fmaxf(amax, fabsf(rRow[i / 2 * 4 + i % 2]));
      const float own = block_scale<4>(amax), inverse = __fdividef(1, own);
#pragma unroll
      for (int i = 0; i < kBlock / 4; ++i) rRow[i / 2 * 4 + i % 2] *= inverse;
      const int block = tile.n / kBlock + part / 2, m = row + part % 2 * 8;
      if (threadIdx.x % 4 == 0 && block < n_blocks &&
          m < (kLayout == Layout::kBatched ? p.m : rows)) {
        p.c_block_scales[(int64_t{tile.row_batch} * n_blocks + block) * p.m + m] = own;
      }
    }
  }

  // The rows after an expert's last are the next one's, and TMA would write them too.
  static __device__ void store_last_rows(const Problem& p, Tile tile, int end,
                                         const float* rTotal) {
    const int row = tile.m + threadIdx.x % 32 / 4, column = tile.n + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i) {
      const int m = row + i % 2 * 8, n = column + i / 2 * 8;
      if (m >= end || n >= p.columns) continue;
      const int64_t pair = (int64_t{m} * p.columns + n) / 2;
      const float low = rTotal[2 * i], high = rTotal[2 * i + 1];
      if constexpr (kGated) {
        static_cast<uint16_t*>(p.c)[pair] = pack_e4m3(low, high);
      } else {
        static_cast<uint32_t*>(p.c)[pair] = pack_16_bits(p.output, low, high);
      }
    }
  }

  // Each warp has slots of its own, so no barrier is needed, and TMA clips the edges.
  template <Output kType>
  static __device__ void store(const Problem& p, Tile tile, char* sSlots, int& slot,
                               const float* rTotal, float scale = 1) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      if (p.slots == 1) cute::tma_store_wait<0>();
      if (p.slots == 2) cute::tma_store_wait<1>();
      cute::tma_store_wait<3>();
      __syncwarp();
      char* sSlot = sSlots + slot * kSlotBytes;
      slot = (slot + 1) & (p.slots - 1);
#pragma unroll
      for (int j = 0; j < kChunk / 16; ++j) {
        float r[8];
#pragma unroll
        for (int i = 0; i < 8; ++i) r[i] = scale * rTotal[chunk * kPerChunk + 8 * j + i];
        if constexpr (kType == Output::kFloat8) {
          char* sRow = sSlot + lane / 4 * kChunk + (j ^ lane / 8) * 16 + lane % 4 * 2;
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            *reinterpret_cast<uint16_t*>(sRow + i % 2 * 8 * kChunk + i / 2 * 8) =
                pack_e4m3(r[2 * i], r[2 * i + 1]);
          }
        } else {
          char* sRow = sSlot + lane % 16 * 2 * kChunk + ((2 * j + lane / 16) ^ lane % 8) * 16;
          cute::SM90_U32x4_STSM_N::copy(
              pack_16_bits(kType, r[0], r[1]), pack_16_bits(kType, r[2], r[3]),
              pack_16_bits(kType, r[4], r[5]), pack_16_bits(kType, r[6], r[7]),
              *reinterpret_cast<cute::uint128_t*>(sRow));
        }
      }
      publish_to_tma();
      __syncwarp();
      if (cute::elect_one_sync()) {
        cute::SM90_TMA_STORE_3D::copy(&p.c_tiles, sSlot, tile.n + chunk * kChunk, tile.m,
                                      tile.row_batch);
        cute::tma_store_arrive();
      }
    }
  }
};

}  // namespace fp8_gemm
