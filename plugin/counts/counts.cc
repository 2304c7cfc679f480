// Binds the kernels of counts.cu to their names as the plugin loads, and reports what they find.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/cuda/cubin_launcher.h>
#include <tvm/ffi/function.h>

#include <mutex>

#include "plugin/copies.h"
#include "plugin/core/error.h"
#include "plugin/core/kernel_registry.h"
#include "plugin/core/layer.h"
#include "plugin/counts/excess.h"
#include "trtmc/byok.h"

TVM_FFI_EMBED_CUBIN(counts);

namespace trtmc {
namespace {

constexpr unsigned kThreads = 256;

// It has a page to itself, as the driver maps whole ones. The host reads it with no CUDA call.
alignas(4096) union {
  Excess excess;
  char page[4096];
} shared;

// Maps the record when a device first needs it, and again after a reset of the device.
CUdeviceptr excess_on_device() {
  CUdeviceptr address = 0;
  if (cuMemHostGetDevicePointer(&address, &shared, 0) == CUDA_SUCCESS) return address;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  // The first call may come while a graph is captured, which would otherwise forbid this.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cuThreadExchangeStreamCaptureMode(&mode);
  cuMemHostRegister(&shared, sizeof shared,
                    CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  cuThreadExchangeStreamCaptureMode(&mode);
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(cuMemHostGetDevicePointer(&address, &shared, 0));
  return address;
}

// It takes the count's address, its bound, the name of the kernel that wrote it, and the stream.
int clamp_count(void*, const TVMFFIAny* arguments, int32_t size, TVMFFIAny*) {
  TVM_FFI_SAFE_CALL_BEGIN();
  TVM_FFI_CHECK(size == 4 && arguments[0].type_index == kTVMFFIOpaquePtr, TypeError)
      << "only the plugin calls it";
  static auto kernel = TVM_FFI_EMBED_CUBIN_GET_KERNEL(counts, "clamp_count");
  void *count = arguments[0].v_ptr, *name = arguments[2].v_ptr;
  int64_t bound = arguments[1].v_int64;
  CUdeviceptr excess = excess_on_device();
  void* parameters[] = {&count, &bound, &name, &excess};
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(kernel.Launch(
      parameters, tvm::ffi::dim3(1), tvm::ffi::dim3(1), static_cast<CUstream>(arguments[3].v_ptr)));
  TVM_FFI_SAFE_CALL_END();
}

// It takes a count, the tensor whose rows that counts, and the mask to write.
int mark_rows(void*, const TVMFFIAny* arguments, int32_t size, TVMFFIAny*) {
  TVM_FFI_SAFE_CALL_BEGIN();
  TVM_FFI_CHECK(size == 3, TypeError) << "it takes three tensors";
  const auto at = [&](int i) {
    return tvm::ffi::AnyView::CopyFromTVMFFIAny(arguments[i]).cast<tvm::ffi::TensorView>();
  };
  static auto kernel = TVM_FFI_EMBED_CUBIN_GET_KERNEL(counts, "mark_rows");
  void *count = at(0).data_ptr(), *mask = at(2).data_ptr();
  int64_t rows = at(2).numel();
  void* parameters[] = {&count, &mask, &rows};
  const tvm::ffi::dim3 grid((rows + kThreads - 1) / kThreads), block(kThreads);
  const auto stream = static_cast<CUstream>(TVMFFIEnvGetStream(kDLCUDA, at(2).device().device_id));
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(kernel.Launch(parameters, grid, block, stream));
  TVM_FFI_SAFE_CALL_END();
}

[[gnu::constructor]] void bind_counts() {
  bind_function({"the plugin library", "clamp_count", clamp_count}, kClampCount);
  bind_function({"the plugin library", "mark_rows", mark_rows}, "trtmc.mark_rows");
}

}  // namespace
}  // namespace trtmc

int trtmc_check_counts() {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_check_counts);
  Excess& excess = trtmc::shared.excess;
  const char* name = __atomic_exchange_n(&excess.kernel_name, nullptr, __ATOMIC_ACQUIRE);
  if (name == nullptr) return 0;
  const auto refuse = [&] {
    trtmc::fail("it counts ", excess.count, ", but its count must be from 0 to its bound, ",
                excess.bound, "; raise the bound, or let the kernel stop there");
  };
  trtmc::guard(name, refuse, /*log=*/false);
  return -1;
}
