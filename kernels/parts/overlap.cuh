// Programmatic dependent launch: a kernel starts while those before it still run. Until it has
// waited, it may prefetch, but neither read nor write.
#pragma once

__device__ inline void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void wait_for_earlier() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// L2 is coherent, so this is right even if an earlier kernel is yet to write there. Requests for
// the same line wait for each other, so leave what all blocks read to one of them.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// From architecture 90 on. The address and the size are multiples of 16.
__device__ inline void prefetch_bytes(const void* address, unsigned size) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(size));
#endif
}
