// Any number of rows times a matrix, with the bias, activation and residual after it. A block
// multiplies kM rows of x by kN of the weights. With a gate, half of those are up_weight's.
#include "kernels/matmul/norm.cuh"
#include "kernels/matmul/tiled.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/matmul/hopper.cuh"
#include "kernels/matmul/persistent.cuh"
#define LARGE_THREADS matmul::kHopperThreads
#define LARGE_TILE(T, m, n) matmul::HopperTile<T, m, n>(given, sStages)
#else
#define LARGE_THREADS matmul::kThreads
#define LARGE_TILE(T, m, n) matmul::Tile<T, m, n>(given.p, sStages)
#endif

extern __shared__ __align__(1024) uint4 sStages[];

#define NORM(name, T, X)                                                   \
  extern "C" __global__ __launch_bounds__(matmul::kNormThreads) void name( \
      const __grid_constant__ matmul::NormProblem own) {                   \
    matmul::normalize<T, X>(own.p, static_cast<T*>(own.normed));           \
  }

#define SMALL(type, T, m, n)                                                                   \
  extern "C" __global__ __launch_bounds__(matmul::kThreads, 2) void matmul_##m##x##n##_##type( \
      const __grid_constant__ matmul::Problem p) {                                             \
    matmul::Tile<T, m, n>(p, sStages).run();                                                   \
  }

#define LARGE(type, T, m, n)                                                                \
  extern "C" __global__ __launch_bounds__(LARGE_THREADS, 2) void matmul_##m##x##n##_##type( \
      const __grid_constant__ matmul::MappedProblem given) {                                \
    LARGE_TILE(T, m, n).run();                                                              \
  }

#define KERNELS(type, T)           \
  NORM(norm_##type, T, T)          \
  NORM(wide_norm_##type, T, float) \
  SMALL(type, T, 32, 32)           \
  SMALL(type, T, 32, 64)           \
  LARGE(type, T, 64, 64)           \
  LARGE(type, T, 64, 128)          \
  LARGE(type, T, 128, 128)

KERNELS(fp16, __half)
KERNELS(bf16, __nv_bfloat16)

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define PERSISTENT(name, T, n, in_turns)                                            \
  extern "C" __global__ __launch_bounds__(matmul::kPersistentThreads, 1) void name( \
      const __grid_constant__ matmul::MappedProblem given) {                        \
    matmul::PersistentBlock<T, n, in_turns>(given, sStages).run();                  \
  }

#define PERSISTENT_KERNELS(type, T)                \
  PERSISTENT(persistent_64_##type, T, 64, false)   \
  PERSISTENT(persistent_96_##type, T, 96, false)   \
  PERSISTENT(persistent_128_##type, T, 128, false) \
  PERSISTENT(persistent_160_##type, T, 160, false) \
  PERSISTENT(persistent_192_##type, T, 192, false) \
  PERSISTENT(persistent_256_##type, T, 256, false) \
  PERSISTENT(in_turns_128_##type, T, 128, true)    \
  PERSISTENT(in_turns_160_##type, T, 160, true)

PERSISTENT_KERNELS(fp16, __half)
PERSISTENT_KERNELS(bf16, __nv_bfloat16)
#endif
