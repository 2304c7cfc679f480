// z = a * x + y on CUTLASS's tensors and functors, in a file that launches its own kernel.
#include <cutlass/functional.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

#include <cute/tensor.hpp>

namespace {

constexpr int kThreads = 256;

template <class Input, class Output>
__global__ void axpy(Input gX, Input gY, Output gZ, float a) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < cute::size(gZ)) gZ(i) = cutlass::multiply_add<float>()(a, gX(i), gY(i));
}

template <class Element>
auto flat(const tvm::ffi::TensorView& tensor, int64_t count) {
  TVM_FFI_CHECK(tensor.dtype() == (DLDataType{kDLFloat, 32, 1}) && tensor.IsContiguous() &&
                    tensor.numel() == count,
                ValueError)
      << "axpy takes contiguous float32 tensors of one size";
  void* data = static_cast<char*>(tensor.data_ptr()) + tensor.byte_offset();
  return cute::make_tensor(cute::make_gmem_ptr(static_cast<Element*>(data)),
                           cute::make_shape(count));
}

void run(tvm::ffi::TensorView x, tvm::ffi::TensorView y, tvm::ffi::TensorView z, double a) {
  const int64_t n = x.numel();
  if (n == 0) return;
  const auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, x.device().device_id));
  axpy<<<cute::ceil_div(n, kThreads), kThreads, 0, stream>>>(
      flat<const float>(x, n), flat<const float>(y, n), flat<float>(z, n), a);
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, run);
