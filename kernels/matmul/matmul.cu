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

#define TILED(kind, type, T, m, n)                                                            \
  extern "C" __global__ __launch_bounds__(matmul::kThreads, 2) void                           \
      tiled_##kind##_##m##x##n##_##type(const __grid_constant__ matmul::TiledProblem given) { \
    matmul::Tile<T, m, n, matmul::Kind::k##kind == matmul::Kind::kTransposed>(given, sStages) \
        .run();                                                                               \
  }

#define HOPPER(name, in_turns, kind, type, T, m, n)                                              \
  extern "C" __global__ __maxnreg__((matmul::HopperTile{m, n, in_turns}.registers())) void       \
      name##_##kind##_##m##x##n##_##type(const __grid_constant__ matmul::MappedProblem given) {  \
    __shared__ matmul::Barriers sBarriers;                                                       \
    matmul::PersistentBlock<T, m, n, in_turns, matmul::Kind::k##kind>(given, sStages, sBarriers) \
        .run();                                                                                  \
  }
#define PERSISTENT(...) HOPPER(persistent, false, __VA_ARGS__)
#define IN_TURNS(...) HOPPER(in_turns, true, __VA_ARGS__)

// The tiles whose columns are a multiple of 64, of 32 and of 16.
#define TILES_64(...)               \
  PERSISTENT(__VA_ARGS__, 64, 64)   \
  PERSISTENT(__VA_ARGS__, 64, 128)  \
  PERSISTENT(__VA_ARGS__, 128, 64)  \
  PERSISTENT(__VA_ARGS__, 128, 128) \
  PERSISTENT(__VA_ARGS__, 128, 192) \
  PERSISTENT(__VA_ARGS__, 128, 256)
#define TILES_32(...)              \
  TILES_64(__VA_ARGS__)            \
  PERSISTENT(__VA_ARGS__, 64, 32)  \
  PERSISTENT(__VA_ARGS__, 64, 96)  \
  PERSISTENT(__VA_ARGS__, 128, 96) \
  PERSISTENT(__VA_ARGS__, 128, 160)
#define TILES_16(...)              \
  TILES_32(__VA_ARGS__)            \
  PERSISTENT(__VA_ARGS__, 64, 16)  \
  PERSISTENT(__VA_ARGS__, 64, 48)  \
  PERSISTENT(__VA_ARGS__, 128, 48) \
  IN_TURNS(__VA_ARGS__, 128, 96)   \
  IN_TURNS(__VA_ARGS__, 128, 128)  \
  IN_TURNS(__VA_ARGS__, 128, 160)

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/matmul/persistent.cuh"
#define LARGE_TILES(type, T)    \
  TILES_16(Plain, type, T)      \
  TILES_16(Deferred, type, T)   \
  TILES_32(PostNorm, type, T)   \
  TILES_32(PreNorm, type, T)    \
  TILES_64(Transposed, type, T) \
  IN_TURNS(Transposed, type, T, 128, 128)
#else
#define OTHERS_TILES(...) \
  TILED(__VA_ARGS__, 64, 64) TILED(__VA_ARGS__, 64, 128) TILED(__VA_ARGS__, 128, 128)
#define LARGE_TILES(type, T) OTHERS_TILES(Plain, type, T) OTHERS_TILES(Transposed, type, T)
#endif

#define KERNELS(type, T)             \
  NORM(norm_##type, T, T)            \
  NORM(wide_norm_##type, T, float)   \
  TILED(Plain, type, T, 32, 32)      \
  TILED(Plain, type, T, 32, 64)      \
  TILED(Transposed, type, T, 32, 64) \
  LARGE_TILES(type, T)

KERNELS(fp16, __half)
KERNELS(bf16, __nv_bfloat16)
