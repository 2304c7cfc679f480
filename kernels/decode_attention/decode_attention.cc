// The host half: check the arguments, and launch over the splits and then to merge them.
#include <tvm/ffi/function.h>

#include <cmath>

#include "kernels/decode_attention/problem.h"
#include "kernels/parts/arguments.h"
#include "kernels/parts/dependent_launch.h"

TVM_FFI_EMBED_CUBIN(decode_attention);

namespace attention {
namespace {

using namespace kernels;

void run(TensorView q, TensorView k_cache, TensorView v_cache, TensorView positions,
         TensorView partials, TensorView y, tvm::ffi::Optional<double> scale, int64_t splits,
         int64_t warps) {
  TVM_FFI_CHECK(k_cache.ndim() == 4, ValueError) << "k_cache must have rank 4";
  if (q.numel() == 0) return;
  const int64_t batch = k_cache.size(0), heads = k_cache.size(1), capacity = k_cache.size(2);
  const int64_t size = k_cache.size(3);
  TVM_FFI_CHECK(
      k_cache.numel() > 0 && size % 8 == 0 && size <= 128 && capacity < 1 << 30 && batch < 1 << 16,
      ValueError)
      << "it takes heads of up to 128 values, a multiple of 8, and a batch of up to 65535";
  TVM_FFI_CHECK(splits >= 1 && splits <= kMaxSplits && warps >= 1 && warps <= kMaxWarps, ValueError)
      << "splits or warps is outside its search";
  const int64_t group = q.numel() / (batch * heads * size), queries = batch * heads * group;
  const bool is_fp16 = q.dtype() == kFp16;
  const DLDataType type = is_fp16 ? kFp16 : kBf16;
  Problem p{data_of("q", q, type, queries * size),
            data_of("k_cache", k_cache, type, k_cache.numel()),
            data_of("v_cache", v_cache, type, k_cache.numel()),
            data_of<int>("positions", positions, kInt32, batch, 4),
            data_of("y", y, type, q.numel(), 2),
            data_of<float>("partials", partials, kFp32, queries * splits * (size + 2), 4),
            int(heads),
            int(group),
            int(capacity),
            int(size),
            int(splits),
            float(scale.value_or(1 / std::sqrt(size)) * M_LOG2E)};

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
  launch_dependent(all[is_fp16][size > 64], device, grid, 32 * warps, &p);
  if (splits > 1)
    launch_dependent(all[is_fp16][2], device, tvm::ffi::dim3(queries), 32 * ceil_div(size, 32), &p);
}

}  // namespace
}  // namespace attention

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, attention::run);
