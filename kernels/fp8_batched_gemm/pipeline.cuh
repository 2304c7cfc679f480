// The ring of stages between the warp that loads and the warpgroups that multiply.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cutlass/arch/barrier.h>

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/copy_sm90_desc.hpp>
#include <cute/arch/copy_sm90_tma.hpp>
#include <cute/arch/mma_sm90.hpp>

#include "kernels/fp8_batched_gemm/problem.h"

namespace fp8_gemm {

struct Tile {
  int batch, m, n;  // where it starts
  int row_batch;    // the entry of A and C, where `batch` is that of B
};

__device__ inline int valid_rows(const Problem& p, int batch) {
  return p.valid_rows ? min(p.valid_rows[batch], p.m) : p.m;
}

__device__ inline float value_of(const Scale& scale, int batch) {
  return scale.values ? scale.values[batch * scale.step] : 1.f;
}

__device__ inline uint32_t pack_16_bits(Output type, float low, float high) {
  const __nv_bfloat162 brain = __floats2bfloat162_rn(low, high);
  const __half2 half = __floats2half2_rn(low, high);
  return type == Output::kBfloat16 ? reinterpret_cast<const uint32_t&>(brain)
                                   : reinterpret_cast<const uint32_t&>(half);
}

using Barrier = cutlass::arch::ClusterTransactionBarrier;

// CUTLASS's barriers do not all stop the compiler from moving memory accesses across them.
__device__ inline void keep_order() { asm volatile("" ::: "memory"); }

// Lets TMA see what this thread wrote to shared memory.
__device__ inline void publish_to_tma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// With kGated, the halves of B's tile lie `columns` rows apart.
template <int kTileM, int kTileN, bool kGated = false>
class Pipeline {
  static constexpr int kTileBytes = tile_bytes(kTileM, kTileN);
  static constexpr int kChunkLanes = 4;
  static constexpr int kScales = scale_count(kTileM);

 public:
  // The block, or under multicast the cluster, must synchronize before it is used.
  __device__ Pipeline(const Problem& p, int releases) : p_(p) {
    extern __shared__ __align__(1024) char shared[];
    sTiles_ = shared;
    sScales_ = reinterpret_cast<float*>(sStaging() + p.staging_bytes);
    sFull_ = reinterpret_cast<Barrier*>(sScales_ + p.stages * kScales);
    if (threadIdx.x % 32 != 0) return;
    const int warp = threadIdx.x / 32;
    if (warp == kWarps) {
      cute::prefetch_tma_descriptor(&p.b);
      cute::prefetch_tma_descriptor(&p.a);
    }
    // A warp sets barriers up one after another, however many of its lanes ask.
#pragma unroll 1
    for (int stage = warp; warp < kWarps && stage < p.stages; stage += kWarps) {
      sFull_[2 * stage].init(!p.a_block_scales ? 1 : p.bulk_scales ? 2 + kChunkLanes : 1 + 32);
      sFull_[2 * stage + 1].init(releases);
    }
    cutlass::arch::fence_barrier_init();
  }

  __device__ char* sStaging() const { return sTiles_ + p_.stages * kTileBytes; }
  __device__ char* sA() const { return sTiles_ + stage_ * kTileBytes; }
  __device__ char* sB() const { return sA() + kTileM * kBlock; }
  __device__ float* sRowScales() const { return sScales_ + stage_ * kScales; }
  __device__ float* sChunkScales() const { return sRowScales() + kTileM; }

  // By one warp. Each of `sharers` blocks loads a part of B's tile for all of them.
  __device__ void load(Tile tile, int k, int sharers, int rank) {
    constexpr auto kHint = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);
    empty().wait(phase_ ^ 1);
    auto* barrier = reinterpret_cast<uint64_t*>(&full());
    if (cute::elect_one_sync()) {
      full().arrive_and_expect_tx(kTileBytes);
      if (sharers == 1) {
        cute::SM90_TMA_LOAD_3D::copy(&p_.b, barrier, kHint, sB(), k * kBlock, tile.n, tile.batch);
        if (kGated) {
          cute::SM90_TMA_LOAD_3D::copy(&p_.b, barrier, kHint, sB() + kTileN / 2 * kBlock,
                                       k * kBlock, tile.n + p_.columns, tile.batch);
        }
      } else {
        const int row = rank * kTileN / 2, from = tile.n + (kGated ? rank * p_.columns : row);
        cute::SM90_TMA_LOAD_MULTICAST_3D::copy(&p_.b, barrier, 0b11, kHint, sB() + row * kBlock,
                                               k * kBlock, from, tile.batch);
      }
      cute::SM90_TMA_LOAD_3D::copy(&p_.a, barrier, kHint, sA(), k * kBlock, tile.m, tile.row_batch);
    }
    advance();
  }

