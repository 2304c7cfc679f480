#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/extra/cuda/cubin_launcher.h>
#include <tvm/ffi/function.h>

TVM_FFI_EMBED_CUBIN(square);

static void run(tvm::ffi::TensorView x, tvm::ffi::TensorView y) {
  if (x.numel() == 0) return;
  static auto kernel = TVM_FFI_EMBED_CUBIN_GET_KERNEL(square, "square");
  void *input = x.data_ptr(), *output = y.data_ptr(), *arguments[] = {&input, &output};
  const auto stream = static_cast<CUstream>(TVMFFIEnvGetStream(kDLCUDA, x.device().device_id));
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(
      kernel.Launch(arguments, tvm::ffi::dim3(x.numel()), tvm::ffi::dim3(1), stream));
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, run);
