// What the host and the kernels agree on.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace flash_attention {

constexpr int kGroupThreads = 128, kGroupRows = 64;  // of a warpgroup
constexpr int kPanel = 64;  // the values of a head that fill a row of 128 bytes

// A block has `groups` warpgroups that compute. Heads are padded with zeros to `width`.
struct Tile {
  int width, groups;

  constexpr int rows() const { return kGroupRows * groups; }
  constexpr int keys() const { return width > 128 ? 64 : 128; }
  constexpr int stages() const { return width > 64 ? 2 : 3; }
  constexpr int query_stages() const { return width > 128 ? 1 : 2; }
  constexpr int threads() const { return kGroupThreads * (groups + 1); }
  constexpr int shared_bytes() const {
    return 2 * width * (query_stages() * rows() + 2 * stages() * keys());
  }
};

struct Problem {
  alignas(128) CUtensorMap q, k, v;  // CUDA 12's headers ask for 64, and 13's for 128
  void* y;
  const void* mask;                           // which may be null
  int64_t mask_batch, mask_head, mask_query;  // its strides
  bool is_mask_in_pairs;  // whether all queries share a row, which can be read in aligned pairs
  const int* positions;   // with a KV cache: the last key that each query sees
  int batch, queries, keys, heads, group, size;
  int row_tiles;
  int section;        // how many heads have keys and values that fit L2 together
  int before, after;  // a query sees this many keys on each side of its own
  float scale;        // for scores in base 2
};

}  // namespace flash_attention
