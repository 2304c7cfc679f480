// The TensorRT libraries that the process holds. The plugin links none.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace trtmc {

struct TensorRTLibrary {
  // The layouts of abi.h. TensorRT-RTX has that of 11.
  enum class Abi { kUnknown, k8, k10, k11 };

  void* handle;  // never closed: the plugin may call it until the process ends
  Abi abi;

  // Calls one of its C functions that take nothing and return an object. Null if it has none.
  void* object(const char* function) const;
};

// The one whose code or data lies at `address`.
std::optional<TensorRTLibrary> tensorrt_at(const void* address);

// Also those that were loaded with RTLD_LOCAL.
std::vector<TensorRTLibrary> loaded_tensorrts();

}  // namespace trtmc
