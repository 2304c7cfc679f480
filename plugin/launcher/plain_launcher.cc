// The host code of every plain kernel: check the arguments, choose each launch's variant, launch.
#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>

#include "plugin/core/error.h"
#include "plugin/launcher/loaded_kernel.h"

// The offset of each function's plan, in 8 bytes, then the plans and the device code.
extern "C" __attribute__((visibility("hidden"))) const char trtmc_launch_data[];

namespace trtmc {
namespace {

constexpr int kMaxFunctions = 1024;  // as many as entries.S has

class PlainFunction {
 public:
  explicit PlainFunction(const char* text) : plan_(LaunchPlan::parse(text, trtmc_launch_data)) {
    for (const auto& variants : plan_.launches) kernels_.emplace_back(variants.size());
  }

  void call(const TVMFFIAny* given, int count) {
    const LaunchArguments arguments(plan_, given, count);
    const auto fits = [&](const auto& variant) { return arguments.has_types_of(variant); };
    if (std::none_of(plan_.launches[0].begin(), plan_.launches[0].end(), fits)) {
      arguments.reject_types();
    }
    const int device = arguments.device();
    if (device < 0 || device >= kMaxDevices) fail("its tensors are on no known device");
    for (size_t i = 0; i < kernels_.size(); ++i) {
      const size_t chosen = choose(plan_.launches[i], arguments, device);
      kernels_[i][chosen].launch(plan_.launches[i][chosen], arguments, device);
    }
  }

 private:
  static size_t choose(const std::vector<LaunchPlan::Variant>& variants,
                       const LaunchArguments& arguments, int device) {
    bool has_code = false;
    for (size_t i = 0; i < variants.size(); ++i) {
      const auto& variant = variants[i];
      if (variant.architecture && !variant.architecture->runs_on(capability_at(device))) continue;
      if (arguments.has_types_of(variant) && arguments.meets_assumptions_of(variant)) return i;
      has_code = true;
    }
    if (has_code) fail(variants[0].kernel, " has no constants compiled for these sizes");
    std::vector<Architecture> present;
    for (const auto& variant : variants) present.push_back(variant.architecture.value());
    fail(no_code_for(capability_at(device), present));
  }

  const LaunchPlan plan_;
  std::vector<std::vector<LoadedKernel>> kernels_;  // of each launch's variants
};

PlainFunction& function_at(int index) {
  static std::atomic<PlainFunction*> functions[kMaxFunctions];
  static std::mutex mutex;
  if (PlainFunction* known = functions[index]) return *known;
  const std::lock_guard lock(mutex);
  if (functions[index] == nullptr) {
    uint64_t offset;
    std::memcpy(&offset, trtmc_launch_data + sizeof offset * index, sizeof offset);
    functions[index] = new PlainFunction(trtmc_launch_data + offset);
  }
  return *functions[index];
}

}  // namespace
}  // namespace trtmc

// A TVM-FFI function, with its own number in place of the handle.
extern "C" __attribute__((visibility("hidden"))) int trtmc_launch(int index,
                                                                  const TVMFFIAny* arguments,
                                                                  int32_t count, TVMFFIAny*) {
  try {
    trtmc::function_at(index).call(arguments, count);
    return 0;
  } catch (const std::exception& error) {
    TVMFFIErrorSetRaisedFromCStr("RuntimeError", error.what());
    return -1;
  }
}
