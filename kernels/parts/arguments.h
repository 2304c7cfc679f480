// Checks of the tensors that a kernel's host code gets.
#pragma once

#include <tvm/ffi/container/tensor.h>

namespace kernels {

using tvm::ffi::TensorView;
using OptionalTensor = tvm::ffi::Optional<TensorView>;

constexpr DLDataType kFp16{kDLFloat, 16, 1}, kBf16{kDLBfloat, 16, 1};
constexpr DLDataType kFp32{kDLFloat, 32, 1}, kInt32{kDLInt, 32, 1};

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The data of a dense GPU tensor of that type and size, or null if there is none.
template <class T = void>
T* data_of(const char* name, const OptionalTensor& given, DLDataType dtype, int64_t count,
           int alignment = 16) {
  if (!given) return nullptr;
  const TensorView tensor = *given;
  TVM_FFI_CHECK(tensor.dtype() == dtype && tensor.IsContiguous() &&
                    tensor.device().device_type == kDLCUDA && tensor.numel() == count,
                ValueError)
      << name << " must be a dense GPU tensor of " << count << " values of " << dtype;
  char* data = static_cast<char*>(tensor.data_ptr()) + tensor.byte_offset();
  TVM_FFI_CHECK(reinterpret_cast<uintptr_t>(data) % alignment == 0, ValueError)
      << name << " must start at a multiple of " << alignment << " bytes";
  return reinterpret_cast<T*>(data);
}

}  // namespace kernels
