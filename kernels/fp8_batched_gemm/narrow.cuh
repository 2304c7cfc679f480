// Few rows: bound by reading B. The operands are swapped, so B fills wgmma's 64 rows and A needs
// only 8. The blocks of a cluster split K, and sum their parts through each other's shared memory,
// in a fixed order and with no workspace.
#pragma once

#include "kernels/fp8_batched_gemm/e4m3.cuh"
#include "kernels/fp8_batched_gemm/pipeline.cuh"

namespace fp8_gemm {

// The grid is (rows' tiles x cluster, columns' tiles, batch). Memory is slow to answer when the run
// is this short, so the code before the first load is kept small: it has no division.
template <int kTileM, int kTileN>
class Narrow {
  // With 64 columns the two warpgroups take the stages in turn, and hide each other's waits.
  static constexpr int kTurns = kBlock / kTileN;
  static constexpr int kPitch = partial_pitch(kTileN);
  using Stages = Pipeline<kTileM, kTileN>;

 public:
  static __device__ void run(const Problem& p) {
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), rank = cute::block_rank_in_cluster();
    const int batch = blockIdx.z;
    const Tile tile{batch, int(__clusterIdx().x * kTileM), int(blockIdx.y * kTileN), batch};
    const int first = rank * p.k_share;
    prefetch(p, tile, first);
    Stages stages(p, kWarps / kTurns);
    auto* sReceived = reinterpret_cast<Barrier*>(stages.sStaging());
    if (threadIdx.x == 32 * (kWarps + 1)) {
      sReceived->init(1);
      cutlass::arch::fence_barrier_init();
    }
    const int rows = valid_rows(p, tile.batch);
    const int end = tile.m < rows ? min(first + p.k_share, p.k_blocks) : 0;
    __syncthreads();
    if (p.cluster > 1) cute::cluster_arrive_relaxed();

    if (warp >= kWarps) {
      if (warp == kWarps) {
#pragma unroll 1
        for (int k = first; k < end; ++k) stages.load(tile, k, 1, 0);
      } else if (p.a_block_scales) {
        stages.load_scales(tile, first, end);
      }
      __syncwarp();
      if (p.cluster > 1) cute::cluster_wait();
      asm volatile("cp.async.wait_all;");
      return;
    }
    const float a = value_of(p.a_scale, tile.batch), b = value_of(p.b_scale, tile.batch);
    const float c = value_of(p.c_scale, tile.batch);
    const int turn = kTurns == 1 ? 0 : warp / 4, column = warp * kWarpRows % kTileN;
    float rTotal[kTileM / 2] = {};
    stages.advance(turn);
#pragma unroll 1
    for (int k = first + turn; k < end; k += kTurns) add_stage(p, stages, column / 64, rTotal);

    float* sTile = reinterpret_cast<float*>(sReceived + 2);
    transpose(rTotal, sTile + column, turn);
    if (p.cluster > 1) publish_to_tma();
    synchronize();
    const int count = min(kTileM, p.m - tile.m);
    const int share = p.cluster == 1 ? count : (count + p.cluster - 1) / p.cluster;
    const int top = rank * share, bottom = min(top + share, count);
    if (p.cluster > 1) exchange(p, sTile, *sReceived, rank, share, count);
    sum_and_store(p, tile, rows, __fdividef(a * b, c), sTile, top, bottom, share);
    if (p.cluster > 1) cute::cluster_wait();  // until then, its tile may still be on its way
  }

 private:
  // B's first lines start on their way to L2 while TMA's descriptor is still on its own.
  static __device__ void prefetch(const Problem& p, Tile tile, int first) {
    const int row = tile.n + threadIdx.x % kTileN, at = (first + threadIdx.x / kTileN) * kBlock;
    if (threadIdx.x < 32 * kWarps && row < p.n && at < p.k) {
      const char* gLine = p.b_data + (int64_t{tile.batch} * p.n + row) * p.k + at;
      asm volatile("prefetch.global.L2 [%0];" ::"l"(gLine));
    }
  }

  static __device__ void synchronize() {
    keep_order();
    cutlass::arch::NamedBarrier::sync(32 * kWarps, 0);
    keep_order();
  }

  static __device__ void add_stage(const Problem& p, Stages& stages, int chunk, float* rTotal) {
    stages.wait();
    float rProduct[kTileM / 2], rChunk = 1;
    float2 rRows[kTileM / 8];
    if (p.a_block_scales) {
      rChunk = stages.sChunkScales()[chunk];
      const auto* sRows = reinterpret_cast<const float2*>(stages.sRowScales()) + threadIdx.x % 4;
#pragma unroll
      for (int j = 0; j < kTileM / 8; ++j) rRows[j] = sRows[4 * j];
    }
    start_product<kTileM>(stages.sB() + chunk * 64 * kBlock, stages.sA(), rProduct);
    if (p.a_block_scales) {
#pragma unroll
      for (float2& pair : rRows) pair = {pair.x * rChunk, pair.y * rChunk};
    }
    finish_product<kTileM>(rProduct);
    if (threadIdx.x % 32 == 0) stages.empty().arrive();
    stages.advance(kTurns);
    if (p.a_block_scales) {
#pragma unroll
      for (int i = 0; i < kTileM / 2; ++i) {
        rTotal[i] += (i % 2 ? rRows[i / 4].y : rRows[i / 4].x) * rProduct[i];
      }
    } else {
#pragma unroll
      for (int i = 0; i < kTileM / 2; ++i) rTotal[i] += rProduct[i];
    }
  }

