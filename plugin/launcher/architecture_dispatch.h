// Joins functions that were each compiled for one architecture into one that serves any of them.
#pragma once

#include <cuda.h>
#include <tvm/ffi/c_api.h>

#include <atomic>
#include <initializer_list>
#include <string>

namespace trtmc {

struct Variant {
  const char* architecture;  // such as "90a"
  int capability;            // such as 90
  bool exact;                // an "a" architecture runs on no later GPU of its generation
  TVMFFISafeCallType function;
};

// Calls the variant for the device of the first CUDA tensor among the arguments.
class ArchitectureDispatch {
 public:
  int call(std::initializer_list<Variant> variants, const TVMFFIAny* arguments, int32_t count,
           TVMFFIAny* result) {
    const int device = device_of(arguments, count);
    if (device < 0 || device >= kMaxDevices) return raise("its tensors are on no known device");
    TVMFFISafeCallType function = chosen_[device];
    if (function == nullptr) {
      if (choose(variants, device) != 0) return -1;
      function = chosen_[device];
    }
    return function(nullptr, arguments, count, result);
  }

 private:
  static constexpr int kMaxDevices = 256;

  static int raise(const std::string& message) {
    TVMFFIErrorSetRaisedFromCStr("RuntimeError", message.c_str());
    return -1;
  }

  static int device_of(const TVMFFIAny* arguments, int32_t count) {
    for (const TVMFFIAny* argument = arguments; argument != arguments + count; ++argument) {
      const DLTensor* tensor = nullptr;
      if (argument->type_index == kTVMFFIDLTensorPtr) {
        tensor = static_cast<DLTensor*>(argument->v_ptr);
      } else if (argument->type_index == kTVMFFITensor) {
        tensor = TVMFFITensorGetDLTensorPtr(argument->v_obj);
      }
      if (tensor != nullptr && tensor->device.device_type == kDLCUDA) {
        return tensor->device.device_id;
      }
    }
    return 0;
  }

  int choose(std::initializer_list<Variant> variants, int device) {
    int major = 0, minor = 0;
    CUresult status = cuInit(0);
    if (status == CUDA_SUCCESS) {
      cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
      status = cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    }
    if (status != CUDA_SUCCESS) {
      const char* cause = "the CUDA driver failed";
      cuGetErrorString(status, &cause);
      return raise(cause);
    }
    const int needed = major * 10 + minor;
    const Variant* best = nullptr;
    std::string present;
    for (const Variant& variant : variants) {
      present += std::string(present.empty() ? "" : ", ") + variant.architecture;
      const bool runs = variant.exact
                            ? variant.capability == needed
                            : variant.capability / 10 == major && variant.capability <= needed;
      if (runs && (best == nullptr || variant.capability >= best->capability)) best = &variant;
    }
    if (best == nullptr) {
      return raise("the library has code for the architectures " + present +
                   ", but the GPU needs " + std::to_string(needed) + "; build it for that one");
    }
    chosen_[device] = best->function;
    return 0;
  }

  std::atomic<TVMFFISafeCallType> chosen_[kMaxDevices] = {};
};

}  // namespace trtmc
