// The host half of the GEMM of experts, whose rows lie one after another.
#include <tvm/ffi/function.h>

#include <algorithm>

#include "kernels/fp8_batched_gemm/arguments.h"
#include "kernels/fp8_batched_gemm/hopper.h"

namespace fp8_gemm {
namespace {

constexpr int kTileM = kWarps * kWarpRows, kMaxExperts = 65535;

struct Operands {
  TensorView a, b, a_block_scales, b_block_scales, ends;
};

// With `c_block_scales`, it is gated.
void multiply(const Operands& given, TensorView c, OptionalTensor c_block_scales, int64_t tile_n,
              int64_t cluster) {
  const TensorView &a = given.a, &b = given.b;
  const bool is_gated = c_block_scales.has_value();
  TVM_FFI_CHECK(a.ndim() == 2 && b.ndim() == 3, ValueError) << "a must have rank 2, and b 3";
  const int64_t experts = b.size(0), m = a.size(0), n = b.size(1), k = a.size(1);
  check_size("M", m, 1), check_size("N", n, is_gated ? 2 * kBlock : 16), check_size("K", k, 16);
  TVM_FFI_CHECK(experts > 0 && experts <= kMaxExperts, ValueError)
      << "it takes from 1 to " << kMaxExperts << " experts";
  TVM_FFI_CHECK((tile_n == 128 || tile_n == 256) && (cluster == 1 || cluster == 2), ValueError)
      << "its tile_n or cluster is outside its search";
  const DLDataType type = is_gated ? kE4M3 : c.dtype() == kFp16 ? kFp16 : kBf16;

  Problem p{};
  p.batch = experts, p.m = m, p.n = n, p.k = k, p.k_blocks = ceil_div(k, kBlock);
  p.columns = n >> is_gated;
  p.output = is_gated ? Output::kFloat8 : type == kFp16 ? Output::kFloat16 : Output::kBfloat16;
  p.c = data_of("c", c, type, m * p.columns);
  p.a_block_scales =
      data_of<float>("a_block_scales", given.a_block_scales, kFp32, p.k_blocks * m, 4);
  p.b_block_scales = data_of<float>("b_block_scales", given.b_block_scales, kFp32,
                                    experts * ceil_div(n, kBlock) * p.k_blocks, 4);
  p.c_block_scales =
      data_of<float>("c_block_scales", c_block_scales, kFp32, p.columns / kBlock * m, 4);
  p.expert_ends = data_of<int32_t>("ends", given.ends, kInt32, experts, 4);
  void *a_data = data_of("a", a, kE4M3, m * k), *b_data = data_of("b", b, kE4M3, experts * n * k);
  const int device = a.device().device_id;
  const Hopper& gpu = Hopper::at(device);
  if (m == 0) return;

  p.cluster = cluster, p.n_tiles = ceil_div(n, tile_n);
  const int64_t most_tiles = (m / (kTileM * cluster) + std::min(experts + 1, m)) * p.n_tiles;
  TVM_FFI_CHECK(most_tiles <= INT32_MAX, ValueError) << "it has over 2^31 - 1 tiles";
  p.a = map_of(a_data, 1, m, k, 1, kTileM, kBlock);
  p.b = map_of(b_data, experts, n, k, 1, is_gated ? tile_n / 2 : tile_n / cluster, kBlock);
  p.c_tiles = map_of(p.c, 1, m, p.columns, is_gated ? 1 : 2, kWarpRows, kChunk);
  p.slots = 2, p.staging_bytes = kWarps * p.slots * kSlotBytes;
  const int stage = stage_bytes(kTileM, tile_n);
  p.stages = (kSharedBytes - p.staging_bytes) / stage;
  void* arguments[] = {&p};
  const int64_t clusters = std::min(most_tiles, gpu.multiprocessors / cluster);
  launch(is_gated ? gpu.gated_experts : gpu.experts[tile_n / 256], device, {clusters * cluster},
         32 * (kWarps + 4), cluster, p.stages * stage + p.staging_bytes, arguments);
}

void experts(TensorView a, TensorView b, TensorView a_block_scales, TensorView b_block_scales,
             TensorView ends, TensorView c, int64_t tile_n, int64_t cluster) {
  multiply({a, b, a_block_scales, b_block_scales, ends}, c, {}, tile_n, cluster);
}

void experts_swiglu(TensorView a, TensorView b, TensorView a_block_scales,
                    TensorView b_block_scales, TensorView ends, TensorView c,
                    TensorView c_block_scales, int64_t cluster) {
  multiply({a, b, a_block_scales, b_block_scales, ends}, c, c_block_scales, 2 * kBlock, cluster);
}

}  // namespace
}  // namespace fp8_gemm

TVM_FFI_DLL_EXPORT_TYPED_FUNC(experts, fp8_gemm::experts);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(experts_swiglu, fp8_gemm::experts_swiglu);
