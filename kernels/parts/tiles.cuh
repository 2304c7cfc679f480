// Tiles of 16-bit values in shared memory: filled without waiting, and read as mma.cuh's operands.
#pragma once

#include "kernels/parts/mma.cuh"

// Rows of kChunks chunks, of 8 values each. A chunk's place depends on its row, so that 8 rows of
// one chunk lie in different banks.
template <int kChunks>
struct SharedRows {
  static_assert(kChunks % 8 == 0);
  uint4* first;

  __device__ unsigned address(int row, int chunk) const {
    return unsigned(__cvta_generic_to_shared(first)) + 16 * (row * kChunks + (chunk ^ (row & 7)));
  }

  // With zeros, and with no read, unless it is `inside`.
  __device__ void fill(int row, int chunk, const void* from, bool inside) const {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address(row, chunk)),
                 "l"(from), "r"(inside ? 16 : 0)
                 : "memory");
  }

  // 16 rows from a multiple of 16, and 2 chunks. The words are of the upper and the lower 8 rows
  // of the first chunk, and then of the second. With kTransposed, a word has two rows' values.
  template <bool kTransposed = false>
  __device__ uint4 square(int row, int chunk) const {
    const unsigned own =
        address(threadIdx.x % 16, chunk + threadIdx.x % 32 / 16) + 16 * row * kChunks;
    uint4 r;
    if constexpr (kTransposed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                   : "r"(own));
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                   : "r"(own));
    }
    return r;
  }
};

__device__ inline void end_fills() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// For the whole block, and for all but the latest kPending groups of fills.
template <int kPending>
__device__ void wait_for_fills() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
  __syncthreads();
}

// A lane's part of 16 x 16 sums: of rows g and g + 8, in each half of the columns.
struct SquareSums {
  float2 upper[2], lower[2];

  // Adds a times the transpose of b. Both are as `square` gives them.
  template <class T>
  __device__ void add(uint4 a, uint4 b) {
    mma(T{}, upper[0], lower[0], {a.x, a.z}, {a.y, a.w}, {b.x, b.z});
    mma(T{}, upper[1], lower[1], {a.x, a.z}, {a.y, a.w}, {b.y, b.w});
  }
};
