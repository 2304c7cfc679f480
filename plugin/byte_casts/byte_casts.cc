// Binds the kernels of byte_casts.cu, and a plain copy, to their names as the plugin loads.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/cuda/cubin_launcher.h>
#include <tvm/ffi/function.h>

#include "plugin/core/device.h"
#include "plugin/core/kernel_registry.h"

TVM_FFI_EMBED_CUBIN(byte_casts);

namespace trtmc {
namespace {

constexpr unsigned kThreads = 256;

std::pair<tvm::ffi::TensorView, tvm::ffi::TensorView> two_tensors(const TVMFFIAny* arguments,
                                                                  int32_t size) {
  TVM_FFI_CHECK(size == 2, TypeError) << "it takes two tensors";
  const auto at = [&](int i) {
    return tvm::ffi::AnyView::CopyFromTVMFFIAny(arguments[i]).cast<tvm::ffi::TensorView>();
  };
  return {at(0), at(1)};
}

template <bool kPack>
int convert(void*, const TVMFFIAny* arguments, int32_t size, TVMFFIAny*) {
  TVM_FFI_SAFE_CALL_BEGIN();
  const auto [from, to] = two_tensors(arguments, size);
  int64_t count = from.numel();
  TVM_FFI_CHECK(to.numel() == count && from.dtype().bits == (kPack ? 32 : 8) &&
                    to.dtype().bits == (kPack ? 8 : 32),
                TypeError)
      << "it converts between int32 and bytes of the same count";

  static auto kernel =
      TVM_FFI_EMBED_CUBIN_GET_KERNEL(byte_casts, kPack ? "pack_bytes" : "unpack_bytes");
  void *source = from.data_ptr(), *target = to.data_ptr();
  void* parameters[] = {&source, &target, &count};
  const tvm::ffi::dim3 grid((count + kThreads - 1) / kThreads), block(kThreads);
  const auto stream = static_cast<CUstream>(TVMFFIEnvGetStream(kDLCUDA, from.device().device_id));
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(kernel.Launch(parameters, grid, block, stream));
  TVM_FFI_SAFE_CALL_END();
}

int copy(void*, const TVMFFIAny* arguments, int32_t size, TVMFFIAny*) {
  TVM_FFI_SAFE_CALL_BEGIN();
  const auto [from, to] = two_tensors(arguments, size);
  const size_t bytes = tvm::ffi::GetDataSize(from);
  TVM_FFI_CHECK(tvm::ffi::GetDataSize(to) == bytes, TypeError) << "it copies between equal sizes";
  copy_on_stream(to.data_ptr(), from.data_ptr(), bytes,
                 TVMFFIEnvGetStream(kDLCUDA, from.device().device_id));
  TVM_FFI_SAFE_CALL_END();
}

[[gnu::constructor]] void bind_byte_casts() {
  bind_function({"the plugin library", "copy", copy}, "trtmc.copy");
  bind_function({"the plugin library", "pack_bytes", convert<true>}, "trtmc.pack_bytes");
  bind_function({"the plugin library", "unpack_bytes", convert<false>}, "trtmc.unpack_bytes");
}

}  // namespace
}  // namespace trtmc
