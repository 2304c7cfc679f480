// The blocks of a cluster, which can reach each other's shared memory. From architecture 90 on.
#pragma once

// It orders no memory, but for barriers that have had their own fence.
__device__ inline void arrive_in_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
}

// An arrival after which those that wait see what this thread has written.
__device__ inline void release_to_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.release;" ::: "memory");
#endif
}

__device__ inline void wait_for_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait;" ::: "memory");
#endif
}

__device__ inline void sync_cluster() { arrive_in_cluster(), wait_for_cluster(); }

template <class T>
__device__ T* in_first_block(T* sOwn) {
#if __CUDA_ARCH__ >= 900
  sOwn = static_cast<T*>(__cluster_map_shared_rank(sOwn, 0));
#endif
  return sOwn;
}
