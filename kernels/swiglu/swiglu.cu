#include "kernels/parts/activations.cuh"
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/rows.cuh"

template <class T>
__global__ void swiglu(const T* gate, const T* up, T* y, int width) {
  let_next_start();
  const int64_t row = int64_t{blockIdx.x} * width;
  wait_for_earlier();
  combine_row(gate + row, up + row, y + row, width, packs_fit(width, gate, up, y),
              [](float a, float b) { return silu(a) * b; });
}
