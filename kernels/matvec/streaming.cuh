// For large weights: a block for each multiprocessor, which goes from tile to tile. One thread
// keeps a ring of chunks on their way with TMA, and the other warps split each chunk's K.
#pragma once

#include "kernels/matvec/finish.cuh"
#include "kernels/matvec/normed.cuh"
#include "kernels/parts/ring.cuh"

namespace matvec {

// X: the type of x. kNorm: whether x is normalized, which is done once, into shared memory.
// Otherwise it follows the weights in each stage, as a plain load would queue behind them all.
template <class T, class X, bool kNorm>
class Stream {
  static constexpr int kWarps = kStreamThreads / 32, kWarpPanels = kChunkPanels / kWarps;

  // The upper or the lower 8 rows of a tile's weights.
  struct Half {
    const CUtensorMap* map;
    int row;
  };

 public:
  // `sRoom` starts at a multiple of 1024 bytes. It holds the stages, and then the normalized rows.
  __device__ Stream(const StreamProblem& given, void* sRoom, StageBarriers<kStages>& sBarriers)
      : given_(given),
        p_(given.p),
        stage_bytes_(stage_bytes(kNorm ? 0 : p_.rows)),
        sStages_(static_cast<char*>(sRoom)),
        sNormed_(reinterpret_cast<T*>(sStages_ + kStages * stage_bytes_)),
        sBarriers_(sBarriers) {}

  __device__ void run() {
    let_next_start();
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (warp < kStages && cute::elect_one_sync()) {
      Barrier::init(&sBarriers_.full[warp], 1), Barrier::init(&sBarriers_.empty[warp], kWarps);
      cutlass::arch::fence_barrier_init();
    }
    __syncthreads();
    if (warp < kWarps) {
      compute();
    } else if (cute::elect_one_sync()) {
      load();
    }
  }

 private:
  __device__ Half half_of(int tile, int half) const {
    const int gemm = gemm_index_of(p_, tile);
    const int row = (tile - p_.gemms[gemm].first_block) * p_.columns;
    return {&given_.weights[p_.up_weight ? half : gemm], p_.up_weight ? row : row + 8 * half};
  }

  __device__ void load() {
    if (!kNorm) cute::prefetch_tma_descriptor(&given_.x);
    // More than the first chunk would only delay the kernel before.
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Half own = half_of(blockIdx.x, half);
      cute::SM90_TMA_LOAD_3D::PREFETCH::copy(own.map, 0, own.row, 0);
    }
    wait_for_earlier();
#pragma unroll 1
    for (int tile = blockIdx.x; tile < given_.tiles; tile += gridDim.x) {
      const Half upper = half_of(tile, 0), lower = half_of(tile, 1);
#pragma unroll 1
      for (int panel = 0; panel < p_.k / kPanelDepth; panel += kChunkPanels)
        fill(upper, lower, panel);
    }
  }

  // The weights are read once, so they are the first to leave L2.
  __device__ void fill(Half upper, Half lower, int panel) {
    using Copy = cute::SM90_TMA_LOAD_3D;
    uint64_t* sFull = &sBarriers_.full[stage_.index];
    char* sStage = sStages_ + stage_.index * stage_bytes_;
    Barrier::wait(&sBarriers_.empty[stage_.index], stage_.phase ^ 1);
    Barrier::arrive_and_expect_tx(sFull, stage_bytes_);
    Copy::copy(upper.map, sFull, kEarlyEviction, sStage, 0, upper.row, panel);
    Copy::copy(lower.map, sFull, kEarlyEviction, sStage + kHalfBytes, 0, lower.row, panel);
    if (!kNorm) Copy::copy(&given_.x, sFull, kNormalEviction, sStage + 2 * kHalfBytes, 0, 0, panel);
    stage_.advance(kStages);
  }

  __device__ void compute() {
    __shared__ WarpSums sSums[2][kWarps];
    if (kNorm && blockIdx.x == 0 && threadIdx.x == 0) {
      prefetch_bytes(p_.norm_weight, p_.k * sizeof(T));
      if (p_.norm_bias) prefetch_bytes(p_.norm_bias, p_.k * sizeof(T));
    }
    wait_for_earlier();
    if constexpr (kNorm) normalize<T, X>(p_, sNormed_);
#pragma unroll 1
    for (int tile = blockIdx.x, turn = 0; tile < given_.tiles; tile += gridDim.x, turn ^= 1) {
      const Gemm& own = gemm_of(p_, tile);
      Output<T> output(p_, own, (tile - own.first_block) * p_.columns);
      output.load_addends();
      float2 upper[2]{}, lower[2]{};  // two chains of MMAs, which overlap
#pragma unroll 1
      for (int k = 0; k < p_.k; k += kChunkDepth, stage_.advance(kStages))
        multiply(k, upper, lower);
      WarpSums& sOwn = sSums[turn][threadIdx.x / 32];
      publish(sOwn[0], {upper[0].x + upper[1].x, upper[0].y + upper[1].y});
      publish(sOwn[1], {lower[0].x + lower[1].x, lower[0].y + lower[1].y});
      sync_multiplying_warps();
      output.finish(sSums[turn], kWarps, p_.up_weight);
    }
  }

  // A lane takes two neighbouring packs of a panel's row. Under TMA's swizzle, those of two rows
  // then lie in different banks.
  __device__ void multiply(int k, float2 (&upper)[2], float2 (&lower)[2]) const {
    const int row = threadIdx.x % 32 / 4;
    const char* sStage = sStages_ + stage_.index * stage_bytes_;
    Barrier::wait(&sBarriers_.full[stage_.index], stage_.phase);
    asm volatile("" ::: "memory");  // CUTLASS's wait does not keep the compiler from loading sooner
#pragma unroll
    for (int j = 0; j < 2 * kWarpPanels; ++j) {
      const int panel = threadIdx.x / 32 * kWarpPanels + j / 2, pack = threadIdx.x % 4 * 2 + j % 2;
      const auto swizzled = [&](int line) {
        return sStage + 128 * line + 16 * (pack ^ (line & 7));
      };
      const char* sUpper = swizzled(8 * panel + row);
      const int at = k + panel * kPanelDepth + 8 * pack;
      const uint4 x =
          kNorm ? words_if(row < p_.rows && at < p_.k, sNormed_ + row * normed_pitch(p_.k) + at)
                : words_if(row < p_.rows, swizzled(p_.rows * panel + row) + 2 * kHalfBytes);
      mma_32<T>(upper[j % 2], lower[j % 2], words_if(true, sUpper),
                words_if(true, sUpper + kHalfBytes), x);
    }
    __syncwarp();
    if (threadIdx.x % 32 == 0) Barrier::arrive(&sBarriers_.empty[stage_.index]);
  }

  const StreamProblem& given_;
  const Problem& p_;
  const int stage_bytes_;
  char* const sStages_;
  T* const sNormed_;
  StageBarriers<kStages>& sBarriers_;
  Stage stage_;
};

}  // namespace matvec
