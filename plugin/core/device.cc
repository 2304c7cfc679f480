#include "plugin/core/device.h"

#include <cuda.h>

#include "plugin/core/error.h"

namespace trtmc {
namespace {

void check(CUresult result, std::string_view failure) {
  if (result == CUDA_SUCCESS) return;
  const char* cause = "an unknown error";
  cuGetErrorString(result, &cause);
  fail(failure, ": ", cause);
}

CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

int device_of(void* stream) {
  CUdevice device = 0;
  if (cuCtxGetDevice(&device) == CUDA_ERROR_INVALID_CONTEXT) {
    // A thread has no context until its first call of the CUDA runtime, and this may come earlier.
    CUcontext context = nullptr;
    if (cuStreamGetCtx(static_cast<CUstream>(stream), &context) == CUDA_SUCCESS &&
        cuCtxSetCurrent(context) == CUDA_SUCCESS) {
      cuCtxGetDevice(&device);
    }
  }
  return device;
}

void copy_on_stream(void* target, const void* source, int64_t bytes, void* stream) {
  check(cuMemcpyDtoDAsync(address(target), address(source), bytes, static_cast<CUstream>(stream)),
        "cannot copy an input to the output that updates it");
}

void zero_on_stream(void* target, int64_t bytes, void* stream) {
  if (bytes == 0) return;
  check(cuMemsetD8Async(address(target), 0, bytes, static_cast<CUstream>(stream)),
        "cannot zero a tensor");
}

bool is_capturing(void* stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuStreamIsCapturing(static_cast<CUstream>(stream), &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void synchronize(void* stream, std::string_view failure) {
  check(cuStreamSynchronize(static_cast<CUstream>(stream)), failure);
}

void copy_to_host(void* target, const void* source, int64_t bytes, void* stream) {
  if (bytes == 0) return;
  constexpr char kFailure[] = "cannot read a tensor";
  check(cuMemcpyDtoHAsync(target, address(source), bytes, static_cast<CUstream>(stream)), kFailure);
  synchronize(stream, kFailure);
}

}  // namespace trtmc
