// Puts each token's keys and values at its position in the caches, after rotating the keys and the
// queries if there are tables. The grid is (tokens, parts of a token's heads).
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/packs.cuh"

// A thread takes kCount values from each half of a head, which rotate together.
template <int kCount, class T>
__device__ void move_head(const T* from, T* to, const T* cos, const T* sin, int half, int at) {
  const auto low = load<kCount>(from + at), high = load<kCount>(from + half + at);
  if (cos == nullptr) return store(to + at, low), store(to + half + at, high);
  const auto c = load<kCount>(cos + at), s = load<kCount>(sin + at);
  store(to + at, rounded<T, kCount>([&](int i) { return low[i] * c[i] - high[i] * s[i]; }));
  store(to + half + at, rounded<T, kCount>([&](int i) { return high[i] * c[i] + low[i] * s[i]; }));
}

template <class T>
__global__ void cache_write(const T* q, const T* k, const T* v, const int* positions, const T* cos,
                            const T* sin, T* q_rotated, T* k_cache, T* v_cache, unsigned length,
                            unsigned q_heads, unsigned heads, int capacity, unsigned size) {
  let_next_start();
  const int half = size / 2;
  const unsigned lanes = (half + 7) / 8, index = blockIdx.y * blockDim.x + threadIdx.x;
  const unsigned slot = index / lanes, at = index % lanes * 8;
  const bool is_query = slot >= 2 * heads, is_key = slot < heads;
  const unsigned head = slot - (is_query ? 2 * heads : is_key ? 0 : heads);
  const int64_t token = blockIdx.x, start = (token * (is_query ? q_heads : heads) + head) * size;
  const T* from = (is_query ? q : is_key ? k : v) + start;
  T* cache = (is_key ? k_cache : v_cache) +
             (int64_t{blockIdx.x / length} * heads + head) * capacity * size;
  const bool packed = packs_fit(half, q, k, v, cos, sin, q_rotated, k_cache, v_cache);
  wait_for_earlier();
  if (is_query && head >= q_heads) return;

  const int position = positions[token], inside = max(0, min(position, capacity - 1));
  if (!is_query && position != inside) return;
  T* to = is_query ? q_rotated + start : cache + int64_t{inside} * size;
  cos = cos && (is_query || is_key) ? cos + int64_t{inside} * half : nullptr;
  sin += int64_t{inside} * half;
  if (packed) return move_head<8>(from, to, cos, sin, half, at);
  for (int i = at; i < min(at + 8, half); ++i) move_head<1>(from, to, cos, sin, half, i);
}
