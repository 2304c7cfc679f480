// The host's half of overlap.cuh.
#pragma once

#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/extra/cuda/cubin_launcher.h>

#include "plugin/launcher/architectures.h"

namespace kernels {

struct Threads {
  Threads(unsigned x, unsigned y = 1) : x(x), y(y) {}
  unsigned x, y;
};

// `cluster` counts blocks along z. Above 1 it needs architecture 90.
inline void launch_dependent(const tvm::ffi::CubinKernel& kernel, int device, tvm::ffi::dim3 grid,
                             Threads threads, void* parameters, unsigned shared_bytes = 0,
                             unsigned cluster = 1) {
  int capability;
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(trtmc::known_capability(device, &capability));
  CUlaunchAttribute attributes[2]{};
  attributes[0].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  attributes[0].value.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  attributes[1].value.clusterDim = {1, 1, cluster};
  const unsigned count = cluster > 1 ? 2 : capability >= 90;
  const auto stream = static_cast<CUstream>(TVMFFIEnvGetStream(kDLCUDA, device));
  const CUlaunchConfig config{grid.x, grid.y,       grid.z, threads.x,  threads.y,
                              1,      shared_bytes, stream, attributes, count};
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(cuLaunchKernelEx(
      &config, reinterpret_cast<CUfunction>(kernel.GetHandle()), &parameters, nullptr));
}

}  // namespace kernels
