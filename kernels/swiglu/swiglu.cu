#include "kernels/parts/activations.cuh"
#include "kernels/parts/elementwise.cuh"
#include "kernels/parts/overlap.cuh"

template <class T>
__global__ void swiglu(const T* gate, const T* up, T* y, uint64_t count) {
  let_next_start();
  const uint64_t start = uint64_t{blockIdx.x} * kShare;
  const unsigned own = count - start < kShare ? count - start : kShare;
  wait_for_earlier();
  combine_share(gate + start, up + start, y + start, own, [](auto gates, auto ups) {
    return pairwise(gates, ups, [](float a, float b) { return silu(a) * b; });
  });
}
