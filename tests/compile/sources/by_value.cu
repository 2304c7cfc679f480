// Each kernel writes what it was passed.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

template <class... Values>
__device__ void write(float* y, Values... values) {
  ((*y++ = static_cast<float>(values)), ...);
}

__global__ void numbers(float* y, __half a, __nv_bfloat16 b, double c, float d, uint8_t e) {
  write(y, a, b, c, d, e, 0, 0, 0, 0);
}

__global__ void vectors(float* y, float3 voxel, int2 steps, __half2 pair, dim3 sizes) {
  write(y, voxel.x, voxel.y, voxel.z, steps.x, steps.y, pair.x, pair.y, sizes.x, sizes.z);
}

struct Params {
  bool flag;
  const float* x;
  int sizes[2];
  float4 range;
  __half scale;
  struct {
    int64_t rows;
    float* y;
  } inner;
};

__global__ void fields(Params p) {
  write(p.inner.y, p.flag, p.x[1], p.sizes[0], p.sizes[1], p.range.x, p.range.w, p.scale,
        p.inner.rows, 0);
}

template <class T>
__global__ void typed(float* y, T value) {
  write(y, value, 0, 0, 0, 0, 0, 0, 0, 0);
}
