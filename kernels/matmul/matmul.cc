// The host half: check the arguments, and launch the norm and then the product.
#include <tvm/ffi/function.h>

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

const tvm::ffi::CubinKernel& product_kernel(const Call& call, int tile) {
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

void start(Call& call, TensorView normed, int tile) {
  Problem& p = call.p;
  TVM_FFI_CHECK(call.blocks <= 65535, ValueError) << "the weights have over 65535 tiles of rows";
  if (call.blocks == 0 || p.rows == 0) return;
  if (p.norm_weight) {
    static const tvm::ffi::CubinKernel norms[2][2] = {
        {named("norm_bf16"), named("wide_norm_bf16")},
        {named("norm_fp16"), named("wide_norm_fp16")}};
    NormProblem norm{p, data_of("normed", normed, call.type(), int64_t{p.rows} * p.k)};
    launch_dependent(norms[call.is_fp16][p.x_is_fp32], call.device, tvm::ffi::dim3(p.rows),
                     kNormThreads, &norm);
    p.x = norm.normed;
  }
  const tvm::ffi::dim3 grid(ceil_div(p.rows, kTiles[tile].rows), call.blocks);
  launch_dependent(product_kernel(call, tile), call.device, grid, kThreads, &p, kSharedBytes);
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
