// How the host lays a call out on Hopper's persistent blocks: clusters, stages and tensor maps.
#pragma once

#include <algorithm>

#include "kernels/linear/call.h"
#include "kernels/matmul/blocks.h"
#include "kernels/parts/hopper_launch.h"

namespace matmul {

using namespace linear;

constexpr int kMaxHopperBytes = 220 << 10;  // which leaves room for the blocks of a norm
constexpr int kLead = 3;                    // steps
constexpr int64_t kMaxSlices = 4, kMinSlice = 512;
constexpr int kBandTiles = 16;  // so that the tiles which run together cover about a square
constexpr int64_t kMaxBandBytes = 16 << 20;  // of x, which must stay in L2

struct Plan {
  Kind kind;
  HopperTile tile;
  MappedProblem given;
  tvm::ffi::dim3 grid;
  int shared_bytes;
};

inline void choose_clusters(Plan& plan, const Call& call) {
  MappedProblem& given = plan.given;
  HopperTile& tile = plan.tile;
  const Problem& p = call.p;
  const int64_t row_tiles = ceil_div(p.rows, tile.rows), tiles = row_tiles * call.blocks;
  const int64_t room = multiprocessors_of(call.device);
  const int depth = tile.panels() * kPanelDepth;
  const int64_t slices =
      std::clamp<int64_t>(std::min(room / tiles, p.k / kMinSlice), 1, kMaxSlices);
  given.slice_depth = ceil_div(ceil_div(p.k, depth), slices) * depth;
  given.slices = ceil_div(p.k, given.slice_depth);

  // Turns pay once there are enough epilogues to hide. They have no registers for a residual.
  const int64_t waves = ceil_div(tiles, room);
  tile.in_turns = tile.rows == 128 && tile.columns >= 96 && tile.columns <= 160 && !p.residual &&
                  waves >= (p.activation == Activation::kNone ? 4 : 2);
  // Sharing pays where L2 is the limit: for the weights of wide tiles, and for x with narrow ones.
  given.cluster_rows = given.cluster_columns = 1;
  if (given.slices == 1 && row_tiles > 1) {
    const int64_t waves_in_pairs = ceil_div(ceil_div(row_tiles, 2) * call.blocks, room / 2);
    if ((tile.in_turns || tile.columns == 256) && waves_in_pairs <= waves) {
      given.cluster_rows = 2;
    } else if (waves == 1 && p.rows > 128 && tile.columns <= 96 && call.blocks % 2 == 0) {
      // A cluster stays within one group of multiprocessors, so those of 4 cannot fill the GPU.
      given.cluster_columns = call.blocks % 4 == 0 && tiles <= room * 7 / 8 ? 4 : 2;
    }
  }
  given.reads_weights_once = waves == 1 || p.rows <= 128;
  given.row_steps = ceil_div(row_tiles, given.cluster_rows);
  given.column_steps = call.blocks / given.cluster_columns;
  given.band = kBandTiles / given.cluster_rows;
  const int64_t count = int64_t{given.row_steps} * given.column_steps;
  TVM_FFI_CHECK(count < 1 << 30, ValueError) << "y has over 2^30 tiles";
  const int cluster = given.slices * given.cluster_rows * given.cluster_columns;
  plan.grid = tvm::ffi::dim3(std::min(count, room / cluster), 1, cluster);
}

// A block stays on the same rows if the grid is a multiple of the band. That saves it reading their
// moments for each tile, and is done where it adds no wave.
inline void keep_blocks_on_their_rows(Plan& plan) {
  MappedProblem& given = plan.given;
  const int64_t count = int64_t{given.row_steps} * given.column_steps, room = plan.grid.x;
  const int64_t step_bytes = int64_t{2} * plan.tile.rows * given.cluster_rows * given.p.k;
  const int64_t tallest = std::min({int64_t{given.row_steps}, room, kMaxBandBytes / step_bytes});
  for (int64_t band = tallest; count > room && band > tallest / 2; --band) {
    if (ceil_div(count, room / band * band) == ceil_div(count, room)) {
      given.band = band, plan.grid.x = room / band * band;
      return;
    }
  }
}

inline void share_out_memory(Plan& plan) {
  MappedProblem& given = plan.given;
  const HopperTile tile = plan.tile;
  given.x_rows = std::min(tile.rows, given.p.rows);
  given.x_panel_bytes = ceil_div(given.x_rows, 8) * 1024;
  given.stage_bytes = tile.panels() * (given.x_panel_bytes + tile.columns * 2 * kPanelDepth);
  const int parts = ceil_div(ceil_div(given.x_rows, 16), given.slices) * (given.slices - 1);
  // The buffers are also what wgmma reads past the last stage's few rows of x.
  const int rest =
      tile.warps() * tile.store_buffers() * kStoreBytes + parts * 16 * tile.columns * 4;
  given.stages = std::min(kMaxStages, (kMaxHopperBytes - rest) / given.stage_bytes);
  plan.shared_bytes = given.stages * given.stage_bytes + rest;
}

inline void map_operands(Plan& plan) {
  MappedProblem& given = plan.given;
  const Problem& p = given.p;
  const bool in_halves = p.up_weight || given.cluster_rows > 1;
  const int panels = plan.tile.panels();
  const bool is_transposed = plan.kind == Kind::kTransposed;
  given.copies_stages = panels > 1 && !is_transposed && !in_halves && given.cluster_columns == 1 &&
                        p.k % kPanelDepth == 0 && given.x_rows % 8 == 0;
  const auto map_of = [&](const void* matrix, int rows, int box_rows) {
    return given.copies_stages ? panel_map(matrix, rows, p.k, box_rows, panels)
                               : tensor_map(matrix, {p.k, rows}, {kPanelDepth, box_rows});
  };
  given.x_box_rows = given.x_rows / given.cluster_columns;
  given.x = map_of(p.x, p.rows, given.x_box_rows);
  const int box_rows = plan.tile.columns / (in_halves ? 2 : 1);
  const auto map_weights = [&](const void* matrix, int n) {
    if (!matrix) return CUtensorMap{};
    return is_transposed ? tensor_map(matrix, {n, p.k}, {kBoxColumns, kPanelDepth})
                         : map_of(matrix, n, box_rows);
  };
  for (int i = 0; i < 3; ++i) given.weights[i] = map_weights(p.gemms[i].weight, p.gemms[i].n);
  if (p.up_weight) given.weights[1] = map_weights(p.up_weight, p.gemms[0].n);
}

inline Ending common_ending(const Problem& p) {
  const bool is_linear = p.activation == Activation::kNone && !p.up_weight;
  if (is_linear) return p.y_is_fp32 ? Ending::kFp32 : Ending::kPlain;
  if (p.residual || p.y_is_fp32) return Ending::kAny;
  if (p.up_weight) return p.activation == Activation::kSilu ? Ending::kSwiglu : Ending::kAny;
  if (p.activation == Activation::kGelu) return Ending::kGelu;
  if (p.activation == Activation::kGeluTanh) return Ending::kGeluTanh;
  return p.activation == Activation::kRelu ? Ending::kRelu : Ending::kAny;
}

// The common endings store 16-bit values with TMA, where the tile's width allows that.
inline void choose_ending(MappedProblem& given) {
  const Problem& p = given.p;
  given.ending = common_ending(p);
  if (given.ending == Ending::kAny || p.columns % kStoreColumns) return;
  for (int i = p.y_is_fp32; i < 3; ++i) {
    const Gemm& own = p.gemms[i];
    if (own.n % 8 || reinterpret_cast<uintptr_t>(own.y) % 16) {
      given.ending = Ending::kAny;
      return;
    }
    given.y[i] = tensor_map(own.y, {own.n, p.rows}, {kStoreColumns, 16});
  }
}

inline Plan plan_for(const Call& call, Kind kind, const DeferredNorm& norm, int tile_rows,
                     int tile_columns) {
  Plan plan{kind, {tile_rows, tile_columns, false}, {call.p}};
  plan.given.norm = norm;
  choose_clusters(plan, call);
  if (kind == Kind::kDeferred) keep_blocks_on_their_rows(plan);
  share_out_memory(plan);
  map_operands(plan);
  choose_ending(plan.given);
  MappedProblem& given = plan.given;
  // With fewer steps, the first warpgroup could end two tiles before the second has paused in one.
  const bool may_lead =
      ceil_div(given.slice_depth, plan.tile.panels() * kPanelDepth) > given.stages;
  given.lead = may_lead ? std::min(kLead, given.stages - 1) : 0;
  return plan;
}

}  // namespace matmul
