// The host half: check the arguments, launch over the splits, and if need be merge them.
#include <tvm/ffi/function.h>

#include "kernels/attention/kv_cache.h"
#include "kernels/decode_attention/problem.h"
#include "kernels/parts/dependent_launch.h"
#include "kernels/parts/hopper_launch.h"

TVM_FFI_EMBED_CUBIN(decode_attention);

namespace attention {
namespace {

using namespace kernels;

constexpr int kMaxSplitBytes = kGroup * kMaxParts * part_pitch(128) * sizeof(float);

tvm::ffi::CubinKernel named(const char* name) {
  return TVM_FFI_EMBED_CUBIN_GET_KERNEL(decode_attention, name);
}

void start(Problem& p, int batch, int warps, bool is_fp16, int device) {
  static KernelCache cache(named);
  const auto kernel = [&](const std::string& name) -> const tvm::ffi::CubinKernel& {
    return cache.get("decode_attention_" + name + (is_fp16 ? "_fp16" : "_bf16"), kMaxSplitBytes,
                     device);
  };
  int capability;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(trtmc::known_capability(device, &capability));
  // Clusters of other sizes would leave multiprocessors idle.
  p.is_clustered = capability == 90 && (p.splits == 2 || p.splits == 4 || p.splits == kMaxParts);
  const int size = p.size > 64 ? 128 : 64, cluster = p.is_clustered ? p.splits : 1;
  const int parts = p.is_clustered ? std::min(p.group, kGroup) * p.splits : 0;
  const tvm::ffi::dim3 grid(p.heads * ceil_div(p.group, kGroup), batch, p.splits);
  launch_dependent(kernel(std::to_string(size)), device, grid, 32 * warps, &p,
                   parts * part_pitch(size) * sizeof(float), cluster);
  if (p.splits > cluster)
    launch_dependent(kernel("merge"), device, tvm::ffi::dim3(batch * p.heads * p.group),
                     32 * ceil_div(p.size, 32), &p);
}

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
  start(p, batch, warps, cache.is_fp16, q.device().device_id);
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
