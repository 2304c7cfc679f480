// The host half: check the arguments, pick the kernel, launch.
#include <tvm/ffi/function.h>

#include <cmath>

#include "kernels/parts/arguments.h"
#include "kernels/parts/dependent_launch.h"
#include "kernels/prompt_attention/problem.h"

TVM_FFI_EMBED_CUBIN(prompt_attention);

namespace prompt_attention {
namespace {

using namespace kernels;

void run(TensorView q, TensorView k_cache, TensorView v_cache, TensorView positions, TensorView y,
         tvm::ffi::Optional<double> scale, int64_t warps) {
  TVM_FFI_CHECK(k_cache.ndim() == 4 && positions.ndim() == 2, ValueError)
      << "k_cache must have rank 4, and positions rank 2";
  if (q.numel() == 0) return;
  const int64_t batch = k_cache.size(0), heads = k_cache.size(1), capacity = k_cache.size(2);
  const int64_t size = k_cache.size(3), length = positions.size(1);
  TVM_FFI_CHECK(k_cache.numel() > 0 && size % 8 == 0 && size <= 128 && capacity < 1 << 30 &&
                    batch < 1 << 16 && length > 0 && length <= 1 << 20,
                ValueError)
      << "it takes heads of up to 128 values, a multiple of 8, and up to 65535 sequences of 2^20 "
         "tokens";
  TVM_FFI_CHECK(warps >= 2 && warps <= kMaxWarps, ValueError) << "warps is outside its search";
  const int64_t group = q.numel() / (batch * length * heads * size);
  const bool is_fp16 = q.dtype() == kFp16;
  const DLDataType type = is_fp16 ? kFp16 : kBf16;
  Problem p{data_of("q", q, type, batch * length * heads * group * size, 4),
            data_of("k_cache", k_cache, type, k_cache.numel()),
            data_of("v_cache", v_cache, type, k_cache.numel()),
            data_of<int>("positions", positions, kInt32, batch * length, 4),
            data_of("y", y, type, q.numel(), 4),
            int(length),
            int(heads),
            int(group),
            int(capacity),
            int(size),
            float(scale.value_or(1 / std::sqrt(size)) * M_LOG2E)};

  const auto named = [](const char* name) {
    return TVM_FFI_EMBED_CUBIN_GET_KERNEL(prompt_attention, name);
  };
  static const tvm::ffi::CubinKernel all[2][2] = {
      {named("prompt_attention_64_bf16"), named("prompt_attention_128_bf16")},
      {named("prompt_attention_64_fp16"), named("prompt_attention_128_fp16")}};
  const tvm::ffi::dim3 grid(heads * group, ceil_div(length, 16 * warps), batch);
  launch_dependent(all[is_fp16][size > 64], q.device().device_id, grid, 32 * warps, &p);
}

}  // namespace
}  // namespace prompt_attention

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, prompt_attention::run);
