// A launch plan's variant in the driver. After its first launch on a device, it takes no lock.
#pragma once

#include <cuda.h>

#include <atomic>
#include <vector>

#include "plugin/launcher/launch_arguments.h"

namespace trtmc {

int capability_at(int device);

class LoadedKernel {
 public:
  void launch(const LaunchPlan::Variant& variant, const LaunchArguments& arguments, int device);

 private:
  void load(const LaunchPlan::Variant& variant);
  int64_t prepare(const LaunchPlan::Variant& variant, int device);

  CUkernel kernel_ = nullptr;
  std::vector<size_t> parameter_bytes_, parameter_offsets_;
  // The most dynamic shared memory on a device, plus 1. It is 0 until the device is prepared.
  std::atomic<int32_t> shared_limits_[kMaxDevices] = {};
};

// Throws, with the driver's words.
void check_driver(CUresult status, std::string_view what);

}  // namespace trtmc
