// A persistent block on Hopper. One thread loads with TMA, and runs ahead into the next tile while
// two warpgroups finish this one. The two blocks of a cluster have the same columns, and each loads
// half of their weights for both.
#pragma once

#include "kernels/matmul/finish.cuh"
#include "kernels/parts/cluster.cuh"
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/ring.cuh"
#include "kernels/parts/wgmma.cuh"

namespace matmul {

// With kInTurns, each warpgroup has a whole tile, and its epilogue runs under the other's GEMM.
// Otherwise they have half of the rows each, which leaves registers for a wider tile.
template <class T, int kN, bool kInTurns>
class PersistentBlock {
  static constexpr PersistentTile kTile{kN};
  static constexpr int kM = kPersistentRows, kStages = kTile.stages();
  static constexpr int kStageBytes = kTile.stage_bytes(), kBuffers = kTile.store_buffers();
  static constexpr int kSlabs = kInTurns ? 2 : 1;  // of 64 rows, for a warpgroup
  using Stages = Ring<kStages, kStageBytes>;
  using Sums = float[kN / 2];

  struct Work {
    int gemm, row, column;
  };

 public:
  // `sStages` starts at a multiple of 1024 bytes.
  __device__ PersistentBlock(const MappedProblem& given, void* sStages)
      : given_(given),
        p_(given.p),
        sStages_(static_cast<char*>(sStages)),
        group_(__shfl_sync(~0u, threadIdx.x / 128, 0)),
        steps_((p_.k + kHopperDepth - 1) / kHopperDepth) {}

  __device__ void run() {
    __shared__ uint64_t sBarriers[2 * kStages];
    Stages stages{sStages_, reinterpret_cast<Barrier*>(sBarriers)};
    let_next_start();
    if (threadIdx.x == kThreads) {
      cute::prefetch_tma_descriptor(&given_.x);
      cute::prefetch_tma_descriptor(map_of_half(work_at(blockIdx.x), 0));
    } else if (threadIdx.x == 0) {
      stages.init(gridDim.z * 8 / kSlabs);
      cutlass::arch::fence_barrier_init();
    } else if (threadIdx.x == 32 && !p_.y_is_fp32) {
      cute::prefetch_tma_descriptor(&given_.y[work_at(blockIdx.x).gemm]);
    }
    __syncthreads();
    if (gridDim.z > 1) sync_cluster<false>();
    if (threadIdx.x == 0) prefetch_weights(work_at(blockIdx.x));
    wait_for_earlier();
    if (group_ == 2) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
      if (threadIdx.x == kThreads) load(stages);
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
      compute(stages);
    }
  }

 private:
  __device__ unsigned work_count() const { return given_.row_steps * given_.column_tiles; }

  // Tiles go down a band of rows and then along it, so those that run together share L2.
  __device__ Work work_at(unsigned index) const {
    const unsigned band = given_.band, top = index / (band * given_.column_tiles) * band;
    const unsigned height = min(band, given_.row_steps - top);
    index -= top * given_.column_tiles;
    const int tile = index / height;
    const Gemm& own = gemm_of(p_, tile);
    return {int(&own - p_.gemms), int((top + index % height) * gridDim.z + blockIdx.z) * kM,
            (tile - own.first_block) * p_.columns};
  }

  // With a gate, the second half of a tile's weights is up_weight's.
  __device__ const CUtensorMap* map_of_half(Work work, int half) const {
    return &given_.weights[p_.up_weight ? half : work.gemm];
  }
  __device__ int start_of_half(Work work, int half) const {
    return work.column + (p_.up_weight ? 0 : half * kN / 2);
  }

  __device__ void prefetch_weights(Work work) const {
#pragma unroll 1
    for (int k = 0; k < min(p_.k, given_.prefetch_depth); k += kHopperDepth) {
      for (int half = blockIdx.z; half < 2; half += gridDim.z)
        cute::SM90_TMA_LOAD_2D::PREFETCH::copy(map_of_half(work, half), k,
                                               start_of_half(work, half));
    }
  }

