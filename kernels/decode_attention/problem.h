// What the host hands the kernels.
#pragma once

namespace attention {

constexpr int kTile = 16;     // tokens, for a warp at a time
constexpr int kGroup = 8;     // query heads, for a block
constexpr int kMaxParts = 8;  // that a block merges: of its warps, or of its cluster
constexpr int kMaxWarps = kMaxParts;
constexpr int kMaxSplits = 32;

// Of a query head's part in shared memory. The padding spreads the banks.
constexpr int part_pitch(int size) { return size + 4; }

struct Problem {
  const void *q, *k_cache, *v_cache;
  const int* positions;
  void* y;
  // For each query head and split: its sum of values, then its max score and its total weight.
  float* partials;
  int heads, group;  // of the cache, and the query heads that share each
  int capacity, size, splits;
  int window;         // how many slots a query sees
  float scale;        // to powers of 2
  bool is_clustered;  // whether the splits are a cluster, which needs no `partials`
};

}  // namespace attention
