// The host code of every plain kernel: check the arguments, choose a variant, launch.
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
  explicit PlainFunction(const char* text)
      : plan_(LaunchPlan::parse(text, trtmc_launch_data)), kernels_(plan_.variants.size()) {}

  void call(const TVMFFIAny* given, int count) {
    const LaunchArguments arguments(plan_, given, count);
    size_t i = 0;
    while (i < kernels_.size() && !arguments.has_types_of(plan_.variants[i])) ++i;
    if (i == kernels_.size()) arguments.reject_types();
    const int device = arguments.device();
    if (device < 0 || device >= kMaxDevices) fail("its tensors are on no known device");
    for (; i < kernels_.size(); ++i) {
      const auto& variant = plan_.variants[i];
      if ((!variant.architecture || variant.architecture->runs_on(capability_at(device))) &&
          arguments.has_types_of(variant) && arguments.meets_assumptions_of(variant)) {
        return kernels_[i].launch(variant, arguments, device);
      }
    }
    // Each architecture has a variant that assumes nothing, so only the architecture can be wrong.
    std::vector<Architecture> present;
    for (const auto& variant : plan_.variants) present.push_back(variant.architecture.value());
    fail(no_code_for(capability_at(device), present));
  }

 private:
  const LaunchPlan plan_;
  std::vector<LoadedKernel> kernels_;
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
