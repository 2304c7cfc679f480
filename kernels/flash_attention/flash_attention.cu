// softmax(scale * q @ k.T + mask) @ v for encoders and prefill, on Hopper.
#include "kernels/flash_attention/block.cuh"

extern __shared__ __align__(1024) char sTiles[];

#define KERNEL(name, T, width, groups, cached)                                              \
  extern "C" __global__ __launch_bounds__(                                                  \
      flash_attention::kGroupThreads*(groups + 1),                                          \
      1) void name(const __grid_constant__ flash_attention::Problem p) {                    \
    __shared__ uint64_t sBarriers[16];                                                      \
    flash_attention::Block<T, width, groups, cached>(p, sTiles,                             \
                                                     reinterpret_cast<Barrier*>(sBarriers)) \
        .run();                                                                             \
  }

#define PLAIN(type, T, width, groups) \
  KERNEL(attention_##width##_##groups##_##type, T, width, groups, false)

#define BOTH(type, T, width, groups) \
  PLAIN(type, T, width, groups)      \
  KERNEL(cached_##width##_##groups##_##type, T, width, groups, true)

#define KERNELS(type, T) \
  BOTH(type, T, 64, 1)   \
  BOTH(type, T, 64, 2)   \
  BOTH(type, T, 64, 3)   \
  BOTH(type, T, 128, 1)  \
  BOTH(type, T, 128, 2)  \
  PLAIN(type, T, 256, 1) \
  PLAIN(type, T, 256, 2)

KERNELS(fp16, __half)
KERNELS(bf16, __nv_bfloat16)
