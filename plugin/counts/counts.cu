// What follows a kernel that counts its output's rows.
#include "plugin/counts/excess.h"

extern "C" __global__ void clamp_count(int32_t* count, int64_t bound, const char* kernel_name,
                                       volatile Excess* excess) {
  const int32_t own = *count;
  if (own >= 0 && own <= bound) return;
  *count = own < 0 ? 0 : bound;
  excess->count = own, excess->bound = bound;
  __threadfence_system();
  excess->kernel_name = kernel_name;
}

// TensorRT 8.6 gets a size from data only through NonZero, which reads this mask.
extern "C" __global__ void mark_rows(const int32_t* count, int32_t* mask, int64_t rows) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < rows) mask[i] = i < *count;
}
