// What the host needs to launch kernels that fill the GPU, and that load with TMA.
#pragma once

#include <tvm/ffi/extra/cuda/cubin_launcher.h>

#include <map>
#include <mutex>
#include <string>

namespace kernels {

inline int multiprocessors_of(int device) {
  int count = 0;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(
      cuDeviceGetAttribute(&count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  return count;
}

// A cubin's kernels, each allowed its shared memory on a device at its first use there.
class KernelCache {
 public:
  using Find = tvm::ffi::CubinKernel (*)(const char* name);

  explicit KernelCache(Find find) : find_(find) {}

  const tvm::ffi::CubinKernel& get(const std::string& name, int shared_bytes, int device) {
    const std::lock_guard lock(mutex_);
    if (const auto found = known_.find({device, name}); found != known_.end()) return found->second;
    tvm::ffi::CubinKernel kernel = find_(name.c_str());
    TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(cuKernelSetAttribute(
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes, kernel.GetHandle(), device));
    return known_.emplace(std::pair{device, name}, std::move(kernel)).first->second;
  }

 private:
  const Find find_;
  std::mutex mutex_;
  std::map<std::pair<int, std::string>, tvm::ffi::CubinKernel> known_;
};

// For boxes of a tensor of 16-bit values. Sizes go from the last axis to the first, and `strides`
// has those of all but the last axis, in bytes. A box's rows have 64 or 128 bytes, and are
// swizzled. What lies outside the tensor reads as zeros.
template <int kRank>
CUtensorMap strided_map(const void* data, const int64_t (&sizes)[kRank], const cuuint64_t* strides,
                        const int (&box)[kRank], CUtensorMapL2promotion promotion) {
  CUtensorMap map{};
  cuuint64_t extents[kRank];
  cuuint32_t box_extents[kRank], steps[kRank];
  for (int i = 0; i < kRank; ++i) {
    if (sizes[i] == 0) return map;
    extents[i] = sizes[i], box_extents[i] = box[i], steps[i] = 1;
  }
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(
      cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, kRank, const_cast<void*>(data),
                             extents, strides, box_extents, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                             box[0] == 64 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
                             promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

// For a dense tensor.
template <int kRank>
CUtensorMap tensor_map(const void* data, const int64_t (&sizes)[kRank], const int (&box)[kRank]) {
  cuuint64_t strides[kRank], bytes = 2;
  for (int i = 0; i < kRank; ++i) strides[i] = bytes *= sizes[i];
  return strided_map(
      data, sizes, strides, box,
      kRank == 2 ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
}

// For a matrix as panels of 64 columns, which must divide `columns`. So one copy brings several
// panels, at the coordinates (0, row, panel).
inline CUtensorMap panel_map(const void* data, int64_t rows, int64_t columns, int box_rows,
                             int box_panels) {
  const cuuint64_t strides[] = {cuuint64_t(2 * columns), 128};
  return strided_map(data, {64, rows, columns / 64}, strides, {64, box_rows, box_panels},
                     CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
}

}  // namespace kernels