  __device__ void load(Stages stages) const {
#pragma unroll 1
    for (unsigned index = blockIdx.x; index < work_count(); index += gridDim.x) {
      const Work work = work_at(index);
#pragma unroll 1
      for (int k = 0; k < p_.k; k += kHopperDepth, stages.advance()) {
        uint64_t* barrier = stages.claim((given_.x_rows + kN) * kRowBytes);
        const auto sHalf = [&](int half) {
          return stages.buffer() + (kM + half * kN / 2) * kRowBytes;
        };
        if (gridDim.z > 1) {
          const int half = blockIdx.z;
          cute::SM90_TMA_LOAD_MULTICAST_2D::copy(map_of_half(work, half), barrier, 0b11,
                                                 kNormalEviction, sHalf(half), k,
                                                 start_of_half(work, half));
        } else {
#pragma unroll
          for (int half = 0; half < 2; ++half) {
            cute::SM90_TMA_LOAD_2D::copy(map_of_half(work, half), barrier, kNormalEviction,
                                         sHalf(half), k, start_of_half(work, half));
          }
        }
        cute::SM90_TMA_LOAD_2D::copy(&given_.x, barrier, kNormalEviction, stages.buffer(), k,
                                     work.row);
      }
    }
    if (gridDim.z == 1) return;
    // The other block releases stages here, so this one must outlast that.
    for (int i = 0; i < kStages; ++i, stages.advance()) stages.empty().wait(stages.phase ^ 1);
  }

