// A persistent block on Hopper. One thread loads with TMA, and runs ahead into the next tile while
// the warpgroups finish this one. A block that has only a slice of K has only one tile.
#pragma once

#include "kernels/matmul/before_norm.cuh"
#include "kernels/matmul/epilogue.cuh"
#include "kernels/matmul/loader.cuh"
#include "kernels/matmul/slices.cuh"
#include "kernels/parts/cluster.cuh"
#include "kernels/parts/overlap.cuh"

namespace matmul {

template <class T, int kM, int kN, bool kInTurns, Kind kKind>
class PersistentBlock {
  static constexpr HopperTile kTile{kM, kN, kInTurns};
  static constexpr int kWarps = kTile.warps(), kSlabs = kTile.slabs(), kPanels = kTile.panels();
  static constexpr int kBuffers = kTile.store_buffers(), kDepth = kPanels * kPanelDepth;
  static constexpr bool kMovesRegisters = kTile.moves_registers();
  static constexpr int kMovedRegisters = (3 * kTile.registers() - 40) / 16 * 8;
  // The residual's loads queue behind the stages', so where there are registers to hold it, the
  // GEMM does not wait for it.
  static constexpr bool kHoldsResidual = kN <= 128 && !kInTurns;
  static constexpr bool kStaggers = kM == 128 && !kInTurns;
  static constexpr bool kTransposed = kKind == Kind::kTransposed;
  using Sums = float[kN / 2];
  using OwnLoader = Loader<kN, kPanels, kTransposed>;
  using Exchange = SliceExchange<kN / 2>;
  using OwnEpilogue = Epilogue<T, kN, kBuffers>;

 public:
  // `sStages` starts at a multiple of 1024 bytes. The stores' buffers follow them, and then the
  // room for other slices' sums.
  __device__ PersistentBlock(const MappedProblem& given, void* sStages, Barriers& sBarriers)
      : given_(given),
        sStages_(static_cast<char*>(sStages)),
        sBarriers_(sBarriers),
        rank_(given),
        warp_(__shfl_sync(~0u, threadIdx.x / 32, 0)),
        first_k_(rank_.slice * given.slice_depth),
        end_k_(min(first_k_ + given.slice_depth, given.p.k)) {}

