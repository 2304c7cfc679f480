// Checks the KV cache that an attention kernel's host code gets.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/parts/arguments.h"

namespace kernels {

// Keys and values of the shape [batch, heads, capacity, size], in the type of the queries.
struct KvCache {
  KvCache(TensorView q, TensorView k_cache, TensorView v_cache)
      : is_fp16(q.dtype() == kFp16), type(is_fp16 ? kFp16 : kBf16) {
    TVM_FFI_CHECK(k_cache.ndim() == 4, ValueError) << "k_cache must have rank 4";
    batch = k_cache.size(0), heads = k_cache.size(1);
    capacity = k_cache.size(2), size = k_cache.size(3);
    TVM_FFI_CHECK(k_cache.numel() > 0 && size % 8 == 0 && size <= 128 && capacity < 1 << 30 &&
                      batch < 1 << 16,
                  ValueError)
        << "it takes heads of up to 128 values, a multiple of 8, and a batch of up to 65535";
    keys = data_of("k_cache", k_cache, type, k_cache.numel());
    values = data_of("v_cache", v_cache, type, k_cache.numel());
  }

  // The kernels' softmax takes powers of 2.
  float base2_scale(const tvm::ffi::Optional<double>& scale) const {
    return scale.value_or(1 / std::sqrt(size)) * M_LOG2E;
  }

  // How many slots a query sees, its own included. A window of 0 is none.
  int slots_in(int64_t window) const {
    TVM_FFI_CHECK(window >= 0, ValueError) << "window must not be negative";
    return window ? std::min(window, capacity) : capacity;
  }

  const bool is_fp16;
  const DLDataType type;
  int64_t batch, heads, capacity, size;
  const void *keys, *values;
};

}  // namespace kernels