  __device__ void compute(Stages stages) {
    unsigned index = blockIdx.x;
    if (kInTurns && group_ == 1) pass_turn(0), stages.skip(steps_), index += gridDim.x;
#pragma unroll 1
    for (; index < work_count(); index += kSlabs * gridDim.x) {
      const Work work = work_at(index);
      Sums rSums[kSlabs];
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) start_sums(work, slab, rSums[slab]);
      multiply(stages, rSums);
      if (kInTurns) stages.skip(steps_);
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) finish(work, slab, rSums[slab]);
    }
    cute::tma_store_wait<0>();
  }

  __device__ int first_row(int slab) const { return 64 * (kInTurns ? slab : group_); }
  __device__ int warp_row(Work work, int slab) const {
    return work.row + first_row(slab) + threadIdx.x / 32 % 4 * 16;
  }

  // Calls `visit(gPair, is_inside, first)` for the thread's pairs of a matrix of y's shape.
  // `first` is the pair's first register.
  template <class Value, class Visit>
  __device__ void for_each_pair(Work work, int slab, Value* gMatrix, Visit visit) const {
    const int n = p_.gemms[work.gemm].n;
    const int column = work.column + threadIdx.x % 4 * 2;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int row = warp_row(work, slab) + threadIdx.x % 32 / 4 + 8 * h;
      const int left = row < p_.rows ? n - column : 0;
      Value* gRow = gMatrix + int64_t{row} * n + column;
#pragma unroll
      for (int i = 0; i < kN / 8; ++i) visit(gRow + 8 * i, 8 * i < left, 4 * i + 2 * h);
    }
  }

  // The sums start from the residual and the bias, whose loads so wait beside the first stage's.
  __device__ void start_sums(Work work, int slab, Sums& rSums) const {
    const Gemm& own = p_.gemms[work.gemm];
    const auto add = [&](const auto* gPair, bool is_inside, int first) {
      decltype(::load<2>(gPair)) pair{};
      if (is_inside) pair = ::load<2>(gPair);
      rSums[first] += pair[0], rSums[first + 1] += pair[1];
    };
#pragma unroll
    for (float& each : rSums) each = -0.f;  // which, unlike 0, takes no addition
    if (__builtin_expect(!p_.residual && !own.bias, 1)) return;
    if (p_.residual_is_fp32) {
      for_each_pair(work, slab, static_cast<const float*>(p_.residual), add);
    } else if (p_.residual) {
      for_each_pair(work, slab, static_cast<const T*>(p_.residual), add);
    }
    if (!own.bias) return;
    const int column = work.column + threadIdx.x % 4 * 2;
    const int left = min(own.n, work.column + p_.columns) - column;  // up_weight has no bias
#pragma unroll
    for (int i = 0; i < kN / 8; ++i) {
      const T* gPair = static_cast<const T*>(own.bias) + column + 8 * i;
      add(gPair, 8 * i < left, 4 * i), add(gPair, 8 * i < left, 4 * i + 2);
    }
  }

  // A stage is released once the next one's GEMM has started, so the tensor cores never wait.
  __device__ void multiply(Stages& stages, Sums (&rSums)[kSlabs]) const {
    Stages drained = stages;
#pragma unroll
    for (Sums& each : rSums) hold(each);
    if (kInTurns) await_turn(group_);
    __builtin_assume(steps_ > 0);  // or ptxas sees sums that no wgmma made, and serializes them all
#pragma unroll 1
    for (int step = 0; step < steps_; ++step, stages.advance()) {
      const char* sStage = stages.acquire();
      const uint64_t x = describe(sStage + first_row(0) * kRowBytes);
      const uint64_t weights = describe(sStage + kM * kRowBytes);
      cute::warpgroup_arrive();
#pragma unroll
      for (int i = 0; i < kSlabs * kHopperDepth / 16; ++i) {
        const int slab = i % kSlabs, chunk = i / kSlabs * 2;
        wgmma<SharedWgmma<T, kN>>(rSums[slab], true, x + slab * 64 * kRowBytes / 16 + chunk,
                                  weights + chunk);
      }
      cute::warpgroup_commit_batch();
      cute::warpgroup_wait<1>();
      if (step > 0) drained.release_to(gridDim.z);
    }
    if (kInTurns) pass_turn(1 - group_);
    cute::warpgroup_wait<0>();
#pragma unroll
    for (Sums& each : rSums) hold(each);
    drained.release_to(gridDim.z);
  }

  __device__ void activate_and_gate(Sums& rSums) const {
    auto& rHalves = reinterpret_cast<float (&)[2][kN / 4]>(rSums);
    activate_all(p_.activation, rHalves[0]);
    if (!p_.up_weight) return activate_all(p_.activation, rHalves[1]);
#pragma unroll
    for (int i = 0; i < kN / 4; ++i) rHalves[0][i] *= rHalves[1][i];
  }

  // A short GEMM runs this once, so each jump in it waits for instructions from memory.
  __device__ void finish(Work work, int slab, Sums& rSums) {
    if (warp_row(work, slab) >= p_.rows) return;
    const Gemm& own = p_.gemms[work.gemm];
    if (__builtin_expect(p_.activation != Activation::kNone || p_.up_weight, 0))
      activate_and_gate(rSums);
    if (__builtin_expect(p_.y_is_fp32, 0)) {
      const auto write = [&](float* gPair, bool is_inside, int first) {
        if (is_inside) *reinterpret_cast<float2*>(gPair) = {rSums[first], rSums[first + 1]};
      };
      return for_each_pair(work, slab, static_cast<float*>(own.y), write);
    }
#pragma unroll
    for (int column = 0; column < kN; column += kStoreColumns) {
      if (column >= min(p_.columns, own.n - work.column)) break;
      store(given_.y[work.gemm], warp_row(work, slab), work.column + column, rSums + column / 2);
    }
  }

  // Each warp has buffers of its own, which TMA writes out while the warp goes on.
  __device__ void store(const CUtensorMap& y, int row, int column, const float* rY) {
    const int lane = threadIdx.x % 32;
    char* sBuffer =
        sStages_ + kStages * kStageBytes + (threadIdx.x / 32 * kBuffers + buffer_) * kStoreBytes;
    if (++buffer_ == kBuffers) buffer_ = 0;
    cute::tma_store_wait<kBuffers - 1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kStoreColumns / 16; ++i) {
      const int chunk = (2 * i + lane / 16) ^ (lane / 2 % 4);  // the swizzle of 64 bytes
      const float* rOwn = rY + 8 * i;
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       cute::cast_smem_ptr_to_uint(sBuffer + lane % 16 * 64 + chunk * 16)),
                   "r"(packed<T>(rOwn[0], rOwn[1])), "r"(packed<T>(rOwn[2], rOwn[3])),
                   "r"(packed<T>(rOwn[4], rOwn[5])), "r"(packed<T>(rOwn[6], rOwn[7]))
                   : "memory");
    }
    cute::tma_store_fence();
    __syncwarp();
    if (lane == 0) {
      cute::SM90_TMA_STORE_2D::copy(&y, sBuffer, column, row);
      cute::tma_store_arrive();
    }
  }

  const MappedProblem& given_;
  const Problem& p_;
  char* const sStages_;
  const int group_, steps_;
  int buffer_ = 0;
};

}  // namespace matmul
