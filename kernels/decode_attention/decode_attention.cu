// One token's attention over its cache, and the merge of its splits where no cluster does that.
#include "kernels/decode_attention/block.cuh"

extern __shared__ float sSplits[];

#define ATTENTION(type, T, size)                                                              \
  extern "C" __global__ __launch_bounds__(32 * attention::kMaxWarps, size == 64 ? 2 : 1) void \
      decode_attention_##size##_##type(const __grid_constant__ attention::Problem p) {        \
    attention::Attention<T, size>(p).run(sSplits);                                            \
  }

#define KERNELS(type, T)                                    \
  ATTENTION(type, T, 64)                                    \
  ATTENTION(type, T, 128)                                   \
  extern "C" __global__ void decode_attention_merge_##type( \
      const __grid_constant__ attention::Problem p) {       \
    attention::merge_splits<T>(p);                          \
  }

KERNELS(fp16, __half)
KERNELS(bf16, __nv_bfloat16)
