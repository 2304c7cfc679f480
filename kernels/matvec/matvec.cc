// The host half: check the arguments, pick the kernel, launch.
#include <tvm/ffi/function.h>

#include "kernels/linear/call.h"
#include "kernels/matvec/blocks.h"
#include "kernels/parts/dependent_launch.h"

TVM_FFI_EMBED_CUBIN(matvec);

namespace matvec {
namespace {

using namespace linear;

const tvm::ffi::CubinKernel& kernel_for(const Call& call) {
  const auto named = [](const char* name) { return TVM_FFI_EMBED_CUBIN_GET_KERNEL(matvec, name); };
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

int checked_columns(int64_t columns) {
  TVM_FFI_CHECK(columns == 8 || columns == 16, ValueError) << "columns is outside its search";
  return columns;
}

void start(Call& call, int64_t warps) {
  TVM_FFI_CHECK(warps >= 4 && warps <= kMaxWarps && warps % 4 == 0, ValueError)
      << "warps is outside its search";
  TVM_FFI_CHECK(call.p.rows <= kRows * 65535, ValueError) << "x must have few rows";
  if (call.blocks == 0 || call.p.rows == 0) return;
  const tvm::ffi::dim3 grid(call.blocks, ceil_div(call.p.rows, kRows));
  launch_dependent(kernel_for(call), call.device, grid, 32 * warps, &call.p);
}

void run(TensorView x, TensorView weight, OptionalTensor bias, OptionalTensor residual,
         OptionalTensor up_weight, OptionalTensor norm_weight, OptionalTensor norm_bias,
         TensorView y, const char* activation, double eps, int64_t warps, int64_t columns) {
  Call call(x, weight, norm_weight, norm_bias, eps, up_weight ? 8 : checked_columns(columns), 1);
  call.add(weight, bias, y);
  call.then(activation, up_weight, residual);
  start(call, warps);
}

void qkv(TensorView x, TensorView q_weight, TensorView k_weight, TensorView v_weight,
         OptionalTensor q_bias, OptionalTensor k_bias, OptionalTensor v_bias,
         OptionalTensor norm_weight, OptionalTensor norm_bias, TensorView q, TensorView k,
         TensorView v, double eps, int64_t warps, int64_t columns) {
  Call call(x, q_weight, norm_weight, norm_bias, eps, checked_columns(columns), 1);
  call.add(q_weight, q_bias, q), call.add(k_weight, k_bias, k), call.add(v_weight, v_bias, v);
  start(call, warps);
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
