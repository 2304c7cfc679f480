// TensorRT hands a plugin no bool and no uint8, but casts both to and from int32. These kernels
// go the rest of the way.
#include <cstdint>

template <class From, class To>
__device__ void convert(const From* from, To* to, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) to[i] = static_cast<To>(from[i]);
}

extern "C" __global__ void pack_bytes(const int32_t* from, uint8_t* to, int64_t count) {
  convert(from, to, count);
}

extern "C" __global__ void unpack_bytes(const uint8_t* from, int32_t* to, int64_t count) {
  convert(from, to, count);
}
