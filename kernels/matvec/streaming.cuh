// For large weights: a block for each multiprocessor, which goes from tile to tile. It keeps a few
// chunks on their way to L2, and lets the next kernel start as it asks for its last ones. So the
// memory stays busy from one kernel into the next.
#pragma once

#include "kernels/matvec/finish.cuh"

namespace matvec {

// X: the type of x. kNorm: whether x is normalized, which is done once, into shared memory.
template <class T, class X, bool kNorm>
class Stream {
  static constexpr int kWarps = kStreamThreads / 32, kLoads = kChunkDepth / kStreamThreads;

  // 16 rows of the weights, and kChunkDepth of K.
  struct Chunk {
    int tile, k;
  };

 public:
  __device__ Stream(const StreamProblem& given, T* sNormed)
      : given_(given), p_(given.p), sNormed_(sNormed) {}

  __device__ void run() {
    const Chunk first{int(blockIdx.x), 0};
    const int tiles = (given_.tiles - blockIdx.x + gridDim.x - 1) / gridDim.x;
    int left = tiles * ((p_.k + kChunkDepth - 1) / kChunkDepth);
    if (left <= given_.handover) let_next_start();
    Chunk coming = first;
#pragma unroll 1
    for (int i = 0; i < given_.ahead; ++i) coming = prefetch_chunk(coming);
    if (kNorm && blockIdx.x == 0) prefetch_norm();
    wait_for_earlier();

    load_weights(first);
    if constexpr (kNorm) normalize();
    load_x(first);
    __shared__ WarpSums sSums[2][kWarps];
    Chunk next = first;
#pragma unroll 1
    for (int turn = 0; next.tile < given_.tiles; turn ^= 1) {
      const Gemm& own = gemm_of(p_, next.tile);
      Output<T> output(p_, own, (next.tile - own.first_block) * p_.columns);
      output.load_addends();
      float2 upper{}, lower{};
#pragma unroll 1
      do {
        coming = prefetch_chunk(coming);
        if (--left == given_.handover) let_next_start();
#pragma unroll
        for (int j = 0; j < kLoads; ++j) mma_32<T>(upper, lower, rUpper_[j], rLower_[j], rX_[j]);
        next = after(next);
        if (next.tile < given_.tiles) load_weights(next), load_x(next);
      } while (next.k > 0);
      WarpSums& sOwn = sSums[turn][threadIdx.x / 32];
      publish(sOwn[0], upper), publish(sOwn[1], lower);
      __syncthreads();
      output.finish(sSums[turn], p_.up_weight);
    }
  }

 private:
  __device__ Chunk after(Chunk chunk) const {
    const int k = chunk.k + kChunkDepth;
    return k < p_.k ? Chunk{chunk.tile, k} : Chunk{int(chunk.tile + gridDim.x), 0};
  }

  __device__ const T* row_of(Chunk chunk, int row) const {
    const Gemm& own = gemm_of(p_, chunk.tile);
    return weight_row<T>(p_, own, (chunk.tile - own.first_block) * p_.columns, row);
  }

  // Two lanes of each warp take a row each. Returns the next chunk.
  __device__ Chunk prefetch_chunk(Chunk chunk) const {
    if (chunk.tile >= given_.tiles) return chunk;
    if (threadIdx.x % 16 == 0) {
      const int values = min(kChunkDepth, p_.k - chunk.k);
      prefetch_bytes(row_of(chunk, threadIdx.x / 16) + chunk.k, values * sizeof(T));
    }
    return after(chunk);
  }

  __device__ void prefetch_norm() const {
    if (threadIdx.x == 0) prefetch_bytes(p_.norm_weight, p_.k * sizeof(T));
    if (threadIdx.x == 0 && p_.norm_bias) prefetch_bytes(p_.norm_bias, p_.k * sizeof(T));
  }

  // A warp reads 256 bytes in a row from each row.
  static __device__ int k_of(Chunk chunk, int load) {
    return chunk.k + (threadIdx.x / 32 * kLoads + load) * 32 + threadIdx.x % 4 * 8;
  }

  // They are read once, so they are the first to leave the caches.
  __device__ void load_weights(Chunk chunk) {
    const int group = threadIdx.x % 32 / 4;
    const T *gUpper = row_of(chunk, group), *gLower = row_of(chunk, 8 + group);
#pragma unroll
    for (int j = 0; j < kLoads; ++j) {
      const int k = k_of(chunk, j);
      rUpper_[j] = k < p_.k ? __ldcs(reinterpret_cast<const uint4*>(gUpper + k)) : uint4{};
      rLower_[j] = k < p_.k ? __ldcs(reinterpret_cast<const uint4*>(gLower + k)) : uint4{};
    }
  }

  __device__ void load_x(Chunk chunk) {
    const int row = threadIdx.x % 32 / 4, end = row < p_.rows ? p_.k : 0;
    const T* from = kNorm ? sNormed_ + row * normed_pitch(p_.k)
                          : static_cast<const T*>(p_.x) + int64_t{row} * p_.k;
#pragma unroll
    for (int j = 0; j < kLoads; ++j) rX_[j] = words_if(k_of(chunk, j) < end, from + k_of(chunk, j));
  }

  // The warps are shared out among the rows.
  __device__ void normalize() const {
    const int warps = kWarps >> (32 - __clz(p_.rows - 1)), row = threadIdx.x / 32 / warps;
    const int first = threadIdx.x % (32 * warps) * 8, end = row < p_.rows ? p_.k : 0;
    const X* gX = static_cast<const X*>(p_.x) + int64_t{min(row, p_.rows - 1)} * p_.k;
    const T *gScale = static_cast<const T*>(p_.norm_weight),
            *gShift = static_cast<const T*>(p_.norm_bias);
    uint4 rScale = words_if(first < end, gScale + first);
    Moments moments(p_, gX);
#pragma unroll 2
    for (int k = first; k < end; k += 256 * warps) moments.add(Eight<X>::at(gX + k));
    __shared__ float2 sMoments[kWarps];
    moments.sum_over_lanes(32);
    if (threadIdx.x % 32 == 0) sMoments[threadIdx.x / 32] = moments.sums;
    __syncthreads();
    moments.sums = sMoments[row * warps + threadIdx.x % warps];
    moments.sum_over_lanes(warps);
    const float2 norm = moments.norm(p_);
    T* sRow = sNormed_ + row * normed_pitch(p_.k);
#pragma unroll 2
    for (int k = first; k < end; k += 256 * warps) {
      if (k > first) rScale = words_if(true, gScale + k);
      *reinterpret_cast<uint4*>(sRow + k) =
          normalized<T>(Eight<X>::at(gX + k), norm, rScale, words_if(gShift, gShift + k));
    }
    __syncthreads();
  }

  const StreamProblem& given_;
  const Problem& p_;
  T* const sNormed_;
  uint4 rUpper_[kLoads], rLower_[kLoads], rX_[kLoads];
};

}  // namespace matvec