  // From the warps' registers to the block's tile, with a row for each of A's.
  static __device__ void transpose(const float* rTotal, float* sColumns, int turn) {
    const int lane = threadIdx.x % 32;
    float* sOwn = sColumns + lane % 4 * 2 * kPitch + lane / 4;
    const auto at = [&](int i) -> float& {
      return sOwn[(i / 4 * 8 + i % 2) * kPitch + i / 2 % 2 * 8];
    };
    // Each warpgroup hands the other one half of its registers.
    constexpr int kHalf = kTileM / 4;
    if (kTurns == 1) {
#pragma unroll
      for (int i = 0; i < kTileM / 2; ++i) at(i) = rTotal[i];
    } else if (turn == 0) {
#pragma unroll
      for (int i = 0; i < kHalf; ++i) at(i) = rTotal[i];
      synchronize();
#pragma unroll
      for (int i = kHalf; i < 2 * kHalf; ++i) at(i) += rTotal[i];
    } else {
#pragma unroll
      for (int i = kHalf; i < 2 * kHalf; ++i) at(i) = rTotal[i];
      synchronize();
#pragma unroll
      for (int i = 0; i < kHalf; ++i) at(i) += rTotal[i];
    }
  }

  // Each block sums `share` rows, and the others send theirs to follow its tile. A bulk copy needs
  // none of the GPU-wide fences that loads from another block would.
  static __device__ void exchange(const Problem& p, float* sTile, Barrier& sReceived, int rank,
                                  int share, int count) {
    cute::cluster_wait();
    const int other = threadIdx.x;
    const int bytes = max(0, min(share, count - other * share)) * kPitch * 4;
    if (other == rank) {
      sReceived.arrive_and_expect_tx(bytes * (p.cluster - 1));
    } else if (other < p.cluster && bytes > 0) {
      const auto there = [&](void* own) {
        return cute::set_block_rank(cute::cast_smem_ptr_to_uint(own), other);
      };
      const int place = rank - (rank > other);
      asm volatile(
          "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, "
          "[%3];" ::"r"(there(sTile + (kTileM + place * share) * kPitch)),
          "r"(cute::cast_smem_ptr_to_uint(sTile + other * share * kPitch)), "r"(bytes),
          "r"(there(&sReceived))
          : "memory");
    }
    __syncwarp();
    sReceived.wait(0);
    keep_order();
    cute::cluster_arrive_relaxed();
  }

  // A lane takes four columns.
  static __device__ void sum_and_store(const Problem& p, Tile tile, int rows, float scale,
                                       const float* sTile, int top, int bottom, int share) {
    constexpr int kLanes = kTileN / 4, kStep = 32 * kWarps / kLanes;
    constexpr int kAtOnce = kTileM > 2 * kStep ? 4 : 1;
    const int column = threadIdx.x % kLanes * 4, n = tile.n + column;
    const auto read = [&](int row) {
      return *reinterpret_cast<const float4*>(sTile + row * kPitch + column);
    };
#pragma unroll 1
    for (int start = top + threadIdx.x / kLanes; start < bottom; start += kAtOnce * kStep) {
      float4 rSums[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) rSums[i] = read(min(start + i * kStep, bottom - 1));
#pragma unroll 1
      for (int place = 0; place < p.cluster - 1; ++place) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const float4 r = rSums[i], more = read(kTileM + place * share +
                                                 min(start + i * kStep, bottom - 1) - top);
          rSums[i] = {r.x + more.x, r.y + more.y, r.z + more.z, r.w + more.w};
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int m = tile.m + start + i * kStep;
        if (start + i * kStep < bottom)
          store(p, tile, m, n, m < rows ? scaled(rSums[i], scale) : float4{});
      }
    }
  }

  static __device__ void store(const Problem& p, Tile tile, int m, int n, float4 r) {
    if (kTileN == kBlock && p.c_block_scales) {
      const float own =
          block_scale<32>(fmaxf(fmaxf(fabsf(r.x), fabsf(r.y)), fmaxf(fabsf(r.z), fabsf(r.w))));
      r = scaled(r, __fdividef(1, own));
      const int64_t block = int64_t{tile.batch} * p.n_tiles + tile.n / kBlock;
      if (n == tile.n) p.c_block_scales[block * p.m + m] = own;
    }
    if (n >= p.n) return;
    const uint64_t at = ((uint64_t(tile.batch) * p.m + m) * p.n + n) / 4;
    if (p.output == Output::kFloat8) {
      static_cast<uint32_t*>(p.c)[at] = pack_e4m3(r.x, r.y) | pack_e4m3(r.z, r.w) << 16;
    } else {
      static_cast<uint2*>(p.c)[at] = {pack_16_bits(p.output, r.x, r.y),
                                      pack_16_bits(p.output, r.z, r.w)};
    }
  }

  static __device__ float4 scaled(float4 r, float by) {
    return {r.x * by, r.y * by, r.z * by, r.w * by};
  }
};

}  // namespace fp8_gemm
