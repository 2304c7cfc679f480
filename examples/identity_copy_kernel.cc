// The host half of the identity kernel: check the arguments, pick the stream, launch.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/extra/cuda/cubin_launcher.h>
#include <tvm/ffi/function.h>

TVM_FFI_EMBED_CUBIN(identity_copy);

namespace {

constexpr unsigned kThreads = 256;

void run(tvm::ffi::TensorView input, tvm::ffi::TensorView output) {
  constexpr DLDataType kFloat32{kDLFloat, 32, 1};
  TVM_FFI_CHECK(input.dtype() == kFloat32 && output.dtype() == kFloat32, TypeError)
      << "identity_copy takes float32, not " << input.dtype() << " and " << output.dtype();
  TVM_FFI_CHECK(input.IsContiguous() && output.IsContiguous(), ValueError)
      << "identity_copy takes contiguous tensors";
  int64_t count = input.numel();
  TVM_FFI_CHECK(output.numel() == count, ValueError)
      << "the input has " << count << " elements, and the output " << output.numel();
  if (count == 0) return;

  const DLDevice device = input.device();
  const auto stream =
      static_cast<CUstream>(TVMFFIEnvGetStream(device.device_type, device.device_id));

  static auto kernel = TVM_FFI_EMBED_CUBIN_GET_KERNEL(identity_copy, "identity_copy");
  void* source = static_cast<char*>(input.data_ptr()) + input.byte_offset();
  void* target = static_cast<char*>(output.data_ptr()) + output.byte_offset();
  void* arguments[] = {&source, &target, &count};
  const tvm::ffi::dim3 grid((count + kThreads - 1) / kThreads), block(kThreads);
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(kernel.Launch(arguments, grid, block, stream));
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, run);
