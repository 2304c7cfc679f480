// The device half of the identity kernel.
#include <cstdint>

extern "C" __global__ void identity_copy(const float* input, float* output, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) output[i] = input[i];
}
