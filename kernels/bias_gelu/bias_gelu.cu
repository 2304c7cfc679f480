#include "kernels/parts/activations.cuh"
#include "kernels/parts/elementwise.cuh"
#include "kernels/parts/overlap.cuh"

// The grid is (rows, shares of a row).
template <class T>
__global__ void bias_gelu(const T* x, const T* bias, T* y, unsigned width, bool approximate) {
  let_next_start();
  const unsigned column = blockIdx.y * kShare, own = min(kShare, width - column);
  const uint64_t start = uint64_t{blockIdx.x} * width + column;
  x += start, y += start, bias += column;
  wait_for_earlier();
  combine_share(x, bias, y, own, [=](auto xs, auto biases) {
    if (approximate) return pairwise(xs, biases, [](float a, float b) { return gelu_tanh(a + b); });
    return pairwise(xs, biases, [](float a, float b) { return gelu_erf(a + b); });
  });
}
