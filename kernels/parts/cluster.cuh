// The blocks of a cluster, which can reach each other's shared memory. From architecture 90 on.
#pragma once

// With kPublishes, all can read after it what each thread wrote before it, which takes longer.
template <bool kPublishes>
__device__ void sync_cluster() {
  if constexpr (kPublishes) {
    asm volatile("barrier.cluster.arrive;" ::: "memory");
  } else {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  }
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

// What the block of that rank has where this one has `sOwn`. That block must be running.
template <class T>
__device__ T* in_block(int rank, T* sOwn) {
  T* other;
  asm("mapa.u64 %0, %1, %2;" : "=l"(other) : "l"(sOwn), "r"(rank));
  return other;
}
