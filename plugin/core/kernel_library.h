// Opens a TVM-FFI library, with errors that say what is wrong with it.
#pragma once

#include <tvm/ffi/c_api.h>

#include <string>

namespace trtmc {

struct KernelFunction {
  std::string library;  // its real path
  std::string name;
  TVMFFISafeCallType entry;
  void* handle = nullptr;  // of the library; null for a function that is built in

  // The function of the same library whose name goes on with `suffix`. Throws if there is none.
  TVMFFISafeCallType variant(const std::string& suffix) const;
};

// The library stays loaded for the life of the process: an engine or a CUDA graph may hold its
// code.
KernelFunction load_function(const std::string& library, const std::string& function);

}  // namespace trtmc
