// Any number of rows times a matrix, with the bias, activation and residual after it. A block
// multiplies kM rows of x by kN of the weights. With a gate, half of those are up_weight's.
#include "kernels/matmul/norm.cuh"
#include "kernels/matmul/tiled.cuh"

extern __shared__ __align__(1024) uint4 sStages[];

#define NORM(name, T, X)                                                   \
  extern "C" __global__ __launch_bounds__(matmul::kNormThreads) void name( \
      const __grid_constant__ matmul::NormProblem own) {                   \
    matmul::normalize<T, X>(own.p, static_cast<T*>(own.normed));           \
  }

#define TILED(type, T, m, n)                                                                   \
  extern "C" __global__ __launch_bounds__(matmul::kThreads, 2) void matmul_##m##x##n##_##type( \
      const __grid_constant__ matmul::Problem p) {                                             \
    matmul::Tile<T, m, n>(p, sStages).run();                                                   \
  }

#define PERSISTENT(kind, type, T, m, n, in_turns)                                          \
  extern "C" __global__ __maxnreg__((matmul::HopperTile{m, n, in_turns}.registers())) void \
      kind##_##m##x##n##_##type(const __grid_constant__ matmul::MappedProblem given) {     \
    __shared__ matmul::Barriers sBarriers;                                                 \
    matmul::PersistentBlock<T, m, n, in_turns>(given, sStages, sBarriers).run();           \
  }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/matmul/persistent.cuh"
#define LARGE_TILES(type, T)                       \
  PERSISTENT(persistent, type, T, 64, 16, false)   \
  PERSISTENT(persistent, type, T, 64, 32, false)   \
  PERSISTENT(persistent, type, T, 64, 48, false)   \
  PERSISTENT(persistent, type, T, 64, 64, false)   \
  PERSISTENT(persistent, type, T, 64, 96, false)   \
  PERSISTENT(persistent, type, T, 64, 128, false)  \
  PERSISTENT(persistent, type, T, 128, 48, false)  \
  PERSISTENT(persistent, type, T, 128, 64, false)  \
  PERSISTENT(persistent, type, T, 128, 96, false)  \
  PERSISTENT(persistent, type, T, 128, 128, false) \
  PERSISTENT(persistent, type, T, 128, 160, false) \
  PERSISTENT(persistent, type, T, 128, 192, false) \
  PERSISTENT(persistent, type, T, 128, 256, false) \
  PERSISTENT(in_turns, type, T, 128, 96, true)     \
  PERSISTENT(in_turns, type, T, 128, 128, true)    \
  PERSISTENT(in_turns, type, T, 128, 160, true)
#else
#define LARGE_TILES(type, T) TILED(type, T, 64, 64) TILED(type, T, 64, 128) TILED(type, T, 128, 128)
#endif

#define KERNELS(type, T)           \
  NORM(norm_##type, T, T)          \
  NORM(wide_norm_##type, T, float) \
  TILED(type, T, 32, 32)           \
  TILED(type, T, 32, 64)           \
  LARGE_TILES(type, T)

KERNELS(fp16, __half)
KERNELS(bf16, __nv_bfloat16)
