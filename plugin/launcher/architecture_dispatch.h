// Joins functions that were each compiled for one architecture into one that serves any of them.
#pragma once

#include <cuda.h>
#include <tvm/ffi/c_api.h>

#include <atomic>
#include <initializer_list>
#include <string>

#include "plugin/launcher/architectures.h"
#include "plugin/launcher/driver_errors.h"

namespace trtmc {

struct Variant : Architecture {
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
    int gpu = 0;
    if (const CUresult status = capability_of(device, &gpu); status != CUDA_SUCCESS) {
      const char* cause = "the CUDA driver failed";
      cuGetErrorString(status, &cause);
      return raise(cause);
    }
    if (driver_is_older()) return raise(old_driver_advice());
    const Variant* best = nullptr;
    for (const Variant& variant : variants) {
      if (variant.runs_on(gpu) && (!best || variant.capability >= best->capability))
        best = &variant;
    }
    if (best == nullptr) return raise(no_code_for(gpu, variants));
    chosen_[device] = best->function;
    return 0;
  }

  std::atomic<TVMFFISafeCallType> chosen_[kMaxDevices] = {};
};

}  // namespace trtmc
