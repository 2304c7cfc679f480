#include "kernels/fp8_batched_gemm/hopper.h"

#include <tvm/ffi/extra/c_env_api.h>

#include <atomic>
#include <mutex>
#include <string>

TVM_FFI_EMBED_CUBIN(fp8_batched_gemm);

namespace fp8_gemm {
namespace {

constexpr int kMaxDevices = 256;

int attribute(CUdevice_attribute which, int device) {
  int value = 0;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(cuDeviceGetAttribute(&value, which, device));
  return value;
}

CUkernel kernel_named(const std::string& name) {
  return TVM_FFI_EMBED_CUBIN_GET_KERNEL(fp8_batched_gemm, name.c_str()).GetHandle();
}

CUkernel gemm_named(const std::string& kind, int tile_m, int tile_n, int device) {
  const CUkernel kernel = kernel_named("fp8_gemm_" + kind + "_" + std::to_string(tile_m) + "x" +
                                       std::to_string(tile_n));
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(cuKernelSetAttribute(
      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kSharedBytes, kernel, device));
  return kernel;
}

Hopper prepare(int device) {
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(cuInit(0));
  const int major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  const int minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  TVM_FFI_CHECK(major == 9 && minor == 0, RuntimeError)
      << "it needs a Hopper GPU, of compute capability 9.0, and this one has " << major << "."
      << minor;
  Hopper gpu;
  gpu.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  for (int i = 0; i < 3; ++i) gpu.wide[i] = gemm_named("wide", 128, 128 + 64 * i, device);
  for (int i = 0; i < 5; ++i) {
    for (int j = 0; j < (i < 4 ? 2 : 1); ++j)
      gpu.narrow[i][j] = gemm_named("narrow", 8 << i, 64 << j, device);
  }
  for (int i = 0; i < 2; ++i) gpu.experts[i] = gemm_named("experts", 128, 128 << i, device);
  gpu.gated_experts = gemm_named("gated", 128, 256, device);
  gpu.quantize_fp16 = kernel_named("fp8_quantize_fp16");
  gpu.quantize_bf16 = kernel_named("fp8_quantize_bf16");
  return gpu;
}

}  // namespace

const Hopper& Hopper::at(int device) {
  static Hopper gpus[kMaxDevices];
  static std::atomic<bool> ready[kMaxDevices];
  static std::mutex mutex;
  TVM_FFI_CHECK(device >= 0 && device < kMaxDevices, ValueError) << "its device is unknown";
  if (!ready[device]) {
    const std::lock_guard lock(mutex);
    if (!ready[device]) gpus[device] = prepare(device);
    ready[device] = true;
  }
  return gpus[device];
}

CUkernel Hopper::gemm(bool swapped, int64_t tile_m, int64_t tile_n) const {
  for (int i = 0; i < 3; ++i) {
    if (!swapped && tile_m == 128 && tile_n == 128 + 64 * i) return wide[i];
  }
  for (int i = 0; i < 5; ++i) {
    if (swapped && tile_m == 8 << i && (tile_n == 64 || (tile_n == 128 && i < 4)))
      return narrow[i][tile_n / 128];
  }
  TVM_FFI_THROW(ValueError) << "it has no " << (swapped ? "swapped " : "") << "tile of " << tile_m
                            << " x " << tile_n;
  TVM_FFI_UNREACHABLE();
}

CUtensorMap map_of(void* data, int64_t batch, int64_t rows, int64_t columns, int element_bytes,
                   int box_rows, int box_columns) {
  const cuuint64_t sizes[] = {cuuint64_t(columns), cuuint64_t(rows), cuuint64_t(batch)};
  const cuuint64_t strides[] = {sizes[0] * element_bytes, sizes[0] * sizes[1] * element_bytes};
  const cuuint32_t box[] = {cuuint32_t(box_columns), cuuint32_t(box_rows), 1}, steps[] = {1, 1, 1};
  CUtensorMap map;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(cuTensorMapEncodeTiled(
      &map, element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16, 3,
      data, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
      box_columns * element_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

void launch(CUkernel kernel, int device, Grid grid, int threads, int cluster, int shared_bytes,
            void** arguments) {
  TVM_FFI_CHECK(grid.x <= INT32_MAX, ValueError) << "it has over 2^31 - 1 tiles";
  if (grid.x == 0) return;
  CUlaunchAttribute size{};
  size.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  size.value.clusterDim = {unsigned(cluster), 1, 1};
  const auto stream = static_cast<CUstream>(TVMFFIEnvGetStream(kDLCUDA, device));
  const CUlaunchConfig config{unsigned(grid.x),
                              unsigned(grid.y),
                              unsigned(grid.z),
                              unsigned(threads),
                              1,
                              1,
                              unsigned(shared_bytes),
                              stream,
                              &size,
                              cluster > 1};
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(
      cuLaunchKernelEx(&config, reinterpret_cast<CUfunction>(kernel), arguments, nullptr));
}

}  // namespace fp8_gemm
