// Puts each token's keys and values at its position in the caches. If there are tables, it first
// rotates the keys and the queries, and before that it may normalize each of their heads. The grid
// is (tokens, parts of a token's heads).
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/packs.cuh"

// What a value is multiplied by before it is rotated.
struct NoNorm {
  __device__ void start(const void*, bool, int, int) {}
  __device__ float operator()(int) const { return 1; }
};

// The lanes that share a head are neighbours, and a power of 2 in number.
template <class T>
struct RmsNorm {
  const T *q_weight, *k_weight;
  float eps;
  const T* weight;
  float scale;

  __device__ void start(const T* head, bool is_query, int half, int at) {
    const unsigned lanes = half / 8, own = ~0u >> (32 - lanes) << (threadIdx.x % 32 & -lanes);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float low = head[at + i], high = head[half + at + i];
      sum += low * low + high * high;
    }
    for (int step = 1; step < lanes; step *= 2) sum += __shfl_xor_sync(own, sum, step);
    weight = is_query ? q_weight : k_weight, scale = rsqrtf(sum / (2 * half) + eps);
  }

  __device__ float operator()(int i) const { return scale * float(weight[i]); }
};

// A thread takes kCount values from each half of a head, which rotate together.
template <int kCount, class T, class Norm>
__device__ void move_head(const T* from, T* to, const T* cos, const T* sin, int half, int at,
                          const Norm& norm) {
  const auto first = load<kCount>(from + at), second = load<kCount>(from + half + at);
  if (cos == nullptr) return store(to + at, first), store(to + half + at, second);
  const auto c = load<kCount>(cos + at), s = load<kCount>(sin + at);
  float low[kCount], high[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    low[i] = first[i] * norm(at + i), high[i] = second[i] * norm(half + at + i);
  store(to + at, rounded<T, kCount>([&](int i) { return low[i] * c[i] - high[i] * s[i]; }));
  store(to + half + at, rounded<T, kCount>([&](int i) { return high[i] * c[i] + low[i] * s[i]; }));
}

template <class T, class Norm>
__device__ void move_token(const T* q, const T* k, const T* v, const int* positions, const T* cos,
                           const T* sin, T* q_rotated, T* k_cache, T* v_cache, unsigned length,
                           unsigned q_heads, unsigned heads, int capacity, unsigned size,
                           Norm norm) {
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
  if (cos) norm.start(from, is_query, half, at);
  if (packed) return move_head<8>(from, to, cos, sin, half, at, norm);
  for (int i = at; i < min(at + 8, half); ++i) move_head<1>(from, to, cos, sin, half, i, norm);
}

template <class T>
__global__ void cache_write(const T* q, const T* k, const T* v, const int* positions, const T* cos,
                            const T* sin, T* q_rotated, T* k_cache, T* v_cache, unsigned length,
                            unsigned q_heads, unsigned heads, int capacity, unsigned size) {
  move_token(q, k, v, positions, cos, sin, q_rotated, k_cache, v_cache, length, q_heads, heads,
             capacity, size, NoNorm{});
}

template <class T>
__global__ void normed_cache_write(const T* q, const T* k, const T* v, const int* positions,
                                   const T* cos, const T* sin, const T* q_weight, const T* k_weight,
                                   T* q_rotated, T* k_cache, T* v_cache, unsigned length,
                                   unsigned q_heads, unsigned heads, int capacity, unsigned size,
                                   float eps) {
  move_token(q, k, v, positions, cos, sin, q_rotated, k_cache, v_cache, length, q_heads, heads,
             capacity, size, RmsNorm<T>{q_weight, k_weight, eps});
}
