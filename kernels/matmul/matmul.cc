// The host half: check the arguments, and launch the norm and then the GEMM.
#include <tvm/ffi/function.h>

#include <algorithm>
#include <string>

#include "kernels/linear/call.h"
#include "kernels/matmul/blocks.h"
#include "kernels/parts/dependent_launch.h"
#include "kernels/parts/hopper_launch.h"

TVM_FFI_EMBED_CUBIN(matmul);

namespace matmul {
namespace {

using namespace linear;

struct Tile {
  int rows, columns;
};

constexpr int64_t kMaxSlices = 8, kMinSlice = 512;
constexpr int64_t kPrefetchBytes = 8 << 20;
constexpr int kPersistentPrefetchDepth = 256;
constexpr int kBandTiles = 16;  // so that the tiles which run together cover about a square
constexpr Tile kTiles[] = {{32, 32},  {32, 64},   {64, 64},   {64, 128},  {128, 64},
                           {128, 96}, {128, 128}, {128, 160}, {128, 192}, {128, 256}};

Tile checked_tile(int64_t rows, int64_t columns) {
  for (const Tile& each : kTiles) {
    if (each.rows == rows && each.columns == columns) return each;
  }
  TVM_FFI_THROW(ValueError) << "it has no tile of " << rows << " x " << columns;
  TVM_FFI_UNREACHABLE();
}

tvm::ffi::CubinKernel named(const char* name) {
  return TVM_FFI_EMBED_CUBIN_GET_KERNEL(matmul, name);
}

const tvm::ffi::CubinKernel& gemm_kernel(const Call& call, const std::string& name,
                                         int shared_bytes) {
  static KernelCache cache(named);
  return cache.get(name + (call.is_fp16 ? "_fp16" : "_bf16"), shared_bytes, call.device);
}

// As many as leave each block a multiprocessor of its own, and enough of K to pay for the exchange.
int slices_of(int64_t tiles, int k, int device) {
  const int64_t most =
      std::min({kMaxSlices, multiprocessors_of(device) / tiles, int64_t{k} / kMinSlice});
  int slices = 1;
  while (2 * slices <= most) slices *= 2;
  return slices;
}

// More than this in all would push the first of it out of L2, or delay the GEMM itself.
int prefetch_depth(int64_t weight_rows) {
  return kPrefetchBytes / (2 * weight_rows) / kHopperDepth * kHopperDepth;
}

void map_operands(MappedProblem& given, int tile_rows, int weight_rows) {
  const Problem& p = given.p;
  const auto map_of = [&](const void* matrix, int rows, int box_rows) {
    return tensor_map(matrix, {p.k, rows}, {kHopperDepth, box_rows});
  };
  given.x_rows = std::min(tile_rows, p.rows);
  given.x = map_of(p.x, p.rows, given.x_rows);
  for (int i = 0; i < 3; ++i)
    given.weights[i] = map_of(p.gemms[i].weight, p.gemms[i].n, weight_rows);
  if (p.up_weight) given.weights[1] = map_of(p.up_weight, p.gemms[0].n, weight_rows);
}

// They add the residual before the activation, and store 16-bit values with TMA.
bool suits_persistent_blocks(const Problem& p) {
  const bool is_linear = p.activation == Activation::kNone && !p.up_weight;
  const auto suits_tma = [](const Gemm& each) {
    return each.n % 8 == 0 && reinterpret_cast<uintptr_t>(each.y) % 16 == 0;
  };
  if (p.residual && !is_linear) return false;
  if (p.y_is_fp32) return !p.up_weight;
  return p.columns % kStoreColumns == 0 && std::all_of(p.gemms, p.gemms + 3, suits_tma);
}

void start_persistent(const Call& call, MappedProblem& given, int columns) {
  const Problem& p = given.p;
  const int64_t row_tiles = ceil_div(p.rows, kPersistentRows),
                room = multiprocessors_of(call.device);
  const auto waves = [&](int cluster) {
    return ceil_div(ceil_div(row_tiles, cluster) * call.blocks, room / cluster);
  };
  // Turns pay once there are enough epilogues to hide, and sharing weights where the loads are
  // most.
  const bool in_turns =
      columns >= 128 && columns <= 160 && waves(1) >= (p.activation == Activation::kNone ? 4 : 2);
  const bool shares = (in_turns || columns == 256) && row_tiles > 1 && waves(2) <= waves(1);
  const int cluster = shares ? 2 : 1;
  given.row_steps = ceil_div(row_tiles, cluster), given.column_tiles = call.blocks;
  given.band = kBandTiles / cluster;
  const int64_t count = int64_t{given.row_steps} * call.blocks;
  TVM_FFI_CHECK(count < 1 << 30, ValueError) << "y has over 2^30 tiles";
  const tvm::ffi::dim3 grid(std::min(count, room / cluster), 1, cluster);
  map_operands(given, kPersistentRows, columns / 2);
  for (int i = 0; i < 3 && !p.y_is_fp32; ++i)
    given.y[i] = tensor_map(p.gemms[i].y, {p.gemms[i].n, p.rows}, {kStoreColumns, 16});
  given.prefetch_depth = kPersistentPrefetchDepth;
  const int shared_bytes = PersistentTile{columns}.shared_bytes();
  const std::string name = (in_turns ? "in_turns_" : "persistent_") + std::to_string(columns);
  launch_dependent(gemm_kernel(call, name, shared_bytes), call.device, grid, kPersistentThreads,
                   &given, shared_bytes, cluster);
}

// A block for each tile, or on Hopper for each of its slices of K.
void start_tiles(const Call& call, MappedProblem& given, Tile tile, bool is_hopper) {
  TVM_FFI_CHECK(call.blocks <= 65535, ValueError) << "the weights have over 65535 tiles of rows";
  tvm::ffi::dim3 grid(ceil_div(given.p.rows, tile.rows), call.blocks);
  int threads = kThreads;
  if (is_hopper && tile.rows >= kHopperRows) {
    map_operands(given, tile.rows, given.p.columns);
    threads = kHopperThreads, grid.z = slices_of(int64_t{grid.x} * grid.y, given.p.k, call.device);
    given.prefetch_depth = prefetch_depth(int64_t{call.blocks} * tile.columns * grid.z);
  }
  const std::string name =
      "matmul_" + std::to_string(tile.rows) + "x" + std::to_string(tile.columns);
  launch_dependent(gemm_kernel(call, name, kSharedBytes), call.device, grid, threads, &given,
                   kSharedBytes, grid.z);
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

// `gather(columns)` makes the call, for tiles of that many rows of the weights.
template <class Gather>
void start(Gather gather, TensorView normed, Tile tile) {
  Call call = gather(tile.columns);
  if (call.blocks == 0 || call.p.rows == 0) return;
  int capability;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(trtmc::known_capability(call.device, &capability));
  const bool is_hopper = capability == 90;
  bool is_persistent = is_hopper && tile.rows == kPersistentRows && suits_persistent_blocks(call.p);
  if (is_persistent && tile.columns == tile.rows) {  // which alone can split K instead
    const int64_t tiles = ceil_div(call.p.rows, tile.rows) * call.blocks;
    is_persistent = slices_of(tiles, call.p.k, call.device) == 1;
  }
  if (!is_persistent && tile.rows == kPersistentRows && tile.columns != tile.rows)
    return start(gather, normed, {tile.rows, tile.rows});

  MappedProblem given{call.p};  // a small tile's kernel takes only its first member
  if (given.p.norm_weight) normalize(call, given.p, normed);
  if (is_persistent) return start_persistent(call, given, tile.columns);
  start_tiles(call, given, tile, is_hopper);
}

void run(TensorView x, TensorView weight, OptionalTensor bias, OptionalTensor residual,
         OptionalTensor up_weight, OptionalTensor norm_weight, OptionalTensor norm_bias,
         TensorView normed, TensorView y, const char* activation, double eps, int64_t tile_m,
         int64_t tile_n) {
  const auto gather = [&](int columns) {
    Call call(x, weight, norm_weight, norm_bias, eps, up_weight ? columns / 2 : columns, 4);
    call.add(weight, bias, y);
    call.then(activation, up_weight, residual);
    return call;
  };
  start(gather, normed, checked_tile(tile_m, tile_n));
}

void qkv(TensorView x, TensorView q_weight, TensorView k_weight, TensorView v_weight,
         OptionalTensor q_bias, OptionalTensor k_bias, OptionalTensor v_bias,
         OptionalTensor norm_weight, OptionalTensor norm_bias, TensorView normed, TensorView q,
         TensorView k, TensorView v, double eps, int64_t tile_m, int64_t tile_n) {
  const auto gather = [&](int columns) {
    Call call(x, q_weight, norm_weight, norm_bias, eps, columns, 4);
    call.add(q_weight, q_bias, q), call.add(k_weight, k_bias, k), call.add(v_weight, v_bias, v);
    return call;
  };
  start(gather, normed, checked_tile(tile_m, tile_n));
}

}  // namespace
}  // namespace matmul

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, matmul::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run_wide, matmul::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv, matmul::qkv);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv_wide, matmul::qkv);
