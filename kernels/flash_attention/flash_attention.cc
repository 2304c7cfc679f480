// The host half: check the arguments, pick the kernel, launch.
#include <tvm/ffi/function.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "kernels/attention/kv_cache.h"
#include "kernels/flash_attention/problem.h"
#include "kernels/parts/arguments.h"
#include "kernels/parts/dependent_launch.h"
#include "kernels/parts/hopper_launch.h"

TVM_FFI_EMBED_CUBIN(flash_attention);

namespace flash_attention {
namespace {

using namespace kernels;

constexpr int64_t kMaxTokens = 1 << 28;  // so that a position plus a window fits in an int
constexpr int64_t kSectionBytes = 32 << 20;

const tvm::ffi::CubinKernel& kernel_for(const std::string& kind, Tile tile, bool is_fp16,
                                        int device) {
  static KernelCache cache(
      [](const char* name) { return TVM_FFI_EMBED_CUBIN_GET_KERNEL(flash_attention, name); });
  int capability;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(trtmc::known_capability(device, &capability));
  TVM_FFI_CHECK(capability == 90, RuntimeError)
      << "it needs a Hopper GPU, of architecture 90, and this one has " << capability;
  const std::string name = kind + std::to_string(tile.width) + "_" + std::to_string(tile.groups) +
                           (is_fp16 ? "_fp16" : "_bf16");
  return cache.get(name, tile.shared_bytes(), device);
}

// For panels of `rows` tokens of one head.
CUtensorMap map_of(const char* name, TensorView x, DLDataType type, int rows) {
  return tensor_map(data_of(name, x, type, x.numel()), {x.size(3), x.size(2), x.size(1), x.size(0)},
                    {kPanel, 1, rows, 1});
}

void check_shapes(TensorView q, TensorView k, TensorView v) {
  TVM_FFI_CHECK(q.dtype() == kFp16 || q.dtype() == kBf16, ValueError) << "q must be fp16 or bf16";
  TVM_FFI_CHECK(q.ndim() == 4 && k.ndim() == 4 && v.ndim() == 4, ValueError)
      << "q, k and v must have rank 4";
  TVM_FFI_CHECK(k.size(0) == q.size(0) && k.size(3) == q.size(3) && k.numel() > 0 &&
                    q.size(2) % k.size(2) == 0 &&
                    std::equal(k.shape().begin(), k.shape().end(), v.shape().begin()),
                ValueError)
      << "k and v must have one shape, with q's batch and head size, and a divisor of its heads";
  TVM_FFI_CHECK(q.size(3) % 8 == 0 && q.size(3) <= 256, ValueError)
      << "a head's size must be a multiple of 8, up to 256";
  TVM_FFI_CHECK(std::max(q.numel() / q.size(3), k.size(1)) <= kMaxTokens, ValueError)
      << "it takes up to 2^28 keys, and as many queries over all heads and sequences";
}

// A mask has a row for each sequence, or is a bias of rank 4, where a size of 1 is broadcast.
void set_mask(Problem& p, TensorView mask, DLDataType type) {
  const bool is_bias = mask.ndim() == 4;
  TVM_FFI_CHECK(is_bias || mask.ndim() == 2, ValueError) << "the mask must have rank 2 or 4";
  const int64_t batch = mask.size(0), heads = is_bias ? mask.size(1) : 1;
  const int64_t queries = is_bias ? mask.size(2) : 1;
  TVM_FFI_CHECK((batch == 1 || batch == p.batch) && (heads == 1 || heads == p.heads) &&
                    (queries == 1 || queries == p.queries),
                ValueError)
      << "the mask cannot be broadcast to the scores";
  p.mask = data_of("the mask", mask, type, batch * heads * queries * p.keys, 2);
  p.mask_batch = batch == 1 ? 0 : heads * queries * p.keys;
  p.mask_head = heads == 1 ? 0 : queries * p.keys;
  p.mask_query = queries == 1 ? 0 : p.keys;
  p.is_mask_in_pairs =
      queries == 1 && p.keys % 2 == 0 && reinterpret_cast<uintptr_t>(p.mask) % 4 == 0;
}

Tile checked_tile(int size, int64_t warpgroups) {
  const Tile tile{size > 128 ? 256 : size > 64 ? 128 : 64, int(warpgroups)};
  TVM_FFI_CHECK(warpgroups >= 1 && warpgroups <= (tile.width > 64 ? 2 : 3), ValueError)
      << "warpgroups is outside its search";
  return tile;
}

void start(const tvm::ffi::CubinKernel& kernel, Problem& p, Tile tile, bool causal, int device) {
  p.row_tiles = ceil_div(p.queries, tile.rows());
  const int64_t fitting = kSectionBytes / (int64_t{4} * p.keys * p.size);
  p.section = causal ? std::clamp<int64_t>(fitting * p.group, 1, p.heads * p.batch) : 1;
  const tvm::ffi::dim3 blocks(
      std::min(p.row_tiles * p.heads * p.batch, multiprocessors_of(device)));
  launch_dependent(kernel, device, blocks, tile.threads(), &p, tile.shared_bytes());
}

void run(TensorView q, TensorView k, TensorView v, OptionalTensor mask, TensorView y,
         tvm::ffi::Optional<double> scale, bool causal, int64_t window, int64_t warpgroups) {
  if (q.numel() == 0) return;
  check_shapes(q, k, v);
  const DLDataType type = q.dtype();
  Problem p{};
  p.batch = q.size(0), p.queries = q.size(1), p.heads = q.size(2), p.size = q.size(3);
  p.keys = k.size(1), p.group = p.heads / k.size(2);
  const Tile tile = checked_tile(p.size, warpgroups);
  TVM_FFI_CHECK(window >= 0, ValueError) << "window must not be negative";
  const int device = q.device().device_id;
  const tvm::ffi::CubinKernel& kernel = kernel_for("attention_", tile, type == kFp16, device);

  p.q = map_of("q", q, type, tile.rows());
  p.k = map_of("k", k, type, tile.keys()), p.v = map_of("v", v, type, tile.keys());
  p.y = data_of("y", y, type, q.numel());
  if (mask) set_mask(p, *mask, type);
  p.before = window ? std::min(window - 1, kMaxTokens) : kMaxTokens;
  p.after = causal ? 0 : p.before;
  p.scale = M_LOG2E * scale.value_or(1 / std::sqrt(double(p.size)));
  start(kernel, p, tile, causal, device);
}

void cached(TensorView q, TensorView k_cache, TensorView v_cache, TensorView positions,
            TensorView y, tvm::ffi::Optional<double> scale, int64_t window, int64_t warpgroups) {
  if (q.numel() == 0) return;
  const KvCache cache(q, k_cache, v_cache);
  TVM_FFI_CHECK(positions.ndim() == 2 && positions.numel() > 0, ValueError)
      << "positions must have rank 2, and a token";
  TVM_FFI_CHECK(q.numel() / cache.size <= kMaxTokens && positions.numel() <= kMaxTokens, ValueError)
      << "it takes up to 2^28 queries over all heads and sequences";
  Problem p{};
  p.batch = cache.batch, p.queries = positions.size(1), p.keys = cache.capacity,
  p.size = cache.size;
  const int64_t tokens = cache.batch * p.queries;
  p.group = q.numel() / (tokens * cache.heads * p.size), p.heads = p.group * cache.heads;
  const Tile tile = checked_tile(p.size, warpgroups);
  const int device = q.device().device_id;
  const tvm::ffi::CubinKernel& kernel = kernel_for("cached_", tile, cache.is_fp16, device);

  p.q = tensor_map(data_of("q", q, cache.type, tokens * p.heads * p.size),
                   {p.size, p.heads, p.queries, p.batch}, {kPanel, 1, tile.rows(), 1});
  const auto cache_map = [&](const void* data) {
    return tensor_map(data, {p.size, p.keys, cache.heads, p.batch}, {kPanel, tile.keys(), 1, 1});
  };
  p.k = cache_map(cache.keys), p.v = cache_map(cache.values);
  p.positions = data_of<int>("positions", positions, kInt32, tokens, 4);
  p.y = data_of("y", y, cache.type, q.numel());
  p.before = cache.slots_in(window) - 1;
  p.scale = cache.base2_scale(scale);
  start(kernel, p, tile, true, device);
}

}  // namespace
}  // namespace flash_attention

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, flash_attention::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(biased, flash_attention::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(cached, flash_attention::cached);
