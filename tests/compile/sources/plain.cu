#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

namespace rows {

// y = scale * x + bias, a block for each row.
template <class T, int kThreads>
__global__ void __launch_bounds__(kThreads)
    affine(const T* x, const T* bias, T* y, float scale, int width) {
  for (int i = threadIdx.x; i < width; i += kThreads) {
    const int64_t at = int64_t{blockIdx.x} * width + i;
    y[at] = T(scale * float(x[at]) + (bias ? float(bias[i]) : 0.0f));
  }
}

}  // namespace rows

__global__ void reverse_in_shared(const float* x, float* y, unsigned count) {
  extern __shared__ float sRow[];
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) sRow[i] = x[i];
  __syncthreads();
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) y[i] = sRow[count - 1 - i];
}

__global__ void ranks_in_cluster(const int* x, int* y) {
#if __CUDA_ARCH__ >= 900
  y[blockIdx.x] = x[blockIdx.x] + cooperative_groups::this_cluster().block_rank();
#endif
}

__global__ void scalars(void* bytes, int8_t a, short b, int c, int64_t d, bool e, float f, double g,
                        const void* none) {
  const double values[] = {1.0 * a, 1.0 * b, 1.0 * c, 1.0 * d, 1.0 * e, f, g, none ? 1.0 : 0.0};
  for (int i = 0; i < 8; ++i) static_cast<double*>(bytes)[i] = values[i];
}

__global__ void accumulate(float* total, float* scratch, const float* x) {
  const int i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  scratch[i] = x[i];
  __syncthreads();
  total[i] += scratch[i - threadIdx.x + (blockDim.x - 1 - threadIdx.x)];
}
