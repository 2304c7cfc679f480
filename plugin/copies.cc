#include "plugin/copies.h"

#include <dlfcn.h>

#include <filesystem>

namespace trtmc {
namespace {

Dl_info library_at(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  return info;
}

Dl_info own_library() { return library_at(reinterpret_cast<void*>(&library_at)); }

void* find_first_copy() {
  // Of the libraries with a SONAME, the loader gives the one that it loaded first.
  void* handle = dlopen("libtrtmc_byok_tvm_ffi.so", RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  const bool is_own =
      library_at(dlsym(handle, "trtmc_take_error")).dli_fbase == own_library().dli_fbase;
  return is_own ? nullptr : handle;
}

}  // namespace

void* first_copys(const char* function) {
  static void* const first = find_first_copy();
  return first ? dlsym(first, function) : nullptr;
}

const std::string& own_folder() {
  // It is first asked for as the library loads, before the process can change its folder.
  std::error_code ignored;
  static const auto& folder =
      *new std::string(std::filesystem::absolute(own_library().dli_fname, ignored).parent_path());
  return folder;
}

}  // namespace trtmc
