// The host half: check the arguments, pick the kernel, launch.
#include <tvm/ffi/function.h>

#include <algorithm>
#include <string>

#include "kernels/linear/call.h"
#include "kernels/matvec/blocks.h"
#include "kernels/parts/dependent_launch.h"
#include "kernels/parts/hopper_launch.h"

TVM_FFI_EMBED_CUBIN(matvec);

namespace matvec {
namespace {

using namespace linear;

constexpr int64_t kMinStreamedBytes = 6 << 20;
// Over half a multiprocessor's. Where two blocks could share one, some do, and all wait for those.
constexpr int kMinSharedBytes = 116 << 10;
constexpr int kMaxSharedBytes = kStages * stage_bytes(0) + kMaxNormedBytes;
static_assert(kStages * stage_bytes(kRows) <= kMaxSharedBytes);

tvm::ffi::CubinKernel named(const char* name) {
  return TVM_FFI_EMBED_CUBIN_GET_KERNEL(matvec, name);
}

const tvm::ffi::CubinKernel& kernel_for(const Call& call) {
  static const tvm::ffi::CubinKernel all[2][3][2] = {
      {{named("matvec_8_bf16"), named("matvec_16_bf16")},
       {named("norm_matvec_8_bf16"), named("norm_matvec_16_bf16")},
       {named("wide_matvec_8_bf16"), named("wide_matvec_16_bf16")}},
      {{named("matvec_8_fp16"), named("matvec_16_fp16")},
       {named("norm_matvec_8_fp16"), named("norm_matvec_16_fp16")},
       {named("wide_matvec_8_fp16"), named("wide_matvec_16_fp16")}}};
  const Problem& p = call.p;
  return all[call.is_fp16][bool(p.norm_weight) + p.x_is_fp32][p.up_weight || p.columns == 16];
}

int64_t normed_bytes(const Problem& p) {
  return p.norm_weight ? int64_t{2} * p.rows * normed_pitch(p.k) : 0;
}

bool suits_streaming(const Call& call) {
  const Problem& p = call.p;
  const int64_t weight_rows = int64_t{call.blocks} * (p.up_weight ? 16 : p.columns);
  if (2 * weight_rows * p.k < kMinStreamedBytes || p.k < kChunkDepth || p.k % kPanelDepth)
    return false;
  int capability;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(trtmc::known_capability(call.device, &capability));
  return capability == 90 && p.rows <= kRows && normed_bytes(p) <= kMaxNormedBytes &&
         weight_rows >= 12 * multiprocessors_of(call.device);
}

void start_streaming(const Call& call) {
  static KernelCache cache(named);
  const std::string kind = call.p.x_is_fp32 ? "wide_" : call.p.norm_weight ? "norm_" : "";
  const std::string name = kind + (call.is_fp16 ? "stream_fp16" : "stream_bf16");
  const Problem& p = call.p;
  StreamProblem given{p, call.blocks};
  const auto map_of = [&](const void* matrix, int rows, int box_rows) {
    return panel_map(matrix, rows, p.k, box_rows, kChunkPanels);
  };
  if (!p.norm_weight) given.x = map_of(p.x, p.rows, p.rows);
  for (int i = 0; i < 3; ++i) given.weights[i] = map_of(p.gemms[i].weight, p.gemms[i].n, 8);
  if (p.up_weight) given.weights[1] = map_of(p.up_weight, p.gemms[0].n, 8);
  const tvm::ffi::dim3 grid(std::min(call.blocks, multiprocessors_of(call.device)));
  const int needed = kStages * stage_bytes(p.norm_weight ? 0 : p.rows) + normed_bytes(p);
  launch_dependent(cache.get(name, kMaxSharedBytes, call.device), call.device, grid,
                   kStreamThreads + 32, &given, std::max(needed, kMinSharedBytes));
}

// `gather(columns)` makes the call, for tiles of that many rows of the weights.
template <class Gather>
void start(Gather gather, int64_t warps, int64_t columns) {
  TVM_FFI_CHECK(columns == 8 || columns == 16, ValueError) << "columns is outside its search";
  TVM_FFI_CHECK(warps >= 4 && warps <= kMaxWarps && warps % 4 == 0, ValueError)
      << "warps is outside its search";
  Call call = gather(columns);
  TVM_FFI_CHECK(call.p.rows <= kRows * 65535, ValueError) << "x must have few rows";
  if (call.blocks == 0 || call.p.rows == 0) return;
  if (suits_streaming(call)) return start_streaming(gather(16));
  const tvm::ffi::dim3 grid(call.blocks, ceil_div(call.p.rows, kRows));
  launch_dependent(kernel_for(call), call.device, grid, 32 * warps, &call.p);
}

void run(TensorView x, TensorView weight, OptionalTensor bias, OptionalTensor residual,
         OptionalTensor up_weight, OptionalTensor norm_weight, OptionalTensor norm_bias,
         TensorView y, const char* activation, double eps, int64_t warps, int64_t columns) {
  const auto gather = [&](int own_columns) {
    Call call(x, weight, norm_weight, norm_bias, eps, up_weight ? 8 : own_columns, 1);
    call.add(weight, bias, y);
    call.then(activation, up_weight, residual);
    return call;
  };
  start(gather, warps, columns);
}

void qkv(TensorView x, TensorView q_weight, TensorView k_weight, TensorView v_weight,
         OptionalTensor q_bias, OptionalTensor k_bias, OptionalTensor v_bias,
         OptionalTensor norm_weight, OptionalTensor norm_bias, TensorView q, TensorView k,
         TensorView v, double eps, int64_t warps, int64_t columns) {
  const auto gather = [&](int own_columns) {
    Call call(x, q_weight, norm_weight, norm_bias, eps, own_columns, 1);
    call.add(q_weight, q_bias, q), call.add(k_weight, k_bias, k), call.add(v_weight, v_bias, v);
    return call;
  };
  start(gather, warps, columns);
}

void logits(TensorView x, TensorView weight, OptionalTensor norm_weight, OptionalTensor norm_bias,
            TensorView y, double eps, int64_t warps, int64_t columns) {
  run(x, weight, {}, {}, {}, norm_weight, norm_bias, y, "none", eps, warps, columns);
}

}  // namespace
}  // namespace matvec

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, matvec::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run_wide, matvec::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv, matvec::qkv);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv_wide, matvec::qkv);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(logits, matvec::logits);
