// Buffers in shared memory that TMA fills and warps drain, in turn. From architecture 90 on.
#pragma once

#include <cutlass/arch/barrier.h>

#include <cute/arch/copy_sm90_desc.hpp>
#include <cute/arch/copy_sm90_tma.hpp>

using Barrier = cutlass::arch::ClusterTransactionBarrier;

constexpr auto kNormalEviction = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);
constexpr auto kEarlyEviction = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_FIRST);

// A position in the ring. Each thread has its own, and counts its own uses.
template <int kStages, int kBytes>
struct Ring {
  char* sFirst;
  Barrier* sBarriers;  // two for each stage
  int stage = 0, phase = 0;

  __device__ char* buffer() const { return sFirst + stage * kBytes; }
  __device__ Barrier& full() const { return sBarriers[stage]; }
  __device__ Barrier& empty() const { return sBarriers[kStages + stage]; }

  __device__ void init(int warps) const {
    for (int i = 0; i < kStages; ++i) sBarriers[i].init(1), sBarriers[kStages + i].init(warps);
  }

  __device__ void advance() {
    if (++stage == kStages) stage = 0, phase ^= 1;
  }

  // Waits until the buffer is drained, and returns the barrier that its copies must name.
  __device__ uint64_t* claim(int bytes = kBytes) const {
    empty().wait(phase ^ 1);
    full().arrive_and_expect_tx(bytes);
    return reinterpret_cast<uint64_t*>(&full());
  }

  __device__ const char* acquire() const { return full().wait(phase), buffer(); }

  __device__ void release() {
    if (threadIdx.x % 32 == 0) empty().arrive();
    advance();
  }
};

// A position in a ring whose size the host chose.
struct Stage {
  int index = 0, phase = 0;

  __device__ void advance(int stages) {
    if (++index == stages) index = 0, phase ^= 1;
  }

  __device__ void skip(unsigned count, unsigned stages) {
    count += index;
    index = count % stages, phase ^= count / stages % 2;
  }
};

template <int kMaxStages>
struct StageBarriers {
  uint64_t full[kMaxStages], empty[kMaxStages];
};
