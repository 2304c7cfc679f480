// `kernel<<<...>>>` returns no status, so a launch that fails would go unseen. The linker's --wrap
// sends a library's calls of the CUDA runtime here, where a failure becomes an exception.
#include <cuda_runtime_api.h>

#include <stdexcept>

#include "plugin/launcher/driver_errors.h"

namespace {

cudaError_t checked(cudaError_t error) {
  if (error == cudaSuccess) return error;
  cudaGetLastError();  // reported here, so it must not be blamed on the next launch
  // The runtime's errors about code have the driver's numbers.
  const bool old = error == cudaErrorInsufficientDriver && trtmc::driver_is_older();
  throw std::runtime_error(std::string("a launch failed: ") + cudaGetErrorString(error) +
                           trtmc::advice_for(old ? trtmc::kNeedsNewerDriver : CUresult(error)));
}

}  // namespace

extern "C" {

using Launch = cudaError_t(const void*, dim3, dim3, void**, size_t, cudaStream_t);

void** __real___cudaRegisterFatBinary(void* image);
void** __wrap___cudaRegisterFatBinary(void* image) {
  trtmc::note_device_code(image);
  return __real___cudaRegisterFatBinary(image);
}

// Which of these `<<<...>>>` calls depends on the toolkit. Weak, as an old one lacks the second.
#define WRAP(name)                                                                       \
  __attribute__((weak)) Launch __real_##name;                                            \
  cudaError_t __wrap_##name(const void* kernel, dim3 grid, dim3 block, void** arguments, \
                            size_t shared, cudaStream_t stream) {                        \
    return checked(__real_##name(kernel, grid, block, arguments, shared, stream));       \
  }
WRAP(cudaLaunchKernel)
WRAP(__cudaLaunchKernel)

}  // extern "C"
