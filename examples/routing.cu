// The steps around the GEMMs of a mixture of experts: each token's rows go to its experts in FP8,
// and their results come back as a weighted sum. BUILD.bazel has the signatures and the launches.
#include <cuda_fp16.h>
#include <cuda_fp8.h>

struct alignas(16) Halves {
  half values[8];
};

// A warp for each token. Its weights are the softmax of its best logits. `places` gets the token's
// turn at each expert, which varies from run to run, and changes no result.
__global__ void choose_experts(const half* logits, int* choices, int* places, float* weights,
                               int* counts, int tokens, int experts, int top_k) {
  const int token = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (token >= tokens) return;
  logits += size_t(token) * experts;
  // Integers that sort as the logits do, and among equal ones put the first expert first.
  const auto key_of = [&](int expert) {
    const unsigned bits = __half_as_ushort(logits[expert]);
    return (bits & 0x8000 ? ~bits : bits | 0x8000) << 16 | (0xfffe - expert);
  };
  unsigned last = ~0u, own = 0;
  for (int rank = 0; rank < top_k; ++rank) {
    unsigned best = 0;
    for (int expert = lane; expert < experts; expert += 32) {
      if (key_of(expert) < last) best = max(best, key_of(expert));
    }
    for (int step = 16; step > 0; step /= 2) best = max(best, __shfl_xor_sync(~0u, best, step));
    last = best;
    if (lane == rank) own = best;
  }
  const int expert = lane < top_k ? 0xfffe - (own & 0xffff) : 0;
  const float logit = logits[expert], top = __shfl_sync(~0u, logit, 0);
  const float share = lane < top_k ? __expf(logit - top) : 0;
  float sum = share;
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (lane >= top_k) return;
  const int at = token * top_k + lane;
  choices[at] = expert, weights[at] = share / sum, places[at] = atomicAdd(counts + expert, 1);
}

// By a warp.
__device__ int rows_before(const int* counts, int expert) {
  int sum = 0;
  for (int each = threadIdx.x % 32; each < expert; each += 32) sum += counts[each];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  return sum;
}

// A block for each token. It quantizes the token once, with 16 lanes for each scale's 128 values.
__global__ void dispatch(const half* x, const int* choices, const int* counts, int* places,
                         int* ends, __nv_fp8_e4m3* a, float* scales, int width, int experts,
                         int top_k) {
  __shared__ int rows[32];
  const int token = blockIdx.x, warp = threadIdx.x / 32, warps = blockDim.x / 32;
  for (int rank = warp; rank < top_k; rank += warps) {
    const int at = token * top_k + rank, start = rows_before(counts, choices[at]);
    if (threadIdx.x % 32 == 0) rows[rank] = places[at] += start;
  }
  for (int expert = token * warps + warp; expert < experts; expert += gridDim.x * warps)
    ends[expert] = rows_before(counts, expert + 1);
  __syncthreads();

  const unsigned group = 0xffffu << (threadIdx.x & 16);
  for (int column = 8 * threadIdx.x; column < width; column += 8 * blockDim.x) {
    const Halves given = *reinterpret_cast<const Halves*>(x + size_t(token) * width + column);
    float largest = 1e-30f;
    for (const half value : given.values) largest = fmaxf(largest, fabsf(value));
    for (int step = 8; step > 0; step /= 2)
      largest = fmaxf(largest, __shfl_xor_sync(group, largest, step));
    const float scale = largest / 448, by = 1 / scale;
    const auto four = [&](const half* v) {
      return __nv_fp8x4_e4m3(
                 float4{by * float(v[0]), by * float(v[1]), by * float(v[2]), by * float(v[3])})
          .__x;
    };
    const uint2 packed{four(given.values), four(given.values + 4)};
    for (int rank = 0; rank < top_k; ++rank) {
      *reinterpret_cast<uint2*>(a + size_t(rows[rank]) * width + column) = packed;
      if (column % 128 == 0) scales[size_t(column / 128) * gridDim.x * top_k + rows[rank]] = scale;
    }
  }
}

// A place that is no row of `c` adds nothing.
__global__ void combine(const half* c, const int* places, const float* weights, half* y, int rows,
                        int width, int top_k) {
  const int token = blockIdx.x, column = 8 * (blockIdx.y * blockDim.x + threadIdx.x);
  if (column >= width) return;
  float sums[8] = {};
#pragma unroll 4
  for (int at = token * top_k; at < (token + 1) * top_k; ++at) {
    Halves row{};
    if (unsigned(places[at]) < rows)
      row = *reinterpret_cast<const Halves*>(c + size_t(places[at]) * width + column);
    for (int i = 0; i < 8; ++i) sums[i] += weights[at] * float(row.values[i]);
  }
  Halves result;
  for (int i = 0; i < 8; ++i) result.values[i] = sums[i];
  *reinterpret_cast<Halves*>(y + size_t(token) * width + column) = result;
}
