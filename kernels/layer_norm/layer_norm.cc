// The host half of LayerNorm: check the arguments, pick the kernel for their type, launch.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include <algorithm>

#include "kernels/layer_norm/problem.h"
#include "kernels/parts/dependent_launch.h"

TVM_FFI_EMBED_CUBIN(layer_norm);

namespace {

using tvm::ffi::TensorView;

tvm::ffi::CubinKernel& kernel_for(DLDataType dtype) {
  static auto fp32 = TVM_FFI_EMBED_CUBIN_GET_KERNEL(layer_norm, "layer_norm_fp32");
  static auto fp16 = TVM_FFI_EMBED_CUBIN_GET_KERNEL(layer_norm, "layer_norm_fp16");
  static auto bf16 = TVM_FFI_EMBED_CUBIN_GET_KERNEL(layer_norm, "layer_norm_bf16");
  if (dtype == DLDataType{kDLFloat, 32, 1}) return fp32;
  if (dtype == DLDataType{kDLFloat, 16, 1}) return fp16;
  TVM_FFI_CHECK(dtype == (DLDataType{kDLBfloat, 16, 1}), TypeError)
      << "layer_norm takes float32, float16 or bfloat16, not " << dtype;
  return bf16;
}

void run(TensorView x, TensorView weight, TensorView bias, TensorView y, double eps) {
  int64_t width = x.ndim() > 0 ? x.size(x.ndim() - 1) : -1;
  TVM_FFI_CHECK(weight.numel() == width && bias.numel() == width && y.numel() == x.numel(),
                ValueError)
      << "layer_norm takes x[..., H], weight[H], bias[H] and y[..., H]";
  if (x.numel() == 0) return;
  const int64_t rows = x.numel() / width, row_bytes = width * x.dtype().bits / 8;
  TVM_FFI_CHECK(rows <= INT32_MAX, ValueError) << "layer_norm takes at most 2^31 - 1 rows";

  char* data[4];
  int count = 0;
  bool aligned = row_bytes % 16 == 0;
  for (const TensorView& tensor : {x, weight, bias, y}) {
    TVM_FFI_CHECK(tensor.dtype() == x.dtype() && tensor.IsContiguous(), TypeError)
        << "layer_norm takes contiguous tensors of one type";
    data[count] = static_cast<char*>(tensor.data_ptr()) + tensor.byte_offset();
    aligned &= reinterpret_cast<uintptr_t>(data[count++]) % 16 == 0;
  }

  layer_norm::Problem p{data[0], data[1],     data[2],    data[3], rows,
                        width,   1.f / width, float(eps), aligned};
  constexpr int64_t kWarpBytes = 32 * 16 * layer_norm::kHeldPacks;
  const int64_t threads =
      std::min<int64_t>(32 * ((row_bytes - 1) / kWarpBytes + 1), layer_norm::kMaxThreads);
  const int64_t block_rows = threads == 32 ? layer_norm::kShortRows : 1;
  kernels::launch_dependent(kernel_for(x.dtype()), x.device().device_id,
                            tvm::ffi::dim3((rows - 1) / block_rows + 1),
                            kernels::Threads(threads, block_rows), &p);
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, run);
