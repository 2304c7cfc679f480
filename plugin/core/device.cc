#include "plugin/core/device.h"

#include <cuda.h>

#include "plugin/core/error.h"

namespace trtmc {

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
  const CUresult result = cuMemcpyDtoDAsync(reinterpret_cast<CUdeviceptr>(target),
                                            reinterpret_cast<CUdeviceptr>(source), bytes,
                                            static_cast<CUstream>(stream));
  if (result != CUDA_SUCCESS) {
    const char* cause = "an unknown error";
    cuGetErrorString(result, &cause);
    fail("cannot copy an input to the output that updates it: ", cause);
  }
}

}  // namespace trtmc
