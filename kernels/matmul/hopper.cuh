// A tile's GEMM on Hopper: one warp loads with TMA, and two warpgroups multiply with wgmma.
#pragma once

#include "kernels/matmul/finish.cuh"
#include "kernels/parts/cluster.cuh"
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/ring.cuh"
#include "kernels/parts/wgmma.cuh"

namespace matmul {

// The grid is (rows, columns, slices of K). A tile's slices, a power of 2, are a cluster. Each of
// its blocks gathers the sums of a share of the rows, and finishes them.
template <class T, int kM, int kN>
class HopperTile {
  static constexpr int kStageBytes = (kM + kN) * kRowBytes;
  static constexpr int kStages = kSharedBytes / kStageBytes;
  // A warpgroup has 64 x kWidth sums. If that is the whole tile, the two split each stage's K.
  static constexpr int kWidth = kM == 128 ? kN : 64, kParts = 2 * 64 * kWidth / (kM * kN);
  using Sums = SharedSums<kN, kParts>;
  using Stages = Ring<kStages, kStageBytes>;
  static_assert(4 * kParts * kM * Sums::kPitch <= kSharedBytes);

 public:
  // `sStages` starts at a multiple of 1024 bytes.
  __device__ HopperTile(const MappedProblem& given, void* sStages)
      : given_(given),
        p_(given.p),
        own_(gemm_of(p_, blockIdx.y)),
        sStages_(static_cast<char*>(sStages)),
        first_row_(blockIdx.x * kM),
        first_column_((blockIdx.y - own_.first_block) * p_.columns),
        slice_bits_(__ffs(gridDim.z) - 1),
        first_k_(start_of(blockIdx.z)),
        end_k_(start_of(blockIdx.z + 1)) {}

  __device__ void run() {
    __shared__ uint64_t sBarriers[2 * kStages];
    const Stages stages{sStages_, reinterpret_cast<Barrier*>(sBarriers)};
    let_next_start();
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // which shows that it is uniform
    const bool loads = warp == kThreads / 32;
    if (threadIdx.x == kThreads) {
      cute::prefetch_tma_descriptor(&weights());
      cute::prefetch_tma_descriptor(&given_.x);
      if (p_.up_weight) cute::prefetch_tma_descriptor(&given_.weights[1]);
    }
    if (warp < kStages && threadIdx.x % 32 == 0) {
      const Stages own{sStages_, stages.sBarriers, warp};
      own.full().init(1), own.empty().init(kThreads / 32);
      cutlass::arch::fence_barrier_init();
    }
    __syncthreads();
    if (!loads) prefetch_constants();
    wait_for_earlier();

    const int share = kM >> slice_bits_, top = first_row_ + blockIdx.z * share;
    const Sums sSums{reinterpret_cast<float*>(sStages_), 1 << slice_bits_, kParts * share, share};
    float rSums[kWidth / 2] = {};
    if (!loads) {
      multiply(stages, warp / 4, rSums);
    } else if (cute::elect_one_sync()) {
      load(stages);
    }
    __syncwarp();
    sync_slices<false>();  // the sums take the place of the stages
    if (!loads) scatter(warp, rSums, sSums);
    sync_slices<true>();
    if (!loads) finish<T, 4>(p_, own_, {top, min(share, p_.rows - top), first_column_}, sSums);
  }

 private:
  __device__ int start_of(unsigned slice) const {
    const unsigned steps = (p_.k + kHopperDepth - 1) / kHopperDepth;
    return min(p_.k, (steps * slice >> slice_bits_) * kHopperDepth);
  }

  __device__ const CUtensorMap& weights() const { return given_.weights[&own_ - p_.gemms]; }

  template <bool kPublishes>
  __device__ void sync_slices() const {
    slice_bits_ ? sync_cluster<kPublishes>() : __syncthreads();
  }

