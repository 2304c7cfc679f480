#include "plugin/tensorrt/libraries.h"

#include <dlfcn.h>
#include <link.h>

#include <string>
#include <string_view>

namespace trtmc {
namespace {

using Abi = TensorRTLibrary::Abi;

constexpr std::string_view kFileNames[] = {"libnvinfer.so", "libnvinfer_lean.so",
                                           "libtensorrt_rtx.so"};

// 8.6 counts as 8600, TensorRT-RTX 1.7 as 10700, 10.3 as 100300 and 11.0 as 110000.
Abi abi_of(int32_t version) {
  if (version / 100 == 86) return Abi::k8;
  if (version / 10000 == 10) return Abi::k10;
  return version / 10000 == 11 || (version >= 10700 && version < 20000) ? Abi::k11 : Abi::kUnknown;
}

std::optional<TensorRTLibrary> opened(const char* path) {
  // This also runs its initializers, if it is being loaded together with the plugin.
  void* handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return std::nullopt;
  void* version = dlsym(handle, "getInferLibVersion");
  if (version == nullptr) return std::nullopt;
  return TensorRTLibrary{handle, abi_of(reinterpret_cast<int32_t (*)()>(version)())};
}

bool is_named_as_tensorrt(std::string_view path) {
  const std::string_view file = path.substr(path.rfind('/') + 1);
  for (const std::string_view name : kFileNames) {
    if (file.substr(0, name.size()) == name) return true;
  }
  return false;
}

}  // namespace

void* TensorRTLibrary::object(const char* function) const {
  void* found = dlsym(handle, function);
  return found ? reinterpret_cast<void* (*)()>(found)() : nullptr;
}

std::optional<TensorRTLibrary> tensorrt_at(const void* address) {
  Dl_info info;
  if (dladdr(address, &info) == 0 || !is_named_as_tensorrt(info.dli_fname)) return std::nullopt;
  return opened(info.dli_fname);
}

std::vector<TensorRTLibrary> loaded_tensorrts() {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* info, size_t, void* found) {
    if (is_named_as_tensorrt(info->dlpi_name)) {
      static_cast<std::vector<std::string>*>(found)->push_back(info->dlpi_name);
    }
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  std::vector<TensorRTLibrary> libraries;
  for (const std::string& path : paths) {
    if (const auto library = opened(path.c_str())) libraries.push_back(*library);
  }
  return libraries;
}

}  // namespace trtmc
