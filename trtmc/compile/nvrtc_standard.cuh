// What NVRTC gets for <cstdint>, <cmath> and their like. It has their functions built in.
#ifndef TRTMC_NVRTC_STANDARD_
#define TRTMC_NVRTC_STANDARD_

#include <cuda/std/climits>
#include <cuda/std/cstdint>

namespace std {
using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::intptr_t, ::ptrdiff_t, ::size_t;
using ::uint16_t, ::uint32_t, ::uint64_t, ::uint8_t, ::uintptr_t;
}  // namespace std

#ifndef FLT_MAX
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#endif
#ifndef INFINITY
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FFFFFFF)
#endif

#endif