  // By another warp. Word by word, what lies outside repeats the edge. That takes shared memory's
  // time from the tensor cores, so where it matters and M allows, A's go in one bulk copy.
  __device__ void load_scales(Tile tile, int first, int end) {
    const int lane = threadIdx.x % 32, n_blocks = (p_.n + kBlock - 1) / kBlock;
    const int chunk_row = tile.n + (kGated ? lane / 2 % 2 * p_.columns : lane * kChunk);
    const int block = min(chunk_row / kBlock, n_blocks - 1);
    const float* gRows = p_.a_block_scales + (int64_t{tile.row_batch} * p_.k_blocks + first) * p_.m;
    const float* gChunk =
        p_.b_block_scales + (int64_t{tile.batch} * n_blocks + block) * p_.k_blocks;
#pragma unroll 1
    for (int k = first; k < end; ++k, gRows += p_.m) {
      empty().wait(phase_ ^ 1);
      if (p_.bulk_scales) {
        if (lane == 0) {
          const int bytes = 4 * max(0, min(kTileM, p_.m - tile.m));
          full().arrive_and_expect_tx(bytes);
          if (bytes)
            cute::SM90_BULK_COPY_G2S::copy(gRows + tile.m, reinterpret_cast<uint64_t*>(&full()),
                                           sRowScales(), bytes);
        }
      } else {
#pragma unroll
        for (int start = 0; start < kTileM; start += 32) {
          const int row = start + lane;
          if (row < kTileM) copy_word(sRowScales() + row, gRows + min(tile.m + row, p_.m - 1));
        }
      }
      if (lane < kTileN / kChunk) copy_word(sChunkScales() + lane, gChunk + k);
      if (!p_.bulk_scales || lane < kChunkLanes)
        cutlass::arch::cpasync_barrier_arrive_noinc(reinterpret_cast<uint64_t*>(&full()));
      advance();
    }
  }

  __device__ void wait() const {
    full().wait(phase_);
    keep_order();
  }

  // Each warp that multiplies arrives at it, once it has read the stage.
  __device__ Barrier& empty() const { return sFull_[2 * stage_ + 1]; }

  // The number of stages is a multiple of `step`.
  __device__ void advance(int step = 1) {
    if ((stage_ += step) >= p_.stages) stage_ -= p_.stages, phase_ ^= 1;
  }

 private:
  __device__ Barrier& full() const { return sFull_[2 * stage_]; }

  static __device__ void copy_word(float* to, const float* from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(cute::cast_smem_ptr_to_uint(to)),
                 "l"(from)
                 : "memory");
  }

  const Problem& p_;
  char* sTiles_;
  float* sScales_;
  Barrier* sFull_;  // each stage's, followed by its barrier for empty
  int stage_ = 0, phase_ = 0;
};

// Rows of 128 bytes under TMA's 128-byte swizzle, in groups of 8 that lie 1024 bytes apart.
__device__ inline uint64_t describe(const char* sTile) {
  constexpr uint64_t kLayout = uint64_t{1} << 62 | uint64_t{1024 / 16} << 32;
  return kLayout | (cute::cast_smem_ptr_to_uint(sTile) & 0x3FFFF) / 16;
}

template <int kWidth, size_t... kIndices>
__device__ void wgmma(uint64_t left, uint64_t right, float* rProduct, bool adds,
                      std::index_sequence<kIndices...>) {
  using E4M3 = cutlass::float_e4m3_t;
  using Shape = cute::Shape<cute::_64, cute::Int<kWidth>, cute::_32>;
  using Op = decltype(cute::SM90::GMMA::ss_op_selector<E4M3, E4M3, float, Shape>());
  using cute::SM90::GMMA::ScaleOut;
  Op::fma(left, right, rProduct[kIndices]..., adds ? ScaleOut::One : ScaleOut::Zero);
}

// 64 rows of `sLeft` times kWidth rows of `sRight`, over one stage. The tensor cores keep only
// about 14 bits of an FP8 sum, so the caller adds each stage's product to its own fp32 total.
// Register 4j + 2h + i is row 16 * warp + lane / 4 + 8h, and column 8j + 2 * (lane % 4) + i.
template <int kWidth>
__device__ void start_product(const char* sLeft, const char* sRight, float* rProduct) {
  const uint64_t left = describe(sLeft), right = describe(sRight);
#pragma unroll
  for (int i = 0; i < kWidth / 2; ++i) cute::warpgroup_fence_operand(rProduct[i]);
  cute::warpgroup_arrive();
#pragma unroll
  for (int step = 0; step < kBlock / 32; ++step) {
    wgmma<kWidth>(left + 2 * step, right + 2 * step, rProduct, step > 0,
                  std::make_index_sequence<kWidth / 2>());
  }
  cute::warpgroup_commit_batch();
}

template <int kWidth>
__device__ void finish_product(float* rProduct) {
  cute::warpgroup_wait<0>();
#pragma unroll
  for (int i = 0; i < kWidth / 2; ++i) cute::warpgroup_fence_operand(rProduct[i]);
}

}  // namespace fp8_gemm
