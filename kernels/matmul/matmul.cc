// The host half: check the arguments, and launch the norm and then the GEMM.
#include <tvm/ffi/function.h>

#include <string>

#include "kernels/linear/call.h"
#include "kernels/matmul/blocks.h"
#include "kernels/matmul/norm_arguments.h"
#include "kernels/matmul/plan.h"
#include "kernels/parts/dependent_launch.h"
#include "kernels/parts/hopper_launch.h"

TVM_FFI_EMBED_CUBIN(matmul);

namespace matmul {
namespace {

using namespace linear;

struct Tile {
  int rows, columns;
};

constexpr Tile kTiles[] = {{32, 32},  {32, 64},   {64, 16},   {64, 32},   {64, 48},
                           {64, 64},  {64, 96},   {64, 128},  {128, 48},  {128, 64},
                           {128, 96}, {128, 128}, {128, 160}, {128, 192}, {128, 256}};

// A call, and what it has beyond those of matvec.
struct Job {
  Call call;
  Kind kind = Kind::kPlain;
  DeferredNorm norm{};
};

// TMA reads rows that start at multiples of 16 bytes.
constexpr int alignment_of(Kind kind) { return kind == Kind::kTransposed ? 8 : 4; }

void check_tile(const Job& job, Tile tile) {
  const bool is_persistent = tile.rows >= 64;
  int step = writes_moments(job.kind) ? kGroupColumns : 16;
  if (job.kind == Kind::kTransposed)
    step = kBoxColumns * (is_persistent && job.call.p.up_weight ? 2 : 1);
  TVM_FFI_CHECK(tile.columns % step == 0, ValueError) << "tile_n must be a multiple of " << step;
}

Tile known_tile(int64_t rows, int64_t columns) {
  for (const Tile& each : kTiles) {
    if (each.rows == rows && each.columns == columns) return each;
  }
  TVM_FFI_THROW(ValueError) << "it has no tile of " << rows << " x " << columns;
  TVM_FFI_UNREACHABLE();
}

std::string name_of(Kind kind, Tile tile) {
  constexpr const char* kKinds[] = {"Plain_", "Transposed_", "Deferred_", "PostNorm_", "PreNorm_"};
  return kKinds[int(kind)] + std::to_string(tile.rows) + "x" + std::to_string(tile.columns);
}

tvm::ffi::CubinKernel named(const char* name) {
  return TVM_FFI_EMBED_CUBIN_GET_KERNEL(matmul, name);
}

const tvm::ffi::CubinKernel& gemm_kernel(const Call& call, const std::string& name,
                                         int shared_bytes) {
  static KernelCache cache(named);
  return cache.get(name + (call.is_fp16 ? "_fp16" : "_bf16"), shared_bytes, call.device);
}

void start_persistent(const Job& job, Tile tile) {
  const Call& call = job.call;
  Plan plan = plan_for(call, job.kind, job.norm, tile.rows, tile.columns);
  const std::string name =
      (plan.tile.in_turns ? "in_turns_" : "persistent_") + name_of(job.kind, tile);
  launch_dependent(gemm_kernel(call, name, kMaxHopperBytes), call.device, plan.grid,
                   plan.tile.threads(), &plan.given, plan.shared_bytes, plan.grid.z);
}

// One kernel serves all kinds whose weights are [N, K].
void start_tiled(const Job& job, Tile tile) {
  const Call& call = job.call;
  TVM_FFI_CHECK(call.blocks <= 65535, ValueError) << "the weights have over 65535 tiles of rows";
  const tvm::ffi::dim3 grid(ceil_div(call.p.rows, tile.rows), call.blocks);
  const Kind layout = job.kind == Kind::kTransposed ? job.kind : Kind::kPlain;
  TiledProblem given{call.p, job.kind, job.norm};
  launch_dependent(gemm_kernel(call, "tiled_" + name_of(layout, tile), kSharedBytes), call.device,
                   grid, kThreads, &given, kSharedBytes);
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

// `gather(columns)` makes the job, for tiles of that many rows of the weights.
template <class Gather>
void start(Gather gather, const OptionalTensor& normed, int64_t tile_m, int64_t tile_n) {
  const Tile tile = known_tile(tile_m, tile_n);
  Job job = gather(tile.columns);
  Call& call = job.call;
  check_tile(job, tile);
  if (call.blocks == 0 || call.p.rows == 0) return;
  int capability;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(trtmc::known_capability(call.device, &capability));
  const bool is_persistent = capability == 90 && tile.rows >= 64;
  if (!is_persistent && tile.rows >= 64) {  // other GPUs have three large tiles
    const int columns = tile.rows == 64 && tile.columns <= 64 ? 64 : 128;
    if (columns != tile.columns) return start(gather, normed, tile.rows, columns);
  }
  if (call.p.norm_weight) normalize(call, call.p, normed.value());
  is_persistent ? start_persistent(job, tile) : start_tiled(job, tile);
}

template <Kind kKind>
void run(TensorView x, TensorView weight, OptionalTensor bias, OptionalTensor residual,
         OptionalTensor up_weight, OptionalTensor norm_weight, OptionalTensor norm_bias,
         TensorView normed, TensorView y, const char* activation, double eps, int64_t tile_m,
         int64_t tile_n) {
  const auto gather = [&](int columns) {
    Call call(x, weight, norm_weight, norm_bias, eps, up_weight ? columns / 2 : columns,
              alignment_of(kKind));
    call.add(weight, bias, y);
    call.then(activation, up_weight, residual);
    return Job{call, kKind};
  };
  start(gather, normed, tile_m, tile_n);
}

template <Kind kKind>
void qkv(TensorView x, TensorView q_weight, TensorView k_weight, TensorView v_weight,
         OptionalTensor q_bias, OptionalTensor k_bias, OptionalTensor v_bias,
         OptionalTensor norm_weight, OptionalTensor norm_bias, TensorView normed, TensorView q,
         TensorView k, TensorView v, double eps, int64_t tile_m, int64_t tile_n) {
  const auto gather = [&](int columns) {
    Call call(x, q_weight, norm_weight, norm_bias, eps, columns, alignment_of(kKind));
    call.add(q_weight, q_bias, q), call.add(k_weight, k_bias, k), call.add(v_weight, v_bias, v);
    return Job{call, kKind};
  };
  start(gather, normed, tile_m, tile_n);
}

void run_deferred(TensorView x, TensorView moments, TensorView weight, OptionalTensor bias,
                  OptionalTensor up_weight, TensorView y, const char* activation, int64_t tile_m,
                  int64_t tile_n) {
  const auto gather = [&](int columns) {
    Call call(x, weight, {}, {}, 0, up_weight ? columns / 2 : columns, 4);
    call.add(weight, bias, y);
    call.then(activation, up_weight, {});
    return Job{call, Kind::kDeferred, deferred_norm(call, moments)};
  };
  start(gather, {}, tile_m, tile_n);
}

void qkv_deferred(TensorView x, TensorView moments, TensorView q_weight, TensorView k_weight,
                  TensorView v_weight, OptionalTensor q_bias, OptionalTensor k_bias,
                  OptionalTensor v_bias, TensorView q, TensorView k, TensorView v, int64_t tile_m,
                  int64_t tile_n) {
  const auto gather = [&](int columns) {
    Call call(x, q_weight, {}, {}, 0, columns, 4);
    call.add(q_weight, q_bias, q), call.add(k_weight, k_bias, k), call.add(v_weight, v_bias, v);
    return Job{call, Kind::kDeferred, deferred_norm(call, moments)};
  };
  start(gather, {}, tile_m, tile_n);
}

Call residual_call(TensorView x, TensorView weight, const OptionalTensor& bias, TensorView residual,
                   TensorView y, int columns) {
  Call call(x, weight, {}, {}, 0, columns, 4);
  call.add(weight, bias, y);
  call.then("none", {}, residual);
  return call;
}

void post_norm(TensorView x, TensorView weight, OptionalTensor bias, TensorView residual,
               OptionalTensor residual_moments, OptionalTensor residual_weight, TensorView y,
               TensorView moments, double eps, int64_t tile_m, int64_t tile_n) {
  const auto gather = [&](int columns) {
    const Call call = residual_call(x, weight, bias, residual, y, columns);
    return Job{call, Kind::kPostNorm,
               post_norm_of(call, residual_moments, residual_weight, moments, eps)};
  };
  start(gather, {}, tile_m, tile_n);
}

void pre_norm(TensorView x, TensorView weight, OptionalTensor bias, TensorView residual,
              OptionalTensor norm_weight, TensorView y, TensorView moments, TensorView scaled,
              double eps, int64_t /* count, which `moments` has */, int64_t tile_m,
              int64_t tile_n) {
  const auto gather = [&](int columns) {
    Call call = residual_call(x, weight, bias, residual, y, columns);
    const DeferredNorm norm = pre_norm_of(call, norm_weight, moments, scaled, eps);
    return Job{call, Kind::kPreNorm, norm};
  };
  start(gather, {}, tile_m, tile_n);
}

}  // namespace
}  // namespace matmul

using matmul::Kind;
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, matmul::run<Kind::kPlain>);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run_wide, matmul::run<Kind::kPlain>);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run_kn, matmul::run<Kind::kTransposed>);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv, matmul::qkv<Kind::kPlain>);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv_wide, matmul::qkv<Kind::kPlain>);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv_kn, matmul::qkv<Kind::kTransposed>);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run_deferred, matmul::run_deferred);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv_deferred, matmul::qkv_deferred);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(post_norm, matmul::post_norm);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(pre_norm, matmul::pre_norm);
