// The thread of a persistent block that loads x and the weights with TMA.
#pragma once

#include "kernels/matmul/schedule.cuh"
#include "kernels/parts/wgmma.cuh"

namespace matmul {

// A stage has kPanels panels of x, and then as many of the weights. A panel of transposed weights
// is boxes of kBoxColumns.
template <int kN, int kPanels, bool kTransposed>
class Loader {
  static constexpr int kDepth = kPanels * kPanelDepth;
  static constexpr int kPrefetchDepth = 128;  // of K, while earlier kernels run

 public:
  __device__ Loader(const MappedProblem& given, Rank rank, char* sStages, Barriers& sBarriers)
      : given_(given),
        rank_(rank),
        sStages_(sStages),
        sBarriers_(sBarriers),
        eviction_(given.reads_weights_once ? kEarlyEviction : kNormalEviction) {}

  __device__ void prefetch_maps(Work work) const {
    cute::prefetch_tma_descriptor(map_of(work, 0));
    cute::prefetch_tma_descriptor(&given_.x);
    if (given_.p.up_weight) cute::prefetch_tma_descriptor(map_of(work, 1));
  }

  // Only in the first row of tiles, since requests for the same line wait for each other.
  __device__ void prefetch_weights(Work work, int first_k, int end_k) const {
    const int end = work.row > 0 ? 0 : min(end_k, first_k + kPrefetchDepth);
#pragma unroll 1
    for (int k = first_k; k < end; k += copies_stages() ? kDepth : kPanelDepth) {
      if (copies_stages()) {
        cute::SM90_TMA_LOAD_3D::PREFETCH::copy(map_of(work, 0), 0, work.column, k / kPanelDepth);
        continue;
      }
      if constexpr (kTransposed) {
        for_each_box(work, [&](int, int half, int column) {
          cute::SM90_TMA_LOAD_2D::PREFETCH::copy(map_of(work, half), column, k);
        });
        continue;
      }
      cute::SM90_TMA_LOAD_2D::PREFETCH::copy(map_of(work, 0), k, work.column);
      if (given_.p.up_weight || given_.cluster_rows > 1)
        cute::SM90_TMA_LOAD_2D::PREFETCH::copy(map_of(work, 1), k, start_of(work, 1));
    }
  }

  __device__ void load(Work work, int first_k, int end_k) {
#pragma unroll 1
    for (int k = first_k; k < end_k; k += kDepth, stage_.advance(given_.stages)) {
      uint64_t* sFull = &sBarriers_.full[stage_.index];
      Barrier::wait(&sBarriers_.empty[stage_.index], stage_.phase ^ 1);
      Barrier::arrive_and_expect_tx(sFull, kPanels * (given_.x_rows + kN) * kRowBytes);
      char* sX = sStages_ + stage_.index * given_.stage_bytes;
      char* sWeights = sX + kPanels * given_.x_panel_bytes;
      if (copies_stages()) {
        const int panel = k / kPanelDepth;
        cute::SM90_TMA_LOAD_3D::copy(map_of(work, 0), sFull, eviction_, sWeights, 0, work.column,
                                     panel);
        cute::SM90_TMA_LOAD_3D::copy(&given_.x, sFull, kNormalEviction, sX, 0, work.row, panel);
        continue;
      }
#pragma unroll
      for (int i = 0; i < kPanels; ++i)
        load_weights(work, k + i * kPanelDepth, sWeights + i * kN * kRowBytes, sFull);
#pragma unroll
      for (int i = 0; i < kPanels; ++i)
        load_x(work, k + i * kPanelDepth, sX + i * given_.x_panel_bytes, sFull);
    }
  }

  // The cluster's other blocks release stages here, so this one must outlast that.
  __device__ void drain() {
#pragma unroll 1
    for (int i = 0; i < given_.stages; ++i, stage_.advance(given_.stages))
      Barrier::wait(&sBarriers_.empty[stage_.index], stage_.phase ^ 1);
  }

 private:
  __device__ bool copies_stages() const {
    return !kTransposed && kPanels > 1 && given_.copies_stages;
  }
  __device__ int whole_cluster() const { return (1 << gridDim.z) - 1; }

  // With a gate, the second half of a tile's weights is up_weight's.
  __device__ const CUtensorMap* map_of(Work work, int half) const {
    return &given_.weights[given_.p.up_weight ? half : work.gemm];
  }
  __device__ int start_of(Work work, int half) const {
    return work.column + (given_.p.up_weight ? 0 : half * kN / 2);
  }

  // Calls `visit(box, half, column)`. Only a tile with an even count of boxes is loaded in halves.
  template <class Visit>
  __device__ void for_each_box(Work work, Visit visit) const {
#pragma unroll
    for (int box = 0, column = 0; column < kN; ++box, column += kBoxColumns) {
      const int half = column >= kN / 2;
      visit(box, half, start_of(work, half) + column - half * kN / 2);
    }
  }

  __device__ void load_transposed(Work work, int k, char* sPanel, uint64_t* sFull) const {
    for_each_box(work, [&](int box, int half, int column) {
      char* sBox = sPanel + box * kPanelDepth * kRowBytes;
      if (given_.cluster_rows == 1) {
        cute::SM90_TMA_LOAD_2D::copy(map_of(work, half), sFull, eviction_, sBox, column, k);
      } else if (half == rank_.row) {
        cute::SM90_TMA_LOAD_MULTICAST_2D::copy(map_of(work, half), sFull, whole_cluster(),
                                               eviction_, sBox, column, k);
      }
    });
  }

  __device__ void load_weights(Work work, int k, char* sPanel, uint64_t* sFull) const {
    if constexpr (kTransposed) return load_transposed(work, k, sPanel, sFull);
    const auto sHalf = [&](int half) { return sPanel + half * kN / 2 * kRowBytes; };
    if (given_.cluster_rows > 1) {
      const int half = rank_.row;
      return cute::SM90_TMA_LOAD_MULTICAST_2D::copy(map_of(work, half), sFull, whole_cluster(),
                                                    eviction_, sHalf(half), k,
                                                    start_of(work, half));
    }
    cute::SM90_TMA_LOAD_2D::copy(map_of(work, 0), sFull, eviction_, sPanel, k, work.column);
    if (given_.p.up_weight)
      cute::SM90_TMA_LOAD_2D::copy(map_of(work, 1), sFull, eviction_, sHalf(1), k, work.column);
  }

  __device__ void load_x(Work work, int k, char* sPanel, uint64_t* sFull) const {
    if (given_.cluster_columns > 1) {
      const int row = rank_.column * given_.x_box_rows;
      return cute::SM90_TMA_LOAD_MULTICAST_2D::copy(&given_.x, sFull, whole_cluster(),
                                                    kNormalEviction, sPanel + row * kRowBytes, k,
                                                    work.row + row);
    }
    cute::SM90_TMA_LOAD_2D::copy(&given_.x, sFull, kNormalEviction, sPanel, k, work.row);
  }

  const MappedProblem& given_;
  const Rank rank_;
  char* const sStages_;
  Barriers& sBarriers_;
  const uint64_t eviction_;
  Stage stage_;
};

}  // namespace matmul
