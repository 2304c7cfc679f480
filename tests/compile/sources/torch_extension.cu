// A PyTorch extension, whose host code is for an older torch.
#include <ATen/AccumulateType.h>
#include <ATen/cuda/CUDAContext.h>
#include <THC/THC.h>
#include <torch/extension.h>

#include <THC/THCAtomics.cuh>

namespace ops {

template <typename scalar_t>
__global__ void leaky(const scalar_t* x, scalar_t* y, const scalar_t slope, const int64_t n) {
  using Wide = at::acc_type<scalar_t, true>;
  const int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] > 0 ? Wide(x[i]) : Wide(x[i]) * Wide(slope);
}

at::Tensor forward(const at::Tensor& x, float slope) {
  auto y = at::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.type(), "leaky }", [&] {
    leaky<scalar_t><<<THCCeilDiv(x.numel(), 256L), 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data<scalar_t>(), y.data<scalar_t>(), slope, x.numel());
  });
  THCudaCheck(cudaGetLastError());
  return y;
}

}  // namespace ops

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &ops::forward); }
