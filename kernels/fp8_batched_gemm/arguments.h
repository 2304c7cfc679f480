// Checks of the tensors that the library's functions get.
#pragma once

#include <tvm/ffi/container/tensor.h>

#include <algorithm>
#include <initializer_list>

#include "kernels/fp8_batched_gemm/problem.h"

namespace fp8_gemm {

using tvm::ffi::TensorView;
using OptionalTensor = tvm::ffi::Optional<TensorView>;

constexpr DLDataType kE4M3{kDLFloat8_e4m3fn, 8, 1}, kFp16{kDLFloat, 16, 1}, kBf16{kDLBfloat, 16, 1};
constexpr DLDataType kFp32{kDLFloat, 32, 1}, kInt32{kDLInt, 32, 1};

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The data of a dense GPU tensor of that type and shape, or null if there is none.
template <class T = void>
T* data_of(const char* name, const OptionalTensor& given, DLDataType dtype,
           std::initializer_list<int64_t> shape) {
  if (!given) return nullptr;
  const TensorView tensor = *given;
  const auto own = tensor.shape();
  TVM_FFI_CHECK(tensor.dtype() == dtype && tensor.IsContiguous() &&
                    tensor.device().device_type == kDLCUDA &&
                    std::equal(own.begin(), own.end(), shape.begin(), shape.end()),
                ValueError)
      << name << " must be a dense GPU tensor of " << dtype << ", in the signature's shape";
  char* data = static_cast<char*>(tensor.data_ptr()) + tensor.byte_offset();
  TVM_FFI_CHECK(dtype.bits == 32 || reinterpret_cast<uintptr_t>(data) % 16 == 0, ValueError)
      << name << " must start at a multiple of 16 bytes";
  return reinterpret_cast<T*>(data);
}

inline Scale scale_of(const char* name, const OptionalTensor& given, int64_t batch) {
  if (!given) return {};
  const TensorView tensor = *given;
  TVM_FFI_CHECK(tensor.dtype() == kFp32 && tensor.IsContiguous() &&
                    tensor.device().device_type == kDLCUDA &&
                    (tensor.numel() == 1 || tensor.numel() == batch),
                ValueError)
      << name << " must be float32 on the GPU, with 1 value, or one for each of the " << batch
      << " batch entries";
  const char* data = static_cast<char*>(tensor.data_ptr()) + tensor.byte_offset();
  return {reinterpret_cast<const float*>(data), tensor.numel() > 1};
}

inline void check_size(const char* name, int64_t size, int multiple) {
  constexpr int64_t kMost = 1 << 30;  // which leaves room to round up to a tile
  TVM_FFI_CHECK(size <= kMost && (multiple == 1 || (size > 0 && size % multiple == 0)), ValueError)
      << name << " is " << size << ", but must be a multiple of " << multiple << " up to 2^30";
}

}  // namespace fp8_gemm
