// The host half of the quantizing kernels.
#include <tvm/ffi/function.h>

#include "kernels/fp8_batched_gemm/arguments.h"
#include "kernels/fp8_batched_gemm/hopper.h"

namespace fp8_gemm {
namespace {

void convert(TensorView x, OptionalTensor scale, TensorView q, OptionalTensor block_scales) {
  constexpr int kThreads = 256;
  TVM_FFI_CHECK(x.ndim() == 3, ValueError) << "x must have rank 3";
  const int64_t batch = x.size(0);
  check_size("G", batch, 1), check_size("M", x.size(1), 1), check_size("K", x.size(2), 16);
  int m = x.size(1), k = x.size(2);
  int64_t rows = batch * m;
  const bool is_fp16 = x.dtype() == kFp16;
  void* from = data_of("x", x, is_fp16 ? kFp16 : kBf16, batch * m * k);
  void* to = data_of("q", q, kE4M3, batch * m * k);
  Scale given = scale_of("scale", scale, batch);
  void* found = data_of("block_scales", block_scales, kFp32, batch * ceil_div(k, kBlock) * m, 4);
  const int device = x.device().device_id;
  const Hopper& gpu = Hopper::at(device);
  void* arguments[] = {&from, &to, &given, &found, &rows, &m, &k};
  launch(is_fp16 ? gpu.quantize_fp16 : gpu.quantize_bf16, device,
         {ceil_div(rows * ceil_div(k, kBlock), kThreads / 16)}, kThreads, 1, 0, arguments);
}

void quantize(TensorView x, TensorView scale, TensorView q) { convert(x, scale, q, {}); }

void quantize_blocks(TensorView x, TensorView q, TensorView block_scales) {
  convert(x, {}, q, block_scales);
}

}  // namespace
}  // namespace fp8_gemm

TVM_FFI_DLL_EXPORT_TYPED_FUNC(quantize, fp8_gemm::quantize);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(quantize_blocks, fp8_gemm::quantize_blocks);
