// Host code that never asks whether its launch succeeded.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

__global__ void negate(const float* x, float* y) { y[threadIdx.x] = -x[threadIdx.x]; }

static void launch(tvm::ffi::TensorView x, tvm::ffi::TensorView y) {
  const auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, x.device().device_id));
  negate<<<1, x.numel(), 0, stream>>>(static_cast<float*>(x.data_ptr()),
                                      static_cast<float*>(y.data_ptr()));
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(negate, launch);
