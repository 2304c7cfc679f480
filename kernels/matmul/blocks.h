// What the host and the kernels agree on.
#pragma once

#include <cuda.h>

#include "kernels/linear/problem.h"

namespace matmul {

constexpr int kThreads = 256, kNormThreads = 128;
// The smallest GPUs have 99 KiB, and two blocks fit Hopper's.
constexpr int kSharedBytes = 96 << 10;

// On Hopper, a warp stores 16 rows of kStoreColumns at a time.
constexpr int kStoreColumns = 32, kStoreBytes = 16 * kStoreColumns * 2;
constexpr int kMaxStages = 16;

// With `in_turns`, each warpgroup has a whole tile, and its epilogue runs under the other's GEMM.
// Otherwise they have 64 rows each, which leaves registers for a wider tile.
struct HopperTile {
  int rows, columns;
  bool in_turns;

  constexpr int groups() const { return in_turns ? 2 : rows / 64; }
  constexpr int warps() const { return 4 * groups(); }
  constexpr int slabs() const { return in_turns ? rows / 64 : 1; }  // of 64 rows, for a warpgroup
  // Whether the loader has a whole warpgroup, which gives its registers to the others.
  constexpr bool moves_registers() const { return rows == 128 && slabs() * columns >= 96; }
  constexpr int threads() const { return 32 * warps() + (moves_registers() ? 128 : 32); }
  // For each thread, at the launch. With 128, the blocks of a norm fit beside this one.
  constexpr int registers() const {
    return rows == 64 ? 200 : in_turns || columns == 128 || columns == 256 ? 168 : 128;
  }
  // A stage of a small tile has several panels of K, since each stage costs a wait and a release.
  constexpr int panels() const {
    return rows * columns <= 64 * 32 ? 4 : rows * columns <= 64 * 96 ? 2 : 1;
  }
  constexpr int store_buffers() const { return columns > 64 ? 3 : 2; }  // for each warp
};

using linear::Problem;

// A tile of y, or a warp's 16 rows of one.
struct Work {
  int gemm, row, column;
};

struct NormProblem {
  Problem p;
  void* normed;
};

// What a kernel does beyond `run`.
enum class Kind : int {
  kPlain,
  kTransposed,  // its weights are [K, N]
  kDeferred,    // it scales its sums, by the moments of x
  kPostNorm,    // it writes the moments of y, and may normalize its residual
  kPreNorm,     // it writes `scaled`, as the second GEMM's y, and the moments of that
};

constexpr bool writes_moments(Kind kind) { return kind >= Kind::kPostNorm; }

// Moments are of groups of this many columns, whatever the tile, so that all configs agree.
constexpr int kGroupColumns = 32;
// Of transposed weights, TMA brings boxes of this many columns and kPanelDepth rows.
constexpr int kBoxColumns = 64;

// For each row and group: its mean if `count` is 2, and then its mean square plus eps.
struct MomentTable {
  float* data;
  int groups, count;
  float share;  // of a group in its row
};

struct DeferredNorm {
  MomentTable read, written;
  const void* weight;  // for kPostNorm the residual's norm's, and for kPreNorm the next one's
  float eps;
};

struct TiledProblem {
  Problem p;
  Kind kind;
  DeferredNorm norm;
};

// What follows the bias. All but the last are common, and have code of their own.
enum class Ending : int { kPlain, kFp32, kGelu, kGeluTanh, kRelu, kSwiglu, kAny };

// On Hopper. With a gate, the second of `weights` is up_weight's.
struct MappedProblem {
  Problem p;
  Ending ending;
  // A cluster has slices of K, or rows of tiles that share their loads of the weights, or columns
  // that share those of x.
  int slices, slice_depth, cluster_rows, cluster_columns;
  // A step is a cluster's tiles, and a band has that many steps of rows.
  unsigned row_steps, column_steps, band;
  int x_rows, x_box_rows;  // TMA takes longer to fill rows with zeros than to load them
  int x_panel_bytes;       // wgmma reads 64 rows even so, for sums that nothing stores
  int stages, stage_bytes;
  int lead;                 // the steps by which the first warpgroup ends before the second
  bool copies_stages;       // whether the maps of x and the weights are of panels
  bool reads_weights_once;  // or by all their tiles at the same time
  DeferredNorm norm;
  alignas(128) CUtensorMap x, weights[3], y[3];  // CUDA 12's headers ask for 64, and 13's for 128
};

}  // namespace matmul
