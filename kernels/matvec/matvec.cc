// The host half: check the arguments, pick the kernel, launch.
#include <tvm/ffi/function.h>

#include <climits>
#include <string_view>

#include "kernels/matvec/problem.h"
#include "kernels/parts/arguments.h"
#include "kernels/parts/dependent_launch.h"

TVM_FFI_EMBED_CUBIN(matvec);

namespace matvec {
namespace {

using namespace kernels;

const tvm::ffi::CubinKernel& kernel_for(bool is_fp16, bool norm, bool lower) {
  const auto named = [](const char* name) { return TVM_FFI_EMBED_CUBIN_GET_KERNEL(matvec, name); };
  static const tvm::ffi::CubinKernel all[] = {
      named("matvec_8_bf16"),       named("matvec_16_bf16"),     named("norm_matvec_8_bf16"),
      named("norm_matvec_16_bf16"), named("matvec_8_fp16"),      named("matvec_16_fp16"),
      named("norm_matvec_8_fp16"),  named("norm_matvec_16_fp16")};
  return all[4 * is_fp16 + 2 * norm + lower];
}

Activation activation_named(std::string_view name) {
  constexpr std::string_view kNames[] = {"none", "relu", "silu", "gelu", "gelu_tanh"};
  for (int i = 0; i < 5; ++i) {
    if (name == kNames[i]) return static_cast<Activation>(i);
  }
  TVM_FFI_THROW(ValueError) << "the activation is '" << name
                            << "'; use none, relu, silu, gelu or gelu_tanh";
  TVM_FFI_UNREACHABLE();
}

class Launch {
 public:
  Launch(TensorView x, const OptionalTensor& norm_weight, const OptionalTensor& norm_bias,
         double eps, int64_t warps, int64_t columns)
      : type_(x.dtype() == kFp16 ? kFp16 : kBf16), device_(x.device().device_id), warps_(warps) {
    const int64_t k = x.ndim() ? x.size(x.ndim() - 1) : 0;
    TVM_FFI_CHECK(k > 0 && k % 8 == 0 && k < 1 << 30 && x.numel() / k <= kRows * 65535, ValueError)
        << "x must have few rows, of a multiple of 8 values";
    TVM_FFI_CHECK(
        warps >= 4 && warps <= kMaxWarps && warps % 4 == 0 && (columns == 8 || columns == 16),
        ValueError)
        << "warps or columns is outside its search";
    TVM_FFI_CHECK(norm_weight || !norm_bias, ValueError) << "norm_bias needs norm_weight";
    p.k = k, p.rows = x.numel() / k, p.eps = eps, p.columns = columns;
    p.x = data_of("x", x, type_, x.numel());
    p.norm_weight = data_of("norm_weight", norm_weight, type_, k);
    p.norm_bias = data_of("norm_bias", norm_bias, type_, k);
    for (Product& each : p.products) each.first_block = INT_MAX;
  }

  void add(TensorView weight, const OptionalTensor& bias, TensorView y) {
    const int64_t n = weight.numel() / p.k;
    TVM_FFI_CHECK(n < 1 << 29, ValueError) << "a weight has over 2^29 rows";
    p.products[count_++] = {
        data_of("a weight", weight, type_, n * p.k), data_of("a bias", bias, type_, n, 2),
        data_of("an output", y, p.writes_fp32 ? kFp32 : type_, n * p.rows, 2), int(n), blocks_};
    blocks_ += ceil_div(n, p.columns);
  }

  const void* like_x(const char* name, const OptionalTensor& tensor, int64_t count,
                     int alignment) const {
    return data_of(name, tensor, type_, count, alignment);
  }

  void start() {
    if (blocks_ == 0 || p.rows == 0) return;
    launch_dependent(kernel_for(type_ == kFp16, p.norm_weight, p.up_weight || p.columns == 16),
                     device_, {unsigned(blocks_), unsigned(ceil_div(p.rows, kRows)), 1},
                     32 * warps_, &p);
  }

  Problem p{};

 private:
  DLDataType type_;
  int device_, warps_, count_ = 0, blocks_ = 0;
};

void run(TensorView x, TensorView weight, OptionalTensor bias, OptionalTensor residual,
         OptionalTensor up_weight, OptionalTensor norm_weight, OptionalTensor norm_bias,
         TensorView y, const char* activation, double eps, int64_t warps, int64_t columns) {
  Launch launch(x, norm_weight, norm_bias, eps, warps, up_weight ? 8 : columns);
  launch.add(weight, bias, y);
  launch.p.activation = activation_named(activation);
  launch.p.up_weight = launch.like_x("up_weight", up_weight, weight.numel(), 16);
  launch.p.residual = launch.like_x("residual", residual, y.numel(), 2);
  launch.start();
}

void qkv(TensorView x, TensorView q_weight, TensorView k_weight, TensorView v_weight,
         OptionalTensor q_bias, OptionalTensor k_bias, OptionalTensor v_bias,
         OptionalTensor norm_weight, OptionalTensor norm_bias, TensorView q, TensorView k,
         TensorView v, double eps, int64_t warps, int64_t columns) {
  Launch launch(x, norm_weight, norm_bias, eps, warps, columns);
  launch.add(q_weight, q_bias, q), launch.add(k_weight, k_bias, k), launch.add(v_weight, v_bias, v);
  launch.start();
}

void logits(TensorView x, TensorView weight, OptionalTensor norm_weight, OptionalTensor norm_bias,
            TensorView y, double eps, int64_t warps, int64_t columns) {
  Launch launch(x, norm_weight, norm_bias, eps, warps, columns);
  launch.p.writes_fp32 = true;
  launch.add(weight, {}, y);
  launch.start();
}

}  // namespace
}  // namespace matvec

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, matvec::run);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(qkv, matvec::qkv);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(logits, matvec::logits);
