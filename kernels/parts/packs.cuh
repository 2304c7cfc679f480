// 16-bit values in 128-bit accesses, or one by one where the addresses do not allow that.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T values[kCount];

  __device__ float operator[](int i) const { return float(values[i]); }
};

template <int kCount, class T>
__device__ Pack<T, kCount> load(const T* from) {
  if constexpr (kCount == 8) {
    const uint4 words = *reinterpret_cast<const uint4*>(from);
    return reinterpret_cast<const Pack<T, 8>&>(words);
  } else {
    return *reinterpret_cast<const Pack<T, kCount>*>(from);
  }
}

template <class T, int kCount>
__device__ void store(T* to, const Pack<T, kCount>& pack) {
  if constexpr (kCount == 8) {
    *reinterpret_cast<uint4*>(to) = reinterpret_cast<const uint4&>(pack);
  } else {
    *reinterpret_cast<Pack<T, kCount>*>(to) = pack;
  }
}

// `make(i)` gives each value in fp32.
template <class T, int kCount, class Make>
__device__ Pack<T, kCount> rounded(Make make) {
  Pack<T, kCount> pack;
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack.values[i] = T(make(i));
  return pack;
}

__device__ __half2 pair_of(__half);
__device__ __nv_bfloat162 pair_of(__nv_bfloat16);

// Two values at once, and the same as rounding their exact sum.
template <class T, int kCount>
__device__ Pack<T, kCount> operator+(Pack<T, kCount> a, const Pack<T, kCount>& b) {
  if constexpr (kCount == 1) {
    return {a.values[0] + b.values[0]};
  } else {
    using Pair = decltype(pair_of(T()));
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i)
      reinterpret_cast<Pair*>(a.values)[i] += reinterpret_cast<const Pair*>(b.values)[i];
    return a;
  }
}

// Whether rows of `width` values from each of these can be read in packs.
template <int kCount = 8, class... Pointers>
__device__ bool packs_fit(int64_t width, Pointers... pointers) {
  const unsigned bits =
      (unsigned(2 * width) | ... | unsigned(reinterpret_cast<uintptr_t>(pointers)));
  return bits % (2 * kCount) == 0;
}
