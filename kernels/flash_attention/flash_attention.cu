// softmax(scale * q @ k.T + mask) @ v for encoders and prefill, on Hopper.
#include "kernels/flash_attention/block.cuh"

extern __shared__ __align__(1024) char sTiles[];

#define KERNEL(type, T, width, groups)                                                            \
  extern "C" __global__ __launch_bounds__(flash_attention::kGroupThreads*(groups + 1), 1) void    \
      attention_##width##_##groups##_##type(const __grid_constant__ flash_attention::Problem p) { \
    __shared__ uint64_t sBarriers[16];                                                            \
    flash_attention::Block<T, width, groups>(p, sTiles, reinterpret_cast<Barrier*>(sBarriers))    \
        .run();                                                                                   \
  }

#define KERNELS(type, T)  \
  KERNEL(type, T, 64, 1)  \
  KERNEL(type, T, 64, 2)  \
  KERNEL(type, T, 64, 3)  \
  KERNEL(type, T, 128, 1) \
  KERNEL(type, T, 128, 2) \
  KERNEL(type, T, 256, 1) \
  KERNEL(type, T, 256, 2)

KERNELS(fp16, __half)
KERNELS(bf16, __nv_bfloat16)
