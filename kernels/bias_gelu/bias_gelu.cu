#include "kernels/parts/activations.cuh"
#include "kernels/parts/elementwise.cuh"
#include "kernels/parts/overlap.cuh"

// The grid is (rows, shares of a row).
template <class T>
__global__ void bias_gelu(const T* x, const T* bias, T* y, unsigned width, bool approximate) {
  let_next_start();
  const unsigned column = blockIdx.y * block_share(), own = min(block_share(), width - column);
  const uint64_t start = uint64_t{blockIdx.x} * width + column;
  x += start, y += start, bias += column;
  wait_for_earlier();
  if (approximate)
    return combine_share(x, bias, y, own, [](float a, float b) { return gelu_tanh(a + b); });
  combine_share(x, bias, y, own, [](float a, float b) { return gelu_erf(a + b); });
}
