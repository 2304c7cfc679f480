// A few rows times a matrix, with the norm before it and the bias, activation and residual after.
// The weights are the tensor cores' A, so up to 8 rows cost what one does.
#include "kernels/matvec/tile.cuh"

#define MATVEC(name, T, X, norm, lower)                                                 \
  extern "C" __global__ __launch_bounds__(                                              \
      32 * matvec::kMaxWarps, 1) void name(const __grid_constant__ linear::Problem p) { \
    matvec::Tile<T, X, norm, lower>(p).run();                                           \
  }

#define MATVECS(type, T)                              \
  MATVEC(matvec_8_##type, T, T, false, false)         \
  MATVEC(matvec_16_##type, T, T, false, true)         \
  MATVEC(norm_matvec_8_##type, T, T, true, false)     \
  MATVEC(norm_matvec_16_##type, T, T, true, true)     \
  MATVEC(wide_matvec_8_##type, T, float, true, false) \
  MATVEC(wide_matvec_16_##type, T, float, true, true)

MATVECS(fp16, __half)
MATVECS(bf16, __nv_bfloat16)

#if __CUDA_ARCH__ == 900
#include "kernels/matvec/streaming.cuh"

extern __shared__ __align__(1024) uint4 sRoom[];

#define STREAM(name, T, X, norm)                                                     \
  extern "C" __global__ __launch_bounds__(matvec::kStreamThreads + 32, 2) void name( \
      const __grid_constant__ matvec::StreamProblem given) {                         \
    __shared__ StageBarriers<matvec::kStages> sBarriers;                             \
    matvec::Stream<T, X, norm>(given, sRoom, sBarriers).run();                       \
  }

#define STREAMS(type, T)                 \
  STREAM(stream_##type, T, T, false)     \
  STREAM(norm_stream_##type, T, T, true) \
  STREAM(wide_stream_##type, T, float, true)

STREAMS(fp16, __half)
STREAMS(bf16, __nv_bfloat16)
#endif