  // The blocks that have the same weights share this work.
  __device__ void prefetch_constants() const {
    const int count = min(p_.columns, own_.n - first_column_);
    if (own_.bias && 32 * threadIdx.x < count)
      prefetch(static_cast<const T*>(own_.bias) + first_column_ + 32 * threadIdx.x);
    if (threadIdx.x != 0) return;
    const int64_t end = min(end_k_, first_k_ + given_.prefetch_depth);
#pragma unroll 1
    for (int64_t k = first_k_ + int64_t{blockIdx.x} * kHopperDepth; k < end;
         k += int64_t{gridDim.x} * kHopperDepth) {
      cute::SM90_TMA_LOAD_2D::PREFETCH::copy(&weights(), k, first_column_);
      if (p_.up_weight)
        cute::SM90_TMA_LOAD_2D::PREFETCH::copy(&given_.weights[1], k, first_column_);
    }
  }

  __device__ void load(Stages stages) const {
#pragma unroll 1
    for (int k = first_k_; k < end_k_; k += kHopperDepth, stages.advance()) {
      uint64_t* barrier = stages.claim((given_.x_rows + kN) * kRowBytes);
      const auto copy = [&](const CUtensorMap& map, int from, int to) {
        cute::SM90_TMA_LOAD_2D::copy(&map, barrier, kNormalEviction,
                                     stages.buffer() + to * kRowBytes, k, from);
      };
      copy(weights(), first_column_, kM);
      if (p_.up_weight) copy(given_.weights[1], first_column_, kM + kN / 2);
      copy(given_.x, first_row_, 0);
    }
  }

  // Where a warpgroup's sums lie in the tile.
  static __device__ int row_of(int group) { return kM == 128 ? 64 * group : 0; }
  static __device__ int column_of(int group) { return kN > kWidth ? kWidth * group : 0; }
  static __device__ int part_of(int group) { return kParts > 1 ? group : 0; }

  // A stage is released once the next one's GEMM has started, so the tensor cores never wait.
  __device__ void multiply(Stages stages, int group, float (&rSums)[kWidth / 2]) const {
    Stages drained = stages;
    hold(rSums);
#pragma unroll 1
    for (int k = first_k_; k < end_k_; k += kHopperDepth, stages.advance()) {
      const uint64_t left = describe(stages.buffer() + row_of(group) * kRowBytes);
      const uint64_t right = describe(stages.buffer() + (kM + column_of(group)) * kRowBytes);
      stages.acquire();
      cute::warpgroup_arrive();
#pragma unroll
      for (int j = 0; j < kHopperDepth / 16 / kParts; ++j) {
        const int chunk = 2 * (j * kParts + part_of(group));
        wgmma<SharedWgmma<T, kWidth>>(rSums, true, left + chunk, right + chunk);
      }
      cute::warpgroup_commit_batch();
      cute::warpgroup_wait<1>();
      if (k > first_k_) drained.release();
    }
    cute::warpgroup_wait<0>();
    hold(rSums);
  }

  __device__ void scatter(int warp, const float (&rSums)[kWidth / 2], const Sums& sSums) const {
    const int group = warp / 4, share = sSums.part_rows;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int row = row_of(group) + warp % 4 * 16 + threadIdx.x % 32 / 4 + 8 * h;
      if (first_row_ + row >= p_.rows) continue;
      float* sRow = sSums.row(blockIdx.z, part_of(group), row & (share - 1));
      if (slice_bits_) sRow = in_block(row >> (__ffs(share) - 1), sRow);
      float2* sPairs = reinterpret_cast<float2*>(sRow + column_of(group)) + threadIdx.x % 4;
#pragma unroll
      for (int i = 0; i < kWidth / 8; ++i)
        sPairs[4 * i] = {rSums[4 * i + 2 * h], rSums[4 * i + 2 * h + 1]};
    }
  }

  const MappedProblem& given_;
  const Problem& p_;
  const Gemm& own_;
  char* const sStages_;
  const int first_row_, first_column_;  // of the tile, in y
  const int slice_bits_, first_k_, end_k_;
};

}  // namespace matmul
