// A tile's GEMM on Hopper: one warp loads with TMA, and two warpgroups multiply with wgmma.
#pragma once

#include <cutlass/arch/barrier.h>

#include <cute/arch/copy_sm90_desc.hpp>
#include <cute/arch/copy_sm90_tma.hpp>
#include <cute/arch/mma_sm90.hpp>

#include "kernels/matmul/finish.cuh"
#include "kernels/parts/cluster.cuh"
#include "kernels/parts/overlap.cuh"

namespace matmul {

// The grid is (rows, columns, slices of K). A tile's slices, a power of 2, are a cluster. Each of
// its blocks gathers the sums of a share of the rows, and finishes them.
template <class T, int kM, int kN>
class HopperTile {
  static constexpr int kRowBytes = 2 * kHopperDepth, kStageBytes = (kM + kN) * kRowBytes;
  static constexpr int kStages = kSharedBytes / kStageBytes;
  // A warpgroup has 64 x kWidth sums. If that is the whole tile, the two split each stage's K.
  static constexpr int kWidth = kM == 128 ? kN : 64, kParts = 2 * 64 * kWidth / (kM * kN);
  using Sums = SharedSums<kN, kParts>;
  using Barrier = cutlass::arch::ClusterTransactionBarrier;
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
    sFull_ = reinterpret_cast<Barrier*>(sBarriers), sEmpty_ = sFull_ + kStages;
    let_next_start();
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // which shows that it is uniform
    const bool loads = warp == kThreads / 32;
    if (threadIdx.x == kThreads) {
      cute::prefetch_tma_descriptor(&weights());
      cute::prefetch_tma_descriptor(&given_.x);
      if (p_.up_weight) cute::prefetch_tma_descriptor(&given_.weights[1]);
    }
    if (warp < kStages && threadIdx.x % 32 == 0) {
      sFull_[warp].init(1), sEmpty_[warp].init(kThreads / 32);
      cutlass::arch::fence_barrier_init();
    }
    __syncthreads();
    if (!loads) prefetch_constants();
    wait_for_earlier();

    const int share = kM >> slice_bits_, top = first_row_ + blockIdx.z * share;
    const Sums sSums{reinterpret_cast<float*>(sStages_), 1 << slice_bits_, kParts * share, share};
    float rSums[kWidth / 2] = {};
    if (!loads) {
      multiply(warp / 4, rSums);
    } else if (cute::elect_one_sync()) {
      load();
    }
    __syncwarp();
    sync_slices<false>();  // the sums take the place of the stages
    if (!loads) scatter(warp, rSums, sSums);
    sync_slices<true>();
    if (!loads) finish<T, 4>(p_, own_, {top, min(share, p_.rows - top), first_column_}, sSums);
  }

 private:
  struct Slot {
    int index = 0, phase = 0;

    __device__ void advance() {
      if (++index == kStages) index = 0, phase ^= 1;
    }
  };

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
#pragma unroll 1
    for (int64_t k = first_k_ + (int64_t{blockIdx.x} * 8 + threadIdx.x % 8) * 32; k < end_k_;
         k += int64_t{gridDim.x} * 8 * 32) {
#pragma unroll 1
      for (int row = threadIdx.x / 8; row < count; row += kThreads / 8) {
        const int64_t at = int64_t{first_column_ + row} * p_.k + k;
        prefetch(static_cast<const T*>(own_.weight) + at);
        if (p_.up_weight) prefetch(static_cast<const T*>(p_.up_weight) + at);
      }
    }
  }

  __device__ void load() const {
    Slot slot;
#pragma unroll 1
    for (int k = first_k_; k < end_k_; k += kHopperDepth, slot.advance()) {
      const auto copy = [&](const CUtensorMap& map, int from, int to) {
        constexpr auto kHint = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);
        cute::SM90_TMA_LOAD_2D::copy(&map, reinterpret_cast<uint64_t*>(sFull_ + slot.index), kHint,
                                     sStages_ + slot.index * kStageBytes + to * kRowBytes, k, from);
      };
      sEmpty_[slot.index].wait(slot.phase ^ 1);
      sFull_[slot.index].arrive_and_expect_tx(kStageBytes);
      copy(weights(), first_column_, kM);
      if (p_.up_weight) copy(given_.weights[1], first_column_, kM + kN / 2);
      copy(given_.x, first_row_, 0);
    }
  }

  // Where a warpgroup's sums lie in the tile.
  static __device__ int row_of(int group) { return kM == 128 ? 64 * group : 0; }
  static __device__ int column_of(int group) { return kN > kWidth ? kWidth * group : 0; }
  static __device__ int part_of(int group) { return kParts > 1 ? group : 0; }

  // Rows of 128 bytes under TMA's swizzle, in groups of 8. It counts in 16 bytes.
  __device__ uint64_t describe(int stage, int row) const {
    const char* sRow = sStages_ + stage * kStageBytes + row * kRowBytes;
    return uint64_t{1} << 62 | uint64_t{8 * kRowBytes / 16} << 32 |
           (cute::cast_smem_ptr_to_uint(sRow) & 0x3FFFF) / 16;
  }

  template <size_t... kIndices>
  static __device__ void wgmma(uint64_t left, uint64_t right, float* rSums,
                               std::index_sequence<kIndices...>) {
    using Own = std::conditional_t<std::is_same_v<T, __half>, cute::half_t, cute::bfloat16_t>;
    using Shape = cute::Shape<cute::_64, cute::Int<kWidth>, cute::_16>;
    using Op = decltype(cute::SM90::GMMA::ss_op_selector<Own, Own, float, Shape>());
    Op::fma(left, right, rSums[kIndices]...);
  }

  // A stage is released once the next one's GEMM has started, so the tensor cores never wait.
  __device__ void multiply(int group, float (&rSums)[kWidth / 2]) const {
    const auto hold = [&] {
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i) cute::warpgroup_fence_operand(rSums[i]);
    };
    hold();
    Slot slot;
#pragma unroll 1
    for (int k = first_k_, before = -1; k < end_k_; k += kHopperDepth, slot.advance()) {
      const uint64_t left = describe(slot.index, row_of(group));
      const uint64_t right = describe(slot.index, kM + column_of(group));
      sFull_[slot.index].wait(slot.phase);
      cute::warpgroup_arrive();
#pragma unroll
      for (int j = 0; j < kHopperDepth / 16 / kParts; ++j) {
        const int chunk = 2 * (j * kParts + part_of(group));
        wgmma(left + chunk, right + chunk, rSums, std::make_index_sequence<kWidth / 2>());
      }
      cute::warpgroup_commit_batch();
      cute::warpgroup_wait<1>();
      if (before >= 0 && threadIdx.x % 32 == 0) sEmpty_[before].arrive();
      before = slot.index;
    }
    cute::warpgroup_wait<0>();
    hold();
  }

  // Register 4i + 2h + j is row 16 * warp + lane / 4 + 8h, and column 8i + 2 * (lane % 4) + j.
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
  Barrier *sFull_, *sEmpty_;  // one for each stage
};

}  // namespace matmul
