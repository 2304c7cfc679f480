#include "square.cuh"

extern "C" __global__ void square(const float* x, float* y) {
  y[blockIdx.x] = squared(x[blockIdx.x]);
}
