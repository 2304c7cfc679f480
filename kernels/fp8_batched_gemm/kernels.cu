// The compiled tiles. The rest of a config is an argument of the launch.
#include "kernels/fp8_batched_gemm/narrow.cuh"
#include "kernels/fp8_batched_gemm/quantize.cuh"
#include "kernels/fp8_batched_gemm/wide.cuh"

using namespace fp8_gemm;

#define WIDE(kind, n, layout)                                                     \
  extern "C" __global__ __launch_bounds__(                                        \
      384, 1) void fp8_gemm_##kind##_128x##n(const __grid_constant__ Problem p) { \
    Wide<n, Layout::layout>::run(p);                                              \
  }

#define NARROW(m, n)                                                           \
  extern "C" __global__ __launch_bounds__(320) void fp8_gemm_narrow_##m##x##n( \
      const __grid_constant__ Problem p) {                                     \
    Narrow<m, n>::run(p);                                                      \
  }

#define QUANTIZE(name, T)                                                                 \
  extern "C" __global__ void name(const T* x, uint2* q, Scale scale, float* block_scales, \
                                  int64_t rows, int m, int k) {                           \
    quantize(x, q, scale, block_scales, rows, m, k);                                      \
  }

// clang-format off
WIDE(wide, 128, kBatched) WIDE(wide, 192, kBatched) WIDE(wide, 256, kBatched)
WIDE(experts, 128, kExperts) WIDE(experts, 256, kExperts) WIDE(gated, 256, kGatedExperts)
NARROW(8, 64) NARROW(16, 64) NARROW(32, 64) NARROW(64, 64) NARROW(128, 64)
NARROW(8, 128) NARROW(16, 128) NARROW(32, 128) NARROW(64, 128)
QUANTIZE(fp8_quantize_fp16, __half)
QUANTIZE(fp8_quantize_bf16, __nv_bfloat16)
    // clang-format on