  __device__ void run() {
    const Work first = work_at<kM>(given_, rank_, blockIdx.x);
    OwnLoader loader(given_, rank_, sStages_, sBarriers_);
    if (warp_ == kWarps) {
      if (cute::elect_one_sync()) loader.prefetch_maps(first);
    } else if (warp_ < kWarps && cute::elect_one_sync()) {
      init_barriers();
      if (warp_ == 0 && kN % kStoreColumns == 0)
        cute::prefetch_tma_descriptor(&given_.y[first.gemm]);
      if (warp_ == 1 && kKind == Kind::kPreNorm) cute::prefetch_tma_descriptor(&given_.y[1]);
    }
    __syncwarp();
    gridDim.z > 1 ? sync_cluster() : __syncthreads();
    if (warp_ >= kWarps) {
      if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
      if (warp_ == kWarps && cute::elect_one_sync()) load(loader, first);
    } else {
      if constexpr (kMovesRegisters)
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kMovedRegisters));
      compute(first);
    }
  }

 private:
  __device__ unsigned work_count() const { return given_.row_steps * given_.column_steps; }
  __device__ int sharers() const { return given_.cluster_rows * given_.cluster_columns; }

  // A warp sets barriers up one after another, so all of them share that.
  __device__ void init_barriers() const {
#pragma unroll 1
    for (int i = warp_; i < given_.stages; i += kWarps) {
      Barrier::init(&sBarriers_.full[i], 1);
      Barrier::init(&sBarriers_.empty[i], sharers() * (kInTurns ? 4 : kWarps));
    }
    if (given_.slices > 1) Barrier::init(&sBarriers_.slices[warp_], 1);
    cutlass::arch::fence_barrier_init();
  }

  __device__ void load(OwnLoader& loader, Work work) const {
    loader.prefetch_weights(work, first_k_, end_k_);
    wait_for_earlier();
#pragma unroll 1
    for (unsigned index = blockIdx.x;; work = work_at<kM>(given_, rank_, index)) {
      loader.load(work, first_k_, end_k_);
      if ((index += gridDim.x) >= work_count()) break;
    }
    if (sharers() > 1) loader.drain();
  }

  __device__ void compute(Work work) {
    char* sBuffers = sStages_ + given_.stages * given_.stage_bytes;
    OwnEpilogue epilogue(given_, sBuffers + warp_ * kBuffers * kStoreBytes);
    const Exchange exchange(sBuffers + kWarps * kBuffers * kStoreBytes, &sBarriers_.slices[warp_],
                            warp_, kInTurns ? 1 : given_.slices);
    unsigned index = blockIdx.x;
    if (kInTurns && warp_ >= 4) {
      pass_turn(0), stage_.skip(steps(), given_.stages);
      if ((index += gridDim.x) >= work_count()) return;
      work = work_at<kM>(given_, rank_, index);
    }
    wait_for_earlier();
    let_next_start();  // no sooner, or the blocks of kernels after the next would take its place
#pragma unroll 1
    for (;; work = work_at<kM>(given_, rank_, index)) {
      if constexpr (writes_moments(kKind)) {
        make_tile_before_norm(work, epilogue, exchange);
      } else {
        make_tile(work, epilogue, exchange);
      }
      if ((index += (kInTurns ? 2 : 1) * gridDim.x) >= work_count()) break;
      if (kInTurns) stage_.skip(steps(), given_.stages);
    }
    cute::tma_store_wait<0>();
  }

  __device__ int steps() const { return (end_k_ - first_k_ + kDepth - 1) / kDepth; }
  __device__ bool is_sliced() const { return !kInTurns && given_.slices > 1; }

  __device__ Work rows_of(Work work, int slab) const {
    return {work.gemm, work.row + 16 * (kInTurns ? 4 * slab + warp_ % 4 : warp_), work.column};
  }

  static __device__ void clear(Sums& rSums) {
#pragma unroll
    for (float& each : rSums) each = -0.f;  // which, unlike 0, takes no addition
  }

  // Returns whether this warp has the sums of all slices, and rows to store them in.
  __device__ bool gather(const Exchange& exchange, Work rows, Sums& rSums) const {
    if (rows.row >= given_.p.rows) return false;
    if (!is_sliced()) return true;
    exchange.finishes() ? exchange.receive(rSums) : exchange.send(rSums);
    return exchange.finishes();
  }

  __device__ void make_tile(Work work, OwnEpilogue& epilogue, const Exchange& exchange) {
    constexpr bool kIsDeferred = kKind == Kind::kDeferred;
    const Fragment<T> own(given_.p, rows_of(work, 0), 0);
    const bool finishes = !is_sliced() || exchange.finishes();
    const bool adds = !kInTurns && !kIsDeferred && finishes && epilogue.has_early_residual();
    const bool has_new_rows = kIsDeferred && finishes && work.row != scaled_row_;
    Sums rSums[kSlabs];
    Residual<kN> rResidual;
    MomentReader<kN == 256 ? 16 : 8> moments[kSlabs];
    const auto reduce_moments = [&] {
#pragma unroll
      for (int i = 0; i < 2 * kSlabs; ++i)
        scales_[i / 2][i % 2] = moments[i / 2].norm(given_.norm.read, i % 2).scale;
      scaled_row_ = work.row;
    };
    const auto rBias = epilogue.load_bias(work);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      if (has_new_rows)
        moments[slab].load(given_.norm.read, rows_of(work, slab).row, given_.p.rows);
      clear(rSums[slab]);
    }
    if (has_new_rows && kInTurns) reduce_moments();  // two slabs leave no registers to hold them
    if (adds && kHoldsResidual) rResidual = own.template load_residual<kN>();
    if (adds && !kHoldsResidual) own.start_from_residual(rSums[0]);
    multiply(rSums);
    if (has_new_rows && !kInTurns) reduce_moments();
    if (adds && kHoldsResidual) own.add_residual(rResidual, rSums[0]);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const Work rows = rows_of(work, slab);
      if (!gather(exchange, rows, rSums[slab])) break;
      if constexpr (kIsDeferred) {
        epilogue.add_bias(rows, rBias, scales_[slab], rSums[slab]);
      } else {
        epilogue.add_bias(rows, rBias, rSums[slab]);
      }
      epilogue.finish(rows, rSums[slab]);
    }
  }

  __device__ void make_tile_before_norm(Work work, OwnEpilogue& epilogue,
                                        const Exchange& exchange) {
    const Work rows = rows_of(work, 0);
    const bool finishes = !is_sliced() || exchange.finishes();
    BeforeNorm<T, kN, kKind, 8> norm(given_.p, given_.norm, rows);
    Sums rSums[1];
    Residual<kN> rResidual;
    const auto rBias = epilogue.load_bias(work);
    clear(rSums[0]);
    if (finishes) {
      norm.load();
      if constexpr (kHoldsResidual) {
        rResidual = norm.load_residual();
      } else if constexpr (kKind == Kind::kPreNorm) {
        Fragment<T>(given_.p, rows, 0).start_from_residual(rSums[0]), norm.reduce();
      } else {
        rResidual = norm.load_residual(), norm.reduce(), norm.add_residual(rResidual, rSums[0]);
      }
    }
    multiply(rSums);
    if (finishes && kHoldsResidual) norm.reduce(), norm.add_residual(rResidual, rSums[0]);
    if (!gather(exchange, rows, rSums[0])) return;
    epilogue.add_bias(rows, rBias, rSums[0]);
    norm.finish(rSums[0], [&](Work to, const Sums& rY) { epilogue.store(to, rY); });
  }

  __device__ void release(int stage) const {
    const unsigned lane = threadIdx.x % 32;
    Barrier::arrive(&sBarriers_.empty[stage], rank_.slice + lane, lane < sharers());
  }

  // A stage is released once the next one's GEMM has started, so the tensor cores never wait.
  __device__ void multiply(Sums (&rSums)[kSlabs]) {
    const int steps = this->steps();
    const uint64_t first_x = describe(sStages_ + (kInTurns ? 0 : warp_ / 4 * 64 * kRowBytes));
    const uint64_t first_weights = describe(sStages_ + kPanels * given_.x_panel_bytes,
                                            kTransposed ? kPanelDepth * kRowBytes : 0);
#pragma unroll
    for (Sums& each : rSums) hold(each);
    if (kInTurns) await_turn(warp_ / 4);
    // The second warpgroup lets the first end sooner, whose epilogue so runs under its own GEMM.
    const int pause = warp_ >= 4 && given_.lead ? max(steps - given_.lead, 0) : -1;
    int last = 0;
    __builtin_assume(steps > 0);  // or ptxas sees sums that no wgmma made, and serializes them all
#pragma unroll 1
    for (int step = 0; step < steps; ++step, stage_.advance(given_.stages)) {
      if (kStaggers && step == pause) await_turn(1);
      const unsigned start = stage_.index * (given_.stage_bytes >> 4);
      Barrier::wait(&sBarriers_.full[stage_.index], stage_.phase);
      cute::warpgroup_arrive();
#pragma unroll
      for (int i = 0; i < kSlabs * kDepth / 16; ++i) {
        const int slab = i % kSlabs, panel = i / kSlabs / 4, chunk = i / kSlabs % 4 * 2;
        const unsigned x = panel * (given_.x_panel_bytes >> 4) + slab * 64 * kRowBytes / 16;
        // Of transposed weights, a chunk of K is 8 rows.
        const unsigned weights =
            panel * kN * kRowBytes / 16 + chunk * (kTransposed ? 8 * kRowBytes / 16 : 1);
        wgmma<SharedWgmma<T, kN, kTransposed>>(rSums[slab], true, moved(first_x, start + x + chunk),
                                               moved(first_weights, start + weights));
      }
      cute::warpgroup_commit_batch();
      cute::warpgroup_wait<1>();
      if (step > 0) release(last);
      last = stage_.index;
    }
    if (kInTurns) pass_turn(1 - warp_ / 4);
    if (kStaggers && warp_ < 4 && given_.lead) pass_turn(1);
    cute::warpgroup_wait<0>();
#pragma unroll
    for (Sums& each : rSums) hold(each);
    release(last);
  }

  const MappedProblem& given_;
  char* const sStages_;
  Barriers& sBarriers_;
  const Rank rank_;
  const int warp_, first_k_, end_k_;
  Stage stage_;
  // For kDeferred. A block's tiles often have the same rows, whose moments it so reads once.
  int scaled_row_ = -1;
  float scales_[kSlabs][2];
};

}  // namespace matmul
