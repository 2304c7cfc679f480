// What the host hands the kernel.
#pragma once

namespace prompt_attention {

constexpr int kMaxWarps = 8;

struct Problem {
  const void *q, *k_cache, *v_cache;
  const int* positions;
  void* y;
  int length;  // of each sequence's queries
  int heads;   // of the cache
  int group;   // query heads for each
  int capacity, size;
  int window;   // how many slots a query sees
  float scale;  // times log2(e)
};

}  // namespace prompt_attention
