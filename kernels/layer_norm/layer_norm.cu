// LayerNorm over the last axis, a block for each row. The second and third reads hit the cache.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T values[kCount];
};

__device__ float block_sum(float value) {
  __shared__ float sPartial[32];
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  __syncthreads();  // an earlier sum may still be reading
  if (threadIdx.x % 32 == 0) sPartial[threadIdx.x / 32] = value;
  __syncthreads();
  float total = 0;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) total += sPartial[warp];
  return total;
}

template <class T, int kCount>
__device__ void layer_norm(const T* x, const T* weight, const T* bias, T* y, int64_t width,
                           float eps) {
  using P = Pack<T, kCount>;
  const P* gX = reinterpret_cast<const P*>(x + blockIdx.x * width);
  P* gY = reinterpret_cast<P*>(y + blockIdx.x * width);
  const int64_t packs = width / kCount;

  float sum = 0;
  for (int64_t i = threadIdx.x; i < packs; i += blockDim.x) {
    const P rX = gX[i];
    for (const T value : rX.values) sum += float(value);
  }
  const float mean = block_sum(sum) / width;

  // Squaring the centred values keeps the digits that a large mean would cancel.
  float squares = 0;
  for (int64_t i = threadIdx.x; i < packs; i += blockDim.x) {
    const P rX = gX[i];
    for (const T value : rX.values) squares += (float(value) - mean) * (float(value) - mean);
  }
  const float scale = rsqrtf(block_sum(squares) / width + eps);

  for (int64_t i = threadIdx.x; i < packs; i += blockDim.x) {
    P rX = gX[i];
    const P rWeight = reinterpret_cast<const P*>(weight)[i];
    const P rBias = reinterpret_cast<const P*>(bias)[i];
    for (int j = 0; j < kCount; ++j) {
      const float normal = (float(rX.values[j]) - mean) * scale;
      rX.values[j] = T(normal * float(rWeight.values[j]) + float(rBias.values[j]));
    }
    gY[i] = rX;
  }
}

#define LAYER_NORM(name, T)                                                                        \
  extern "C" __global__ void name(const T* x, const T* weight, const T* bias, T* y, int64_t width, \
                                  float eps, bool aligned) {                                       \
    if (aligned) return layer_norm<T, 16 / sizeof(T)>(x, weight, bias, y, width, eps);             \
    layer_norm<T, 1>(x, weight, bias, y, width, eps);                                              \
  }

LAYER_NORM(layer_norm_fp32, float)
LAYER_NORM(layer_norm_fp16, __half)
LAYER_NORM(layer_norm_bf16, __nv_bfloat16)
