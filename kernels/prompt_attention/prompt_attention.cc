// The host half: check the arguments, pick the kernel, launch.
#include <tvm/ffi/function.h>

#include "kernels/attention/kv_cache.h"
#include "kernels/parts/dependent_launch.h"
#include "kernels/prompt_attention/problem.h"

TVM_FFI_EMBED_CUBIN(prompt_attention);

namespace prompt_attention {
namespace {

using namespace kernels;

void windowed(TensorView q, TensorView k_cache, TensorView v_cache, TensorView positions,
              TensorView y, tvm::ffi::Optional<double> scale, int64_t window, int64_t warps) {
  if (q.numel() == 0) return;
  const KvCache cache(q, k_cache, v_cache);
  const int64_t batch = cache.batch, heads = cache.heads, size = cache.size;
  const int64_t length = positions.ndim() == 2 ? positions.size(1) : 0;
  TVM_FFI_CHECK(length > 0 && length <= 1 << 20, ValueError)
      << "positions must have rank 2, and up to 2^20 tokens for each sequence";
  TVM_FFI_CHECK(warps >= 2 && warps <= kMaxWarps, ValueError) << "warps is outside its search";
  const int64_t group = q.numel() / (batch * length * heads * size);
  Problem p{data_of("q", q, cache.type, batch * length * heads * group * size, 4),
            cache.keys,
            cache.values,
            data_of<int>("positions", positions, kInt32, batch * length, 4),
            data_of("y", y, cache.type, q.numel(), 4),
            int(length),
            int(heads),
            int(group),
            int(cache.capacity),
            int(size),
            cache.slots_in(window),
            cache.base2_scale(scale)};

  const auto named = [](const char* name) {
    return TVM_FFI_EMBED_CUBIN_GET_KERNEL(prompt_attention, name);
  };
  static const tvm::ffi::CubinKernel all[2][2] = {
      {named("prompt_attention_64_bf16"), named("prompt_attention_128_bf16")},
      {named("prompt_attention_64_fp16"), named("prompt_attention_128_fp16")}};
  const tvm::ffi::dim3 grid(heads * group, ceil_div(length, 16 * warps), batch);
  launch_dependent(all[cache.is_fp16][size > 64], q.device().device_id, grid, 32 * warps, &p);
}

void run(TensorView q, TensorView k_cache, TensorView v_cache, TensorView positions, TensorView y,
         tvm::ffi::Optional<double> scale, int64_t warps) {
  windowed(q, k_cache, v_cache, positions, y, scale, 0, warps);
}

}  // namespace
}  // namespace prompt_attention

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, prompt_attention::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(windowed, prompt_attention::windowed);
