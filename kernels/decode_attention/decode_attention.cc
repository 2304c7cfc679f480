// The host half: check the arguments, and launch over the splits and then to merge them.
#include <tvm/ffi/function.h>

#include "kernels/attention/kv_cache.h"
#include "kernels/decode_attention/problem.h"
#include "kernels/parts/dependent_launch.h"

TVM_FFI_EMBED_CUBIN(decode_attention);

namespace attention {
namespace {

using namespace kernels;

void windowed(TensorView q, TensorView k_cache, TensorView v_cache, TensorView positions,
              TensorView partials, TensorView y, tvm::ffi::Optional<double> scale, int64_t window,
              int64_t splits, int64_t warps) {
  if (q.numel() == 0) return;
  const KvCache cache(q, k_cache, v_cache);
  const int64_t batch = cache.batch, heads = cache.heads, size = cache.size;
  TVM_FFI_CHECK(splits >= 1 && splits <= kMaxSplits && warps >= 1 && warps <= kMaxWarps, ValueError)
      << "splits or warps is outside its search";
  const int64_t group = q.numel() / (batch * heads * size), queries = batch * heads * group;
  Problem p{data_of("q", q, cache.type, queries * size),
            cache.keys,
            cache.values,
            data_of<int>("positions", positions, kInt32, batch, 4),
            data_of("y", y, cache.type, q.numel(), 2),
            data_of<float>("partials", partials, kFp32, queries * splits * (size + 2), 4),
            int(heads),
            int(group),
            int(cache.capacity),
            int(size),
            int(splits),
            cache.slots_in(window),
            cache.base2_scale(scale)};

  const auto named = [](const char* name) {
    return TVM_FFI_EMBED_CUBIN_GET_KERNEL(decode_attention, name);
  };
  static const tvm::ffi::CubinKernel all[2][3] = {
      {named("decode_attention_64_bf16"), named("decode_attention_128_bf16"),
       named("decode_attention_merge_bf16")},
      {named("decode_attention_64_fp16"), named("decode_attention_128_fp16"),
       named("decode_attention_merge_fp16")}};
  const int device = q.device().device_id;
  const tvm::ffi::dim3 grid(heads, splits * ceil_div(group, kGroup), batch);
  launch_dependent(all[cache.is_fp16][size > 64], device, grid, 32 * warps, &p);
  if (splits > 1)
    launch_dependent(all[cache.is_fp16][2], device, tvm::ffi::dim3(queries),
                     32 * ceil_div(size, 32), &p);
}

void run(TensorView q, TensorView k_cache, TensorView v_cache, TensorView positions,
         TensorView partials, TensorView y, tvm::ffi::Optional<double> scale, int64_t splits,
         int64_t warps) {
  windowed(q, k_cache, v_cache, positions, partials, y, scale, 0, splits, warps);
}

}  // namespace
}  // namespace attention

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, attention::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(windowed, attention::windowed);
