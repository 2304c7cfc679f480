// The host half: check the arguments, and launch the norm and then the GEMM.
#include <tvm/ffi/function.h>

#include <algorithm>
#include <atomic>

#include "kernels/linear/call.h"
#include "kernels/matmul/blocks.h"
#include "kernels/parts/dependent_launch.h"

TVM_FFI_EMBED_CUBIN(matmul);

namespace matmul {
namespace {

using namespace linear;

struct Tile {
  int64_t rows, columns;
};

constexpr int64_t kMaxSlices = 8, kMinSlice = 512;

constexpr int kTileCount = 5;
constexpr Tile kTiles[kTileCount] = {{32, 32}, {32, 64}, {64, 64}, {64, 128}, {128, 128}};

int tile_index(int64_t rows, int64_t columns) {
  for (int i = 0; i < kTileCount; ++i) {
    if (kTiles[i].rows == rows && kTiles[i].columns == columns) return i;
  }
  TVM_FFI_THROW(ValueError) << "it has no tile of " << rows << " x " << columns;
  TVM_FFI_UNREACHABLE();
}

tvm::ffi::CubinKernel named(const char* name) {
  return TVM_FFI_EMBED_CUBIN_GET_KERNEL(matmul, name);
}

const tvm::ffi::CubinKernel& gemm_kernel(const Call& call, int tile) {
  static const tvm::ffi::CubinKernel all[2][kTileCount] = {
      {named("matmul_32x32_bf16"), named("matmul_32x64_bf16"), named("matmul_64x64_bf16"),
       named("matmul_64x128_bf16"), named("matmul_128x128_bf16")},
      {named("matmul_32x32_fp16"), named("matmul_32x64_fp16"), named("matmul_64x64_fp16"),
       named("matmul_64x128_fp16"), named("matmul_128x128_fp16")}};
  static std::atomic<bool> prepared[trtmc::kMaxDevices][2][kTileCount];
  TVM_FFI_CHECK(call.device >= 0 && call.device < trtmc::kMaxDevices, ValueError)
      << "its device is unknown";
  const tvm::ffi::CubinKernel& kernel = all[call.is_fp16][tile];
  if (std::atomic<bool>& own = prepared[call.device][call.is_fp16][tile]; !own) {
    TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(
        cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kSharedBytes,
                             kernel.GetHandle(), call.device));
    own = true;
  }
  return kernel;
}

// As many as leave each block a multiprocessor of its own, and enough of K to pay for the exchange.
int slices_of(int64_t tiles, int k, int device) {
  static std::atomic<int> known[trtmc::kMaxDevices];
  int multiprocessors = known[device];
  if (multiprocessors == 0) {
    TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(
        cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    known[device] = multiprocessors;
  }
  const int64_t most = std::min({kMaxSlices, multiprocessors / tiles, int64_t{k} / kMinSlice});
  int slices = 1;
  while (2 * slices <= most) slices *= 2;
  return slices;
}

CUtensorMap map_of(const void* matrix, int rows, int k, int box_rows) {
  const cuuint64_t sizes[] = {cuuint64_t(k), cuuint64_t(rows)}, stride = 2 * sizes[0];
  const cuuint32_t box[] = {kHopperDepth, cuuint32_t(box_rows)}, steps[] = {1, 1};
  CUtensorMap map{};
  if (rows == 0) return map;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(cuTensorMapEncodeTiled(
      &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, const_cast<void*>(matrix), sizes, &stride, box,
      steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

// The normalized rows then take the place of x.
void normalize(const Call& call, Problem& p, TensorView normed) {
  static const tvm::ffi::CubinKernel norms[2][2] = {{named("norm_bf16"), named("wide_norm_bf16")},
                                                    {named("norm_fp16"), named("wide_norm_fp16")}};
  // Stored engines may pass more rows than that.
  TVM_FFI_CHECK(normed.numel() / p.k >= p.rows, ValueError) << "normed must have as many rows as x";
  NormProblem norm{p, data_of("normed", normed, call.type(), normed.numel())};
  launch_dependent(norms[call.is_fp16][p.x_is_fp32], call.device, tvm::ffi::dim3(p.rows),
                   kNormThreads, &norm);
  p.x = norm.normed;
}

void start(const Call& call, TensorView normed, int tile) {
  TVM_FFI_CHECK(call.blocks <= 65535, ValueError) << "the weights have over 65535 tiles of rows";
  if (call.blocks == 0 || call.p.rows == 0) return;
  MappedProblem given{call.p};  // a small tile's kernel takes only its first member
  Problem& p = given.p;
  if (p.norm_weight) normalize(call, p, normed);
  const int height = kTiles[tile].rows;
  tvm::ffi::dim3 grid(ceil_div(p.rows, height), call.blocks);
  int capability, threads = kThreads;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(trtmc::known_capability(call.device, &capability));
  if (capability == 90 && kTiles[tile].rows >= kHopperRows) {
    given.x = map_of(p.x, p.rows, p.k, height);
    for (int i = 0; i < 3; ++i)
      given.weights[i] = map_of(p.gemms[i].weight, p.gemms[i].n, p.k, p.columns);
    if (p.up_weight) given.weights[1] = map_of(p.up_weight, p.gemms[0].n, p.k, p.columns);
    threads = kHopperThreads, grid.z = slices_of(int64_t{grid.x} * grid.y, p.k, call.device);
  }
  launch_dependent(gemm_kernel(call, tile), call.device, grid, threads, &given, kSharedBytes,
                   grid.z);
}

void run(TensorView x, TensorView weight, OptionalTensor bias, OptionalTensor residual,
         OptionalTensor up_weight, OptionalTensor norm_weight, OptionalTensor norm_bias,
         TensorView normed, TensorView y, const char* activation, double eps, int64_t tile_m,
         int64_t tile_n) {
  const int tile = tile_index(tile_m, tile_n);
  Call call(x, weight, norm_weight, norm_bias, eps, up_weight ? tile_n / 2 : tile_n, 4);
  call.add(weight, bias, y);
  call.then(activation, up_weight, residual);
  start(call, normed, tile);
}

void qkv(TensorView x, TensorView q_weight, TensorView k_weight, TensorView v_weight,
         OptionalTensor q_bias, OptionalTensor k_bias, OptionalTensor v_bias,
         OptionalTensor norm_weight, OptionalTensor norm_bias, TensorView normed, TensorView q,
         TensorView k, TensorView v, double eps, int64_t tile_m, int64_t tile_n) {
  const int tile = tile_index(tile_m, tile_n);
  Call call(x, q_weight, norm_weight, norm_bias, eps, tile_n, 4);
  call.add(q_weight, q_bias, q), call.add(k_weight, k_bias, k), call.add(v_weight, v_bias, v);
  start(call, normed, tile);
}

}  // namespace
}  // namespace matmul

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, matmul::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run_wide, matmul::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv, matmul::qkv);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv_wide, matmul::qkv);
