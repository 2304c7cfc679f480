// Blocks add their shares of a row with atomics, and a second launch divides.
__global__ void add_up(const float* x, float* sums, int width) {
  const int column = blockIdx.y * blockDim.x + threadIdx.x;
  if (column < width) atomicAdd(sums + blockIdx.x, x[blockIdx.x * width + column]);
}

__global__ void finish(const float* sums, float* y, float share) {
  y[blockIdx.x] = sums[blockIdx.x] * share;
}
