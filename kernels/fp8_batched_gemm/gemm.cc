// The host half of the GEMM: check the arguments, lay the config out, launch.
#include <tvm/ffi/function.h>

#include <algorithm>

#include "kernels/fp8_batched_gemm/arguments.h"
#include "kernels/fp8_batched_gemm/hopper.h"

namespace fp8_gemm {
namespace {

constexpr int kMaxGrid = 65535;  // along y and z

struct Config {
  int64_t swapped, tile_m, tile_n, cluster, epilogue_n, stages;
};

void launch_gemm(Problem& p, void* a, void* b, const Config& config, int device) {
  const Hopper& gpu = Hopper::at(device);
  const CUkernel kernel = gpu.gemm(config.swapped, config.tile_m, config.tile_n);
  const int tile_m = config.tile_m, tile_n = config.tile_n;
  TVM_FFI_CHECK(
      config.cluster >= 1 && config.cluster <= (config.swapped ? kMaxCluster : 2) &&
          config.stages >= 2 && config.stages <= 32 &&
          (config.epilogue_n == 64 || config.epilogue_n == 128 || config.epilogue_n == 256),
      ValueError)
      << "its cluster, epilogue_n or stages is outside its search";
  TVM_FFI_CHECK(!p.c_block_scales || tile_n % kBlock == 0, ValueError)
      << "a tile of " << tile_n << " columns cannot make block scales";
  if (p.batch == 0 || p.m == 0) return;

  p.b_data = static_cast<char*>(b);
  p.bulk_scales = !config.swapped &&
                  (4 * int64_t{p.m} | reinterpret_cast<uintptr_t>(p.a_block_scales)) % 16 == 0;
  p.cluster = config.cluster;
  p.slots = config.epilogue_n / kChunk;
  const int sharers = config.swapped ? 1 : p.cluster;
  p.m_tiles = ceil_div(p.m, tile_m * sharers);
  p.n_tiles = ceil_div(p.n, tile_n);
  int64_t tiles = int64_t{p.m_tiles} * p.n_tiles;
  TVM_FFI_CHECK(tiles <= INT32_MAX / p.batch, ValueError) << "it has over 2^31 - 1 tiles";
  tiles *= p.batch;
  p.a = map_of(a, p.batch, p.m, p.k, 1, tile_m, kBlock);
  p.b = map_of(b, p.batch, p.n, p.k, 1, tile_n / sharers, kBlock);

  const int stage = stage_bytes(tile_m, tile_n);
  void* arguments[] = {&p};
  p.staging_bytes = config.swapped ? narrow_staging_bytes(tile_m, tile_n, p.cluster)
                                   : kWarps * p.slots * kSlotBytes;
  p.stages = std::min<int64_t>(config.stages, (kSharedBytes - p.staging_bytes) / stage);
  if (config.swapped) p.stages -= p.stages % (kBlock / tile_n);
  const int shared_bytes = p.stages * stage + p.staging_bytes;
  if (config.swapped) {
    p.k_share = ceil_div(p.k_blocks, p.cluster);
    const Grid grid{int64_t{p.m_tiles} * p.cluster, p.n_tiles, p.batch};
    launch(kernel, device, grid, 32 * (kWarps + 2), p.cluster, shared_bytes, arguments);
  } else {
    p.c_tiles =
        map_of(p.c, p.batch, p.m, p.n, p.output == Output::kFloat8 ? 1 : 2, kWarpRows, kChunk);
    const int64_t clusters = std::min<int64_t>(tiles, gpu.multiprocessors / p.cluster);
    launch(kernel, device, {clusters * p.cluster}, 32 * (kWarps + 4), p.cluster, shared_bytes,
           arguments);
  }
}

void multiply(TensorView a, TensorView b, OptionalTensor a_scale, OptionalTensor b_scale,
              OptionalTensor a_block_scales, OptionalTensor b_block_scales,
              OptionalTensor valid_rows, OptionalTensor c_scale, TensorView c,
              OptionalTensor c_block_scales, const Config& config) {
  TVM_FFI_CHECK(a.ndim() == 3 && b.ndim() == 3, ValueError) << "a and b must have rank 3";
  const int64_t batch = a.size(0), m = a.size(1), n = b.size(1), k = a.size(2);
  check_size("M", m, 1), check_size("N", n, 16), check_size("K", k, 16);
  TVM_FFI_CHECK(batch <= kMaxGrid && n <= kMaxGrid * kChunk, ValueError)
      << "it takes a G of up to " << kMaxGrid << ", and an N of up to " << kMaxGrid * kChunk;
  const bool by_tensor = a_scale && b_scale && !a_block_scales && !b_block_scales;
  TVM_FFI_CHECK(by_tensor || (a_block_scales && b_block_scales && !a_scale && !b_scale), ValueError)
      << "give either a_scale and b_scale, or a_block_scales and b_block_scales";
  Problem p{};
  p.batch = batch, p.m = m, p.n = p.columns = n, p.k = k, p.k_blocks = ceil_div(k, kBlock);
  p.output = c.dtype() == kBf16   ? Output::kBfloat16
             : c.dtype() == kFp16 ? Output::kFloat16
                                  : Output::kFloat8;
  p.c = data_of("c", c, p.output == Output::kFloat8 ? kE4M3 : c.dtype(), batch * m * n);
  p.a_scale = scale_of("a_scale", a_scale, batch);
  p.b_scale = scale_of("b_scale", b_scale, batch);
  p.c_scale = scale_of("c_scale", c_scale, batch);
  const int64_t n_blocks = ceil_div(n, kBlock);
  p.a_block_scales =
      data_of<float>("a_block_scales", a_block_scales, kFp32, batch * p.k_blocks * m, 4);
  p.b_block_scales =
      data_of<float>("b_block_scales", b_block_scales, kFp32, batch * n_blocks * p.k_blocks, 4);
  p.c_block_scales =
      data_of<float>("c_block_scales", c_block_scales, kFp32, batch * n_blocks * m, 4);
  p.valid_rows = data_of<int32_t>("valid_rows", valid_rows, kInt32, batch, 4);
  launch_gemm(p, data_of("a", a, kE4M3, batch * m * k), data_of("b", b, kE4M3, batch * n * k),
              config, a.device().device_id);
}

void run(TensorView a, TensorView b, OptionalTensor a_scale, OptionalTensor b_scale,
         OptionalTensor a_block_scales, OptionalTensor b_block_scales, OptionalTensor valid_rows,
         OptionalTensor c_scale, TensorView c, int64_t swapped, int64_t tile_m, int64_t tile_n,
         int64_t cluster, int64_t epilogue_n, int64_t stages) {
  multiply(a, b, a_scale, b_scale, a_block_scales, b_block_scales, valid_rows, c_scale, c, {},
           {swapped, tile_m, tile_n, cluster, epilogue_n, stages});
}

void to_blocks(TensorView a, TensorView b, OptionalTensor a_scale, OptionalTensor b_scale,
               OptionalTensor a_block_scales, OptionalTensor b_block_scales,
               OptionalTensor valid_rows, TensorView c, TensorView c_block_scales, int64_t swapped,
               int64_t tile_m, int64_t tile_n, int64_t cluster, int64_t epilogue_n,
               int64_t stages) {
  TVM_FFI_CHECK(c.dtype() == kE4M3, TypeError) << "c must be " << kE4M3;
  multiply(a, b, a_scale, b_scale, a_block_scales, b_block_scales, valid_rows, {}, c,
           c_block_scales, {swapped, tile_m, tile_n, cluster, epilogue_n, stages});
}

}  // namespace
}  // namespace fp8_gemm

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, fp8_gemm::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(to_blocks, fp8_gemm::to_blocks);
