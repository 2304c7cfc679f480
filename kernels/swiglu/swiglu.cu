#include "kernels/parts/activations.cuh"
#include "kernels/parts/elementwise.cuh"
#include "kernels/parts/overlap.cuh"

template <class T>
__global__ void swiglu(const T* gate, const T* up, T* y, uint64_t count) {
  let_next_start();
  const uint64_t start = uint64_t{blockIdx.x} * block_share();
  const unsigned own = blockIdx.x + 1 < gridDim.x ? block_share() : count - start;
  wait_for_earlier();
  combine_share(gate + start, up + start, y + start, own,
                [](float a, float b) { return silu(a) * b; });
}
