// The blocks of a cluster, which can reach each other's shared memory. From architecture 90 on.
#pragma once

// It orders no memory, but for barriers that have had their own fence.
__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  asm volatile("barrier.cluster.wait;" ::: "memory");
}
