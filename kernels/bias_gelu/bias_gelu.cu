#include "kernels/parts/activations.cuh"
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/rows.cuh"

template <class T>
__global__ void bias_gelu(const T* x, const T* bias, T* y, int width, bool approximate) {
  let_next_start();
  const int64_t row = int64_t{blockIdx.x} * width;
  const bool packed = packs_fit(width, x, bias, y);
  wait_for_earlier();
  if (approximate) {
    combine_row(x + row, bias, y + row, width, packed,
                [](float a, float b) { return gelu_tanh(a + b); });
  } else {
    combine_row(x + row, bias, y + row, width, packed,
                [](float a, float b) { return gelu_erf(a + b); });
  }
}
