// Checks of the tensors that the library's functions get.
#pragma once

#include "kernels/fp8_batched_gemm/problem.h"
#include "kernels/parts/arguments.h"

namespace fp8_gemm {

using namespace kernels;

constexpr DLDataType kE4M3{kDLFloat8_e4m3fn, 8, 1};

inline Scale scale_of(const char* name, const OptionalTensor& given, int64_t batch) {
  const int64_t count = given ? (*given).numel() : 1;
  TVM_FFI_CHECK(count == 1 || count == batch, ValueError)
      << name << " must have 1 value, or one for each of the " << batch << " batch entries";
  return {data_of<float>(name, given, kFp32, count, 4), count > 1};
}

inline void check_size(const char* name, int64_t size, int multiple) {
  constexpr int64_t kMost = 1 << 30;  // which leaves room to round up to a tile
  TVM_FFI_CHECK(size <= kMost && (multiple == 1 || (size > 0 && size % multiple == 0)), ValueError)
      << name << " is " << size << ", but must be a multiple of " << multiple << " up to 2^30";
}

}  // namespace fp8_gemm
