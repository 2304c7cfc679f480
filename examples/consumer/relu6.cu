#include "clamp.cuh"

__global__ void relu6(const float* x, float* y, long n) {
  const long i = blockIdx.x * 256L + threadIdx.x;
  if (i < n) y[i] = clamp(x[i], 0, 6);
}
