// GPU architectures, and which GPUs their code runs on.
#pragma once

#include <cuda.h>

#include <atomic>
#include <string>

namespace trtmc {

constexpr int kMaxDevices = 256;

struct Architecture {
  int capability;  // such as 90
  bool exact;      // an "a" architecture runs on no later GPU of its generation
  bool is_ptx;

  bool runs_on(int gpu) const {
    if (exact) return capability == gpu;
    return capability <= gpu && (is_ptx || capability / 10 == gpu / 10);
  }

  std::string name() const {
    return (is_ptx ? "compute_" : "sm_") + std::to_string(capability) + (exact ? "a" : "");
  }
};

inline CUresult capability_of(int device, int* capability) {
  int major = 0, minor = 0;
  CUresult status = cuInit(0);
  if (status == CUDA_SUCCESS) {
    cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    status = cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  }
  *capability = major * 10 + minor;
  return status;
}

// As capability_of, which it asks once for each device.
inline CUresult known_capability(int device, int* capability) {
  static std::atomic<int> known[kMaxDevices];
  if (device < 0 || device >= kMaxDevices) return CUDA_ERROR_INVALID_DEVICE;
  if ((*capability = known[device]) != 0) return CUDA_SUCCESS;
  const CUresult status = capability_of(device, capability);
  if (status == CUDA_SUCCESS) known[device] = *capability;
  return status;
}

template <class Architectures>
std::string no_code_for(int gpu, const Architectures& present) {
  std::string names;
  for (const Architecture& each : present) {
    const std::string name = each.name() + ", ";
    if (names.find(name) == std::string::npos) names += name;
  }
  return "the library has code for " + names + "but the GPU needs sm_" + std::to_string(gpu) +
         "; build it for that architecture";
}

}  // namespace trtmc
