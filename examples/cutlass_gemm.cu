// c[M, N] = a[M, K] * b[N, K]^T in fp16 on tensor cores, accumulated in fp32, from CUTLASS.
#include <cutlass/gemm/device/gemm.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

namespace {

using cutlass::half_t;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;
using tvm::ffi::TensorView;

using Gemm = cutlass::gemm::device::Gemm<half_t, RowMajor, half_t, ColumnMajor, half_t, RowMajor,
                                         float, cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
                                         cutlass::gemm::GemmShape<128, 128, 32>,
                                         cutlass::gemm::GemmShape<64, 64, 32>>;

half_t* data_of(const TensorView& matrix) {
  TVM_FFI_CHECK(matrix.dtype() == (DLDataType{kDLFloat, 16, 1}) && matrix.ndim() == 2 &&
                    matrix.IsContiguous() && std::max(matrix.size(0), matrix.size(1)) <= INT32_MAX,
                ValueError)
      << "gemm takes contiguous float16 matrices, of sizes below 2^31";
  return reinterpret_cast<half_t*>(static_cast<char*>(matrix.data_ptr()) + matrix.byte_offset());
}

void run(TensorView a, TensorView b, TensorView c) {
  half_t *left = data_of(a), *right = data_of(b), *result = data_of(c);
  const int m = a.size(0), n = b.size(0), k = a.size(1);
  TVM_FFI_CHECK(b.size(1) == k && c.size(0) == m && c.size(1) == n, ValueError)
      << "gemm takes a[M, K], b[N, K] and c[M, N]";
  if (m == 0 || n == 0) return;
  const Gemm::Arguments arguments({m, n, k}, {left, k}, {right, k}, {result, n}, {result, n},
                                  {1, 0});
  const auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, a.device().device_id));
  cutlass::Status status = Gemm::can_implement(arguments);
  if (status == cutlass::Status::kSuccess) status = Gemm()(arguments, nullptr, stream);
  TVM_FFI_CHECK(status == cutlass::Status::kSuccess, RuntimeError)
      << cutlassGetStatusString(status);
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, run);
